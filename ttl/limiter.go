package ttl

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/session"
)

const maxLimit = 1_000_000_000

// LimiterConfig describes a [Limiter]. Those with the same Table, Name and Window
// share their counts, in any process. So changing Limit does not reset any count.
type LimiterConfig struct {
	// Table is "table" in the session's keyspace, or "keyspace.table".
	Table string
	// Name keeps this limiter apart from others in the table. It may be empty.
	Name string
	// Limit is how many attempts a key is allowed in any Window: 1 to 10⁹.
	Limit int
	// Window is for how long an attempt counts: 100 ms to 366 days. It may count up to
	// 8% longer, and never shorter.
	Window time.Duration
	// Logger records why [Limiter.Middleware] answers 503, at most every 10 s. It also
	// warns, at most every 10 minutes, when so many processes have written one key that
	// its calls slow down. Nil disables logging.
	Logger *zap.Logger
}

// Limiter allows each key so many attempts in a sliding window. Within one
// datacenter it never allows more, however many processes race. A key is any 1 to 1,024
// bytes. It is safe for concurrent use.
type Limiter struct {
	limit     int64
	rows      *rowStore
	batcher   keyBatcher
	denyCache denyCache
	timeouts  timeoutLog
	log       *zap.Logger
	name      string
	decisions decisionCounts
}

// Decision is a [Limiter]'s answer. The zero Decision does not allow.
type Decision struct {
	Allowed bool
	// Remaining is how many more attempts would be allowed now.
	Remaining int
	// RetryAfter is how long a key that is not allowed must wait until it is.
	RetryAfter time.Duration

	refundToken *refundToken
}

// refundToken is the right to one refund, which copies of a Decision share.
type refundToken struct {
	limiter  *Limiter
	key      string
	entry    entry
	timedOut *timedOutAttempt // in place of entry, if the attempt timed out
	spent    atomic.Bool
}

// NewLimiter checks cfg, and runs no query.
func NewLimiter(s *session.Session, cfg LimiterConfig) (*Limiter, error) {
	rows, err := newRowStore(s, "limiter", cfg.Table, cfg.Name, cfg.Window, cfg.Logger)
	if cfg.Limit < 1 || cfg.Limit > maxLimit {
		err = errors.Join(err, fmt.Errorf("the Limit is %d: use 1 to %d", cfg.Limit, maxLimit))
	}
	if err != nil {
		return nil, fmt.Errorf("ttl: LimiterConfig: %w", err)
	}
	l := newLimiter(rows, cfg.Limit)
	l.name = cfg.Name
	if cfg.Logger != nil {
		l.log = sampled(cfg.Logger)
	}
	return l, nil
}

func newLimiter(rows *rowStore, limit int) *Limiter {
	l := &Limiter{limit: int64(limit), rows: rows, log: zap.NewNop()}
	l.timeouts.window = rows.layout.window
	l.batcher.serveBatch = l.serveBatch
	return l
}

// Allow takes one attempt from the key's allowance, if it has one. An attempt that
// is denied takes nothing. When Cassandra cannot answer, it returns an error and
// does not allow.
//
// An attempt that ends in [session.ErrOperationTimedOut] counts all the same, because a
// caller that fails open lets it in. Once the key is at its limit, such attempts are
// denied with no error. A caller that turns the attempt away should give the Decision
// that came with the error to [Limiter.Refund].
//
// An attempt that is shed under overload takes nothing, and ends in
// [session.ErrTooManyCalls] and [session.ErrNoHostAvailable]. A client can cause that with
// a flood of keys, so a caller that fails open should test for the first.
//
// A denial is cached for half a second, so another process's Reset or Refund can take that
// long to be seen.
func (l *Limiter) Allow(ctx context.Context, key string) (Decision, error) {
	return l.decisions.count(l.allow(ctx, key))
}

func (l *Limiter) allow(ctx context.Context, key string) (Decision, error) {
	began := l.rows.now()
	d, err := l.decide(ctx, key, opAllow)
	if !errors.Is(err, session.ErrOperationTimedOut) {
		return d, err
	}
	if wait := l.denyCache.remaining(key, l.rows.now()); wait > 0 {
		return Decision{RetryAfter: wait}, nil
	}
	attempt := l.timeouts.add(key, began.UnixMicro(), l.limit)
	if attempt == nil {
		return Decision{RetryAfter: undecidedRetryAfter}, nil
	}
	l.batcher.sync(ctx, key)
	return Decision{refundToken: &refundToken{limiter: l, key: key, timedOut: attempt}}, err
}

// Peek tells whether [Limiter.Allow] would allow, and takes nothing.
func (l *Limiter) Peek(ctx context.Context, key string) (Decision, error) {
	return l.decide(ctx, key, opPeek)
}

func (l *Limiter) decide(ctx context.Context, key string, kind op) (Decision, error) {
	if wait := l.denyCache.remaining(key, l.rows.now()); wait > 0 && ctx.Err() == nil {
		return Decision{RetryAfter: wait}, nil
	}
	r := &request{op: kind}
	switch err := l.batcher.do(ctx, key, r); {
	case err == nil:
		return r.decision, nil
	case r.state.Load() == abandoned && errors.Is(err, context.DeadlineExceeded) && l.denyCache.contended(key, l.rows.now()):
		// Contention with other attempts used up the deadline. Cassandra has not failed.
		return Decision{RetryAfter: undecidedRetryAfter}, nil
	default:
		return Decision{}, err
	}
}

// Refund gives back the attempt that d allowed, once however often it is called.
// It does nothing for a d that took none, or whose attempt has since expired, been
// reset, or been left in another datacenter by a failover.
//
// It also gives back an attempt that timed out. That does not wait for Cassandra or
// fail, so ctx may have expired.
//
// After an error it may be called again, unless that is [session.ErrOutcomeUnknown].
func (l *Limiter) Refund(ctx context.Context, d Decision) error {
	switch {
	case d.refundToken == nil:
		return nil
	case d.refundToken.limiter != l:
		return errors.New("ttl: refund: the decision is another limiter's: give it to the one that made it")
	case d.refundToken.spent.Swap(true):
		return nil
	case d.refundToken.timedOut != nil:
		if l.timeouts.giveBack(d.refundToken.key, d.refundToken.timedOut) {
			l.denyCache.forget(d.refundToken.key)
			l.batcher.sync(ctx, d.refundToken.key)
		}
		return nil
	}
	err := l.batcher.do(ctx, d.refundToken.key, &request{op: opRefund, refundToken: d.refundToken})
	if err != nil && !errors.Is(err, session.ErrOutcomeUnknown) {
		d.refundToken.spent.Store(false)
	}
	return err
}

// Reset gives the key its whole allowance back. Attempts after it returns count.
func (l *Limiter) Reset(ctx context.Context, key string) error {
	l.timeouts.forget(key)
	return l.batcher.do(ctx, key, &request{op: opReset})
}
