package session_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// shareOf is the part of the calls that node gets in the next d.
func shareOf(c *fake.Cluster, node *fake.Node, d time.Duration) float64 {
	own, all := node.Counts().Requests, c.Counts().Requests
	time.Sleep(d)
	return float64(node.Counts().Requests-own) / float64(c.Counts().Requests-all)
}

func firstHostIs(s *session.Session, state string) func() bool {
	return func() bool { return s.Stats().Hosts[0].State == session.HostState(state) }
}

func TestASilentNodeCostsNoCallAndComesBack(t *testing.T) {
	for _, name := range []string{"silence", "pause"} {
		for _, hedging := range []bool{true, false} {
			t.Run(fmt.Sprint(name, "/hedging ", hedging), func(t *testing.T) {
				withWarmSession(t, func(c *session.Config) { c.Hedge.Off = !hedging }, func(t *testing.T, c *fake.Cluster, s *session.Session) {
					victim, others := c.Nodes()[0], c.Nodes()[1:]
					accepted := func() int { return others[0].Counts().Accepted + others[1].Counts().Accepted }
					sent, connections := victim.Counts().Requests, accepted()
					stop := steadyLoad(t, s, 2, 40*time.Millisecond)
					end := outages[name](victim)
					time.Sleep(3 * time.Second)
					equal(t, "its state", s.Stats().Hosts[0].State, "ejected")
					atMost(t, "calls sent to it", victim.Counts().Requests-sent, 2)

					end()
					time.Sleep(4 * time.Second)
					atLeast(t, "its share afterwards", shareOf(c, victim, time.Second), 0.25)
					noFailures(t, stop())
					equal(t, "new connections to its peers", accepted()-connections, 0)
				})
			})
		}
	}
}

func TestASlowHostIsAvoided(t *testing.T) {
	for _, latency := range []time.Duration{15 * time.Millisecond, 40 * time.Millisecond, 300 * time.Millisecond} {
		t.Run(latency.String(), func(t *testing.T) {
			withWarmSession(t, nil, func(t *testing.T, c *fake.Cluster, s *session.Session) {
				stop := steadyLoad(t, s, 2, 20*time.Millisecond)
				end := slowedTo(latency)(c.Nodes()[0])
				reaches(t, 2*time.Second, "it is ejected", firstHostIs(s, "ejected"))
				atMost(t, "its share while it is slow", shareOf(c, c.Nodes()[0], 4*time.Second), 0.02)
				end()
				reaches(t, 2*time.Second, "it is back", firstHostIs(s, "up"))
				noFailures(t, stop())
			})
		})
	}
}

func TestAHostThatRelapsesStaysOutLonger(t *testing.T) {
	withWarmSession(t, nil, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		stop := steadyLoad(t, s, 1, 40*time.Millisecond)
		for hold := time.Second; hold <= 4*time.Second; hold *= 2 {
			resume := c.Nodes()[0].Pause()
			reaches(t, 3*time.Second, "it is ejected", firstHostIs(s, "ejected"))
			resume()
			start := time.Now()
			reaches(t, hold+500*time.Millisecond, "it is back", firstHostIs(s, "up"))
			atLeast(t, "its time out", time.Since(start), hold)
		}
		noFailures(t, stop())
	})
}

func TestAHostReturnsGradually(t *testing.T) {
	withWarmSession(t, nil, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		victim := c.Nodes()[0]
		resume := victim.Pause()
		reaches(t, 5*time.Second, "it is ejected", firstHostIs(s, "ejected"))
		resume()
		reaches(t, 2*time.Second, "it is back", firstHostIs(s, "up"))

		steadyLoad(t, s, 1, 3*time.Millisecond)
		first, second, third := shareOf(c, victim, 600*time.Millisecond), shareOf(c, victim, 1200*time.Millisecond), shareOf(c, victim, 600*time.Millisecond)
		if first == 0 || first > 0.15 || second <= first || third < 0.3 {
			t.Errorf("its share went %.2f, %.2f, %.2f; want a trickle that grows to a third", first, second, third)
		}
	})
}

func TestASlowdownOfEveryHostConvictsNobody(t *testing.T) {
	slowdowns := map[string]func(time.Duration) outage{
		"network": slowedTo,
		"disks":   func(d time.Duration) outage { return answering(nameAfter("ada", d)) }, // pings stay quick
	}
	for name, slow := range slowdowns {
		for _, latency := range []time.Duration{30 * time.Millisecond, 100 * time.Millisecond, 300 * time.Millisecond, 800 * time.Millisecond} {
			for _, callers := range []int{2, 12} {
				t.Run(fmt.Sprint(name, "/", latency, "/", callers, " callers"), func(t *testing.T) {
					withWarmSession(t, nil, func(t *testing.T, c *fake.Cluster, s *session.Session) {
						stop := steadyLoad(t, s, callers, 110*time.Millisecond)
						time.Sleep(200 * time.Millisecond)
						end := slow(latency).strike(c.Nodes())
						time.Sleep(4 * time.Second)
						end()
						time.Sleep(time.Second)
						noFailures(t, stop())
						equal(t, "ejections", s.Stats().Ejections, 0)
						equal(t, "rebuilds", s.Stats().Rebuilds, 0)
					})
				})
			}
		}
	}
}

func TestAStatementThatFailsEverywhereConvictsNobody(t *testing.T) {
	writesFail := func(n *fake.Node) func() {
		return n.Intercept(func(r *fake.Request) (fake.Reply, bool) { return fake.ServerError("oops"), r.CQL == writeName })
	}
	bubble(t, func(t *testing.T) {
		f := drill{fault: everyNode(writesFail)}.run(t)
		atLeast(t, "failed calls", len(f.errors()), 1000)
		equal(t, "ejections", f.stats.Ejections, 0)
	})
}

// Until its first late answer, such a cluster cannot be told from a dead one.
func TestASlowdownPastOneSecondFailsCallsOnlyUntilTheFirstAnswer(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c, cfg := twoDCs(t, 3)
		cfg.Timeout = 5 * time.Second
		s := open(t, cfg)
		offer(t, s, readName, time.Second, cfg.Timeout)
		slowedTo(1300 * time.Millisecond).strike(c.Nodes())
		noFailures(t, offer(t, s, readName, 4*time.Second, cfg.Timeout).since(1400*time.Millisecond).errors())
		stats := s.Stats()
		equal(t, "ejections, rebuilds and switches", stats.Ejections+stats.Rebuilds+stats.Failovers, 0)
	})
}
