package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/ttl"
)

const (
	throttleTable = "throttle"
	window        = 15 * time.Minute
	accountLimit  = 5  // stops many addresses that guess at one account
	addressLimit  = 20 // stops one address that guesses at many

	giveBackTimeout = time.Second
)

// limiter is the part of a [ttl.Limiter] that is used here.
type limiter interface {
	Allow(ctx context.Context, key string) (ttl.Decision, error)
	Refund(ctx context.Context, d ttl.Decision) error
	Reset(ctx context.Context, key string) error
}

// lockout limits guesses, across every process that shares the table.
type lockout struct{ byAccount, byAddress limiter }

// newLockout also returns its limiters, for their metrics.
func newLockout(s *session.Session) (lockout, []*ttl.Limiter, error) {
	byAccount, accountErr := ttl.NewLimiter(s, ttl.LimiterConfig{Table: throttleTable, Name: "account", Limit: accountLimit, Window: window})
	byAddress, addressErr := ttl.NewLimiter(s, ttl.LimiterConfig{Table: throttleTable, Name: "address", Limit: addressLimit, Window: window})
	return lockout{byAccount, byAddress}, []*ttl.Limiter{byAccount, byAddress}, errors.Join(accountErr, addressErr)
}

// attempt is what one login has taken from each limiter.
type attempt struct{ account, address ttl.Decision }

// admit counts an attempt before its password is checked. Counting failures
// afterwards would let any number of guesses through at the same moment.
func (l lockout) admit(ctx context.Context, name, address string) (a attempt, err error) {
	// The address goes first, so that one which is locked out can lock no more accounts.
	if a.address, err = take(ctx, l.byAddress, address); err == nil {
		a.account, err = take(ctx, l.byAccount, name)
	}
	return a, err
}

// forgive follows the right password. The address is only refunded: were it reset,
// an attacker could clear it between guesses with an account of their own.
func (l lockout) forgive(ctx context.Context, name string, a attempt) error {
	ctx, cancel := detach(ctx)
	defer cancel()
	return errors.Join(l.byAccount.Reset(ctx, name), l.byAddress.Refund(ctx, a.address))
}

// refund gives back what an attempt has taken, if anything.
func (l lockout) refund(ctx context.Context, a attempt) error {
	ctx, cancel := detach(ctx)
	defer cancel()
	return errors.Join(l.byAccount.Refund(ctx, a.account), l.byAddress.Refund(ctx, a.address))
}

// detach lets an attempt be given back when its request has run out of time.
func detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), giveBackTimeout)
}

// take fails closed: while attempts cannot be counted, none is allowed.
func take(ctx context.Context, l limiter, key string) (ttl.Decision, error) {
	d, err := l.Allow(ctx, key)
	if err == nil && !d.Allowed {
		err = &refusal{status: http.StatusTooManyRequests, message: "too many attempts", retryAfter: d.RetryAfter}
	}
	return d, err
}
