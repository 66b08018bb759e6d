package ttl

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

// errShed is what a session returns for a call that it sheds under overload.
var errShed = fmt.Errorf("%w: %w", session.ErrTooManyCalls, session.ErrNoHostAvailable)

func TestAShedAttemptTakesNothing(t *testing.T) {
	for name, test := range map[string]struct{ shedStep, wantSteps int }{
		"the first read":  {1, 1},
		"the claim":       {2, 2},
		"the second read": {3, 4}, // the fourth gives the claim back
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Bubble(t, func(t *testing.T) {
				w, steps := newMemCluster(1), 0
				w.fault = func(_, applied bool) error {
					if applied {
						return nil
					}
					if steps++; steps == test.shedStep {
						return errShed
					}
					return nil
				}
				l := w.limiter(1, time.Minute)
				d, err := l.Allow(t.Context(), "ada")
				testutil.Equal(t, "allowed", d.Allowed, false)
				testutil.Equal(t, "too many calls", errors.Is(err, session.ErrTooManyCalls), true)
				testutil.Equal(t, "an outage", errors.Is(err, session.ErrNoHostAvailable), true)
				time.Sleep(5 * time.Second)
				w.with(func() { testutil.Equal(t, "calls to the session", steps, test.wantSteps) })

				d, err = l.Allow(t.Context(), "ada")
				testutil.Must(t, err)
				testutil.Equal(t, "the next attempt is allowed", d.Allowed, true)
			})
		})
	}
}

func TestAClaimIsGivenBackThroughAFullSession(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		c, _ := onTheWire(t)
		cfg := testutil.Config(c)
		cfg.MaxCalls = 1
		s := testutil.Open(t, cfg)
		l, err := NewLimiter(s, LimiterConfig{Table: "throttle", Limit: 5, Window: time.Minute})
		testutil.Must(t, err)
		c.Inject(fake.Scope{Table: "users"}, fake.Slow, 100*time.Millisecond)
		var other sync.WaitGroup
		l.rows.backend = afterWrite{l.rows.backend, sync.OnceFunc(func() {
			other.Go(func() { _ = s.Query(testutil.ReadName, 1).Exec(t.Context()) })
			time.Sleep(time.Millisecond)
		})}

		_, err = l.Allow(t.Context(), "ada")
		testutil.Equal(t, "the second read was refused", errors.Is(err, session.ErrTooManyCalls), true)
		other.Wait()
		testutil.Equal(t, "writes", len(writesTo(c)), 2)
	})
}

type afterWrite struct {
	backend
	then func()
}

func (a afterWrite) write(ctx context.Context, key string, r *row, ttl int) error {
	defer a.then()
	return a.backend.write(ctx, key, r, ttl)
}

func TestAFloodOfKeysFailsNoOtherCall(t *testing.T) {
	for name, slow := range map[string]func(*fake.Cluster){
		"with latency": func(c *fake.Cluster) { c.Inject(fake.Scope{}, fake.Slow, 20*time.Millisecond) },
		"with a capacity": func(c *fake.Cluster) {
			for _, n := range c.Nodes() {
				n.SetCapacity(fake.Capacity{Threads: 8, Each: 2 * time.Millisecond}) // 12,000 calls a second in all
			}
		},
	} {
		t.Run(name, func(t *testing.T) { testutil.Bubble(t, func(t *testing.T) { floodWithKeys(t, slow) }) })
	}
}

func floodWithKeys(t *testing.T, slow func(*fake.Cluster)) {
	c, s := onTheWire(t)
	slow(c)
	l, err := NewLimiter(s, LimiterConfig{Table: "throttle", Limit: 5, Window: time.Minute})
	testutil.Must(t, err)
	_, err = l.Allow(t.Context(), "first")
	testutil.Must(t, err)
	testutil.Must(t, s.Query(testutil.ReadName, 0).Exec(t.Context()))

	var calls sync.WaitGroup
	var allowed, shed, timedOut, othersFailed atomic.Int64
	attempt := func(key string) {
		switch d, err := l.Allow(t.Context(), key); {
		case d.Allowed:
			allowed.Add(1)
		case errors.Is(err, session.ErrOperationTimedOut):
			timedOut.Add(1)
		case errors.Is(err, session.ErrTooManyCalls):
			shed.Add(1)
		}
	}
	// The keys arrive in 40 ms. The other calls go on for as long as those may wait.
	for ms := range 3000 {
		for i := 0; ms < 40 && i < 500; i++ {
			calls.Go(func() { attempt(strconv.Itoa(ms*500 + i)) })
		}
		if ms < 100 || ms%10 == 0 {
			calls.Go(func() {
				if err := s.Query(testutil.ReadName, ms).Exec(t.Context()); err != nil && othersFailed.Add(1) == 1 {
					t.Logf("the first other call to fail began after %d ms: %v", ms, err)
				}
			})
		}
		time.Sleep(time.Millisecond)
	}
	calls.Wait()

	t.Logf("of 20,000 attempts, %d were allowed, %d were shed and %d timed out", allowed.Load(), shed.Load(), timedOut.Load())
	testutil.Equal(t, "other calls that failed", othersFailed.Load(), 0)
	testutil.Equal(t, "some attempts were allowed", allowed.Load() > 0, true)
}
