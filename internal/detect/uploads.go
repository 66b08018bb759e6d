package detect

import (
	"sync/atomic"
	"time"
)

const (
	// slowestLink is the speed, in bytes a second, that a link is given credit for
	// until an upload has crossed it.
	slowestLink = 64 << 10

	// However fast the link has been, others may now be using it. So an upload is
	// always given the time that it would need at sharedLink, up to maxSharedTime.
	sharedLink    = 1 << 20
	maxSharedTime = 500 * time.Millisecond
)

// Uploads estimates how long a session's large requests need to reach their nodes.
// The zero value is ready, and it is safe for concurrent use.
type Uploads struct {
	unanswered atomic.Int64 // bytes
	perMiB     Latency
}

// Upload is one large request.
type Upload struct {
	size       int64
	unanswered int64 // the bytes that shared the link with it, its own included
}

// Begun tells a request from the zero Upload.
func (u Upload) Begun() bool { return u.size > 0 }

// Begin counts a request of so many bytes, until End.
func (u *Uploads) Begin(size int) Upload {
	return Upload{size: int64(size), unanswered: u.unanswered.Add(int64(size))}
}

// End learns the link's speed from a request that was answered. The node's own
// time is in that too, which errs on the side of waiting.
func (u *Uploads) End(upload Upload, answered bool, took time.Duration) {
	u.unanswered.Add(-upload.size)
	if answered {
		u.perMiB.Observe(scale(took, 1<<20, upload.unanswered))
	}
}

// TimeNeeded is how long the unanswered requests may yet take to arrive.
func (u *Uploads) TimeNeeded() time.Duration {
	bytes, perMiB := u.unanswered.Load(), u.perMiB.HighEstimate()
	if perMiB == 0 {
		return scale(time.Second, bytes, slowestLink)
	}
	return max(scale(perMiB, bytes, 1<<20), min(scale(time.Second, bytes, sharedLink), maxSharedTime))
}

func scale(d time.Duration, times, over int64) time.Duration {
	return time.Duration(min(float64(d)*float64(times)/float64(over), float64(time.Hour)))
}
