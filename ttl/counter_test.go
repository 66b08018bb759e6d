package ttl

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

func count(t *testing.T, w *memCluster) int64 {
	t.Helper()
	time.Sleep(time.Second)
	w.with(func() { w.fault = nil })
	n, err := w.counter().Count(t.Context(), "k")
	testutil.Must(t, err)
	return n
}

func TestCallersShareRoundTripsAndGetTheirOwnTotals(t *testing.T) {
	withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
		c := w.counter()
		var sum atomic.Int64
		together(100, func(int) {
			n, err := c.Add(t.Context(), "k", 1)
			testutil.Must(t, err)
			sum.Add(n)
		})
		testutil.Equal(t, "the sum of the totals", sum.Load(), 5050)
		if trips := w.trips(); trips[0] > 2 || trips[1] > 2 {
			t.Errorf("100 callers made %v reads and writes", trips)
		}
	})
}

func TestBusyCallersAllShareEachBatch(t *testing.T) {
	withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
		c := w.counter()
		together(32, func(int) {
			for range 20 {
				_, err := c.Add(t.Context(), "k", 1)
				testutil.Must(t, err)
			}
		})
		if writes := w.trips()[1]; writes > 22 {
			t.Errorf("20 adds from each caller took %d batches", writes)
		}
	})
}

func TestAcknowledgedAddsCountOnceThroughFaultsAndFailovers(t *testing.T) {
	for seed := range uint64(20) {
		withMemCluster(t, seed, func(t *testing.T, w *memCluster) {
			w.fault = func(_, _ bool) error {
				if seed%2 == 0 && w.random.IntN(20) == 0 {
					return errDown
				}
				return nil
			}
			counters := []*Counter{w.counter(), w.counter()}
			var acknowledged, unknown atomic.Int64
			together(9, func(i int) {
				if i == 8 {
					for _, dc := range []string{"DFW", "ORD", "DFW", "ORD"} {
						time.Sleep(100 * time.Millisecond)
						w.with(func() { w.active = dc })
					}
					return
				}
				for range 30 {
					switch _, err := counters[i%2].Add(t.Context(), "k", 1); {
					case err == nil:
						acknowledged.Add(1)
					case errors.Is(err, session.ErrOutcomeUnknown):
						unknown.Add(1)
					}
				}
			})
			w.replicate()
			if n, least := count(t, w), acknowledged.Load(); n < least || n > least+unknown.Load() || least < 100 {
				t.Errorf("seed %d: the total is %d, of %d acknowledged and %d unknown", seed, n, least, unknown.Load())
			}
		})
	}
}

func TestAnAddThatIsCutShortSaysWhetherItMayCount(t *testing.T) {
	outcomes := make(map[bool]int)
	for wait := range time.Duration(8) {
		withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
			w.latency = 6 * time.Millisecond
			ctx, cancel := context.WithTimeout(t.Context(), 2*wait*time.Millisecond)
			defer cancel()
			_, err := w.counter().Add(ctx, "k", 1)
			testutil.Equal(t, "it timed out", errors.Is(err, session.ErrOperationTimedOut), true)
			unknown := errors.Is(err, session.ErrOutcomeUnknown)
			testutil.Equal(t, "it counted", count(t, w) == 1, unknown)
			outcomes[unknown]++
		})
	}
	testutil.Equal(t, "kinds of outcome", len(outcomes), 2)
}

func TestTotalsStopAtTheLargest(t *testing.T) {
	l := &keyState{bucketLayout: newBucketLayout(time.Hour), at: time.Now().UnixMicro()}
	for l.writer = range 3 {
		l.add(math.MaxInt64 - 1)
		l.add(5)
	}
	testutil.Equal(t, "the total", l.total(), math.MaxInt64)
}

func TestCountsLingerByAtMostEightPercent(t *testing.T) {
	for window := minWindow; window < maxWindow; window += window / 7 {
		if g := newBucketLayout(window); float64(g.width+g.skew) > 0.08*float64(window.Microseconds()) {
			t.Errorf("a window of %v has buckets of %d µs and allows %d µs of skew", window, g.width, g.skew)
		}
	}
}

func TestAnAddOutlivesAnEarlierResetThatReplicatesLate(t *testing.T) {
	withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
		c := w.counter()
		testutil.Must(t, c.Reset(t.Context(), "k"))
		w.with(func() { w.active = "DFW" })
		time.Sleep(10 * time.Second) // in the same bucket
		_, err := c.Add(t.Context(), "k", 7)
		testutil.Must(t, err)
		w.replicate()
		testutil.Equal(t, "the total", count(t, w), 7)
	})
}

func TestAResetAtAPeriodsEndIsReadForAsLongAsWhatItCancelled(t *testing.T) {
	withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
		time.Sleep(time.Hour - time.Second)
		_, err := newCounter(w.rowStore(time.Hour, maxSkew)).Add(t.Context(), "k", 1)
		testutil.Must(t, err)

		writes := 0
		w.with(func() {
			w.fault = func(write, applied bool) error {
				if write && !applied {
					if writes++; writes == 2 {
						return errRefused
					}
				}
				return nil
			}
		})
		c := w.counter()
		testutil.Equal(t, "half a reset is unknown", errors.Is(c.Reset(t.Context(), "k"), session.ErrOutcomeUnknown), true)
		testutil.Must(t, c.Reset(t.Context(), "k"))
		time.Sleep(time.Hour + 10*time.Second)
		testutil.Equal(t, "the total", count(t, w), 0)
	})
}
