package session_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/policy"
	"github.com/cqlguard/cqlguard/session"
)

// threeDCs returns a cluster, and a configuration that fails over from ORD to
// SYD and then DFW, which is neither the cluster's order nor the alphabet's.
func threeDCs(t *testing.T) (*fake.Cluster, session.Config) {
	c := startTimedCluster(t, "ORD", "DFW", "SYD")
	must(t, c.Script(fake.Statement{CQL: insertIfNew, Params: []fake.Column{idColumn, nameColumn}, Handler: always(conditionReply(true))}))
	cfg := configFor(c)
	cfg.Failover = policy.Failover{DCs: []string{"SYD", "DFW"}, ReturnAfter: 5 * time.Second}
	return c, cfg
}

func movesTo(t *testing.T, s *session.Session, dc string, within time.Duration) {
	t.Helper()
	reaches(t, within, "the session is in "+dc, func() bool { return s.ActiveDC() == dc })
}

// servedBy runs q, and returns the datacenter that got it.
func servedBy(t *testing.T, c *fake.Cluster, q session.Query) string {
	t.Helper()
	must(t, q.Exec(t.Context()))
	return latestSent(t, c, 1)[0].Node.DC()
}

func TestFailoverSurvivesTheLossOfTwoDCsInTurn(t *testing.T) {
	for name, lose := range lostDC {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c, cfg := threeDCs(t)
				s := open(t, cfg)
				stop := steadyLoad(t, s, 2, 50*time.Millisecond)
				time.Sleep(time.Second)

				lose(c.Nodes("ORD"), 0)
				movesTo(t, s, "SYD", time.Second)
				time.Sleep(2 * time.Second)
				equal(t, "calls sent to the last choice", c.Counts("DFW").Requests, 0)
				lose(c.Nodes("SYD"), 0)
				movesTo(t, s, "DFW", time.Second)
				time.Sleep(time.Second)
				noFailures(t, stop())
				equal(t, "switches", s.Stats().Failovers, 2)
			})
		})
	}
}

func TestFailoverSkipsADCThatIsLostAtTheSameTime(t *testing.T) {
	for name, lose := range lostDC {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c, cfg := threeDCs(t)
				s := open(t, cfg)
				stop := steadyLoad(t, s, 2, 50*time.Millisecond)
				time.Sleep(time.Second)

				lose(c.Nodes("ORD"), 0)
				lose(c.Nodes("SYD"), 0)
				movesTo(t, s, "DFW", time.Second)
				noFailures(t, stop())
				equal(t, "switches", s.Stats().Failovers, 1)
			})
		})
	}
}

func TestTheSessionStaysWhenOnlyANodeOrItsOwnNetworkFails(t *testing.T) {
	for name, nodes := range map[string]int{"one node": 1, "every datacenter": 9} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c, cfg := threeDCs(t)
				s := open(t, cfg)
				steadyLoad(t, s, 2, 50*time.Millisecond)
				time.Sleep(time.Second)
				end := outages["black hole"].strike(c.Nodes()[:nodes])
				time.Sleep(4 * time.Second)
				end()
				time.Sleep(3 * time.Second)
				equal(t, "switches", s.Stats().Failovers, 0)
			})
		})
	}
}

func TestCallsCaughtByTheSwitchMoveOnlyIfThatIsSafe(t *testing.T) {
	for name, tc := range map[string]struct {
		fault, statement string
		values           []any
		moves            bool
	}{
		"an unanswered insert":    {"survivor hangs", writeName, []any{1, "ada"}, true},
		"an unanswered increment": {"survivor hangs", increment, []any{1, 1}, false},
		"a refused increment":     {"survivor says so", increment, []any{1, 1}, true},
		"an unsent increment":     {"DC refusing", increment, []any{1, 1}, true},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c, cfg := threeDCs(t)
				s := open(t, cfg)
				q := s.Query(tc.statement, tc.values...)
				spread(t, c, func(int) error { return q.Exec(t.Context()) }, 6)
				lostDC[tc.fault](c.Nodes("ORD"), 0)
				time.Sleep(time.Millisecond)

				err := q.Exec(t.Context())
				equal(t, "the active datacenter", s.ActiveDC(), "SYD")
				if tc.moves {
					must(t, err)
					equal(t, "requests in the new datacenter", c.Counts("SYD").Requests, 1)
				} else {
					is(t, err, session.ErrOutcomeUnknown)
					equal(t, "requests in the new datacenter", c.Counts("SYD").Requests, 0)
				}
			})
		})
	}
}

func TestCallsWaitForASwitchThatIsSetToBeLate(t *testing.T) {
	for name, lose := range lostDC {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c, cfg := twoDCs(t, 3)
				cfg.Failover.After, cfg.Timeout = 3*time.Second, 10*time.Second
				s := open(t, cfg)
				offer(t, s, readName, time.Second, time.Second)
				lose(c.Nodes("ORD"), 0)
				noFailures(t, offer(t, s, readName, 4*time.Second, cfg.Timeout).errors())
			})
		})
	}
}

func TestASwitchOverASlowNetworkTakesThreeRoundTripsMore(t *testing.T) {
	for name, lose := range lostDC {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				const after, roundTrip = 500 * time.Millisecond, 300 * time.Millisecond
				c, cfg := twoDCs(t, 3)
				slowedTo(roundTrip).strike(c.Nodes("DFW"))
				s := open(t, cfg)
				time.Sleep(8 * time.Second)
				offer(t, s, readName, 200*time.Millisecond, time.Second)
				lose(c.Nodes("ORD"), 0)
				noFailures(t, offer(t, s, readName, 2*time.Second, after+200*time.Millisecond+3*roundTrip).errors())
			})
		})
	}
}

func TestCallsToASecondKeyspaceWaitForTheSwitch(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const other = "SELECT name FROM other.users WHERE id = ?"
		c, cfg := twoDCs(t, 3)
		c.SetKeyspace("other", fake.NetworkTopology(map[string]int{"ORD": 3, "DFW": 3}))
		must(t, c.Script(fake.Statement{CQL: other, Keyspace: "other", Table: "users", Params: []fake.Column{idColumn}, PartitionKey: []int{0}}))
		s := open(t, cfg)
		offer(t, s, other, 1100*time.Millisecond, time.Second)
		answering(fake.Unavailable(2, 1)).strike(c.Nodes("ORD"))
		noFailures(t, offer(t, s, other, 2*time.Second, time.Second).errors())
	})
}

func TestTheReturnWaitsForAnUnbrokenSpellAtQuorum(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c, cfg := threeDCs(t)
		s := open(t, cfg)
		stop := steadyLoad(t, s, 1, 100*time.Millisecond)
		noQuorum := func(d time.Duration) {
			defer answering(fake.Unavailable(2, 1)).strike(c.Nodes("ORD"))()
			time.Sleep(d)
		}
		noQuorum(7 * time.Second)
		equal(t, "the active datacenter while ORD answers only pings", s.ActiveDC(), "SYD")
		time.Sleep(3 * time.Second)
		noQuorum(2 * time.Second)

		time.Sleep(cfg.Failover.ReturnAfter)
		equal(t, "the active datacenter just short of a whole spell", s.ActiveDC(), "SYD")
		movesTo(t, s, "ORD", 1500*time.Millisecond)
		noFailures(t, stop())
		equal(t, "switches", s.Stats().Failovers, 2)
	})
}

func TestADCThatOutstaysTheHintWindowWaitsForRepaired(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c, cfg := threeDCs(t)
		cfg.Failover.HintWindow = 3 * time.Second
		logs := captureLogs(&cfg)
		s := open(t, cfg)
		end := outages["refused"].strike(c.Nodes("ORD"))
		time.Sleep(5 * time.Second)
		end()
		time.Sleep(2 * cfg.Failover.ReturnAfter)
		equal(t, "the active datacenter", s.ActiveDC(), "SYD")
		equal(t, "ORD needs a repair", s.Stats().DCs[0].NeedsRepair, true)
		equal(t, "lines that ask for it", logs.FilterMessageSnippet("Session.Repaired").Len(), 1)

		outages["refused"].strike(c.Nodes("SYD"))
		movesTo(t, s, "DFW", time.Second)

		errorSays(t, s.Repaired("ord"), `"ord"`, "ORD")
		must(t, s.Repaired("ORD"))
		movesTo(t, s, "ORD", 1500*time.Millisecond)
	})
}

func TestAFailoverDCThatCannotServeIsReportedFromTheStart(t *testing.T) {
	for name, lose := range lostDC {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c, cfg := threeDCs(t)
				logs := captureLogs(&cfg)
				lose(c.Nodes("SYD"), 0)
				s := open(t, cfg)
				time.Sleep(time.Second)

				reports := s.Stats().DCs
				must(t, errors.Join(reports[0].Err, reports[2].Err))
				errorSays(t, reports[1].Err, "SYD")
				lines := logs.FilterMessage("datacenter is unreachable").All()
				if len(lines) != 1 || lines[0].ContextMap()["dc"] != "SYD" {
					t.Errorf("the log says %v, want one line about SYD", lines)
				}
			})
		})
	}
}

func TestASessionCanStartDuringTheOutage(t *testing.T) {
	for name, lose := range lostDC {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c, cfg := threeDCs(t)
				cfg.Hosts = c.Addrs("ORD", "DFW")
				lose(c.Nodes("ORD"), 0)
				equal(t, "the first call's datacenter", servedBy(t, c, open(t, cfg).Query(readName, 1)), "SYD")
			})
		})
	}
}

func TestASlowHandshakeIsNoOutage(t *testing.T) {
	for _, roundTrip := range []time.Duration{80 * time.Millisecond, 300 * time.Millisecond} {
		for _, far := range [][]string{{"DFW"}, {"ORD", "DFW"}} {
			t.Run(fmt.Sprint(far, roundTrip), func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					c, cfg := twoDCs(t, 3)
					cfg.Hosts = c.Addrs("DFW")[:1]
					slowedTo(roundTrip).strike(c.Nodes(far...))
					logs := captureLogs(&cfg)
					s := open(t, cfg)
					time.Sleep(8 * time.Second)
					equal(t, "switches", s.Stats().Failovers, 0)
					equal(t, "false alarms", logs.FilterMessage("datacenter is unreachable").Len(), 0)
				})
			})
		}
	}
}

func TestConditionsNeverMoveUnasked(t *testing.T) {
	for _, asked := range []bool{false, true} {
		t.Run(fmt.Sprint("MoveConditions ", asked), func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c, cfg := threeDCs(t)
				cfg.Failover.MoveConditions = asked
				s := open(t, cfg)
				outages["refused"].strike(c.Nodes("ORD"))
				time.Sleep(time.Millisecond)

				// The first is caught by the switch, and the rest come after it.
				condition := s.Query(insertIfNew, 1, "ada")
				for _, q := range []session.Query{condition, condition, s.Query(readName, 1).Consistency(session.LocalSerial)} {
					if asked {
						equal(t, "its datacenter", servedBy(t, c, q), "SYD")
						continue
					}
					err := q.Exec(t.Context())
					is(t, err, session.ErrNoHostAvailable)
					equal(t, "its outcome is unknown", errors.Is(err, session.ErrOutcomeUnknown), false)
					equal(t, "requests that left ORD", c.Counts("DFW", "SYD").Requests, 0)
				}
				equal(t, "the datacenter of one at SERIAL", servedBy(t, c, condition.SerialConsistency(session.Serial)), "SYD")
			})
		})
	}
}

func TestConditionsWaitForARepair(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c, cfg := threeDCs(t)
		cfg.Failover.HintWindow = 3 * time.Second
		s := open(t, cfg)
		end := outages["refused"].strike(c.Nodes("ORD"))
		time.Sleep(5 * time.Second)
		end()
		time.Sleep(2 * time.Second)

		condition := s.Query(insertIfNew, 1, "ada")
		for _, q := range []session.Query{condition, s.Query(readName, 1).Consistency(session.LocalSerial)} {
			err := q.Exec(t.Context())
			is(t, err, session.ErrNoHostAvailable)
			errorSays(t, err, "ORD", "Session.Repaired")
		}
		equal(t, "requests sent", c.Counts().Requests, 0)

		must(t, s.Repaired("ORD"))
		equal(t, "a condition's datacenter during the healthy spell", servedBy(t, c, condition), "ORD")
		equal(t, "a plain write's", servedBy(t, c, s.Query(writeName, 1, "ada")), "SYD")
	})
}

func TestInDCPinsACall(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c, cfg := threeDCs(t)
		s := open(t, cfg)
		q := s.Query(readName, 1)
		equal(t, "its datacenter", servedBy(t, c, q.InDC("DFW")), "DFW")
		err := q.InDC("LON").Exec(t.Context())
		is(t, err, session.ErrInvalidQuery)
		errorSays(t, err, `"LON"`, "ORD, SYD, DFW")

		outages["refused"].strike(c.Nodes("ORD"))
		is(t, q.InDC("ORD").Exec(t.Context()), session.ErrNoHostAvailable)
		equal(t, "the active datacenter", s.ActiveDC(), "SYD")
		equal(t, "requests that followed the switch", c.Counts("SYD").Requests, 0)
		equal(t, "its datacenter after the switch", servedBy(t, c, q.InDC("DFW")), "DFW")
	})
}

func TestWithoutAProbeTableCallsDecideTheFailover(t *testing.T) {
	for name, within := range map[string]time.Duration{
		"DC refusing": time.Second, "DC in a black hole": time.Second, "survivor says so": 1500 * time.Millisecond, "survivor hangs": 4500 * time.Millisecond,
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c, cfg := threeDCs(t)
				c.DropTable("app", "users")
				s := open(t, cfg)
				equal(t, "the probe's table", s.Stats().DCs[0].ProbeTable, "")
				steadyLoad(t, s, 2, 50*time.Millisecond)
				time.Sleep(time.Second)

				end := lostDC[name](c.Nodes("ORD"), 0)
				movesTo(t, s, "SYD", within)
				end()
				movesTo(t, s, "ORD", cfg.Failover.ReturnAfter+5*time.Second)
			})
		})
	}
}

func TestOpenRefusesASenselessPolicyByName(t *testing.T) {
	for want, edit := range map[string]func(*session.Config){
		"Config.Retry.Attempts is -1":                                      func(c *session.Config) { c.Retry.Attempts = -1 },
		"Config.Hedge.MinDelay is -1s":                                     func(c *session.Config) { c.Hedge.MinDelay = -time.Second },
		"Config.Breaker.Hold is -1s":                                       func(c *session.Config) { c.Breaker.Hold = -time.Second },
		"Config.Failover.After is -1s":                                     func(c *session.Config) { c.Failover.After = -time.Second },
		`Config.Failover.DCs names "dfw", but`:                             func(c *session.Config) { c.Failover.DCs = []string{"dfw"} },
		`Config.Failover.DCs names "ORD", which is the local`:              func(c *session.Config) { c.Failover.DCs = []string{"ORD"} },
		`Config.Failover.DCs names "SYD", where keyspace "app" has no rep`: func(c *session.Config) { c.Failover.DCs = []string{"DFW", "SYD"} },
	} {
		bubble(t, func(t *testing.T) {
			c, cfg := threeDCs(t)
			c.SetKeyspace("app", fake.NetworkTopology(map[string]int{"ORD": 3, "DFW": 3}))
			cfg.Failover.DCs = nil
			edit(&cfg)
			errorSays(t, openError(t, cfg), want)
		})
	}
}
