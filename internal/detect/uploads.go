package detect

import (
	"sync/atomic"
	"time"
)

const (
	// slowestLink is the speed, in bytes a second, that a link is given credit for
	// until an upload has crossed it.
	slowestLink = 256 << 10

	// However fast the link has been, others may now be using it. So an upload is
	// always given the time that it would need at sharedLink, up to maxSharedTime.
	sharedLink    = 1 << 20
	maxSharedTime = 500 * time.Millisecond
)

// Uploads estimates how long a session's large requests need to reach their nodes.
// The zero value is ready, and it is safe for concurrent use.
type Uploads struct {
	unanswered  atomic.Int64 // bytes
	connections atomic.Int32 // that carry them
	perMiB      Latency
}

// Upload is one large request.
type Upload struct {
	Size       int
	unanswered int64 // the bytes that shared the link with it, its own included
}

// CountConnection counts one in when it begins to carry uploads, and out when it ends.
func (u *Uploads) CountConnection(change int32) { u.connections.Add(change) }

// Begin counts a request of so many bytes, until End.
func (u *Uploads) Begin(size int) Upload {
	return Upload{Size: size, unanswered: u.unanswered.Add(int64(size))}
}

// End learns the link's speed from a request that was answered. The node's own
// time is in that too, which errs on the side of waiting.
func (u *Uploads) End(upload Upload, answered bool, took time.Duration) {
	u.unanswered.Add(-int64(upload.Size))
	if answered {
		u.perMiB.Observe(scale(took, 1<<20, upload.unanswered))
	}
}

// TimeNeeded is how long a connection may take to deliver a request of the given size,
// while the others take their turns. The requests behind it do not count, or a silent
// node that is sent ever more would be given ever longer.
func (u *Uploads) TimeNeeded(size int) time.Duration {
	bytes, perMiB := min(u.unanswered.Load(), int64(size)*int64(u.connections.Load())), u.perMiB.HighEstimate()
	if perMiB == 0 {
		return scale(time.Second, bytes, slowestLink)
	}
	return max(scale(perMiB, bytes, 1<<20), min(scale(time.Second, bytes, sharedLink), maxSharedTime))
}

func scale(d time.Duration, times, over int64) time.Duration {
	return time.Duration(min(float64(d)*float64(times)/float64(over), float64(time.Hour)))
}
