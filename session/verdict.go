package session

import (
	"context"
	"errors"
	"slices"

	"github.com/cqlguard/cqlguard/internal/cluster"
	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
)

// keptTries bounds how many failed attempts an error lists.
const keptTries = 10

var errTombstoneHint = errors.New("read a narrower slice, or stop deleting and expiring many rows of one partition")

func (c *call) end(reasons ...error) { c.over, c.reasons = true, reasons }

// giveUp ends the call with what its last attempt met.
func (c *call) giveUp() {
	switch c.failure {
	case detect.Invalid:
		c.end(ErrInvalidQuery)
	case detect.Tombstones:
		c.end(ErrTombstones, errTombstoneHint)
	case detect.TimedOut:
		c.end(ErrOperationTimedOut)
	default:
		c.end(ErrNoHostAvailable)
	}
}

// expire ends a call whose time or context has run out. dc may be nil.
func (c *call) expire(view *cluster.Snapshot, dc *cluster.DC) {
	c.end(interrupted(c.ctx)...)
	if errors.Is(c.ctx.Err(), context.Canceled) || !c.began.Before(c.deadline) {
		return
	}
	for _, f := range c.flights {
		f.attempt.Expire()
	}
	var cause error
	switch {
	case dc == nil:
		cause = view.Err
	case !slices.ContainsFunc(dc.Hosts, (*cluster.Host).Usable):
		cause = dc.Down
	case c.terms.needsQuorum && dc.NoQuorum != nil:
		cause = dc.NoQuorum
	case c.failure != detect.Unavailable:
		return
	}
	if c.reasons = append(c.reasons, ErrNoHostAvailable); cause != nil {
		c.reasons = append(c.reasons, cause)
	}
}

// interrupted explains a wait that ctx, or the call's own deadline, cut short.
func interrupted(ctx context.Context) []error {
	reasons := []error{ErrOperationTimedOut, context.DeadlineExceeded}
	if errors.Is(ctx.Err(), context.Canceled) {
		reasons = []error{context.Canceled}
	}
	if cause := context.Cause(ctx); !errors.Is(ctx.Err(), cause) {
		reasons = append(reasons, cause)
	}
	return reasons
}

func (c *call) noteTry(host *cluster.Host, result driver.Result) {
	if len(c.tries) == keptTries {
		c.tries = slices.Delete(c.tries, 1, 2) // the first and the latest tell most
	}
	c.tries = append(c.tries, c.describe(host, result))
}

func (c *call) describe(host *cluster.Host, result driver.Result) attemptError {
	return attemptError{host: host.Addr, message: c.request.Describe(result.Err), err: result.Err}
}

// verdict is why the call failed, once every attempt has landed.
func (c *call) verdict() []error {
	if c.unknown {
		return append([]error{ErrOutcomeUnknown}, c.reasons...)
	}
	return c.reasons
}
