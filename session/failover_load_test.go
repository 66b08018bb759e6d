package session_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// Each datacenter of queueingDCs serves so many requests a second.
const dcCapacity = 120

var nodeCapacity = fake.Capacity{Threads: 1, Each: 3 * time.Second / dcCapacity}

func queueingDCs(t *testing.T, quorums bool) (*fake.Cluster, session.Config) {
	physics := dcs("ORD", "DFW")
	if physics.Capacity = nodeCapacity; quorums {
		physics.Quorums = &fake.Quorums{}
	}
	c := startCluster(t, physics)
	cfg := configFor(c)
	cfg.Failover.DCs = []string{"DFW"}
	return c, cfg
}

// callAtRate starts so many calls a second, whatever becomes of them, and returns how many failed.
func callAtRate(rate int, length time.Duration, call func(id int) error) int {
	var callers sync.WaitGroup
	var failed atomic.Int64
	for id, start := 0, time.Now(); time.Since(start) < length; id++ {
		callers.Go(func() {
			if call(id) != nil {
				failed.Add(1)
			}
		})
		time.Sleep(time.Second / time.Duration(rate))
	}
	callers.Wait()
	return int(failed.Load())
}

// otherClients returns a call to ORD by a client that never backs off.
func otherClients(t *testing.T, c *fake.Cluster) func(int) error {
	g := gocql.NewCluster(c.Addrs("ORD")...)
	g.Dialer, g.Keyspace, g.ProtoVersion, g.NumConns, g.Timeout = c, "app", 4, 1, 20*time.Second
	g.HostFilter, g.Consistency = gocql.DataCentreHostFilter("ORD"), gocql.LocalQuorum
	s, err := g.CreateSession()
	must(t, err)
	t.Cleanup(s.Close)
	return func(id int) error { return s.Query(readName, id).Exec() }
}

// eachOverload runs test with and without admission, and replicas that queue too.
func eachOverload(t *testing.T, test func(t *testing.T, checks testing.TB, c *fake.Cluster, cfg session.Config)) {
	for _, off := range []bool{true, false} {
		for _, quorums := range []bool{false, true} {
			t.Run(fmt.Sprintf("admission off %t/quorums %t", off, quorums), func(t *testing.T) {
				inOneOfThreeRuns(t, func(t *testing.T, checks testing.TB) {
					c, cfg := queueingDCs(t, quorums)
					cfg.Admission.Off = off
					test(t, checks, c, cfg)
				})
			})
		}
	}
}

func TestOverloadDoesNotMoveTheSession(t *testing.T) {
	const length = 5 * time.Second
	for name, tc := range map[string]struct {
		sessions, rate, othersRate int
		slowdown                   time.Duration
	}{
		"twice the capacity":            {sessions: 1, rate: 2 * dcCapacity},
		"ten times":                     {sessions: 1, rate: 10 * dcCapacity},
		"five times, from six sessions": {sessions: 6, rate: 5 * dcCapacity},
		"the capacity falls to a fifth": {sessions: 1, rate: dcCapacity * 8 / 10, slowdown: 5},
		"other clients":                 {sessions: 1, rate: 30, othersRate: 2 * dcCapacity},
	} {
		t.Run(name, func(t *testing.T) {
			eachOverload(t, func(t *testing.T, checks testing.TB, c *fake.Cluster, cfg session.Config) {
				if cfg.Admission.Off && tc.sessions > 1 {
					t.Skip("with no limit, the answers to one session can pause for Failover.After, as docs/failover.md says")
				}
				sessions := make([]*session.Session, tc.sessions)
				for i := range sessions {
					sessions[i] = open(t, cfg)
				}
				var verdicts atomic.Int64
				call := func(id int) error {
					err := read(t, sessions[id%len(sessions)], id)
					if errors.Is(err, session.ErrNoHostAvailable) && !errors.Is(err, session.ErrTooManyCalls) && strings.Contains(err.Error(), "datacenter ORD") {
						verdicts.Add(1)
					}
					return err
				}
				var others sync.WaitGroup
				callAtRate(50, 3*time.Second, call)

				if tc.othersRate > 0 {
					other := otherClients(t, c)
					others.Go(func() { callAtRate(tc.othersRate, length, other) })
				}
				dialled := c.Counts().Accepted
				for _, n := range c.Nodes("ORD") {
					n.SetCapacity(fake.Capacity{Threads: 1, Each: nodeCapacity.Each * max(tc.slowdown, 1)})
				}
				callAtRate(tc.rate, length, call)
				callAtRate(10, 16*time.Second, call) // while the queues drain
				others.Wait()

				var total session.Stats
				for _, s := range sessions {
					stats := s.Stats()
					total.Failovers, total.Rebuilds, total.Ejections = total.Failovers+stats.Failovers, total.Rebuilds+stats.Rebuilds, total.Ejections+stats.Ejections
				}
				equal(checks, "switches", total.Failovers, 0)
				equal(checks, "rebuilds", total.Rebuilds, 0)
				equal(checks, "calls refused for an outage", verdicts.Load(), 0)
				atMost(checks, "ejections", int(total.Ejections), 6*len(sessions))
				atMost(checks, "new connections", c.Counts().Accepted-dialled, 3*len(sessions))
			})
		})
	}
}

func TestADCThatIsLostDuringOverloadIsLeft(t *testing.T) {
	for name, lose := range lostDC {
		t.Run(name, func(t *testing.T) {
			eachOverload(t, func(t *testing.T, checks testing.TB, c *fake.Cluster, cfg session.Config) {
				s := open(t, cfg)
				var load sync.WaitGroup
				defer load.Wait()
				load.Go(func() { callAtRate(2*dcCapacity, 8*time.Second, func(id int) error { return read(t, s, id) }) })
				time.Sleep(4 * time.Second)
				equal(checks, "the datacenter before the loss", s.ActiveDC(), "ORD")
				lose(c.Nodes("ORD"), 0)
				lostAt := time.Now()
				movesTo(t, s, "DFW", 6*time.Second)
				atMost(checks, "the time until it left", time.Since(lostAt), 5*time.Second)
				t.Log("left after", time.Since(lostAt))
			})
		})
	}
}

func TestARoundTripShowsAQueueBeforeItsPingIsBack(t *testing.T) {
	bubble(t, func(t *testing.T) {
		_, cfg := queueingDCs(t, false)
		cfg.Admission.Off, cfg.Timeout = true, 10*time.Second
		s := open(t, cfg)
		must(t, read(t, s, 0))
		time.Sleep(time.Second)
		var burst sync.WaitGroup
		defer burst.Wait()
		for id := range 4 * dcCapacity { // four seconds of work
			burst.Go(func() { _ = read(t, s, id) })
		}
		time.Sleep(2500 * time.Millisecond)
		for _, h := range s.Stats().Hosts {
			if h.DC == "ORD" {
				atLeast(t, "the round trip to "+h.Addr, h.RoundTrip, 500*time.Millisecond)
			}
		}
	})
}

func TestOpenWaitsOutTheNodesQueues(t *testing.T) {
	for _, queue := range []time.Duration{250 * time.Millisecond, time.Second} {
		for _, failover := range [][]string{nil, {"DFW"}} {
			t.Run(fmt.Sprint(queue, failover), func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					c, cfg := queueingDCs(t, false)
					cfg.Failover.DCs = failover
					ctx, stop := context.WithCancel(t.Context())
					var others sync.WaitGroup
					defer others.Wait()
					defer stop()
					other := otherClients(t, c)
					for id := range int(dcCapacity * queue / time.Second) {
						others.Go(func() {
							for ctx.Err() == nil {
								_ = other(id)
							}
						})
					}
					time.Sleep(2 * time.Second)

					start := time.Now()
					s := open(t, cfg)
					opened := time.Since(start)
					must(t, s.Query(readName, 1).Timeout(30*queue).Exec(t.Context()))
					t.Log("Open took", opened, "and the first read ended after", time.Since(start))
					time.Sleep(10 * time.Second)
					equal(t, "switches", s.Stats().Failovers, 0)
				})
			})
		}
	}
}
