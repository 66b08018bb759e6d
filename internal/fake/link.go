package fake

import (
	"cmp"
	"sync"
	"time"
)

const (
	defaultSocketBuffer = 1 << 20

	// A connection's turn on a link is what the link carries in turnLength, within the
	// sizes of one Ethernet segment and of one that the kernel has coalesced.
	turnLength             = 2 * time.Millisecond
	minSegment, maxSegment = 1460, 64 << 10

	// burst is how far a link may run ahead of its rate. It spares small frames a timer each.
	burst = 100 * time.Microsecond
)

// LinkConfig describes a [Link].
type LinkConfig struct {
	Up, Down int // bytes a second, to and from the nodes; 0 means no limit
	// SocketBuffer is how many bytes a writer may be ahead of its reader, on each
	// connection and in each direction. The default is 1 MiB.
	SocketBuffer int
}

// Link is the network between some clients and the cluster. The connections that
// have bytes to send take turns, a segment each, so that they share it equally.
type Link struct {
	up, down lane
	buffer   int
}

// NewLink returns a link for one [Client] to have, or for several to share.
func NewLink(cfg LinkConfig) *Link {
	return &Link{up: lane{rate: cfg.Up}, down: lane{rate: cfg.Down}, buffer: cmp.Or(cfg.SocketBuffer, defaultSocketBuffer)}
}

// lane is one direction of a link.
type lane struct {
	rate int

	mu      sync.Mutex // also guards the streams that cross the lane
	waiting []*stream  // in the order of their turns
	sending *stream    // whose segment is on the wire, if any
	segment int
	freeAt  time.Time
	timer   *time.Timer
}

// offerLocked gives s a turn, if it has bytes to send and has no turn yet.
func (l *lane) offerLocked(s *stream) {
	if !s.hasTurn && s.inTransit > 0 {
		s.hasTurn = true
		l.waiting = append(l.waiting, s)
	}
	for l.sending == nil && len(l.waiting) > 0 {
		l.sendNextLocked()
	}
}

func (l *lane) sendNextLocked() {
	s := l.waiting[0]
	l.waiting = l.waiting[:copy(l.waiting, l.waiting[1:])]
	if s.stalled {
		s.hasTurn = false
		return
	}
	if l.rate <= 0 {
		l.deliverLocked(s, s.inTransit)
		return
	}
	size := min(s.inTransit, max(minSegment, min(l.rate/int(time.Second/turnLength), maxSegment)))
	now := time.Now()
	if l.freeAt.Before(now) {
		l.freeAt = now
	}
	l.freeAt = l.freeAt.Add(time.Duration(size) * time.Second / time.Duration(l.rate))
	wait := l.freeAt.Sub(now)
	if wait <= burst {
		l.deliverLocked(s, size)
		return
	}
	l.sending, l.segment = s, size
	if l.timer == nil {
		l.timer = time.AfterFunc(wait, l.arrive)
	} else {
		l.timer.Reset(wait)
	}
}

func (l *lane) arrive() {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.sending
	l.sending = nil
	l.deliverLocked(s, l.segment)
	l.offerLocked(s)
}

// deliverLocked ends a turn, and gives s another if it needs one.
func (l *lane) deliverLocked(s *stream, size int) {
	s.inTransit -= min(size, s.inTransit) // a reset may have dropped the segment
	s.changed.Broadcast()
	if s.hasTurn = s.inTransit > 0; s.hasTurn {
		l.waiting = append(l.waiting, s)
	}
}
