package gocql

import "sync/atomic"

// maxCopyDepth keeps q = q.WithContext(ctx) in a loop from making an endless chain.
const maxCopyDepth = 8

// outcome is whether the last run of a query or batch, or of a copy of it, may have been applied.
// Each copy has its own, because goroutines run copies of one query at once, and the success of
// one must not clear another's doubt. A nil outcome keeps nothing.
type outcome struct {
	unknown  atomic.Bool
	original *outcome
	depth    int
}

// forCopy returns the outcome of a copy, which it makes in room.
func (o *outcome) forCopy(room *outcome) *outcome {
	if o == nil {
		return room
	}
	if room.original, room.depth = o, o.depth+1; o.depth == maxCopyDepth {
		room.original, room.depth = o.original, o.depth
	}
	return room
}

func (o *outcome) set(unknown bool) {
	for ; o != nil; o = o.original {
		o.unknown.Store(unknown)
	}
}

func (o *outcome) isUnknown() bool { return o != nil && o.unknown.Load() }
