package admission

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
)

var sweep = flag.Bool("sweep", false, "run the background limit on a wide range of clusters")

const msec = time.Millisecond

func jitter(random *rand.Rand, _ time.Duration) time.Duration {
	return time.Duration(random.ExpFloat64() * float64(5*msec))
}

func outliers(random *rand.Rand, _ time.Duration) time.Duration {
	if random.IntN(50) == 0 {
		return 100 * msec
	}
	return 0
}

// stepAt changes the round trip at the given time.
func stepAt(at, before, after time.Duration) func(*rand.Rand, time.Duration) time.Duration {
	return func(_ *rand.Rand, now time.Duration) time.Duration {
		if now < at {
			return before
		}
		return after
	}
}

// beside runs m's foreground alone, and then starts it a second after a background.
func (m model) beside() (slowdown, spare float64) {
	m.foregroundFrom = time.Second
	alone := m.run()
	m.processes = 1
	both := m.run()
	return float64(both.p99) / float64(alone.p99), both.spare
}

func TestBackgroundLimitBesideAForeground(t *testing.T) {
	const s = time.Second
	for name, m := range map[string]model{
		"one thread":     {threads: 1, each: 2 * msec, load: 0.4, batch: 1, countFrom: 3 * s},
		"busy":           {threads: 4, each: 10 * msec, roundTrip: 20 * msec, load: 0.7, batch: 1, countFrom: 3 * s},
		"batches":        {threads: 4, each: 4 * msec, load: 0.1, batch: 10, countFrom: 3 * s},
		"jitter":         {threads: 4, each: 8 * msec, load: 0.4, batch: 1, noise: jitter, countFrom: 3 * s},
		"outliers":       {threads: 4, each: 4 * msec, roundTrip: 20 * msec, load: 0.1, batch: 1, noise: outliers, countFrom: 3 * s},
		"a latency step": {threads: 4, each: 8 * msec, load: 0.4, batch: 1, noise: stepAt(4*s, msec, 50*msec), countFrom: 11 * s},
	} {
		m.countBefore = m.countFrom + 12*s
		if slowdown, spare := m.beside(); slowdown > 2 || spare < 0.5 {
			t.Errorf("%s: p99 is %.1f times what it is alone, and the background has %.0f%% of the spare capacity", name, slowdown, 100*spare)
		}
	}
}

func TestBackgroundLimitAloneFillsTheClusterWithAShortQueue(t *testing.T) {
	const s = time.Second
	for name, m := range map[string]model{
		"near":           {processes: 1, countFrom: s / 2},
		"far":            {processes: 1, roundTrip: 150 * msec, countFrom: 3 * s / 2},
		"after a rise":   {processes: 1, noise: stepAt(4*s, msec, 150*msec), countFrom: 12 * s},
		"after a fall":   {processes: 1, noise: stepAt(2*s, 150*msec, msec), countFrom: 11 * s},
		"four processes": {processes: 4, countFrom: 31 * s},
	} {
		m.threads, m.each, m.batch, m.countBefore = 4, 8*msec, 1, m.countFrom+6*s
		if got := m.run(); got.spare < 0.95 || got.queue > 40*msec {
			t.Errorf("%s: %.0f%% of the capacity, with a queue of %v", name, 100*got.spare, got.queue)
		}
	}
}

func TestBackgroundLimitFallsOnOverloadAndBoundsItsBaselines(t *testing.T) {
	l, now := newBackgroundLimit(), time.Unix(1e9, 0)
	call := func(s Sample) {
		if !l.tryStart(now) {
			t.Fatal("no room for a single call")
		}
		s.Background, s.Sent, now = true, now, now.Add(msec)
		l.end(now, s)
	}
	for range 2 * maxBaselines {
		call(Sample{Class: new(detect.RequestClass)})
	}
	if len(l.baselines) > maxBaselines+1 || l.limit() != firstBackgroundLimit {
		t.Errorf("%d baselines and a limit of %d, after calls that ran one at a time", len(l.baselines), l.limit())
	}
	for range 2 * firstBackgroundLimit {
		call(Sample{Overloaded: true})
	}
	if l.limit() != 1 {
		t.Errorf("the limit is %d after nothing but overload, want 1", l.limit())
	}
}

// TestBackgroundSweep gives the figures in docs/measurements.md.
func TestBackgroundSweep(t *testing.T) {
	if !*sweep {
		t.Skip("needs -sweep")
	}
	for _, batch := range []int{1, 10} {
		for _, threads := range []int{1, 4, 32} {
			for i, noise := range []func(*rand.Rand, time.Duration) time.Duration{nil, jitter, outliers} {
				line := fmt.Sprintf("batch %2d, %2d threads, %-8s", batch, threads, []string{"steady", "jitter", "outliers"}[i])
				for _, roundTrip := range []time.Duration{0, 20 * msec} {
					for _, load := range []float64{0.1, 0.4, 0.7} {
						slowdown, spare := model{
							threads: threads, each: max(2*msec, time.Duration(threads)*msec/4), roundTrip: roundTrip,
							load: load, batch: batch, noise: noise, countFrom: 3 * time.Second, countBefore: 23 * time.Second,
						}.beside()
						line += fmt.Sprintf(" | %5.2fx %3.0f%%", slowdown, 100*spare)
					}
				}
				t.Log(line)
			}
		}
	}
}
