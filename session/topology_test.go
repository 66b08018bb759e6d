package session_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

func TestOpenDoesNotWaitForSilentNodes(t *testing.T) {
	for _, kind := range []string{"black hole", "silence", "refused"} {
		for name, stage := range map[string]func(*fake.Cluster, *session.Config) (victims []*fake.Node){
			"contact point": func(c *fake.Cluster, _ *session.Config) []*fake.Node { return c.Nodes()[:1] },
			"remote DCs":    func(c *fake.Cluster, _ *session.Config) []*fake.Node { return c.Nodes("DFW", "SYD") },
			"peer": func(c *fake.Cluster, cfg *session.Config) []*fake.Node {
				cfg.Hosts = cfg.Hosts[1:2]
				return c.Nodes()[:1]
			},
			"failover DCs and an unknown name": func(c *fake.Cluster, cfg *session.Config) []*fake.Node {
				cfg.Hosts, cfg.Failover.DCs = append(c.Addrs("ORD", "DFW"), "nowhere.test"), []string{"DFW", "SYD"}
				return c.Nodes("DFW", "SYD")
			},
		} {
			t.Run(kind+"/"+name, func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					c := startCluster(t, dcs("ORD", "DFW", "SYD"))
					cfg := configFor(c)
					outages[kind].strike(stage(c, &cfg))
					start := time.Now()
					s := open(t, cfg)
					spread(t, c, func(id int) error { return read(t, s, id) }, 6)
					if took := time.Since(start); took > time.Second {
						t.Errorf("Open and the first calls took %v", took)
					}
				})
			})
		}
	}
}

func TestOpenGivesUpOnASilentCluster(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		outages["silence"].strike(c.Nodes())
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for ctx, want := range map[context.Context]error{ctx: context.DeadlineExceeded, t.Context(): session.ErrNoHostAvailable} {
			start := time.Now()
			_, err := session.Open(ctx, configFor(c))
			is(t, err, want)
			if took := time.Since(start); took > 5500*time.Millisecond {
				t.Errorf("Open took %v", took)
			}
		}
		staysClosed(t, c)
	})
}

func TestOpenTellsOfAMistakeOnce(t *testing.T) {
	bubble(t, func(t *testing.T) {
		cfg := configFor(startCluster(t, dcs("ORD")))
		cfg.Keyspace = "missing"
		if _, err := session.Open(t.Context(), cfg); strings.Count(fmt.Sprint(err), "Config.Keyspace") != 1 {
			t.Errorf("the error is %v, want the cure once", err)
		}
	})
}

func TestALazySessionStartsBeforeItsCluster(t *testing.T) {
	for _, kind := range []string{"black hole", "silence", "refused"} {
		t.Run(kind, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c := startCluster(t, dcs("ORD"))
				end := outages[kind].strike(c.Nodes())
				cfg := configFor(c)
				cfg.Lazy = true
				start := time.Now()
				s := open(t, cfg)
				equal(t, "the wait for Open", time.Since(start), 0)
				is(t, read(t, s, 1), session.ErrNoHostAvailable)

				time.Sleep(4 * time.Second)
				start = time.Now()
				is(t, read(t, s, 1), session.ErrNoHostAvailable)
				equal(t, "the wait once the first dials have failed", time.Since(start), 0)
				end()
				servesWithinASecond(t, s)
				equal(t, "rebuilds", s.Stats().Rebuilds, 0)
			})
		})
	}
}

func TestALazySessionWaitsCalmlyForItsKeyspace(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		cfg := configFor(c)
		cfg.Lazy, cfg.Keyspace, cfg.Hosts = true, "later", cfg.Hosts[:1]
		s := open(t, cfg)
		if err := read(t, s, 1); err == nil || !strings.Contains(err.Error(), `keyspace "later"`) {
			t.Errorf("the error does not name the keyspace: %v", err)
		}
		time.Sleep(10 * time.Second)
		if dials := totalDials(c); dials > 12 { // two sockets, at most every 2 s
			t.Errorf("%d dials in 10 s", dials)
		}
		c.SetKeyspace("later", fake.Simple(3))
		reaches(t, 4*time.Second, "a call succeeds", func() bool { return read(t, s, 1) == nil })
	})
}

func TestRollingRestartThenANewNode(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		for _, n := range c.Nodes() {
			n.Latency(3 * time.Millisecond) // so that each stop catches calls in flight
		}
		stop := steadyLoad(t, s, 3, 50*time.Millisecond)
		for _, n := range c.Nodes() {
			time.Sleep(500 * time.Millisecond)
			wait := crowd(t, s, 30)
			time.Sleep(time.Millisecond)
			n.Stop()
			noFailures(t, wait())
			time.Sleep(2 * time.Second)
			must(t, n.Start())
			reaches(t, 5*time.Second, "every host is up", func() bool { return hostsUp(s) == 3 })
		}
		_, err := c.AddNode("ORD")
		must(t, err)
		reaches(t, 8*time.Second, "the new node is up", func() bool { return hostsUp(s) == 4 })
		noFailures(t, stop())
		equal(t, "rebuilds", s.Stats().Rebuilds, 0)

		for _, n := range c.Nodes() {
			n.Heal()
			n.ForgetPrepared()
		}
		time.Sleep(3 * time.Second)
		goesToReplicas(t, c, s, 3)
	})
}

func TestARemovedNodeIsForgotten(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, sixNodes())
		s := open(t, configFor(c))
		stop := steadyLoad(t, s, 1, 100*time.Millisecond)
		c.Nodes()[0].Remove()
		reaches(t, 8*time.Second, "five hosts are left", func() bool { return len(s.Stats().Hosts) == 5 })
		noFailures(t, stop())
		dials := totalDials(c)
		time.Sleep(10 * time.Second)
		equal(t, "later dials", totalDials(c), dials)
		goesToReplicas(t, c, s, 3)
	})
}

func TestBadPeerRowsAreSkippedAndLoggedOnce(t *testing.T) {
	for why, edit := range map[string]func(*fake.HostRow){
		"no address":    func(r *fake.HostRow) { r.Address = "" },
		"no tokens":     func(r *fake.HostRow) { r.Tokens = nil },
		"no datacenter": func(r *fake.HostRow) { r.DC = "" },
		"has no":        func(r *fake.HostRow) { *r = fake.HostRow{} },
	} {
		for _, old := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/old table %t", why, old), func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					c := startCluster(t, fake.Config{NoPeersV2: old})
					cfg := configFor(c)
					cfg.Hosts = cfg.Hosts[:1]
					logs := captureLogs(&cfg)
					undo := c.Nodes()[2].EditPeerRow(edit)
					s := open(t, cfg)
					time.Sleep(15 * time.Second)
					equal(t, "calls to the bad peer", spread(t, c, func(id int) error { return read(t, s, id) }, 10)[2], 0)
					lines := logs.FilterMessage("skipped peers").All()
					if len(lines) != 1 || !strings.Contains(fmt.Sprint(lines[0].ContextMap()), why) {
						t.Errorf("logged %v, want one line that says %q", lines, why)
					}
					undo()
					reaches(t, 8*time.Second, "the mended peer is up", func() bool { return hostsUp(s) == 3 })
				})
			})
		}
	}
}

func TestOddRowsDoNoHarm(t *testing.T) {
	for name, edit := range map[string]func(*fake.HostRow){
		"tokens that are no numbers": func(r *fake.HostRow) { r.Tokens = []string{"x", ""} },
		"a repeated address":         func(r *fake.HostRow) { r.Address = "127.0.1.1" },
		"a wildcard address":         func(r *fake.HostRow) { r.Address = "0.0.0.0" },
		"no id, rack or port":        func(r *fake.HostRow) { r.HostID, r.Rack, r.Port = "", "", 0 },
		"no address at all":          func(r *fake.HostRow) { r.Address, r.Peer = "", "" },
		"nothing":                    func(r *fake.HostRow) { *r = fake.HostRow{} },
	} {
		t.Run(name, func(t *testing.T) {
			withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
				stop := steadyLoad(t, s, 1, 200*time.Millisecond)
				odd := c.Nodes()[2]
				odd.EditPeerRow(edit)
				odd.EditLocalRow(edit)
				odd.ResetConnections()
				time.Sleep(15 * time.Second)
				noFailures(t, stop())
			})
		})
	}
}

func TestRoutingFollowsTheReplication(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, sixNodes())
		s := open(t, configFor(c))
		stop := steadyLoad(t, s, 1, 100*time.Millisecond)
		for _, replication := range []fake.Replication{
			fake.NetworkTopology(map[string]int{"ORD": 0, "DFW": 3}),
			fake.NetworkTopology(map[string]int{"ORD": 9}),
			{"class": "com.example.Unheard"},
			fake.Simple(1),
			fake.NetworkTopology(map[string]int{"ORD": 2}),
		} {
			c.SetKeyspace("app", replication)
			time.Sleep(3 * time.Second)
		}
		noFailures(t, stop())
		goesToReplicas(t, c, s, 2)
	})
}

func TestAThrottledRefreshKeepsWhatWasKnown(t *testing.T) {
	for _, table := range []string{"system_schema", "peers_v2"} {
		t.Run(table, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c := startCluster(t, sixNodes())
				cfg := configFor(c)
				cfg.Hosts, cfg.Port = cfg.Hosts[:1], 1 // the port would be every peer's, were the table without ports read
				s := open(t, cfg)
				for _, n := range c.Nodes() {
					n.InterceptAll(func(r *fake.Request) (fake.Reply, bool) { return fake.Overloaded(), strings.Contains(r.CQL, table) })
				}
				time.Sleep(8 * time.Second)
				equal(t, "hosts", len(s.Stats().Hosts), 6)
				equal(t, "the probe's table", s.Stats().DCs[0].ProbeTable, "app.users")
				goesToReplicas(t, c, s, 3)
			})
		})
	}
}
