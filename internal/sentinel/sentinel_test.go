package sentinel

import (
	"context"
	"errors"
	"fmt"
	"testing"
)

func TestInterruptedMatchesTheCauseButNoSentinelInIt(t *testing.T) {
	theirs, unsent := errors.New("the user's own"), New("nothing was sent")
	ctx, cancel := context.WithCancelCause(t.Context())
	if err := Interrupted(ctx); err != nil {
		t.Errorf("before the end, got %v", err)
	}
	cancel(fmt.Errorf("%w: %w", theirs, unsent))
	if err := Interrupted(ctx); !errors.Is(err, context.Canceled) || !errors.Is(err, theirs) || errors.Is(err, unsent) {
		t.Errorf("%v must match the cancellation and the user's error alone", err)
	}
}

// endsWhenAsked is a context that ends just after the first look at it.
type endsWhenAsked struct {
	context.Context
	looks *int
}

func (c endsWhenAsked) Err() error {
	if *c.looks++; *c.looks > 1 {
		return context.DeadlineExceeded
	}
	return nil
}

func TestAContextThatEndsMeanwhileHasNoCause(t *testing.T) {
	if cause := Cause(endsWhenAsked{context.Background(), new(int)}); cause != nil {
		t.Errorf("got %#v", cause)
	}
}
