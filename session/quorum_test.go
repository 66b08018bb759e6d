package session_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/ring"
	"github.com/cqlguard/cqlguard/session"
)

// twoDCs returns a cluster with so many nodes in ORD and three in DFW, and a
// configuration that fails over.
func twoDCs(t *testing.T, local int) (*fake.Cluster, session.Config) {
	c := startCluster(t, fake.Config{DCs: []fake.DC{{Name: "ORD", Nodes: local}, {Name: "DFW", Nodes: 3}}})
	slowedTo(answerTime).strike(c.Nodes())
	cfg := configFor(c)
	cfg.Failover.DCs = []string{"DFW"}
	return c, cfg
}

// offer starts 50 calls a second, each with a key of its own, and waits for them.
func offer(t *testing.T, s *session.Session, statement string, length, deadline time.Duration) (p phase) {
	var callers sync.WaitGroup
	var mu sync.Mutex
	for id, start := 0, time.Now(); time.Since(start) < length; id++ {
		at := time.Since(start)
		callers.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), deadline)
			defer cancel()
			err := s.Query(statement, id).Exec(ctx)
			mu.Lock()
			defer mu.Unlock()
			p.calls = append(p.calls, outcome{id: id, at: at, took: time.Since(start) - at, err: err})
		})
		time.Sleep(20 * time.Millisecond)
	}
	callers.Wait()
	return p
}

// loseTwo strikes two of the nodes. The rest give reply for the keys that both hold.
func loseTwo(t *testing.T, nodes []*fake.Node, a, b int32, o outage, reply fake.Reply) {
	members := make([]ring.Node, len(nodes))
	for i, n := range nodes {
		members[i] = ring.Node{DC: n.DC(), Rack: n.Rack()}
		for _, text := range n.Tokens() {
			token, err := strconv.ParseInt(text, 10, 64)
			must(t, err)
			members[i].Tokens = append(members[i].Tokens, token)
		}
	}
	dc := nodes[0].DC()
	placement := ring.New(members, ring.ParseReplication(map[string]string{"class": "NetworkTopologyStrategy", dc: "3"}), dc)
	for _, n := range nodes {
		n.Intercept(func(r *fake.Request) (fake.Reply, bool) {
			replicas := placement.Replicas(ring.Token(r.Values[0].Bytes))
			return reply, slices.Contains(replicas, a) && slices.Contains(replicas, b)
		})
	}
	o.strike([]*fake.Node{nodes[a], nodes[b]})
}

func TestLosingPartOfTheRingFailsNoCall(t *testing.T) {
	for _, size := range []int{5, 12} {
		for name, reply := range map[string]fake.Reply{"hang": fake.NoReply(), "say so": fake.Unavailable(2, 1)} {
			t.Run(fmt.Sprint(size, " nodes ", name), func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					c, cfg := twoDCs(t, size)
					s := open(t, cfg)
					offer(t, s, readName, time.Second, time.Second)
					loseTwo(t, c.Nodes("ORD"), 2, 4, outages["refused"], reply)
					noFailures(t, offer(t, s, readName, 2*time.Second, time.Second).errors())
					equal(t, "the active datacenter", s.ActiveDC(), "DFW")
				})
			})
		}
	}
}

func TestAnIdleSessionSeesPartOfTheRingLost(t *testing.T) {
	for _, size := range []int{8, 12} {
		for _, name := range []string{"refused", "black hole"} {
			t.Run(fmt.Sprint(size, " nodes ", name), func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					c, cfg := twoDCs(t, size)
					cfg.Failover.DCs = nil
					s := open(t, cfg)
					time.Sleep(3 * time.Second)
					loseTwo(t, c.Nodes("ORD"), 2, 4, outages[name], fake.NoReply())
					reaches(t, 2*time.Second, "the loss shows", func() bool { return s.Stats().DCs[0].Err != nil })

					time.Sleep(5 * time.Second)
					errorSays(t, s.Stats().DCs[0].Err, "ORD", "quorum")
					calls := offer(t, s, readName, time.Second, time.Second)
					atMost(t, "calls that fail, of 50", len(calls.errors()), 15)
				})
			})
		}
	}
}

func TestALargeDCWithoutAQuorumFailsFastAsSoon(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c, cfg := twoDCs(t, 9)
		cfg.Failover.DCs = nil
		s := open(t, cfg)
		offer(t, s, readName, time.Second, time.Second)
		lostDC["survivor hangs"](c.Nodes("ORD"), 0)
		established := offer(t, s, readName, 2500*time.Millisecond, time.Second).since(1500 * time.Millisecond)
		slow := slices.DeleteFunc(established.calls, func(o outcome) bool { return o.took == 0 })
		atMost(t, "calls that wait, as scouts do", len(slow), 2)
	})
}

func TestALargeDCRecoversAsSoonAsASmallOne(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c, cfg := twoDCs(t, 9)
		s := open(t, cfg)
		time.Sleep(time.Second)
		end := answering(fake.ReadTimeout(1, 2, true)).strike(c.Nodes())
		offer(t, s, readName, 4*time.Second, time.Second)
		end()
		time.Sleep(4 * time.Second)
		equal(t, "switches", s.Stats().Failovers, 0)
	})
}

func TestAStandbyThatRefusesProbesIsReportedAndPassedOver(t *testing.T) {
	for name, reply := range map[string]fake.Reply{
		"broken": fake.ServerError("disk"), "unauthorized": fake.Unauthorized("no SELECT permission"), "overloaded": fake.Overloaded(),
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c, cfg := threeDCs(t)
				must(t, c.SetTable(fake.Table{Keyspace: "app", Name: "more", PartitionKey: []fake.Column{idColumn}}))
				end := answering(reply).strike(c.Nodes("SYD"))
				s := open(t, cfg)
				time.Sleep(3 * time.Second)
				equal(t, "the probe's table", s.Stats().DCs[0].ProbeTable, "app.more")
				errorSays(t, s.Stats().DCs[1].Err, "SYD", "refuses")

				lostDC["survivor says so"](c.Nodes("ORD"), 0)
				noFailures(t, offer(t, s, readName, time.Second, time.Second).errors())
				equal(t, "the active datacenter", s.ActiveDC(), "DFW")
				end()
				reaches(t, 2*time.Second, "SYD is well", func() bool { return s.Stats().DCs[1].Err == nil })
			})
		})
	}
}

func TestSickTablesDoNotSpeedTheProbesUp(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c, cfg := twoDCs(t, 3)
		must(t, c.SetTable(fake.Table{Keyspace: "app", Name: "more", PartitionKey: []fake.Column{idColumn}}))
		answering(fake.ServerError("disk")).strike(c.Nodes("ORD"))
		open(t, cfg)
		time.Sleep(5 * time.Second)
		atMost(t, "probes in 5 s", c.Counts().Probes, 7)
	})
}

func TestOverloadIsNoPartOfAHealthySpell(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c, cfg := threeDCs(t)
		s := open(t, cfg)
		answering(fake.Unavailable(2, 1)).strike(c.Nodes("ORD"))
		movesTo(t, s, "SYD", 2*time.Second)
		end := answering(fake.Overloaded()).strike(c.Nodes("ORD"))
		time.Sleep(2 * cfg.Failover.ReturnAfter)
		end()
		time.Sleep(cfg.Failover.ReturnAfter)
		equal(t, "the active datacenter just short of a whole spell", s.ActiveDC(), "SYD")
		movesTo(t, s, "ORD", 2500*time.Millisecond)
	})
}

func TestWithoutAProbeTableStrayCallsMoveNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c, cfg := twoDCs(t, 3)
		const report = "SELECT count(*) FROM app.users WHERE id = ?"
		must(t, c.Script(fake.Statement{CQL: report, Params: []fake.Column{idColumn}, Handler: always(fake.Void().After(4 * time.Second))}))
		cfg.Keyspace = ""
		logs := captureLogs(&cfg)
		s := open(t, cfg)

		end := answering(fake.WriteTimeout(1, 2, "COUNTER")).strike(c.Nodes("ORD"))
		is(t, s.Query(increment, 1, 1).Exec(t.Context()), session.ErrOutcomeUnknown)
		end()
		time.Sleep(3 * time.Second)
		equal(t, "switches after one timeout", s.Stats().Failovers, 0)

		var callers sync.WaitGroup
		for id := range 4 {
			callers.Go(func() { equal(t, "the error", s.Query(report, id).Timeout(time.Minute).Exec(t.Context()), nil) })
			time.Sleep(900 * time.Millisecond)
		}
		callers.Wait()
		equal(t, "switches after slow statements", s.Stats().Failovers, 0)
		equal(t, "warnings that name the cure", logs.FilterMessageSnippet("Config.ProbeTable").Len(), 1)
	})
}
