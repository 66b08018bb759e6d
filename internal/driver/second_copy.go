package driver

import (
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
)

// refusalMemory is for how long a cancelled read's reply may yet begin: longer than
// Cassandra's own timeout for a read.
const refusalMemory = 6 * time.Second

// HugeReplySince reports whether a part of a huge reply has come on c since the given
// time. It may be the reply to any request.
func (c *Conn) HugeReplySince(since time.Time) bool {
	t := &c.hooks.transfers
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.hugeAt.After(since)
}

// Huge reports whether the reply itself was huge.
func (r *Result) Huge() bool { return replySize(r.Rows) >= hugeReply }

// NoteLateRead tells c that a read on it is late, and wants to be hedged.
func (c *Conn) NoteLateRead(now time.Time) {
	c.lateReadUntil.Store(int64(now.Sub(c.Opened) + detect.Tick))
}

// HasLateRead reports whether one has said so within the last tick.
func (c *Conn) HasLateRead(now time.Time) bool {
	return now.Sub(c.Opened) < time.Duration(c.lateReadUntil.Load())
}

// RefuseHugeOrphans tells c that a huge reply may come which nobody waits for. The
// protocol cannot cancel a request, so c closes to stop that reply, if no other
// call would be lost with it. Those that are movable are sent again elsewhere.
func (c *Conn) RefuseHugeOrphans() {
	c.refusingUntil.Store(int64(time.Since(c.Opened) + refusalMemory))
}

// countMovable counts an idempotent attempt that begins now, until undo. The huge
// reply that is coming, if any, began earlier and so cannot be its own.
func (t *transfers) countMovable() (undo func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.movable++
	during := t.hugeReplies
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.hugeReplies == during {
			t.movable--
		}
	}
}

// closeOnHugeOrphan runs on the goroutine that reads the socket, after each read.
func (c *Conn) closeOnHugeOrphan() {
	t := &c.hooks.transfers
	if t.bodySize < hugeReply || t.bodyLeft < hugeReply/2 || time.Since(c.Opened) >= time.Duration(c.refusingUntil.Load()) {
		return
	}
	c.pausing.Store(true) // so that no attempt starts between the count and the close
	t.mu.Lock()
	allMovable := c.runningCalls.Load() <= t.movable
	t.mu.Unlock()
	if allMovable {
		c.hooks.close()
	}
	c.pausing.Store(false)
}
