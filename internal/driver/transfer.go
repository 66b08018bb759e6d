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
	// largeFrame is the size from which a frame can take a noticeable time on a slow link.
	largeFrame = 8 << 10
	// bulkFrame is the size from which it can on an ordinary one, so that other requests
	// do better to avoid its connection.
	bulkFrame = 128 << 10
	// hugeReply is the size from which a second copy of a reply costs more than a new connection.
	hugeReply = 512 << 10

	// noticeable is how long a reply must have been arriving to have delayed anything.
	noticeable = 2 * time.Millisecond
	// maxReadGap is how long a reply may stand still and yet be on its way. It allows
	// for a retransmission, and for other connections' turns on a slow link.
	maxReadGap = 500 * time.Millisecond
)

// transfers follows the large frames on one connection. Nothing on a connection is
// answered while such a frame is ahead of it, so the wait says nothing of the node.
//
// A reply can be seen arriving. A request vanishes into the buffers of the kernel
// and the network, so it is taken to be on its way for as long as it should need.
type transfers struct {
	uploads *detect.Uploads // the session's, since its connections share a link

	bulk atomic.Int32 // the bulk frames under way, so that a healthy call needs no lock

	// These belong to the goroutine that reads the socket.
	header    [frameHeaderSize]byte
	headerLen int
	bodySize  int
	bodyLeft  int

	mu sync.Mutex // guards the fields below

	receivingFrom time.Time // when the large reply that is coming began; zero if none is
	receivedAt    time.Time // when a part of one last came
	received      bool      // the same, since takeReceived
	hugeAt        time.Time // the same, for a huge one
	hugeReplies   int       // that have begun
	movable       int32     // idempotent attempts that began during the latest of them, and still wait

	sending     int           // large requests that an attempt waits for
	lag         time.Duration // the longest that one waited to be written, as for its statement to be prepared
	largest     int           // the size of the largest since there was none
	sendingFrom time.Time     // when the first of them began
	sentAt      time.Time     // when one last began on an idle connection, advanced or was answered

	delayedAt time.Time // when a frame last held others up
}

// read follows the frames in what the socket has received.
func (t *transfers) read(p []byte) {
	for len(p) > 0 {
		began := t.bodyLeft == 0
		if began {
			n := copy(t.header[t.headerLen:], p)
			if p, t.headerLen = p[n:], t.headerLen+n; t.headerLen < frameHeaderSize {
				return
			}
			t.bodySize = int(binary.BigEndian.Uint32(t.header[5:]) & math.MaxInt32)
			t.headerLen, t.bodyLeft = 0, t.bodySize
		}
		n := min(len(p), t.bodyLeft)
		if p, t.bodyLeft = p[n:], t.bodyLeft-n; t.bodySize >= largeFrame {
			t.largeReplyAdvanced(began, time.Now())
		}
	}
}

func (t *transfers) largeReplyAdvanced(began bool, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if began {
		t.receivingFrom = now
		t.countBulk(t.bodySize, 1)
	}
	t.receivedAt, t.received = now, true
	if now.Sub(t.receivingFrom) >= noticeable {
		t.delayedAt = now
	}
	if t.bodySize >= hugeReply {
		if t.hugeAt = now; began {
			t.hugeReplies, t.movable = t.hugeReplies+1, 0
		}
	}
	if t.bodyLeft == 0 {
		t.receivingFrom = time.Time{}
		t.countBulk(t.bodySize, -1)
	}
}

func (t *transfers) countBulk(size int, change int32) {
	if size >= bulkFrame {
		t.bulk.Add(change)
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
	t.countBulk(size, 1)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sending++; t.sending == 1 {
		t.lag, t.largest, t.sendingFrom, t.sentAt = 0, 0, began, time.Now()
		t.uploads.CountConnection(1)
	}
	t.lag, t.largest = max(t.lag, time.Since(began)), max(t.largest, size)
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
	t.countBulk(upload.Size, -1)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sending--; t.sending == 0 {
		t.uploads.CountConnection(-1)
	}
	if answered {
		if t.sentAt = time.Now(); upload.Size >= bulkFrame {
			t.delayedAt = t.sentAt
		}
	}
}

// Busy reports whether a bulk frame is on c, so that a new request would wait behind it.
func (c *Conn) Busy() bool { return c.hooks.transfers.bulk.Load() > 0 }

// Transferring reports whether a request that began at the given time is a large
// frame on its way, or may be waiting behind one.
func (c *Conn) Transferring(began, now time.Time) bool {
	t := &c.hooks.transfers
	t.mu.Lock()
	defer t.mu.Unlock()
	arrived := c.AnsweredUpTo().After(began.Add(t.lag)) // or a later one could not have been answered
	switch {
	case !t.receivingFrom.IsZero() && now.Sub(t.receivedAt) < maxReadGap:
		return true
	case t.sending > 0 && !arrived && !began.Before(t.sendingFrom) && now.Sub(t.sentAt) < t.uploads.TimeNeeded(t.largest):
		return true
	default: // what waited behind a frame needs a moment once that is through
		return now.Sub(t.delayedAt) < detect.Tick
	}
}

// TransferredSince reports whether a frame on c has held others up since the given time.
func (c *Conn) TransferredSince(since time.Time) bool {
	t := &c.hooks.transfers
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.bulk.Load() > 0 || t.delayedAt.After(since)
}
