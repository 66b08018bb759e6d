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

func allowWithin(t *testing.T, l *Limiter, deadline time.Duration) (d Decision, timedOut bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	defer cancel()
	d, err := l.Allow(ctx, "k")
	if timedOut = errors.Is(err, session.ErrOperationTimedOut); err != nil && !timedOut {
		t.Error(err)
	}
	return d, timedOut
}

// failOpen makes guesses at intervals, and returns how many a handler that fails open lets in.
func failOpen(t *testing.T, l *Limiter, guesses int, gap, deadline time.Duration) int {
	var in atomic.Int64
	together(guesses, func(i int) {
		time.Sleep(time.Duration(i) * gap)
		if d, timedOut := allowWithin(t, l, deadline); d.Allowed || timedOut {
			in.Add(1)
		}
	})
	return int(in.Load())
}

// recovered ends the cluster's faults and slowness, and lets the batches under way end.
func recovered(w *memCluster) {
	w.with(func() { w.latency, w.fault = time.Millisecond, nil })
	time.Sleep(10 * time.Second)
}

func TestFailingOpenOnASlowClusterKeepsTheLimit(t *testing.T) {
	const deadline = 500 * time.Millisecond
	// A round trip takes 1 to 2 times the latency.
	for _, latency := range []time.Duration{10, 100, 133, 200, 600} {
		withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
			w.latency = latency * time.Millisecond
			in := failOpen(t, w.limiter(5, time.Hour), 3000, 10*time.Millisecond, deadline)
			// A guess can time out just as others are allowed, before it is known that they were.
			if in < 5 || in > 10 {
				t.Errorf("at %v, %d guesses got in, want 5 and at most as many more", latency*time.Millisecond, in)
			}
			recovered(w)
			testutil.Equal(t, "the allowance that other processes see", remaining(t, w, 5), 0)
		})
	}
}

func TestTimeoutsAddToWhatIsStored(t *testing.T) {
	withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
		for range 3 {
			allow(t, w.limiter(5, time.Hour))
		}
		w.with(func() { w.latency = 600 * time.Millisecond })
		testutil.Equal(t, "guesses let in", failOpen(t, w.limiter(5, time.Hour), 20, 5*time.Second, 500*time.Millisecond), 2)
	})
}

func TestTimeoutsCountOnceWhateverFails(t *testing.T) {
	for name, fails := range map[string]func(write, applied bool) bool{
		"reads":              func(write, _ bool) bool { return !write },
		"writes":             func(write, _ bool) bool { return write },
		"replies to a write": func(write, applied bool) bool { return write && applied },
	} {
		t.Run(name, func(t *testing.T) {
			withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
				w.fault = func(write, applied bool) error {
					if fails(write, applied) {
						return errors.Join(errDown, session.ErrOperationTimedOut)
					}
					return nil
				}
				l := w.limiter(5, time.Hour)
				testutil.Equal(t, "guesses let in", failOpen(t, l, 100, time.Second, time.Second), 5)
				recovered(w)
				testutil.Equal(t, "allowed afterwards", allow(t, l).Allowed, false)
				testutil.Equal(t, "what is left of a limit of 100", remaining(t, w, 100), 95)
			})
		})
	}
}

func TestTimeoutsInMemoryEndWithTheWindowOrAReset(t *testing.T) {
	withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
		w.fault = func(_, _ bool) error { return session.ErrOperationTimedOut }
		l := w.limiter(5, time.Hour)
		flood := func() int { return failOpen(t, l, 20, time.Second, time.Second) }
		testutil.Equal(t, "at first", flood(), 5)
		testutil.Equal(t, "again", flood(), 0)
		time.Sleep(time.Hour)
		testutil.Equal(t, "a window later", flood(), 5)
		testutil.Equal(t, "the reset fails", l.Reset(t.Context(), "k") != nil, true)
		testutil.Equal(t, "after a reset", flood(), 5)

		time.Sleep(50 * time.Minute)
		recovered(w)
		if wait := allow(t, l).RetryAfter; wait < 8*time.Minute || wait > 11*time.Minute {
			t.Errorf("attempts that were written 50 minutes late lock the key for %v more, want about 10m", wait)
		}
	})
}

func TestFailingClosedGivesTimeoutsBack(t *testing.T) {
	// The refund comes before, during and after the write of its attempt.
	for delay := time.Duration(0); delay < 4*time.Second; delay += 100 * time.Millisecond {
		withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
			l := w.limiter(5, time.Hour)
			allow(t, l)
			w.with(func() { w.latency = 200 * time.Millisecond })
			expired, cancel := context.WithTimeout(t.Context(), 0)
			defer cancel()
			together(3, func(int) {
				d, timedOut := allowWithin(t, l, 500*time.Millisecond)
				testutil.Equal(t, "timed out", timedOut, true)
				time.Sleep(delay)
				testutil.Must(t, errors.Join(l.Refund(expired, d), l.Refund(expired, d)))
			})
			recovered(w)
			testutil.Equal(t, fmt.Sprint("the allowance with refunds after ", delay), remaining(t, w, 5), 4)
		})
	}
}

func TestOnlyAllowsThatTimeOutCount(t *testing.T) {
	withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
		w.latency = 600 * time.Millisecond
		l := w.limiter(5, time.Hour)
		handler := l.Middleware(func(*http.Request) string { return "k" })(http.NotFoundHandler())
		for range 10 {
			ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
			recorder := httptest.NewRecorder()
			handler.ServeHTTP(recorder, httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil))
			testutil.Equal(t, "the middleware's answer", recorder.Code, http.StatusServiceUnavailable)
			testutil.Equal(t, "its Retry-After", recorder.Header().Get("Retry-After"), "1")
			_, err := l.Peek(ctx, "k")
			testutil.Equal(t, "the peek timed out", errors.Is(err, session.ErrOperationTimedOut), true)
			cancel()

			ctx, cancel = context.WithCancel(t.Context())
			time.AfterFunc(500*time.Millisecond, cancel)
			_, err = l.Allow(ctx, "k")
			testutil.Equal(t, "the attempt was cancelled", errors.Is(err, context.Canceled), true)
		}
		recovered(w)
		testutil.Equal(t, "the allowance", remaining(t, w, 5), 5)
	})
}

func TestTimeoutsAreBounded(t *testing.T) {
	l := timeoutLog{window: time.Hour.Microseconds()}
	counted := 0
	for i := range maxTimeouts {
		if l.add(fmt.Sprint(i), 0, 5) != nil {
			counted++
		}
	}
	testutil.Equal(t, "attempts counted, each with a key", counted, maxTimeouts/2)
	testutil.Equal(t, "counted a window later", l.add("k", l.window+1, 5) != nil, true)
	testutil.Equal(t, "the size then", l.size, 2)
}
