package driver

import (
	"encoding/binary"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
)

const (
	// largeFrame is the size from which a frame can take a noticeable time to cross a link.
	largeFrame = 8 << 10
	// hugeReply is the size from which a second copy of a reply costs more than a new connection.
	hugeReply = 512 << 10
	// maxReadGap is how long a reply may stand still and yet be on its way. It allows
	// for a retransmission, and for other connections' turns on a slow link.
	maxReadGap = 500 * time.Millisecond

	frameHeaderSize = 9
)

// transfers follows the large frames on one connection. Nothing on a connection is
// answered while such a frame is ahead of it, so the wait says nothing of the node.
//
// A reply can be seen arriving. A request vanishes into the buffers of the kernel
// and the network, so it is taken to be on its way for as long as the session's
// uploads should need.
type transfers struct {
	uploads *detect.Uploads // the session's, since its connections share a link

	active atomic.Int32 // the large frames under way, so that a healthy call needs no lock

	// These belong to the goroutine that reads the socket.
	header    [frameHeaderSize]byte
	headerLen int
	bodyLeft  int
	huge      bool // the frame that is being read

	mu          sync.Mutex // guards the fields below
	receiving   bool
	received    bool      // since takeReceived
	hugeAt      time.Time // when a part of a huge reply last came
	hugeReplies int       // that have begun
	movable     int32     // idempotent attempts that began during the latest of them, and still wait
	receivedAt  time.Time // when a part of a large reply last came
	sending     int       // large requests that an attempt waits for
	sendingFrom time.Time // when the first of them began
	sentAt      time.Time // when one last began on an idle connection, advanced or was answered
}

// read follows the frames in what the socket has received.
func (t *transfers) read(p []byte) {
	large := t.receiving // only this goroutine writes it
	beganHuge := false
	sawLarge, sawHuge := large && len(p) > 0, large && t.huge
	for len(p) > 0 {
		if t.bodyLeft == 0 {
			n := copy(t.header[t.headerLen:], p)
			if p, t.headerLen = p[n:], t.headerLen+n; t.headerLen < frameHeaderSize {
				break
			}
			t.headerLen, t.bodyLeft = 0, int(binary.BigEndian.Uint32(t.header[5:])&math.MaxInt32)
			large = t.bodyLeft >= largeFrame
			t.huge = t.bodyLeft >= hugeReply
			beganHuge = beganHuge || t.huge
			sawLarge, sawHuge = sawLarge || large, sawHuge || t.huge
		}
		n := min(len(p), t.bodyLeft)
		p, t.bodyLeft = p[n:], t.bodyLeft-n
		large = large && t.bodyLeft > 0
	}
	if !sawLarge {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if large && !t.receiving {
		t.active.Add(1)
	} else if !large && t.receiving {
		t.active.Add(-1)
	}
	t.receiving, t.receivedAt, t.received = large, time.Now(), true
	if beganHuge {
		t.hugeReplies, t.movable = t.hugeReplies+1, 0
	}
	if sawHuge {
		t.hugeAt = t.receivedAt
	}
}

// takeReceived reports whether a part of a large reply has come since the last call.
func (t *transfers) takeReceived() (received bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	received, t.received = t.received, false
	return received
}

// beginUpload tells of a large request, whose attempt began at the given time.
func (t *transfers) beginUpload(size int, began time.Time) detect.Upload {
	t.active.Add(1)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sending++; t.sending == 1 {
		t.sendingFrom, t.sentAt = began, time.Now()
	}
	return t.uploads.Begin(size)
}

// uploadAdvanced tells that the kernel has taken more of what is queued.
func (t *transfers) uploadAdvanced() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sentAt = time.Now()
}

func (t *transfers) endUpload(upload detect.Upload, answered bool, took time.Duration) {
	t.uploads.End(upload, answered, took)
	t.active.Add(-1)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sending--; answered {
		t.sentAt = time.Now()
	}
}

// Busy reports whether a large frame is on c, so that a new request would wait behind it.
func (c *Conn) Busy() bool { return c.hooks.transfers.active.Load() > 0 }

// Transferring reports whether a request that began at the given time is a large
// frame on its way, or may be waiting behind one.
func (c *Conn) Transferring(began, now time.Time) bool {
	t := &c.hooks.transfers
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.receiving && now.Sub(t.receivedAt) < maxReadGap:
		return true
	case t.sending > 0 && !began.Before(t.sendingFrom) && now.Sub(t.sentAt) < t.uploads.TimeNeeded():
		return true
	default: // what waited behind a frame needs a moment once that is through
		return now.Sub(t.receivedAt) < detect.Tick || t.sending == 0 && now.Sub(t.sentAt) < detect.Tick
	}
}

// HugeReplySince reports whether a part of a huge reply has come on c since the given time.
func (c *Conn) HugeReplySince(since time.Time) bool {
	t := &c.hooks.transfers
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.hugeAt.After(since)
}

// RefuseHugeOrphans tells c that a huge reply may come which nobody waits for. The
// protocol cannot cancel a request, so c closes to stop that reply, if no other
// call would be lost with it. Those that are movable are sent again elsewhere.
func (c *Conn) RefuseHugeOrphans() { c.refusesHugeOrphans.Store(true) }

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
	if !c.refusesHugeOrphans.Load() || c.hooks.transfers.bodyLeft < hugeReply/2 || !c.hooks.transfers.huge {
		return
	}
	c.pausing.Store(true) // so that no attempt starts between the count and the close
	t := &c.hooks.transfers
	t.mu.Lock()
	allMovable := c.runningCalls.Load() <= t.movable
	t.mu.Unlock()
	if allMovable {
		c.hooks.close()
	}
	c.pausing.Store(false)
}

// TransferredSince reports whether a large frame has been on c since the given time.
func (c *Conn) TransferredSince(since time.Time) bool {
	t := &c.hooks.transfers
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sending > 0 || t.receivedAt.After(since) || t.sentAt.After(since)
}
