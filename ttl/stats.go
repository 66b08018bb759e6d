package ttl

import (
	"context"
	"errors"
	"sync/atomic"
)

// LimiterStats counts the decisions of [Limiter.Allow] and [Limiter.Middleware] in this
// process. A bad key and a cancelled context are the caller's doing, and count nowhere.
type LimiterStats struct {
	Name            string // the limiter's [LimiterConfig.Name]
	Allowed, Denied uint64
	Failed          uint64 // attempts that ended in an error, and so got no decision
}

// Stats returns the totals since [NewLimiter]. It sends no query.
func (l *Limiter) Stats() LimiterStats {
	c := &l.decisions
	return LimiterStats{Name: l.name, Allowed: c.allowed.Load(), Denied: c.denied.Load(), Failed: c.failed.Load()}
}

type decisionCounts struct{ allowed, denied, failed atomic.Uint64 }

// count returns its arguments.
func (c *decisionCounts) count(d Decision, err error) (Decision, error) {
	switch {
	case err == nil && d.Allowed:
		c.allowed.Add(1)
	case err == nil:
		c.denied.Add(1)
	case !errors.Is(err, ErrBadKey) && !errors.Is(err, context.Canceled):
		c.failed.Add(1)
	}
	return d, err
}
