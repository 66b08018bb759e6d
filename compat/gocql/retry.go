package gocql

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"github.com/cqlguard/cqlguard/internal/bridge"
)

// gocql's values for an ExponentialBackoffRetryPolicy that has none.
const defaultMinBackoff, defaultMaxBackoff = 100 * time.Millisecond, 10 * time.Second

// mayRepeat reports whether a failed call may be offered to the program's retry policy.
// gocql offers it every call, and so counts twice what a timeout had already counted.
func mayRepeat(ctx context.Context, r *bridge.Request, reply *bridge.Reply, err error) bool {
	switch {
	case contextError(ctx) != nil, reply.Err == nil, reply.Result.Failure.NonRetryable():
		return false
	case errors.Is(err, ErrNoConnections), errors.Is(err, ErrSessionClosed): // a shed call must not come straight back
		return false
	default:
		return reply.Idempotent || !reply.Unknown && !r.NonIdempotent
	}
}

// askPolicy asks a policy about a query that has failed as often as its Attempts says,
// and waits for as long as the policy wants.
func (s *Session) askPolicy(policy RetryPolicy, q RetryableQuery, err error) RetryType {
	backoff, sleeps := policy.(*ExponentialBackoffRetryPolicy)
	if !sleeps {
		if !policy.Attempt(q) {
			return Rethrow
		}
		return policy.GetRetryType(err)
	}

	// Its own Attempt would sleep through the end of the context, and through Close.
	if q.Attempts() > backoff.NumRetries {
		return Rethrow
	}
	least := float64(cmp.Or(max(backoff.Min, 0), defaultMinBackoff))
	pause := min(least*(math.Exp2(float64(q.Attempts()-1))+rand.Float64()-0.5), float64(cmp.Or(max(backoff.Max, 0), defaultMaxBackoff)))
	select {
	case <-time.After(time.Duration(pause)):
		return backoff.GetRetryType(err)
	case <-q.Context().Done():
	case <-s.link.Cluster.Closed():
	}
	return Rethrow
}

func (s *Session) hostCount() (n int) {
	for _, dc := range s.link.Cluster.Snapshot().DCs {
		n += len(dc.Hosts)
	}
	return n
}

// forPolicy returns the copy of q that a retry policy sees, and may change the level of.
func (q *Query) forPolicy(failures int, level Consistency) RetryableQuery {
	seen := *q
	seen.consistency, seen.runs = level, &runs{total: attemptSum{attempts: failures}}
	return &seen
}

func (b *Batch) forPolicy(failures int, level Consistency) RetryableQuery {
	seen := *b
	seen.Cons, seen.runs = level, &runs{total: attemptSum{attempts: failures}}
	return &seen
}
