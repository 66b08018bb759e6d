package session_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// An outage takes a node away, and returns what brings it back.
type outage func(*fake.Node) (end func())

var outages = map[string]outage{
	"black hole": (*fake.Node).BlackHole,
	"silence":    (*fake.Node).Silence,
	"pause":      (*fake.Node).Pause,
	"refused": func(n *fake.Node) func() {
		n.Stop()
		return func() { _ = n.Start() } // it cannot fail in memory
	},
	"black hole that kills connections": func(n *fake.Node) func() {
		n.KillConnectionsSilently()
		return n.BlackHole()
	},
	"silence that ends in a reset": func(n *fake.Node) func() {
		undo := n.Silence()
		return func() { n.ResetConnections(); undo() }
	},
}

func (o outage) strike(nodes []*fake.Node) (end func()) {
	ends := make([]func(), len(nodes))
	for i, n := range nodes {
		ends[i] = o(n)
	}
	return func() {
		for _, end := range ends {
			end()
		}
	}
}

// steadyLoad reads from a few goroutines until stop, which returns the failures.
func steadyLoad(t *testing.T, s *session.Session, callers int, gap time.Duration) (stop func() []error) {
	var (
		running sync.WaitGroup
		stopped atomic.Bool
		mu      sync.Mutex
		errs    []error
	)
	for caller := range callers {
		running.Go(func() {
			for id := caller; !stopped.Load(); id += callers {
				start := time.Now()
				err := read(t, s, id)
				if took := time.Since(start); took > 2*time.Second {
					t.Errorf("a call took %v, which is past its deadline: %v", took, err)
				}
				if err != nil {
					mu.Lock()
					errs = append(errs, err)
					mu.Unlock()
				}
				time.Sleep(gap)
			}
		})
	}
	stop = func() []error {
		stopped.Store(true)
		running.Wait()
		return errs
	}
	t.Cleanup(func() { stop() })
	return stop
}

func noFailures(t *testing.T, errs []error) {
	t.Helper()
	if len(errs) > 0 {
		t.Errorf("%d calls failed, the first with: %v", len(errs), errs[0])
	}
}

// reaches waits for a condition, which must hold within limit.
func reaches(t *testing.T, limit time.Duration, what string, holds func() bool) {
	t.Helper()
	start := time.Now()
	for !holds() && time.Since(start) <= limit {
		time.Sleep(10 * time.Millisecond)
	}
	if time.Since(start) > limit {
		t.Fatalf("not within %v: %s", limit, what)
	}
}

func servesWithinASecond(t *testing.T, s *session.Session) {
	t.Helper()
	reaches(t, time.Second, "a call succeeds", func() bool { return read(t, s, 1) == nil })
}

func hostsUp(s *session.Session) (n int) {
	for _, h := range s.Stats().Hosts {
		if h.State == "up" {
			n++
		}
	}
	return n
}

func TestCallsSucceedWithinASecondOfATotalOutage(t *testing.T) {
	for name, fault := range outages {
		for _, nodes := range []int{1, 3} {
			for _, length := range []time.Duration{100 * time.Millisecond, 700 * time.Millisecond, 7 * time.Second} {
				t.Run(fmt.Sprintf("%s/%d nodes/%v", name, nodes, length), func(t *testing.T) {
					surviveOutage(t, fault, nodes, length)
				})
			}
		}
	}
	// Long enough for any backoff to reach its cap, and for gocql's own timeouts.
	for _, name := range []string{"black hole", "refused"} {
		t.Run(name+"/long", func(t *testing.T) { surviveOutage(t, outages[name], 1, 100*time.Second) })
	}
}

func surviveOutage(t *testing.T, fault outage, nodes int, length time.Duration) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, fake.Config{DCs: []fake.DC{{Name: "ORD", Nodes: nodes}}})
		s := open(t, configFor(c))
		stop := steadyLoad(t, s, 2, 100*time.Millisecond)
		time.Sleep(430 * time.Millisecond)

		end := fault.strike(c.Nodes())
		time.Sleep(length)
		end()
		servesWithinASecond(t, s)

		for _, err := range stop() {
			is(t, err, session.ErrNoHostAvailable)
		}
		reaches(t, 5*time.Second, "every host is up", func() bool { return hostsUp(s) == nodes })
		if rebuilds := s.Stats().Rebuilds; rebuilds > 1 {
			t.Errorf("one outage caused %d rebuilds", rebuilds)
		}
	})
}

func TestAnIdleSessionRecoversToo(t *testing.T) {
	for name, fault := range outages {
		t.Run(name, func(t *testing.T) {
			withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
				end := fault.strike(c.Nodes())
				time.Sleep(6 * time.Second)
				end()
				servesWithinASecond(t, s)
			})
		})
	}
}

func TestAnOutageThatCatchesEveryHandshakeHalfWay(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		for _, n := range c.Nodes() {
			n.InterceptAll(func(*fake.Request) (fake.Reply, bool) { return fake.NoReply(), true })
			n.ResetConnections()
		}
		time.Sleep(1500 * time.Millisecond)
		for _, n := range c.Nodes() {
			n.Heal()
		}
		servesWithinASecond(t, s)
	})
}

func TestASlowNetworkIsGivenTimeToConnect(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		for _, n := range c.Nodes() {
			n.Latency(300 * time.Millisecond)
			n.ResetConnections()
		}
		reaches(t, 7*time.Second, "a call succeeds", func() bool { return read(t, s, 1) == nil })
	})
}

func TestAnEstablishedOutageFailsCallsAtOnce(t *testing.T) {
	for name, fault := range outages {
		t.Run(name, func(t *testing.T) {
			withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
				fault.strike(c.Nodes())
				is(t, read(t, s, 1), session.ErrNoHostAvailable, session.ErrOperationTimedOut)

				start := time.Now()
				err := s.Query(increment, 1, 1).Exec(t.Context())
				is(t, err, session.ErrNoHostAvailable)
				equal(t, "the unsent write's outcome is unknown", errors.Is(err, session.ErrOutcomeUnknown), false)
				equal(t, "the wait", time.Since(start), 0)
			})
		})
	}
}

func TestNoCallerWaitsOnADialPastItsDeadline(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		for _, n := range c.Nodes() {
			n.BlackHole()
			n.ResetConnections()
		}
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 410*time.Millisecond)
		defer cancel()
		is(t, s.Query(readName, 1).Exec(ctx), session.ErrNoHostAvailable, context.DeadlineExceeded)
		equal(t, "the wait", time.Since(start), 410*time.Millisecond)
	})
}

func TestANodeThatStopsReadingHoldsNoCaller(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		spread(t, c, func(id int) error { return s.Query(writeName, id, "ada").Exec(t.Context()) }, 6)
		outage((*fake.Node).StopReading).strike(c.Nodes())
		start := time.Now()
		is(t, s.Query(writeName, 1, make([]byte, 1<<20)).Exec(t.Context()), session.ErrOutcomeUnknown, session.ErrOperationTimedOut)
		equal(t, "the wait", time.Since(start), 2*time.Second)
	})
}

func TestOneDeadHostIsEjectedAndProbedBack(t *testing.T) {
	for name, fault := range outages {
		t.Run(name, func(t *testing.T) {
			withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
				victim := c.Nodes()[1]
				breaker := func() string { return s.Stats().Hosts[1].Breaker }
				stop := steadyLoad(t, s, 2, 40*time.Millisecond)
				time.Sleep(200 * time.Millisecond)
				end := fault(victim)
				reaches(t, time.Second, "the breaker opens", func() bool { return breaker() == "open" })

				// It answers again, but cannot reach the replicas that a probe needs.
				sick := victim.Intercept(func(*fake.Request) (fake.Reply, bool) { return fake.Unavailable(2, 1), true })
				end()
				time.Sleep(10 * time.Millisecond)
				before := victim.Counts()
				reaches(t, 4*time.Second, "a probe is sent", func() bool { return victim.Counts().Probes > before.Probes })
				time.Sleep(time.Second)
				equal(t, "its state after failed probes", s.Stats().Hosts[1].State, "ejected")
				noFailures(t, stop())
				equal(t, "calls sent to it while ejected", victim.Counts().Requests, before.Requests)

				sick()
				reaches(t, 3*time.Second, "probes alone close the breaker", func() bool { return breaker() == "closed" })
				equal(t, "ejections", s.Stats().Ejections, 1)
				equal(t, "rebuilds", s.Stats().Rebuilds, 0)
				equal(t, "connections made to a healthy node", c.Nodes()[0].Counts().Open, 1)
			})
		})
	}
}

func TestLogsTellOfChangesNotOfCalls(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		cfg := configFor(c)
		logs := captureLogs(&cfg)
		s := open(t, cfg)
		steadyLoad(t, s, 2, 50*time.Millisecond)
		heard := func(during time.Duration) string {
			time.Sleep(during)
			messages := make(map[string]int)
			for _, entry := range logs.TakeAll() {
				messages[entry.Message]++
			}
			return fmt.Sprint(messages)
		}
		equal(t, "while healthy", heard(3*time.Second), "map[connected:1]")

		end := outages["refused"](c.Nodes()[0])
		equal(t, "with a node down", heard(5*time.Second), "map[cannot connect to host:1 host ejected:1]")
		end()
		equal(t, "on its return", heard(5*time.Second), "map[host is back:1]")

		end = outages["refused"].strike(c.Nodes())
		equal(t, "in an outage", heard(5*time.Second),
			"map[a statement is failing:2 cannot connect to host:3 datacenter is unreachable:1 rebuilding the session:1]")
		equal(t, "as it lasts", heard(5*time.Second), "map[]")
		end()
		time.Sleep(time.Second)
		equal(t, "lines that say why it was rebuilt", logs.FilterMessage("session rebuilt").FilterFieldKey("reason").Len(), 1)
	})
}

func TestLogsOfAFlappingClusterAreRateLimited(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		cfg := configFor(c)
		logs := captureLogs(&cfg)
		open(t, cfg)
		for range 9 { // 27 losses of a host, within one period of the limit
			time.Sleep(600 * time.Millisecond)
			end := outages["refused"].strike(c.Nodes())
			time.Sleep(400 * time.Millisecond)
			end()
		}
		equal(t, "lines", logs.FilterMessage("cannot connect to host").Len(), 10)
	})
}
