package session_test

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

var everyLoad = flag.Bool("every-load", false, "run overload at the full capacity and from 30 processes too, and run plain gocql beside it")

const sec = time.Second

// misses takes the failed checks of one run, in place of the test.
type misses struct {
	testing.TB
	count int
}

func (m *misses) Errorf(format string, args ...any) {
	m.count++
	m.Logf("this run missed: "+format, args...)
}

// inOneOfThreeRuns is for a target that a few runs in a hundred miss, as docs/measurements.md
// says. The order of goroutines that wake together decides which, and no seed fixes that.
func inOneOfThreeRuns(t *testing.T, run func(t *testing.T, checks testing.TB)) {
	t.Helper()
	for range 3 {
		checks := &misses{TB: t}
		if bubble(t, func(t *testing.T) { run(t, checks) }); checks.count == 0 {
			return
		}
	}
	t.Error("three runs in a row missed the target")
}

// overloadFigures is what came of 15 s past the capacity, and 3 s at half of it.
type overloadFigures struct {
	overall, worstWindow float64 // served, as a share of capacity; the first 5 s are no window
	leastShare           float64 // of a process, against its fair share
	failedAfter          float64 // the share of the calls of the last 3 s
	calls                offeredCalls
}

func (f overloadFigures) String() string {
	return fmt.Sprintf("served %.0f%% of capacity, %.0f%% in the worst 5 s; least share %.2f; %.2f%% failed afterwards; %v",
		100*f.overall, 100*f.worstWindow, f.leastShare, 100*f.failedAfter, f.calls)
}

func overloadWith(capacity, times float64, readers []reader) overloadFigures {
	l, processes := newLoad(), float64(len(readers))
	for p, read := range readers {
		l.offer(p, capacity/4/processes, 0, sec, read)
		l.offer(p, capacity*times/processes, sec, 16*sec, read)
		l.offer(p, capacity/2/processes, 16*sec, 19*sec, read)
	}
	calls := l.wait()
	after := calls.begun(16*sec, 19*sec)
	f := overloadFigures{
		overall: calls.goodput(sec, 16*sec) / capacity, worstWindow: min(calls.goodput(6*sec, 11*sec), calls.goodput(11*sec, 16*sec)) / capacity,
		leastShare: 1, failedAfter: float64(len(after.failed())) / float64(len(after)), calls: calls.begun(sec, 16*sec),
	}
	for p := range readers {
		f.leastShare = min(f.leastShare, calls.of(p).goodput(sec, 16*sec)*processes/capacity)
	}
	return f
}

func repeat(n int, start func() reader) (readers []reader) {
	for range n {
		readers = append(readers, start())
		time.Sleep(37 * time.Millisecond) // so that their timers differ, as those of real processes do
	}
	return readers
}

func TestTargetLoadPastCapacity(t *testing.T) {
	type world struct{ capacity, times, processes int }
	worlds := []world{{300, 2, 1}, {300, 5, 1}, {600, 2, 4}}
	if *everyLoad {
		worlds = []world{{3000, 2, 1}, {3000, 5, 1}, {3000, 2, 30}, {3000, 5, 30}, {1200, 2, 30}, {1200, 5, 30}}
	}
	for _, w := range worlds {
		t.Run(fmt.Sprintf("%d times %d a second from %d", w.times, w.capacity, w.processes), func(t *testing.T) {
			run := func(t *testing.T, start func(*fake.Cluster) reader) overloadFigures {
				c := clusterServing(t, w.capacity)
				return overloadWith(float64(w.capacity), float64(w.times), repeat(w.processes, func() reader { return start(c) }))
			}
			inOneOfThreeRuns(t, func(t *testing.T, checks testing.TB) {
				f := run(t, func(c *fake.Cluster) reader { return guardedReader(t, open(t, configFor(c))) })
				t.Log("cqlguard:", f)
				atMost(checks, "the share of capacity lost", 1-f.overall, 0.15)
				atMost(checks, "the share lost in the worst 5 s", 1-f.worstWindow, 0.15)
				atMost(checks, "the most that a process lacks of its share", 1-f.leastShare, 0.5)
				atMost(checks, "the share of calls that fail afterwards", f.failedAfter, 0.01)
			})
			if *everyLoad {
				bubble(t, func(t *testing.T) {
					t.Log("gocql:", run(t, func(c *fake.Cluster) reader { return gocqlReader(t, c) }))
				})
			}
		})
	}
}

func TestTargetAProcessThatStartsLateGetsItsShare(t *testing.T) {
	capacity, early := 400, 3
	if *everyLoad {
		capacity, early = 3000, 29
	}
	for _, times := range []float64{2, 5} {
		inOneOfThreeRuns(t, func(t *testing.T, checks testing.TB) {
			c := clusterServing(t, capacity)
			start := func() reader { return guardedReader(t, open(t, configFor(c))) }
			readers, fair := repeat(early, start), float64(capacity)/float64(early+1)
			l := newLoad()
			for p, read := range readers {
				l.offer(p, times*fair, 0, 25*sec, read)
			}
			time.Sleep(3 * sec)
			late := open(t, configFor(c))
			opened := time.Since(l.start)
			l.offer(early, times*fair, opened, 25*sec, func(id int) error { return read(t, late, id) })
			calls, least := l.wait(), 1.0
			for p := range early + 1 {
				least = min(least, calls.of(p).goodput(opened, 25*sec)/fair)
			}
			t.Logf("%v times: Open took %v; its share %.2f, the least %.2f", times, opened-3*sec, calls.of(early).goodput(opened, 25*sec)/fair, least)
			atMost(checks, "the most that a process lacks of its share", 1-least, 0.5)
		})
	}
}

func TestTargetNothingIsShedThatTheClusterCanServe(t *testing.T) {
	const capacity = 600
	latencyStep := func(to time.Duration) func(*testing.T, *fake.Cluster, *load, reader) {
		return func(_ *testing.T, c *fake.Cluster, l *load, read reader) {
			l.offer(0, capacity/2, 0, 8*sec, read)
			time.Sleep(2 * sec)
			c.Inject(fake.Scope{}, fake.Slow, to)
		}
	}
	burst := func(over time.Duration) func(*testing.T, *fake.Cluster, *load, reader) {
		return func(_ *testing.T, c *fake.Cluster, l *load, read reader) {
			for _, n := range c.Nodes() {
				n.SetCapacity(capacityOf(5000))
			}
			l.offer(0, 100, 0, 4*sec, read)
			time.Sleep(sec)
			for id := range 4000 {
				l.call(0, id, read)
				time.Sleep(over / 4000)
			}
		}
	}
	for name, run := range map[string]func(*testing.T, *fake.Cluster, *load, reader){
		"90% of capacity":         func(_ *testing.T, _ *fake.Cluster, l *load, read reader) { l.offer(0, 0.9*capacity, 0, 15*sec, read) },
		"a burst at once":         burst(0),
		"a burst in 50 ms":        burst(50 * time.Millisecond),
		"latency steps to 150 ms": latencyStep(150 * time.Millisecond),
		"latency steps to 1.2 s":  latencyStep(1200 * time.Millisecond),
		"latency creeps to 800 ms": func(_ *testing.T, c *fake.Cluster, l *load, read reader) {
			l.offer(0, capacity/4, 0, 12*sec, read)
			for range 160 {
				undo := c.Inject(fake.Scope{}, fake.Slow, time.Since(l.start)/10)
				time.Sleep(50 * time.Millisecond)
				undo()
			}
			c.Inject(fake.Scope{}, fake.Slow, 800*time.Millisecond)
		},
		"latency varies from 0.1 to 1.5 s": func(_ *testing.T, c *fake.Cluster, l *load, read reader) {
			for _, n := range c.Nodes() {
				n.Intercept(func(r *fake.Request) (fake.Reply, bool) {
					return fake.Rows(fake.Row{"ada"}).After(100*time.Millisecond + rand.N(1400*time.Millisecond)), r.CQL == readName
				})
			}
			l.offer(0, 100, 0, 20*sec, read)
		},
		"workers that wait for their answers": func(_ *testing.T, _ *fake.Cluster, l *load, read reader) {
			for id := range capacity * 2 / 3 {
				l.group.Go(func() {
					for time.Since(l.start) < 10*sec {
						l.run(0, id, read)
					}
				})
			}
		},
		"gocql keeps a queue of 200 ms": func(t *testing.T, c *fake.Cluster, l *load, read reader) {
			l.offer(0, capacity/4, 0, 10*sec, read)
			other := gocqlReader(t, c)
			time.Sleep(2 * sec)
			for id := range capacity * 3 / 4 * 2 / 5 { // each call waits at its coordinator, and then at a replica
				l.group.Go(func() {
					for time.Since(l.start) < 10*sec {
						_ = other(id)
					}
				})
			}
			time.Sleep(5 * sec)
			t.Log("the queue is", c.Nodes()[0].Backlog())
		},
	} {
		t.Run(name, func(t *testing.T) {
			inOneOfThreeRuns(t, func(t *testing.T, checks testing.TB) {
				c := clusterServing(t, capacity)
				read, l := guardedReader(t, open(t, configFor(c))), newLoad()
				run(t, c, l, read)
				calls := l.wait()
				t.Log(calls)
				equal(checks, "failures", len(calls.failed()), 0)
			})
		})
	}
}

// swamped returns a session that has been offered five times the capacity for a while, as it still is.
func swamped(t *testing.T, change func(*session.Config)) (*session.Session, *load) {
	c := clusterServing(t, 200)
	cfg := configFor(c)
	change(&cfg)
	s, l := open(t, cfg), newLoad()
	l.offer(0, 1000, 0, 7*sec, guardedReader(t, s))
	time.Sleep(3 * sec)
	return s, l
}

func TestAShedWriteWasNeverSent(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := clusterServing(t, 200)
		cfg := configFor(c)
		logs := captureLogs(&cfg)
		s, l := open(t, cfg), newLoad()
		l.offer(0, 1000, 0, 5*sec, func(id int) error { return s.Query(increment, 1, id).Exec(t.Context()) })
		time.Sleep(4 * sec)
		during := s.Stats()
		calls := l.wait()

		atMost(t, "the limit", during.CallLimit, 500)
		atMost(t, "the calls in flight", 1, during.InFlight)
		atMost(t, "the calls that wait", 100, during.Waiting)
		shed := calls.shed()
		atMost(t, "the calls that were shed", 1000, len(shed))
		equal(t, "Stats.Shed", s.Stats().Shed, uint64(len(shed)))
		atMost(t, "requests", c.Counts().Requests, len(calls)-len(shed))
		for _, call := range shed {
			is(t, call.err, session.ErrNoHostAvailable)
			if errors.Is(call.err, session.ErrOutcomeUnknown) || errors.Is(call.err, session.ErrOperationTimedOut) {
				t.Fatal("a shed call may have been applied:", call.err)
			}
		}
		equal(t, "lines in the log", logs.FilterMessageSnippet("calls are being shed").Len(), 1)

		time.Sleep(3 * sec)
		after := s.Stats()
		equal(t, "the state afterwards", [3]int{after.CallLimit, after.InFlight, after.Waiting}, [3]int{8192, 0, 0})
	})
}

func TestMaxCallsAndTimeoutCanBeAsLargeAsTheirTypes(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := clusterServing(t, 600)
		cfg := configFor(c)
		cfg.MaxCalls = math.MaxInt
		s, l := open(t, cfg), newLoad()
		l.offer(0, 1200, 0, 2*sec, readerWithin(t, s, math.MaxInt64))
		equal(t, "failures", len(l.wait().failed()), 0)
	})
}

func TestAdmissionCanBeTurnedOff(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s, l := swamped(t, func(cfg *session.Config) { cfg.Admission.Off = true })
		equal(t, "calls that wait", s.Stats().Waiting, 0)
		equal(t, "calls shed", len(l.wait().shed()), 0)
	})
}

func TestWaitingCallsCountTowardsMaxCalls(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s, l := swamped(t, func(cfg *session.Config) { cfg.MaxCalls = 300 })
		for range 100 {
			stats := s.Stats()
			atMost(t, "calls held", stats.InFlight+stats.Waiting, 300)
			time.Sleep(10 * time.Millisecond)
		}
		atMost(t, "the calls served a second", 170, l.wait().goodput(3*sec, 7*sec))
	})
}

func TestAWaitingCallEndsWithItsContextOrItsSession(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s, l := swamped(t, func(*session.Config) {})
		ctx, cancel := context.WithCancel(t.Context())
		errs := make([]error, 300)
		var calls sync.WaitGroup
		for id := range errs {
			calls.Go(func() { errs[id] = s.Query(readName, id).Exec(ctx) })
		}
		time.Sleep(time.Millisecond)
		cancel()
		start := time.Now()
		calls.Wait()
		atMost(t, "the wait after cancelling", time.Since(start), 5*time.Millisecond)
		for _, err := range errs {
			is(t, err, context.Canceled)
		}

		start = time.Now()
		s.Close()
		atMost(t, "the time that Close took", time.Since(start), 2300*time.Millisecond)
		stats := s.Stats()
		equal(t, "calls left", stats.InFlight+stats.Waiting, 0)
		l.wait()
	})
}

func TestOneKindOfCallCannotTakeThePlacesOfTheOthers(t *testing.T) {
	const hot = 7
	hotPartition := fake.Scope{Tokens: fake.Partition(binary.BigEndian.AppendUint32(nil, hot))}
	writes := func(t *testing.T, s *session.Session) reader {
		return func(id int) error { return s.Query(writeName, id, "ada").Exec(t.Context()) }
	}
	hotReads := func(t *testing.T, s *session.Session) reader { return func(int) error { return read(t, s, hot) } }
	for name, test := range map[string]struct {
		greedy  func(*testing.T, *session.Session) reader
		hanging *fake.Scope // nil if it is the load that is at fault
	}{
		"a statement overloads the cluster": {writes, nil},
		"a partition overloads the cluster": {hotReads, nil},
		"a statement hangs":                 {writes, &fake.Scope{Statement: writeName}},
		"a partition hangs":                 {hotReads, &hotPartition},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c := clusterServing(t, 300)
				cfg := configFor(c)
				cfg.MaxCalls = 1000
				s, l := open(t, cfg), newLoad()
				if test.hanging != nil {
					for _, n := range c.Nodes() {
						n.SetCapacity(fake.Capacity{})
					}
					c.Inject(*test.hanging, fake.TimesOut, 5*sec)
				}
				l.offer(0, 900, 0, 8*sec, test.greedy(t, s))
				l.offer(1, 30, 3*sec, 8*sec, guardedReader(t, s))
				calls := l.wait()
				t.Log("the others:", calls.of(1))
				atMost(t, "the greedy calls that were shed", 100, len(calls.of(0).shed()))
				equal(t, "the others that failed", len(calls.of(1).failed()), 0)
			})
		})
	}
}

func TestLaterPagesAreNotShedForNewScans(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := clusterServing(t, 300)
		const scan = "SELECT name FROM users"
		must(t, c.Script(fake.Statement{
			CQL: scan, Keyspace: "app", Table: "users", Columns: []fake.Column{fake.Col("name", fake.Text)},
			Handler: fake.Paged([]fake.Row{{"a"}, {"b"}, {"c"}}),
		}))
		s, l := open(t, configFor(c)), newLoad()
		l.offer(0, 600, 0, 10*sec, func(int) error {
			_, err := session.All[string](t.Context(), s.Query(scan).PageSize(2))
			return err
		})
		scans := l.wait().goodput(5*sec, 10*sec)
		t.Log(scans, "scans a second")
		atMost(t, "the share of capacity that went to no whole scan", 1-2*scans/300, 0.25)
	})
}
