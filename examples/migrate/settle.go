package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

// settle runs a lightweight transaction again while its outcome is unknown, as it can be whenever
// several compete for one row. So applied may be false because an earlier run was applied.
func settle[T any](ctx context.Context, q session.Query) (applied bool, found T, err error) {
	const tries = 8
	for try := 1; ; try++ {
		applied, found, err = session.CASRow[T](ctx, q)
		if !errors.Is(err, session.ErrOutcomeUnknown) || try == tries {
			return applied, found, err
		}
		select {
		case <-time.After(rand.N(10 * time.Millisecond << try)): // at random, so that rivals do not meet again
		case <-ctx.Done():
			return applied, found, err
		}
	}
}
