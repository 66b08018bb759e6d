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
	// Its hedges are unprovenHedgeGap apart, unless one met a small reply within smallReplyMemory.
	unprovenHedgeGap, smallReplyMemory = 250 * time.Millisecond, time.Minute
)

// RequestClass is what has been learnt of the requests of one kind. It is safe for
// concurrent use.
type RequestClass struct {
	Latency

	key atomic.Uint32 // zero while the slot is free

	// In Unix milliseconds.
	hedgedAt, smallReplyAt, hugeReplyAt atomic.Int64
}

// TakeHedgePermit reports whether a read may be hedged now.
//
// A node says nothing while it prepares a huge reply, so such a read looks like one
// that is stuck, and its copy would bring the reply twice. Hedges of a class are
// therefore spaced out until a hedged read has had a small reply, and stop after a huge one.
// Until then none goes to a host that has a late read itself, since a connection that
// brings a wanted reply cannot be closed on the unwanted one.
func (c *RequestClass) TakeHedgePermit(now time.Time, targetIsLate bool) bool {
	since := func(millis int64) time.Duration { return now.Sub(time.UnixMilli(millis)).Abs() }
	switch last := c.hedgedAt.Load(); {
	case since(c.hugeReplyAt.Load()) < hugeReplyMemory:
		return false
	case since(c.smallReplyAt.Load()) < smallReplyMemory:
		return true
	default:
		return !targetIsLate && since(last) >= unprovenHedgeGap && c.hedgedAt.CompareAndSwap(last, now.UnixMilli())
	}
}

// SawSmallReply tells that a read which was sent twice was not slow for its size.
func (c *RequestClass) SawSmallReply(now time.Time) { c.smallReplyAt.Store(now.UnixMilli()) }

// SawHugeReply tells that a read which was sent twice was only slow for its size.
func (c *RequestClass) SawHugeReply(now time.Time) { c.hugeReplyAt.Store(now.UnixMilli()) }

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
	class.smallReplyAt.Store(0)
	class.hugeReplyAt.Store(0)
	return class
}
