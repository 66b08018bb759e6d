package session

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/execution"
)

var errTombstoneHint = errors.New("read a narrower slice, or stop deleting and expiring many rows of one partition")

var errUnpagedHint = errors.New("the server cannot page this statement: give it a LIMIT and PageSize(session.Unpaged)")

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

// withPagingCure adds to reasons if err is the refusal to page IN with ORDER BY,
// which has no code of its own.
func withPagingCure(reasons []error, err error) []error {
	if err != nil && strings.Contains(err.Error(), "Cannot page queries") {
		return append(reasons, errUnpagedHint)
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
	if cause := context.Cause(ctx); !errors.Is(ctx.Err(), cause) {
		// An errgroup cancels with the error of another call, whose answer is not this one's.
		reasons = append(reasons, &without{&without{cause, ErrNotFound}, ErrNotApplied})
	}
	return reasons
}
