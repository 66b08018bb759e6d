package proxy

import (
	"context"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

// packetSize is how much of a message crosses a Bandwidth at a time, before
// other connections get their turn.
const packetSize = 16 << 10

// Bandwidth is a network link of limited speed. Give one to several proxies and
// they share it, as a client's connections share the link of its machine.
type Bandwidth struct{ up, down direction }

// NewBandwidth returns a link that carries so many bytes a second each way, and at least one.
func NewBandwidth(bytesPerSecond int) *Bandwidth {
	speed := max(bytesPerSecond, 1)
	return &Bandwidth{up: direction{speed: speed}, down: direction{speed: speed}}
}

// Carried returns the bytes that have been put on the link, both ways together.
func (b *Bandwidth) Carried() int { return b.up.total() + b.down.total() }

type direction struct {
	speed int

	mu      sync.Mutex // guards the fields below
	freeAt  time.Time  // when the last packet that has its turn will be through
	carried int
}

// carry blocks until a packet has crossed, and reports false if ctx ends first.
func (d *direction) carry(ctx context.Context, size int) bool {
	d.mu.Lock()
	if now := time.Now(); d.freeAt.Before(now) {
		d.freeAt = now
	}
	d.freeAt = d.freeAt.Add(time.Duration(size) * time.Second / time.Duration(d.speed))
	d.carried += size
	through := d.freeAt
	d.mu.Unlock()
	return traffic.SleepUntil(ctx, through) == nil
}

func (d *direction) total() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.carried
}
