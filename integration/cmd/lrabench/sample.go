package main

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

// sample is one round of actions.
type sample struct {
	elapsed    time.Duration
	latencies  []time.Duration // of those that finished
	errors     int
	firstError error
}

// run has each client act, one action after another, while more allows. Actions
// under way then finish, and their time counts.
func (l *load) run(ctx context.Context, base string, clients int, more func() bool) sample {
	var (
		s       sample
		mu      sync.Mutex
		running sync.WaitGroup
	)
	began := time.Now()
	for range clients {
		running.Go(func() {
			for ctx.Err() == nil && more() {
				started := time.Now()
				err := l.act(ctx, base)
				latency := time.Since(started)
				mu.Lock()
				if err == nil {
					s.latencies = append(s.latencies, latency)
				} else {
					s.errors, s.firstError = s.errors+1, cmp.Or(s.firstError, err)
				}
				mu.Unlock()
			}
		})
	}
	running.Wait()
	s.elapsed = time.Since(began)
	return s
}

func during(length time.Duration) func() bool {
	end := time.Now().Add(length)
	return func() bool { return time.Now().Before(end) }
}

func times(n int) func() bool {
	var asked atomic.Int64
	return func() bool { return asked.Add(1) <= int64(n) }
}

func (s sample) rate() float64 { return float64(len(s.latencies)) / s.elapsed.Seconds() }

// summary is several rounds of the same work.
type summary struct {
	rate, slowest, fastest float64 // the median round's actions a second, and the extremes
	p50, p99               float64 // in milliseconds, over all rounds
	errors                 int
}

// summarize needs at least one finished action.
func summarize(samples ...sample) summary {
	var rates []float64
	var latencies []time.Duration
	failed := 0
	for _, s := range samples {
		rates, latencies, failed = append(rates, s.rate()), append(latencies, s.latencies...), failed+s.errors
	}
	slices.Sort(rates)
	slices.Sort(latencies)
	percentile := func(p int) float64 { return traffic.Percentile(latencies, p).Seconds() * 1000 }
	return summary{
		rate: (rates[(len(rates)-1)/2] + rates[len(rates)/2]) / 2, slowest: rates[0], fastest: rates[len(rates)-1],
		p50: percentile(50), p99: percentile(99), errors: failed,
	}
}
