package session

import (
	"context"
	"errors"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/execution"
)

var errTombstoneHint = errors.New("read a narrower slice, or stop deleting and expiring many rows of one partition")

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
	}
	if cause := context.Cause(ctx); !errors.Is(ctx.Err(), cause) {
		reasons = append(reasons, cause)
	}
	return reasons
}
