package session

import (
	"context"
	"errors"
	"slices"

	"github.com/cqlguard/cqlguard/internal/partial"
)

// Retryable reports whether the call that returned err changed nothing, and may
// succeed if it is made again later: it met an outage, an overload or a timeout.
// The session has made its own retries already, so wait before you make another.
//
// It is false for [ErrOutcomeUnknown], even if the write is idempotent. A new call has
// a new timestamp, so it could undo a write that came between. It is also false for a
// cancelled call, and for a script or a bulk.Exec of which a part has run. It speaks of
// the one call that failed, not of the calls that your code made before it.
func Retryable(err error) bool {
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	// These come together with the passing ones, and overrule them.
	if is(ErrOutcomeUnknown, partial.Err, ErrBadConfig, ErrInvalidQuery, ErrClosed, context.Canceled) {
		return false
	}
	return is(ErrNoHostAvailable, ErrOperationTimedOut, ErrTooManyCalls, ErrAuthentication)
}
