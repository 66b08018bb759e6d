package gocql

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/internal/bridge"
	"github.com/cqlguard/cqlguard/internal/codec"
	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/session"
)

// callError is the error that gocql would have returned. It is never wrapped, because
// programs compare it with == and assert its type.
func callError(ctx context.Context, reply *bridge.Reply) error {
	closed := errors.Is(reply.Err, session.ErrClosed)
	// A later attempt's error, such as Unavailable, would say that nothing was applied.
	if i := slices.IndexFunc(reply.Failed, func(a bridge.Attempt) bool { return a.Unknown }); reply.Unknown && i >= 0 {
		if closed && reply.Failed[i].Failure == detect.Canceled {
			return ErrConnectionClosed
		}
		return attemptError(ctx, &reply.Failed[i])
	}
	switch decisive := (bridge.Attempt{Err: reply.Result.Err, Failure: reply.Result.Failure}); {
	case errors.Is(reply.Err, session.ErrTooManyCalls):
		return ErrNoConnections
	case closed:
		return ErrSessionClosed
	case contextError(ctx) != nil && !decisive.Failure.NonRetryable():
		return contextError(ctx)
	case decisive.Err != nil:
		return attemptError(ctx, &decisive)
	case len(reply.Failed) > 0:
		return attemptError(ctx, &reply.Failed[0])
	default:
		return ErrNoConnections
	}
}

func attemptError(ctx context.Context, a *bridge.Attempt) error {
	var refusal *codec.GocqlError
	switch {
	case a.Failure == detect.Canceled:
		return cmp.Or(contextError(ctx), ErrTimeoutNoResponse)
	case a.Failure == detect.Unconnected:
		return ErrNoConnections
	case errors.As(a.Err, &refusal):
		return refusal.Err
	default:
		return a.Err
	}
}

// contextError does not wait for ctx to notice its own deadline, which the session may see first.
func contextError(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}
