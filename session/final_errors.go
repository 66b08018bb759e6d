package session

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/execution"
	"github.com/cqlguard/cqlguard/internal/sentinel"
)

var errTombstoneHint = errors.New("read a narrower slice, or stop deleting and expiring many rows of one partition")

var errUnpagedHint = errors.New("the server cannot page this statement: give it a LIMIT and PageSize(session.Unpaged)")

var errKeyspaceHint = errors.New("set Config.Keyspace, or write keyspace.table")

// finalErrors says why a call failed, in this package's errors.
func finalErrors(ctx context.Context, result execution.Result) (reasons []error) {
	if result.Unknown {
		reasons = append(reasons, ErrOutcomeUnknown)
	}
	switch result.Ending {
	case execution.Failed:
		reasons = append(reasons, failureErrors(result.Failure)...)
	case execution.BadDC:
		reasons = append(reasons, ErrInvalidQuery)
	case execution.CallerGone, execution.Expired:
		reasons = append(reasons, interrupted(ctx)...)
	case execution.ExpiredNoHost:
		reasons = append(append(reasons, interrupted(ctx)...), ErrNoHostAvailable)
	case execution.SessionClosed:
		reasons = append(reasons, ErrClosed)
	default:
		reasons = append(reasons, ErrNoHostAvailable)
	}
	if result.Cause != nil {
		reasons = append(reasons, result.Cause)
	}
	return reasons
}

// withCure adds to reasons if err is a refusal whose own advice cannot be followed through
// a session. Such refusals have no code of their own.
func withCure(reasons []error, err error) []error {
	switch {
	case err == nil:
	case strings.Contains(err.Error(), "Cannot page queries"):
		return append(reasons, errUnpagedHint)
	case strings.Contains(err.Error(), "No keyspace has been specified"):
		return append(reasons, errKeyspaceHint)
	}
	return reasons
}

func failureErrors(failure detect.Failure) []error {
	switch failure {
	case detect.Invalid:
		return []error{ErrInvalidQuery}
	case detect.Tombstones:
		return []error{ErrTombstones, errTombstoneHint}
	case detect.TimedOut:
		return []error{ErrOperationTimedOut}
	default:
		return []error{ErrNoHostAvailable}
	}
}

// interrupted explains a wait that ctx, or the call's own deadline, cut short.
func interrupted(ctx context.Context) []error {
	reasons := []error{ErrOperationTimedOut, context.DeadlineExceeded}
	if errors.Is(ctx.Err(), context.Canceled) {
		reasons = []error{context.Canceled}
	} else if deadline, ok := ctx.Deadline(); ctx.Err() == nil && (!ok || time.Now().Before(deadline)) {
		reasons[0] = errOwnTimeout // the clock is asked too, as the session can see ctx's deadline before ctx does
	}
	if cause := sentinel.Cause(ctx); cause != nil {
		reasons = append(reasons, cause)
	}
	return reasons
}

func (c *cursor) fail(reasons ...error) error {
	c.failure = &callError{subject: c.subject(), reasons: reasons}
	return c.failure
}

// failAfterAttempts is fail for an error that lists what came of the latest call's attempts.
func (c *cursor) failAfterAttempts(reasons ...error) error {
	err := c.fail(reasons...)
	c.failure.attempts = c.failures
	return err
}

// scanError is for a row that does not fit where the caller wants it. A write has
// run by then, and that row was the news of its outcome.
func (c *cursor) scanError(err error) error {
	switch {
	case err == nil:
		return nil
	case c.statement.Writes():
		return c.fail(ErrOutcomeUnknown, ErrInvalidQuery, err)
	default:
		return c.fail(ErrInvalidQuery, err)
	}
}

// wrap is for a reply that cannot be read. err may be nil.
func (c *cursor) wrap(err error) error {
	if err == nil {
		return nil
	}
	if c.statement.Writes() {
		return c.fail(ErrOutcomeUnknown, err)
	}
	return c.fail(err)
}
