package session_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

func inRack1(c *fake.Cluster) session.Config {
	cfg := configFor(c)
	cfg.LocalRack = "rack1"
	return cfg
}

// percentInRack1 is that rack's share of the requests that arrive during run.
func percentInRack1(c *fake.Cluster, run func()) (percent float64) {
	for i, share := range percentByNode(c, run) {
		if c.Nodes()[i].Rack() == "rack1" {
			percent += share
		}
	}
	return percent
}

func TestTargetCallsStayInTheRack(t *testing.T) {
	for _, nodes := range []int{3, 6, 12} {
		for _, latency := range []time.Duration{0, 40 * time.Millisecond} {
			t.Run(fmt.Sprint(nodes, " nodes/", latency), func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					c := threeRacks(t, nodes)
					for _, n := range c.Nodes() {
						n.Latency(latency)
					}
					s := open(t, inRack1(c))
					steady := percentInRack1(c, func() { workload{perSecond: 200, statements: everyKind}.run(clientOf(s), 3*time.Second) })
					crowded := percentInRack1(c, func() {
						var callers sync.WaitGroup
						for caller := range 300 {
							callers.Go(func() {
								for n := range 5 {
									equal(t, "the error", read(t, s, 5*caller+n), nil)
								}
							})
						}
						callers.Wait()
					})
					t.Logf("in the rack: %.1f%% at a steady rate, %.1f%% with 300 callers", steady, crowded)
					atLeast(t, "percent in the rack", min(steady, crowded), 95)
				})
			})
		}
	}
}

func TestCallsWithNoKnownPartitionShareTheRack(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const scan = "SELECT name FROM users"
		c := threeRacks(t, 6)
		must(t, c.Script(fake.Statement{CQL: scan, Columns: []fake.Column{fake.Col("name", fake.Text)}, Handler: always(fake.Rows())}))
		s := open(t, inRack1(c))
		shares := percentByNode(c, func() {
			for range 20 {
				must(t, s.Query(scan).Exec(t.Context()))
			}
		})
		equal(t, "percent in the rack", shares[0]+shares[3], 100)
		atLeast(t, "the lesser share there", min(shares[0], shares[3]), 25)
	})
}

func TestSlowAnswersThatEveryNodeGivesDoNotEmptyTheRack(t *testing.T) {
	for _, rate := range []int{20, 300} {
		t.Run(fmt.Sprint(rate, " a second"), func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c := threeRacks(t, 3)
				partialFailure{3, 0.01, []string{writeName, increment}, fake.Void().After(100 * time.Millisecond)}.start(c.Nodes())
				do, load := clientOf(open(t, inRack1(c))), workload{perSecond: rate, statements: everyKind}
				stayed := percentInRack1(c, func() { load.run(do, 2000*time.Second/time.Duration(rate)) })
				t.Logf("%.1f%% stayed", stayed)
				atLeast(t, "percent in the rack", stayed, 95)
			})
		})
	}
}

func TestTargetCallsLeaveABadRackAndReturn(t *testing.T) {
	answers := func(reply fake.Reply) func(*fake.Node) func() {
		return func(n *fake.Node) func() { return partialFailure{1, 1, nil, reply}.start([]*fake.Node{n}) }
	}
	rate := 300
	if *everyRate {
		rate = 2000
	}
	load := workload{perSecond: rate, statements: everyKind}
	for name, fault := range map[string]func(*fake.Node) func(){
		"silent":     (*fake.Node).Silence,
		"slow":       func(n *fake.Node) func() { return n.Latency(300 * time.Millisecond) },
		"overloaded": answers(fake.Overloaded()),
		"only pings": answers(fake.NoReply()),
		"swamped": func(n *fake.Node) func() {
			n.SetCapacity(fake.Capacity{Threads: 1, Each: 2 * time.Second / time.Duration(rate)})
			return func() { n.SetCapacity(fake.Capacity{}) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c := threeRacks(t, 3)
				do := clientOf(open(t, inRack1(c)))
				load.run(do, time.Second)
				end := fault(c.Nodes()[0])
				var repeatable, increments *failureCount
				stayed := percentInRack1(c, func() { repeatable, increments = load.run(do, 10*time.Second) })
				t.Logf("%.1f%% stayed; failed: repeatable %v, increments %v", stayed, repeatable, increments)
				atMost(t, "percent in the rack", stayed, 55)
				atMost(t, "increments that failed, in percent", increments.percent(), 1)
				if name == "overloaded" { // the first tick's retries can exceed the budget
					atMost(t, "repeatable calls that failed, in percent", repeatable.percent(), 0.2)
				} else {
					equal(t, "repeatable calls that failed", repeatable.failed.Load(), 0)
				}

				end()
				quiet := workload{perSecond: 30, statements: everyKind}
				quiet.run(do, 35*time.Second)
				atLeast(t, "percent in the rack once it has healed", percentInRack1(c, func() { quiet.run(do, 5*time.Second) }), 95)
			})
		})
	}
	if *everyRate {
		t.Run("silent/gocql", func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c := threeRacks(t, 3)
				do := plainClient(t, c, gocql.TokenAwareHostPolicy(gocql.RackAwareRoundRobinPolicy("ORD", "rack1")))
				stayed := percentInRack1(c, func() { load.run(do, time.Second) })
				c.Nodes()[0].Silence()
				repeatable, increments := load.run(do, 10*time.Second)
				t.Logf("%.1f%% stayed while healthy; then failed: repeatable %v, increments %v", stayed, repeatable, increments)
			})
		})
	}
}

func TestAnUnknownRackIsRefusedByName(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, fake.Config{DCs: []fake.DC{{Name: "ORD", Nodes: 3, Racks: 2}, {Name: "DFW", Nodes: 3, Racks: 3}}})
		refused := func(err error, want string) {
			t.Helper()
			if is(t, err, session.ErrBadConfig); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("the error is %v, want one that says %q", err, want)
			}
		}
		for _, rack := range []string{"RACK1", "rack3"} {
			cfg := configFor(c)
			cfg.LocalRack = rack
			want := fmt.Sprintf("Config.LocalRack is %q, but the racks of datacenter ORD are rack1, rack2:", rack)
			_, err := session.Open(t.Context(), cfg)
			refused(err, want)
			cfg.Lazy = true
			refused(read(t, open(t, cfg), 1), want)
		}
		cfg := inRack1(c)
		cfg.ContactsOnly = true
		_, err := session.Open(t.Context(), cfg)
		refused(err, "Config.ContactsOnly")
	})
}

func TestARackThatIsDownOrRemovedCostsNoCall(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := threeRacks(t, 6)
		rack := c.Rack("ORD", "rack1")
		for _, n := range rack {
			n.Stop()
		}
		cfg := inRack1(c)
		logs := captureLogs(&cfg)
		s := open(t, cfg)
		noFailures(t, readsAtOnce(t, s, 20))
		for _, n := range rack {
			n.Remove()
		}
		time.Sleep(20 * time.Second)
		noFailures(t, readsAtOnce(t, s, 20))
		equal(t, "warnings", logs.FilterMessageSnippet("local rack has no nodes").Len(), 1)
	})
}

func TestTheRackMeansNothingInAnotherDatacenter(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, fake.Config{DCs: []fake.DC{{Name: "ORD", Nodes: 3, Racks: 3}, {Name: "DFW", Nodes: 3, Racks: 3}}})
		cfg := inRack1(c)
		cfg.Failover.DCs = []string{"DFW"}
		s := open(t, cfg)
		for _, n := range c.Nodes("ORD") {
			n.Stop()
		}
		reaches(t, 5*time.Second, "the failover", func() bool { return s.ActiveDC() == "DFW" })
		shares := percentByNode(c, func() { workload{perSecond: 100, statements: everyKind}.run(clientOf(s), time.Second) })
		atLeast(t, "the least share in DFW", slices.Min(shares[3:]), 25)
	})
}
