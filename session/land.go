package session

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
)

type landing struct {
	attempt *driver.Attempt
	result  driver.Result
}

// land takes the result of an attempt. The first success wins, even after the
// call has given up.
func (c *call) land(l landing) {
	i := slices.IndexFunc(c.flights, func(f flight) bool { return f.attempt == l.attempt })
	f := c.flights[i]
	c.flights = slices.Delete(c.flights, i, i+1)
	if l.attempt.Reusable() {
		c.spare = l.attempt
	}
	if c.observed {
		c.noteAttempt(f, l.result)
	}

	switch {
	case l.result.Failure != detect.None:
		c.noteFailure(f, l.result)
	case c.server != nil:
		c.unknown = c.terms.writes
	default:
		c.over, c.server, c.answer = true, f.host, l.result
		c.latency.Observe(l.result.Latency)
		if c.refund {
			c.session.budget.Refund()
		}
	}
}

// noteFailure applies the retry table to a failed attempt.
func (c *call) noteFailure(f flight, result driver.Result) {
	c.unknown = c.unknown || c.terms.writes && result.Unknown(c.terms.checkedWhole)
	c.refused = c.refused || result.Failure.HostFault() || result.Failure.NonRetryable()
	if result.BindError {
		c.misfit = f.host
	}
	c.noteTry(f.host, result)
	if c.over {
		return
	}
	if result.Failure != detect.Canceled && !c.failure.NonRetryable() { // a refusal says more than its hedge's timeout
		c.failure, c.answer.Warnings = result.Failure, result.Warnings
	}
	next := result.Next(c.idempotent(), c.terms.checkedWhole)
	switch {
	case next == detect.DontRetry && len(c.flights) > 0:
		c.forfeit() // an error never beats a pending attempt
		return
	case next == detect.DontRetry:
		c.giveUp()
		return
	case f.dc != c.dc:
		return
	}

	now := time.Now()
	if !result.Sent && next == detect.RetryFree {
		c.sent--
	}
	if result.Failure.NoQuorum() && c.deniedAt.IsZero() {
		c.deniedAt = now
	}
	c.mustPay = c.mustPay || next != detect.RetryFree
	if next == detect.RetryAfterBackoff {
		c.notBefore = now.Add(minBackOff + rand.N(maxBackOff-minBackOff))
	}
}
