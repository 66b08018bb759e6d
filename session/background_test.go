package session_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// The processes of a load, which here share a session.
const foreground, background = 0, 1

// flood makes background calls from so many goroutines, each as soon as its last has ended.
// Each call costs as much as batch reads.
func (l *load) flood(t *testing.T, s *session.Session, callers, batch int, from, to time.Duration) {
	for caller := range callers {
		l.group.Go(func() {
			time.Sleep(time.Until(l.start.Add(from)))
			for id := caller; time.Since(l.start) < to; id += callers {
				q := s.Query(writeName, id, "ada")
				if batch > 1 {
					q = s.Batch(session.UnloggedBatch, slices.Repeat([]session.Query{q}, batch)...)
				}
				began := time.Since(l.start)
				err := q.Background().Exec(t.Context())
				l.mu.Lock()
				l.calls = append(l.calls, offeredCall{background, began, time.Since(l.start), err})
				l.mu.Unlock()
			}
		})
	}
}

// pacedCluster returns three nodes, a session on them, and the statements that they serve in a second.
func pacedCluster(t *testing.T, capacity fake.Capacity, roundTrip time.Duration) (*fake.Cluster, *session.Session, float64) {
	c := startCluster(t, fake.Config{DCs: []fake.DC{{Name: "ORD", Nodes: 3, RoundTrip: roundTrip}}, Capacity: capacity})
	return c, open(t, configFor(c)), 3 * float64(capacity.Threads) / capacity.Each.Seconds()
}

type backgroundCase struct {
	capacity                       fake.Capacity
	roundTrip                      time.Duration
	share                          float64 // the foreground's, of the capacity
	callers, batch                 int
	foregroundFrom, backgroundFrom time.Duration
}

// run returns the foreground's p99 as a multiple of its own alone, and the background's share of the spare capacity.
func (b backgroundCase) run(t *testing.T, from, to time.Duration) (slowdown, spare float64) {
	var p99 [2]time.Duration
	for i, callers := range []int{0, b.callers} {
		bubble(t, func(t *testing.T) {
			_, s, capacity := pacedCluster(t, b.capacity, b.roundTrip)
			read, l := guardedReader(t, s), newLoad()
			l.offer(foreground, b.share*capacity, b.foregroundFrom, to, read)
			l.flood(t, s, callers, b.batch, b.backgroundFrom, to)
			calls := l.wait()
			if failed := calls.of(foreground).failed(); len(failed) > 0 {
				t.Errorf("in the foreground: %v", failed)
			}
			p99[i] = calls.of(foreground).begun(from, to).latency(0.99)
			spare = calls.of(background).goodput(from, to) * float64(b.batch) / ((1 - b.share) * capacity)
		})
	}
	return float64(p99[1]) / float64(p99[0]), spare
}

func TestTargetBackground(t *testing.T) {
	const ms = time.Millisecond
	for name, test := range map[string]backgroundCase{
		"after the foreground":  {capacity: fake.Capacity{Threads: 2, Each: 10 * ms}, roundTrip: ms, share: 0.4, callers: 64, batch: 1, backgroundFrom: time.Second},
		"before the foreground": {capacity: fake.Capacity{Threads: 2, Each: 10 * ms}, roundTrip: 20 * ms, share: 0.4, callers: 200, batch: 1, foregroundFrom: time.Second},
		"batches":               {capacity: fake.Capacity{Threads: 8, Each: 10 * ms}, roundTrip: ms, share: 0.1, callers: 64, batch: 10},
	} {
		t.Run(name, func(t *testing.T) {
			slowdown, spare := test.run(t, 2*time.Second, 8*time.Second)
			t.Logf("p99 is %.2f times what it is alone, and the background has %.0f%% of the spare capacity", slowdown, 100*spare)
			if slowdown > 2 || spare < 0.5 {
				t.Error("want at most 2 times, and at least 50%")
			}
		})
	}
}

func TestBackgroundCallsAloneFillAFarClusterAndKeepItsQueueShort(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c, s, capacity := pacedCluster(t, fake.Capacity{Threads: 4, Each: 10 * time.Millisecond}, 150*time.Millisecond)
		const from, to = 2 * time.Second, 4 * time.Second
		l := newLoad()
		l.flood(t, s, 400, 1, 0, to)
		time.Sleep(from)
		var backlog time.Duration
		for range 100 {
			time.Sleep((to - from) / 100)
			backlog += c.Nodes()[0].Backlog() / 100
		}
		calls := l.wait()
		if share := calls.goodput(from, to) / capacity; share < 0.95 || backlog > 50*time.Millisecond || len(calls.failed()) > 0 {
			t.Errorf("%.0f%% of the capacity, with a queue of %v: %v", 100*share, backlog, calls)
		}
	})
}

// withBackgroundWaiting runs test while one background write hangs. start makes another, which must wait.
func withBackgroundWaiting(t *testing.T, edit func(*session.Config), test func(t *testing.T, s *session.Session, start func(context.Context) <-chan error)) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		cfg := configFor(c)
		edit(&cfg)
		s := open(t, cfg)
		for _, node := range c.Nodes() {
			node.Intercept(func(r *fake.Request) (fake.Reply, bool) {
				return fake.Void().After(1500 * time.Millisecond), r.CQL == increment
			})
		}
		start := func(ctx context.Context) <-chan error {
			done := make(chan error, 1)
			go func() { done <- s.Query(increment, 1, 1).Background().Exec(ctx) }()
			synctest.Wait()
			return done
		}
		first := start(t.Context())
		test(t, s, start)
		must(t, <-first)
	})
}

func TestAWaitingBackgroundCallEndsUnsent(t *testing.T) {
	withBackgroundWaiting(t, func(*session.Config) {}, func(t *testing.T, s *session.Session, start func(context.Context) <-chan error) {
		short, cancelShort := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancelShort()
		ctx, cancel := context.WithCancel(t.Context())
		late, canceled, closed := start(short), start(ctx), start(t.Context())
		equal(t, "Waiting", s.Stats().Waiting, 3)
		equal(t, "InFlight", s.Stats().InFlight, 1)

		cancel()
		is(t, <-canceled, context.Canceled)
		err := <-late
		is(t, err, session.ErrTooManyCalls, session.ErrNoHostAvailable)
		equal(t, "the outcome is unknown", errors.Is(err, session.ErrOutcomeUnknown), false)
		s.Close()
		is(t, <-closed, session.ErrClosed)
		stats := s.Stats()
		equal(t, "Calls, Shed and Waiting", [3]int{int(stats.Calls), int(stats.Shed), stats.Waiting}, [3]int{1, 1, 0})
	})
}

func TestBackgroundCallsAreBoundedAndLeaveRoomForOthers(t *testing.T) {
	withBackgroundWaiting(t, func(cfg *session.Config) { cfg.MaxCalls = 4 }, func(t *testing.T, s *session.Session, start func(context.Context) <-chan error) {
		for range 4 {
			start(t.Context())
		}
		is(t, <-start(t.Context()), session.ErrTooManyCalls)
		must(t, read(t, s, 1))

		time.Sleep(1200 * time.Millisecond) // the slow call no longer has the cluster to itself
		equal(t, "InFlight", s.Stats().InFlight, 2)
		equal(t, "Waiting", s.Stats().Waiting, 3)
		must(t, read(t, s, 1))
	})
}

func TestBackgroundCallsDoNotWaitWithAdmissionOff(t *testing.T) {
	withBackgroundWaiting(t, func(cfg *session.Config) { cfg.Admission.Off = true }, func(t *testing.T, s *session.Session, start func(context.Context) <-chan error) {
		second := start(t.Context())
		equal(t, "InFlight", s.Stats().InFlight, 2)
		must(t, <-second)
	})
}
