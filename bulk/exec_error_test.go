package bulk

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/session"
)

func TestAStreamThatRanInPartIsNotRetryable(t *testing.T) {
	for taken, want := range map[int]bool{1: true, 2: false} {
		err := &ExecError{Taken: taken, NotApplied: make([]Write, 1), cause: errors.Join(session.ErrNoHostAvailable, gocql.ErrNoConnections)}
		if got := session.Retryable(err); got != want {
			t.Errorf("Retryable = %v for %v", got, err)
		}
		if got := errors.Is(err, gocql.ErrNoConnections); got != want || !errors.Is(err, session.ErrNoHostAvailable) {
			t.Errorf("it is gocql.ErrNoConnections: %v, for %v", got, err)
		}
	}
}

func TestTheErrorOfAnotherCallIsNotTheStreams(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(session.ErrNotApplied) // as an errgroup would
	if err := Exec(ctx, slices.Values([]session.Query{})); !errors.Is(err, context.Canceled) || errors.Is(err, session.ErrNotApplied) {
		t.Errorf("Exec = %v, and want it to match only the cancellation", err)
	}
}
