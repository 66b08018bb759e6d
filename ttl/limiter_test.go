package ttl

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

// withMemCluster runs test on the fake clock, with a store that takes a moment.
func withMemCluster(t *testing.T, seed uint64, test func(*testing.T, *memCluster)) {
	testutil.Bubble(t, func(t *testing.T) {
		w := newMemCluster(seed)
		w.latency = 4 * time.Millisecond
		test(t, w)
	})
}

func allow(t *testing.T, l *Limiter) Decision {
	t.Helper()
	d, err := l.Allow(t.Context(), "k")
	if err != nil {
		t.Error(err)
	}
	return d
}

// remaining asks a new process, once the batches under way have ended.
func remaining(t *testing.T, w *memCluster, limit int) int {
	t.Helper()
	time.Sleep(time.Second)
	d, err := w.limiter(limit, time.Hour).Peek(t.Context(), "k")
	testutil.Must(t, err)
	return d.Remaining
}

func TestBursts(t *testing.T) {
	const limit = 10
	for _, burst := range []struct{ processes, attempts, least int }{
		{1, 10, 10}, {10, 10, 10}, {1, 50, 10}, {2, 50, 10}, {4, 32, 10}, {16, 16, 8}, {32, 200, 8},
	} {
		t.Run(fmt.Sprintf("%d from %d processes", burst.attempts, burst.processes), func(t *testing.T) {
			for seed := range uint64(10) {
				withMemCluster(t, seed, func(t *testing.T, w *memCluster) {
					var limiters []*Limiter
					for range burst.processes {
						limiters = append(limiters, w.limiter(limit, time.Hour))
					}
					var allowed atomic.Int64
					together(burst.attempts, func(i int) {
						if allow(t, limiters[i%len(limiters)]).Allowed {
							allowed.Add(1)
						}
					})
					n := int(allowed.Load())
					if n < burst.least || n > limit {
						t.Errorf("seed %d: %d were allowed, want %d to %d", seed, n, burst.least, limit)
					}
					testutil.Equal(t, "what the denied attempts left", remaining(t, w, limit), limit-n)
				})
			}
		})
	}
}

func TestRoundTrips(t *testing.T) {
	withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
		l := w.limiter(1, time.Hour)
		allow(t, l)
		testutil.Equal(t, "reads and writes when allowed", w.trips(), [2]int{2, 1})
		first := allow(t, l)
		testutil.Equal(t, "reads and writes when denied", w.trips(), [2]int{1, 0})

		began := time.Now()
		together(10, func(int) {
			for range 200 {
				allow(t, l)
				time.Sleep(10 * time.Millisecond)
			}
		})
		if trips := w.trips(); trips[0] > 10 || trips[1] > 0 {
			t.Errorf("a flood of 2 s made %v reads and writes", trips)
		}
		if left := allow(t, l).RetryAfter; left > first.RetryAfter-time.Since(began)+20*time.Millisecond {
			t.Errorf("the flood lengthened the lock from %v to %v", first.RetryAfter, left)
		}
		testutil.Must(t, w.limiter(1, time.Hour).Reset(t.Context(), "k"))
		time.Sleep(denyTTL)
		testutil.Equal(t, "allowed after another process's reset", allow(t, l).Allowed, true)

		time.Sleep(5 * time.Second)
		allow(t, l)
		testutil.Must(t, l.Reset(t.Context(), "k"))
		testutil.Equal(t, "allowed at once after its own", allow(t, l).Allowed, true)
	})
}

func TestADenialThatRestsOnAFreshReservationIsNotCached(t *testing.T) {
	withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
		mine, theirs := w.limiter(1, time.Hour), newLimiter(w.rowStore(time.Hour, -maxSkew), 1)
		d := allow(t, theirs)
		testutil.Equal(t, "allowed beside the reservation", allow(t, mine).Allowed, false)
		testutil.Must(t, theirs.Refund(t.Context(), d))
		testutil.Equal(t, "allowed after it", allow(t, mine).Allowed, true)
	})
}

func TestAFailureAtAnyStepAllowsNothingAndCostsNothing(t *testing.T) {
	for step := range 6 {
		withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
			steps := 0
			w.fault = func(_, _ bool) error {
				if steps++; steps-1 == step {
					return errDown
				}
				return nil
			}
			if d, err := w.limiter(5, time.Hour).Allow(t.Context(), "k"); d.Allowed || !errors.Is(err, errDown) {
				t.Errorf("step %d: %+v, %v", step, d, err)
			}
			testutil.Equal(t, "the allowance", remaining(t, w, 5), 5)
		})
	}
}

func TestACallerWhoTimesOutAndRefundsTakesNothingAndHarmsNobody(t *testing.T) {
	for wait := time.Duration(0); wait < 12*time.Millisecond; wait += time.Millisecond {
		withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
			l := w.limiter(5, time.Hour)
			ctx, cancel := context.WithTimeout(t.Context(), wait)
			defer cancel()
			together(2, func(i int) {
				if i == 0 {
					testutil.Equal(t, "the other is allowed", allow(t, l).Allowed, true)
					return
				}
				began := time.Now()
				d, err := l.Allow(ctx, "k")
				if d.Allowed || !errors.Is(err, context.DeadlineExceeded) || time.Since(began) > wait {
					t.Errorf("with %v to go it took %v: %+v, %v", wait, time.Since(began), d, err)
				}
				testutil.Must(t, l.Refund(ctx, d))
			})
			testutil.Equal(t, "the allowance", remaining(t, w, 5), 4)
			l.batcher.mu.Lock()
			defer l.batcher.mu.Unlock()
			testutil.Equal(t, "queues and requests left", len(l.batcher.queues)+l.batcher.pending, 0)
		})
	}
}

func TestABatchTooSlowToTrustAllowsNothing(t *testing.T) {
	withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
		w.latency = maxBatchTime / 2
		if d, err := w.limiter(5, time.Second).Allow(t.Context(), "k"); d.Allowed || !errors.Is(err, session.ErrOperationTimedOut) {
			t.Errorf("%+v, %v", d, err)
		}
	})
}

func TestRefundsAreMadeOnceAtMost(t *testing.T) {
	withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
		l, ctx := w.limiter(5, time.Hour), t.Context()
		first, second, _ := allow(t, l), allow(t, l), allow(t, l)
		testutil.Must(t, l.Refund(ctx, Decision{Allowed: true}))
		testutil.Equal(t, "another limiter refuses it", w.limiter(5, time.Hour).Refund(ctx, first) != nil, true)
		refundWith := func(d Decision, fault func(write, applied bool) error) error {
			w.with(func() { w.fault = fault })
			return l.Refund(ctx, d)
		}

		testutil.Equal(t, "the read's error", errors.Is(refundWith(first, func(_, _ bool) error { return errDown }), errDown), true)
		testutil.Must(t, refundWith(first, nil))
		testutil.Must(t, refundWith(first, nil))
		testutil.Equal(t, "the allowance", remaining(t, w, 5), 3)

		testutil.Equal(t, "unknown", errors.Is(refundWith(second, loseWriteReplies), session.ErrOutcomeUnknown), true)
		testutil.Must(t, refundWith(second, nil))
		testutil.Equal(t, "the allowance", remaining(t, w, 5), 4)
	})
}

func loseWriteReplies(write, applied bool) error {
	if write && applied {
		return errDown
	}
	return nil
}

// beforeStep runs f just before the nth read or write from now reaches the store.
func beforeStep(w *memCluster, n int, f func()) {
	w.with(func() {
		w.fault = func(_, applied bool) error {
			if !applied {
				if n--; n == 0 {
					f()
				}
			}
			return nil
		}
	})
}

func TestAResetThatCutsInIsNoWayPastTheLimit(t *testing.T) {
	withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
		now := time.Now().UnixMicro()
		reset := cell{"k", periodOf(newBucketLayout(time.Hour).bucket(now)), 2}
		beforeStep(w, 3, func() {
			w.dcs["ORD"][reset] = stored{row: row{period: reset.period, writer: 2, generation: now}, expires: time.Now().Add(time.Hour)}
		})
		testutil.Equal(t, "allowed", allow(t, w.limiter(1, time.Hour)).Allowed, true)
		testutil.Equal(t, "the allowance", remaining(t, w, 1), 0)
	})
}

func TestAFailoverThatCutsInIsNoWayPastTheLimit(t *testing.T) {
	for step := 1; step <= 3; step++ {
		withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
			l := w.limiter(1, time.Hour)
			beforeStep(w, step, func() { w.active = "DFW" })
			d := allow(t, l)
			testutil.Equal(t, "allowed", d.Allowed, true)
			testutil.Equal(t, "the allowance where it now is", remaining(t, w, 1), 0)

			w.replicate()
			w.with(func() { w.active = "ORD" })
			testutil.Must(t, l.Reset(t.Context(), "other")) // by which it learns of the return
			w.trips()
			testutil.Must(t, l.Refund(t.Context(), d))
			testutil.Equal(t, "writes for a refund that was left behind", w.trips()[1], 0)
		})
	}
}

func TestASustainedFloodSettlesAndNeverLooksLikeAnOutage(t *testing.T) {
	for _, processes := range []int{8, 32} {
		withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
			w.latency = 10 * time.Millisecond
			var allowed, failed atomic.Int64
			together(processes, func(int) {
				l := w.limiter(5, time.Hour)
				together(200, func(i int) {
					time.Sleep(time.Duration(i) * 20 * time.Millisecond)
					ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
					defer cancel()
					if d, err := l.Allow(ctx, "k"); d.Allowed {
						allowed.Add(1)
					} else if err != nil {
						failed.Add(1)
					}
				})
			})
			testutil.Equal(t, "allowed", allowed.Load(), 5)
			testutil.Equal(t, "failed", failed.Load(), 0)
			if writes := w.trips()[1]; writes > 12*processes {
				t.Errorf("%d processes made %d writes", processes, writes)
			}
		})
	}
}

func TestARacerInTheNextPeriodIsSeen(t *testing.T) {
	withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
		k := w.rowStore(time.Hour, 0)
		time.Sleep(time.Hour - maxSkew - time.Second)
		state, err := k.load(t.Context(), "k")
		testutil.Must(t, err)
		time.Sleep(maxSkew + time.Second)
		allow(t, w.limiter(1, time.Hour))
		testutil.Must(t, k.refresh(t.Context(), state))
		testutil.Equal(t, "the total", state.total(), 1)
	})
}

func TestLocksAreBounded(t *testing.T) {
	var l denyCache
	for i := range 3 * maxDenyEntries {
		l.remember(fmt.Sprint(i), time.Time{}, time.Time{})
	}
	testutil.Equal(t, "locks", len(l.byKey), maxDenyEntries)
}

func TestWaitingRequestsAreBounded(t *testing.T) {
	l := keyBatcher{pending: maxWaiting}
	err := l.do(t.Context(), "k", &request{op: opAdd})
	testutil.Equal(t, "refused", errors.Is(err, session.ErrTooManyCalls), true)
}

func TestMiddleware(t *testing.T) {
	withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
		byUser, byAddress := w.limiter(1, time.Minute), w.limiter(3, time.Minute)
		login := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.FormValue("password") != "right" {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			testutil.Must(t, errors.Join(byUser.Refund(r.Context(), byUser.Admitted(r)), byAddress.Refund(r.Context(), byAddress.Admitted(r))))
		})
		handler := byAddress.Middleware(func(r *http.Request) string { return r.RemoteAddr })(
			byUser.Middleware(func(r *http.Request) string { return r.FormValue("user") })(login))
		post := func(query string, want int) http.Header {
			t.Helper()
			recorder := httptest.NewRecorder()
			handler.ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/?"+query, nil))
			testutil.Equal(t, query, recorder.Code, want)
			return recorder.Header()
		}
		for range 5 {
			post("user=ada&password=right", 200)
		}
		post("user=ada", 401)
		testutil.Equal(t, "Retry-After", post("user=ada&password=right", 429).Get("Retry-After"), "63")
		post("user=", 400)
		post("user=bob", 429)
		time.Sleep(63 * time.Second)
		post("user=ada&password=right", 200)
		w.with(func() { w.fault = func(_, _ bool) error { return errDown } })
		post("user=ada&password=right", 503)
	})
}
