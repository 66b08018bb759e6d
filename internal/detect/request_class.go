package detect

import (
	"sync/atomic"
	"time"
)

const (
	// maxClasses bounds the kinds of request that one statement tells apart.
	maxClasses = 16
	// hugeReplyMemory is for how long a class is not hedged after a huge reply.
	hugeReplyMemory = 10 * time.Minute
)

// RequestClass is what has been learnt of the requests of one kind. It is safe for
// concurrent use.
type RequestClass struct {
	Latency

	key         atomic.Uint32 // zero while the slot is free
	hedging     atomic.Bool
	hugeReplyAt atomic.Int64 // in Unix seconds
}

// StartHedge reports whether a read may be hedged now. If so, EndHedge must follow.
//
// A node says nothing while it prepares a huge reply, so such a read looks like one
// that is stuck, and its copy would bring the reply twice. Reads of one class are
// therefore hedged one at a time, and not at all once that has happened.
func (c *RequestClass) StartHedge(now time.Time) bool {
	return now.Sub(time.Unix(c.hugeReplyAt.Load(), 0)) > hugeReplyMemory && c.hedging.CompareAndSwap(false, true)
}

// EndHedge lets the next read be hedged.
func (c *RequestClass) EndHedge() { c.hedging.Store(false) }

// SawHugeReply tells that a read which was sent twice was only slow for its size.
func (c *RequestClass) SawHugeReply(now time.Time) { c.hugeReplyAt.Store(now.Unix()) }

// RequestClasses are those that one statement is used in. The zero value is ready,
// and it is safe for concurrent use.
type RequestClasses [maxClasses]RequestClass

// Of returns the class with the given key, which must not be zero. Once every slot
// is taken, a new class starts afresh in the place of another.
func (l *RequestClasses) Of(key uint32) *RequestClass {
	for i := range l {
		class := &l[i]
		if class.key.Load() == 0 {
			class.key.CompareAndSwap(0, key)
		}
		if class.key.Load() == key {
			return class
		}
	}
	class := &l[key*0x9E3779B1>>16%maxClasses]
	class.key.Store(key)
	class.mean.Store(0)
	class.deviation.Store(0)
	class.hugeReplyAt.Store(0)
	return class
}
