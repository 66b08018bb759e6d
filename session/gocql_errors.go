package session

import (
	"errors"
	"slices"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/driver"
	"github.com/cqlguard/cqlguard/internal/sentinel"
)

// This file lets code that was written for gocql go on testing for its errors.

// errOwnTimeout is for a call that ran out of its own time, and not its context's.
var errOwnTimeout = sentinel.New(ErrOperationTimedOut.Error(), ErrOperationTimedOut, gocql.ErrTimeoutNoResponse)

// Is matches gocql.ErrNoConnections if no node took the call. Programs take that error
// for leave to send a write again, so it never matches one that may have been applied.
// It also matches ErrBadValue, which adds nothing to the text.
func (e *callError) Is(target error) bool {
	if target == ErrBadValue {
		return e.hasBadValue()
	}
	if target != gocql.ErrNoConnections || e.hasReason(ErrOutcomeUnknown) {
		return false
	}
	answered := slices.ContainsFunc(e.attempts, func(t attemptError) bool { return driver.IsServerError(t.err) })
	return !answered && (e.hasReason(ErrNoHostAvailable) || e.hasReason(ErrTooManyCalls))
}

func (e *callError) hasReason(target error) bool {
	return slices.ContainsFunc(e.reasons, func(reason error) bool { return errors.Is(reason, target) })
}

// hideMisleading keeps what gocql said of one connection from passing for the truth
// about the call: that nothing was sent, or that the session is closed.
func (e *callError) hideMisleading(causes []error) []error {
	unknown := e.hasReason(ErrOutcomeUnknown)
	for i, cause := range causes {
		if unknown && errors.Is(cause, gocql.ErrNoConnections) {
			causes[i] = sentinel.Without(causes[i], gocql.ErrNoConnections)
		}
		if errors.Is(cause, gocql.ErrSessionClosed) && !errors.Is(cause, ErrClosed) {
			causes[i] = sentinel.Without(causes[i], gocql.ErrSessionClosed)
		}
	}
	return causes
}
