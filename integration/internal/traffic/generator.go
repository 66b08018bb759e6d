// Package traffic drives a client at a fixed rate and measures what its callers
// would see.
//
// The loop is open: calls start on schedule however many are still waiting, and
// latency counts from the schedule. A client that stalls therefore cannot hide
// it by being asked less often.
package traffic

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Load is how hard a client is driven.
type Load struct {
	Rate     int           // calls a second
	Deadline time.Duration // of each call's context
	Length   time.Duration // over which calls start; 0 for no end
}

// Generator makes calls and records them. It is safe for concurrent use.
// Its record grows with every call, so it suits runs of minutes, not days.
type Generator struct {
	cancel     context.CancelFunc
	goroutines sync.WaitGroup

	mu    sync.Mutex
	calls Calls
}

// Start runs call on a new goroutine load.Rate times a second, with n counting
// from 0, until load.Length has passed, ctx ends or [Generator.Stop] is called.
func Start(ctx context.Context, load Load, call func(ctx context.Context, n int) error) (*Generator, error) {
	if load.Rate <= 0 || load.Deadline <= 0 {
		return nil, fmt.Errorf("traffic: Rate and Deadline must be above zero, not %d and %v", load.Rate, load.Deadline)
	}
	ctx, cancel := context.WithCancel(ctx)
	g := &Generator{cancel: cancel}
	began := time.Now()
	g.goroutines.Go(func() {
		for n := 0; ; n++ {
			due := began.Add(time.Duration(n) * time.Second / time.Duration(load.Rate))
			if load.Length > 0 && due.Sub(began) >= load.Length || SleepUntil(ctx, due) != nil {
				return
			}
			g.goroutines.Go(func() {
				callCtx, release := context.WithDeadline(ctx, due.Add(load.Deadline))
				defer release()
				// A call that the end of the run cut short says nothing about the client.
				if err := call(callCtx, n); ctx.Err() == nil {
					g.record(due, err)
				}
			})
		}
	})
	return g, nil
}

// record reads the clock under the lock, which keeps the calls in order and
// means that a snapshot lacks none that ended before it was taken.
func (g *Generator) record(start time.Time, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.calls = append(g.calls, Call{Start: start, Latency: time.Since(start), Err: err})
}

// Calls returns the calls that have ended so far. They must not be changed.
func (g *Generator) Calls() Calls {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clip(g.calls)
}

// Stop cancels the calls in flight, which go unrecorded, and waits for them to
// return. It may be called again.
func (g *Generator) Stop() {
	g.cancel()
	g.goroutines.Wait()
}

// SleepUntil waits until t, or returns ctx's error if that ends first.
func SleepUntil(ctx context.Context, t time.Time) error {
	select {
	case <-ctx.Done():
	case <-time.After(time.Until(t)):
	}
	return ctx.Err()
}

// Sleep is [SleepUntil] for a length of time.
func Sleep(ctx context.Context, d time.Duration) error { return SleepUntil(ctx, time.Now().Add(d)) }
