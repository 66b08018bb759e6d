package health_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

func isProbe(r *fake.Request) bool { return r.Kind == fake.Probe }
func isCall(r *fake.Request) bool  { return !isProbe(r) }
func anything(*fake.Request) bool  { return true }

func TestFallsFastAndRisesUnaided(t *testing.T) {
	faults := map[string]func(*process){
		"black hole": (*process).cut,
		"refused": func(p *process) {
			for _, n := range p.cluster.Nodes() {
				n.Stop()
			}
		},
		"unavailable":      func(p *process) { p.answer(fake.Unavailable(2, 1), anything) },
		"survivor is mute": func(p *process) { p.answer(fake.ReadTimeout(1, 2, false).After(5*time.Second), anything) },
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			busyAndIdle(t, func(t *testing.T, rate int) {
				p := start(t, health.Config{})
				stop := p.load(rate)
				time.Sleep(2100 * time.Millisecond) // just after a probe, which is the worst moment
				fault(p)
				within(t, 5*time.Second, "unready", p.unready)
				if body := get(p.Ready()).Body.String(); !strings.Contains(body, "quorum") {
					t.Errorf("the body gives no reason: %q", body)
				}
				throughout(t, 10*time.Second, "unready", p.unready)
				stop() // as the balancer would
				p.heal()
				throughout(t, 4*time.Second, "unready", p.unready)
				within(t, 11*time.Second, "ready", p.ready)
				throughout(t, 10*time.Second, "ready", p.ready)
			})
		})
	}
}

func TestSuccessesThatNeedNoQuorumDoNotHideItsLoss(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		p := start(t, health.Config{})
		p.repeat(20, func(ctx context.Context, n int) {
			if err := p.session.Query(testutil.ReadName, n).Consistency(session.LocalOne).Exec(ctx); err != nil && ctx.Err() == nil {
				t.Error(err)
			}
		})
		p.answer(fake.Unavailable(2, 1), isProbe)
		within(t, 5*time.Second, "unready", p.unready)
	})
}

func TestAFlappingNetworkChangesTheVerdictAtMostThreeTimes(t *testing.T) {
	busyAndIdle(t, func(t *testing.T, rate int) {
		p := start(t, health.Config{})
		p.load(rate)
		p.changes()
		for range 10 {
			p.cut()
			time.Sleep(4 * time.Second)
			p.heal()
			time.Sleep(2 * time.Second)
		}
		within(t, 15*time.Second, "ready", p.ready)
		time.Sleep(10 * time.Second)
		if changes := p.changes(); len(changes) > 3 || !slices.Contains(changes, health.Unhealthy) {
			t.Errorf("the verdict went through %v", changes)
		}
	})
}

func TestEachRelapseSlowsTheRiseUntilItIsForgiven(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		p := start(t, health.Config{})
		outage := func(want time.Duration) {
			p.answer(fake.Unavailable(2, 1), anything)
			within(t, 5*time.Second, "unready", p.unready)
			p.heal()
			if took := within(t, want+time.Second, "ready", p.ready); took < want-time.Second {
				t.Errorf("it rose after %v, want %v", took, want)
			}
		}
		for _, seconds := range []time.Duration{5, 10, 20, 40, 40} {
			outage(seconds * time.Second)
		}
		time.Sleep(2 * time.Minute)
		outage(5 * time.Second)
	})
}

func TestOneDeadNodeOnlyDegrades(t *testing.T) {
	busyAndIdle(t, func(t *testing.T, rate int) {
		p := start(t, health.Config{})
		p.load(rate)
		p.cluster.Nodes()[1].BlackHole()
		throughout(t, 20*time.Second, "ready", p.ready)
		testutil.Equal(t, "the body", get(p.Ready()).Body.String(), "degraded: a database node is out\n")
		p.heal()
		within(t, 15*time.Second, "healthy", func() bool { return p.Verdict().State == health.Healthy })
	})
}

func TestASuccessfulFailoverOnlyDegrades(t *testing.T) {
	busyAndIdle(t, func(t *testing.T, rate int) {
		c := testutil.Cluster(t, testutil.DCs("ORD", "DFW"))
		cfg := testutil.Config(c)
		cfg.Failover.DCs = []string{"DFW"}
		p := watch(t, c, cfg, health.Config{})
		p.load(rate)
		// These stay behind and fail, on every server alike.
		p.repeat(rate, func(ctx context.Context, n int) {
			_ = p.session.Query(testutil.ReadName, n).Consistency(session.LocalSerial).Exec(ctx)
			_ = p.session.Query(testutil.WriteName, n, "ada").InDC("ORD").Exec(ctx)
		})
		time.Sleep(time.Second)
		p.cut()
		throughout(t, 20*time.Second, "ready", p.ready)
		testutil.Equal(t, "the active datacenter", p.session.ActiveDC(), "DFW")
		testutil.Equal(t, "the state", p.Verdict().State, health.Degraded)
	})
}

func TestFailedProbesDrainNoFleetWhoseCallsSucceed(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		var fleet []*process
		for range 10 {
			p := start(t, health.Config{})
			p.changes()
			fleet = append(fleet, p)
		}
		allReady := func() bool { return !slices.ContainsFunc(fleet, (*process).unready) }

		for _, p := range fleet {
			var failed atomic.Bool
			p.answer(fake.NoReply(), func(r *fake.Request) bool { return isProbe(r) && !failed.Swap(true) })
		}
		throughout(t, 6*time.Second, "ready", allReady)
		for i, p := range fleet {
			testutil.Equal(t, "changes after one failed probe", len(p.changes()), 0)
			p.load(4)
			var mu sync.Mutex
			random := rand.New(rand.NewPCG(1, uint64(i)))
			p.answer(fake.ReadTimeout(1, 2, false), func(r *fake.Request) bool {
				mu.Lock()
				defer mu.Unlock()
				return isProbe(r) && random.IntN(9) <= i // the last fails them all
			})
		}
		throughout(t, 20*time.Second, "ready", allReady)
		testutil.Equal(t, "the body", get(fleet[9].Ready()).Body.String(), "degraded: the quorum probe fails\n")
	})
}

func TestRealCallsDecideThoughProbesPass(t *testing.T) {
	share := func(tenths int) func(*fake.Request) bool {
		return func(r *fake.Request) bool { return !isProbe(r) && idOf(r)/2%10 < tenths }
	}
	reads := func(r *fake.Request) bool { return r.CQL == testutil.ReadName }
	broken := fake.ServerError("boom")
	for name, test := range map[string]struct {
		reply   fake.Reply
		matches func(*fake.Request) bool
		want    string
	}{
		"all":           {broken, share(10), "unhealthy: a large share of database calls fail"},
		"four tenths":   {fake.Overloaded(), share(4), "unhealthy: a large share of database calls fail"},
		"a tenth":       {broken, share(1), "degraded: some database calls fail"},
		"one statement": {broken, reads, "degraded: one statement's calls fail"},
		"one timing out": {
			fake.ReadTimeout(1, 2, false).After(5 * time.Second), reads, "degraded: one statement's calls fail",
		},
		"tombstones": {fake.ReadFailure(0, 2, "READ_TOO_MANY_TOMBSTONES from /127.0.1.1:7000"), share(10), "degraded: some database calls fail"},
		"mistakes":   {fake.Invalid("no such table"), share(10), "healthy"},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Bubble(t, func(t *testing.T) {
				p := start(t, health.Config{})
				p.load(40)
				p.answer(test.reply, test.matches)
				time.Sleep(5 * time.Second)
				throughout(t, 10*time.Second, test.want, func() bool { return p.Verdict().String() == test.want })
			})
		})
	}
}

func TestABusyHealthyPastDoesNotDelayTheFall(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		p := start(t, health.Config{})
		stop := p.load(200)
		time.Sleep(10 * time.Second)
		stop()
		p.answer(fake.ServerError("boom"), isCall)
		p.load(10)
		within(t, 5*time.Second, "unready", p.unready)
	})
}

func TestCallersThatWaitOnTimeoutsStillBringTheFall(t *testing.T) {
	for workers, limit := range map[int]time.Duration{1: 13, 4: 7} {
		testutil.Bubble(t, func(t *testing.T) {
			p := start(t, health.Config{})
			p.answer(fake.NoReply(), isCall)
			for worker := range workers {
				go func() {
					for n := worker; t.Context().Err() == nil; n++ {
						p.call(t.Context(), n)
					}
				}()
			}
			within(t, limit*time.Second, "unready", p.unready)
		})
	}
}

func TestFailureShareIsASetting(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		p := start(t, health.Config{FailureShare: 0.05})
		p.load(100)
		p.answer(fake.ServerError("boom"), func(r *fake.Request) bool { return isCall(r) && idOf(r)/2%10 == 0 })
		within(t, 5*time.Second, "unready", p.unready)
	})
}

func TestOneBurstOfFailuresIsNoFall(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		p := start(t, health.Config{})
		p.load(100)
		time.Sleep(3 * time.Second)
		p.answer(fake.ServerError("boom"), anything)
		time.Sleep(700 * time.Millisecond)
		p.heal()
		throughout(t, 5*time.Second, "ready", p.ready)
	})
}

func TestCallersWhoLeaveNeverCount(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		p := start(t, health.Config{})
		for _, n := range p.cluster.Nodes() {
			n.Latency(8 * time.Millisecond)
		}
		p.changes()
		p.repeat(40, func(ctx context.Context, n int) {
			q := p.session.Query(testutil.ReadName, n)
			if n%2 == 0 {
				q = p.session.Query(testutil.WriteName, n, "ada")
			}
			hurried, cancel := context.WithTimeout(ctx, time.Duration(n%3)*time.Millisecond)
			defer cancel()
			if n%3 == 2 {
				time.AfterFunc(time.Millisecond, cancel)
			}
			if q.Exec(hurried) == nil {
				t.Error("the call was meant to be cut short")
			}
		})
		time.Sleep(10 * time.Second)
		testutil.Equal(t, "the changes", fmt.Sprint(p.changes()), "[]")
	})
}

func TestStartsUnreadyUntilAQuorumIsProven(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		p := startDisconnected(t, health.Config{StayInRotation: true})
		starting := func() bool { return p.unready() && p.alive() && p.Verdict().State == health.Starting }
		throughout(t, 3*time.Second, "starting", starting)
		p.heal()
		p.answer(fake.NoReply(), isProbe)
		throughout(t, 3*time.Second, "starting", starting)
		p.heal()
		within(t, time.Second, "ready", p.ready)
	})
}

func TestWithNoTableToProbeTheNetworkStillDecides(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		c := testutil.Cluster(t, testutil.DCs("ORD"))
		c.DropTable("app", "users")
		p := watch(t, c, testutil.Config(c), health.Config{})
		within(t, time.Second, "ready", p.ready)
		time.Sleep(800 * time.Millisecond)
		p.cut()
		within(t, 5*time.Second, "unready", p.unready)
		p.heal()
		within(t, 15*time.Second, "ready", p.ready)
	})
}

func TestAClosedSessionIsNeitherReadyNorAlive(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		p := start(t, health.Config{StayInRotation: true})
		p.session.Close()
		within(t, time.Second, "unready and dead", func() bool { return p.unready() && !p.alive() })
		p.Drain()
		testutil.Equal(t, "alive while it shuts down", p.alive(), true)
	})
}

func TestDrainAndClose(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		p := start(t, health.Config{})
		testutil.Must(t, p.Check(t.Context()))
		p.Drain()
		draining := func() bool { return p.unready() && p.alive() && p.Verdict().State == health.Draining }
		throughout(t, 15*time.Second, "draining", draining)
		testutil.Equal(t, "Check", fmt.Sprint(p.Check(t.Context())), "health: draining: it is shutting down")
		p.Close()
		p.Close()
		p.Drain()
		throughout(t, time.Minute, "draining", draining)
		testutil.Equal(t, "the changes", fmt.Sprint(p.changes()), "[healthy draining]")
		testutil.Must(t, p.session.Query(testutil.ReadName, 1).Exec(t.Context()))
	})
}

func TestAStuckMonitorStopsVouching(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		c := testutil.Cluster(t, testutil.DCs("ORD"))
		m, err := health.New(testutil.Open(t, testutil.Config(c)), health.Config{OnChange: func(v health.Verdict) {
			if v.State == health.Healthy {
				<-t.Context().Done()
			}
		}})
		testutil.Must(t, err)
		t.Cleanup(m.Close)
		p := &process{Monitor: m}
		within(t, time.Second, "ready", p.ready)
		within(t, 7*time.Second, "unready", p.unready)
		within(t, 30*time.Second, "dead", func() bool { return !p.alive() })
	})
}

func TestNewRefusesSenselessSettingsByName(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		s := start(t, health.Config{}).session
		for want, cfg := range map[string]health.Config{
			"Config.Fall is -1s":          {Fall: -time.Second},
			"Config.Rise is 5ns":          {Rise: 5},
			"Config.Grace is 2562047h":    {Grace: math.MaxInt64},
			"Config.RestartAfter is -1ns": {RestartAfter: -1},
			"Config.FailureShare is 25":   {FailureShare: 25},
			"Config.FailureShare is NaN":  {FailureShare: math.NaN()},
			"Config.Group":                {Group: "verdict_test.go/inside"},
		} {
			if _, err := health.New(s, cfg); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("the error is %v, want %q", err, want)
			}
		}
		if _, err := health.New(nil, health.Config{}); err == nil {
			t.Error("a nil session was taken")
		}
	})
}
