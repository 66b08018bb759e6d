package ttl

import (
	"math/rand/v2"
	"strings"
	"sync"
	"time"
)

const (
	denyTTL        = 500 * time.Millisecond
	contentionTTL  = time.Second // from the end of its pause
	maxBackoff     = time.Second
	maxDenyEntries = 4096
)

// denyCache briefly remembers two things about keys. It knows which are at their limit, so
// that a flood on one costs only a few reads a second. It also knows which are contended,
// so that new callers wait out the backoff and do not restart the race. The zero value is
// ready to use.
type denyCache struct {
	mu    sync.RWMutex // guards byKey
	byKey map[string]denyEntry
}

// denyEntry describes either a key that was at its limit, or one that is backing off.
type denyEntry struct {
	seen, allowedAt time.Time

	losses   int
	resumeAt time.Time
}

func (c *denyCache) get(key string) denyEntry {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.byKey[key]
}

func (c *denyCache) put(key string, known denyEntry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byKey == nil || len(c.byKey) == maxDenyEntries {
		c.byKey = make(map[string]denyEntry) // losing them costs one read for each
	}
	c.byKey[strings.Clone(key)] = known
}

func (c *denyCache) forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.byKey, key)
}

func (c *denyCache) remember(key string, seen, allowedAt time.Time) {
	c.put(key, denyEntry{seen: seen, allowedAt: allowedAt})
}

// remaining is how long key stays denied. It is not positive if that is unknown.
func (c *denyCache) remaining(key string, now time.Time) time.Duration {
	if known := c.get(key); now.Sub(known.seen).Abs() < denyTTL {
		return known.allowedAt.Sub(now)
	}
	return 0
}

// recordContention starts a backoff after a batch lost a race. The backoff is a random
// multiple of that batch's duration, from a range that doubles with each loss.
func (c *denyCache) recordContention(key string, began, now time.Time) {
	losses := 1
	if c.contended(key, now) {
		losses += c.get(key).losses
	}
	took := min(max(now.Sub(began), time.Millisecond), maxBackoff/2)
	c.put(key, denyEntry{losses: losses, resumeAt: now.Add(took + rand.N(min(took<<min(losses, 8), maxBackoff-took)))})
}

func (c *denyCache) contended(key string, now time.Time) bool {
	return now.Sub(c.get(key).resumeAt).Abs() <= max(maxBackoff, contentionTTL)
}

// backoffLeft is how long key's next batch must wait.
func (c *denyCache) backoffLeft(key string, now time.Time) time.Duration {
	if !c.contended(key, now) {
		return 0
	}
	return c.get(key).resumeAt.Sub(now)
}
