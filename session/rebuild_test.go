package session_test

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// crowd starts one read for each caller. wait returns the failures.
func crowd(t *testing.T, s *session.Session, callers int) (wait func() []error) {
	var running sync.WaitGroup
	results := make([]error, callers)
	for i := range callers {
		running.Go(func() { results[i] = read(t, s, i) })
	}
	return func() (errs []error) {
		running.Wait()
		for _, err := range results {
			if err != nil {
				errs = append(errs, err)
			}
		}
		return errs
	}
}

func totalDials(c *fake.Cluster) (n int) {
	for _, dials := range c.Dials() {
		n += dials
	}
	return n
}

func TestCallsCaughtByAShortOutageAreRetried(t *testing.T) {
	for name, fault := range outages {
		for _, callers := range []int{1, 50} {
			t.Run(fmt.Sprintf("%s/%d callers", name, callers), func(t *testing.T) {
				withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
					spread(t, c, func(id int) error { return read(t, s, id) }, 6)
					end := fault.strike(c.Nodes())
					wait := crowd(t, s, callers)
					time.Sleep(900 * time.Millisecond)
					end()
					noFailures(t, wait())
				})
			})
		}
	}
}

func TestSilentlyKilledConnectionsAreRebuiltOnce(t *testing.T) {
	for _, callers := range []int{1, 200} {
		t.Run(fmt.Sprint(callers, " callers"), func(t *testing.T) {
			withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
				spread(t, c, func(id int) error { return read(t, s, id) }, 6)
				for _, n := range c.Nodes() {
					n.KillConnectionsSilently()
				}
				start := time.Now()
				noFailures(t, crowd(t, s, callers)())
				if took := time.Since(start); took > time.Second {
					t.Errorf("the calls took %v", took)
				}
				time.Sleep(5 * time.Second)
				equal(t, "rebuilds", s.Stats().Rebuilds, 1)
				equal(t, "open sockets", c.OpenSockets(), 3)
			})
		})
	}
}

func TestTimeoutsRebuildOncePerEpisodeAndOldConnectionsDrain(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		var slowWrites atomic.Int32
		for _, n := range c.Nodes() {
			n.Intercept(func(r *fake.Request) (fake.Reply, bool) {
				if r.CQL == increment {
					slowWrites.Add(1)
					return fake.Void().After(15 * time.Second), true
				}
				return fake.NoReply(), true
			})
		}
		slow := make(chan error, 1)
		go func() { slow <- s.Query(increment, 1, 1).Timeout(time.Minute).Exec(t.Context()) }()
		stop := steadyLoad(t, s, 5, 100*time.Millisecond)

		reaches(t, 6*time.Second, "a rebuild", func() bool {
			if hostsUp(s) == 0 && c.OpenSockets() < 3 {
				t.Error("the old connections were closed before there were new ones")
			}
			return s.Stats().Rebuilds == 1
		})
		equal(t, "the slow write is still under way", len(slow), 0)
		must(t, <-slow)
		equal(t, "times that the slow write was sent", slowWrites.Load(), 1)
		equal(t, "rebuilds", s.Stats().Rebuilds, 1)
		stop()

		for _, n := range c.Nodes() {
			n.Heal()
		}
		reaches(t, 20*time.Second, "the old connections are closed", func() bool { return c.OpenSockets() == 3 })
	})
}

func TestThrottlingCausesNoRebuild(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		for _, n := range c.Nodes() {
			n.InterceptAll(func(*fake.Request) (fake.Reply, bool) { return fake.Overloaded(), true })
		}
		dials := totalDials(c)
		stop := steadyLoad(t, s, 2, 100*time.Millisecond)
		time.Sleep(8 * time.Second)
		equal(t, "some calls failed", len(stop()) > 0, true)
		equal(t, "dials", totalDials(c), dials)
		equal(t, "hosts up", hostsUp(s), 3)
	})
}

func TestDialsDoNotGrowWithCallers(t *testing.T) {
	dialsWith := func(callers int) (dials int) {
		withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
			outages["refused"].strike(c.Nodes())
			before := totalDials(c)
			for range 5 {
				wait := crowd(t, s, callers)
				time.Sleep(2 * time.Second)
				wait()
			}
			dials = totalDials(c) - before
		})
		return dials
	}
	// Each node is dialled as a host and as a contact point, at most every 200 ms.
	const most = 3 * 2 * (10*5 + 1)
	for _, callers := range []int{1, 200} {
		if dials := dialsWith(callers); dials == 0 || dials > most {
			t.Errorf("%d callers caused %d dials in 10 s, want 1 to %d", callers, dials, most)
		}
	}
}

func underRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func TestFiftyOutagesLeaveNothingBehind(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		kinds := []string{"refused", "black hole that kills connections"}
		suffer := func(rounds int) (goroutines int, heap uint64) {
			for round := range rounds {
				end := outages[kinds[round%2]].strike(c.Nodes())
				callers := 500
				if underRaceDetector() && round%25 > 0 { // where each full crowd costs about a second
					callers = 10
				}
				wait := crowd(t, s, callers)
				time.Sleep(450 * time.Millisecond)
				end()
				noFailures(t, wait())
				time.Sleep(time.Second)
			}
			time.Sleep(10 * time.Second)
			equal(t, "open sockets", c.OpenSockets(), 3)
			goroutines = runtime.NumGoroutine()
			for range 20 { // a ping or a probe may be under way
				time.Sleep(7 * time.Millisecond)
				synctest.Wait()
				goroutines = min(goroutines, runtime.NumGoroutine())
			}
			runtime.GC()
			runtime.GC() // the second empties the pools
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			return goroutines, memory.HeapAlloc
		}
		goroutines, heap := suffer(2)
		goroutinesAfter, heapAfter := suffer(50)
		if goroutinesAfter > goroutines {
			t.Errorf("goroutines grew from %d to %d", goroutines, goroutinesAfter)
		}
		// Keeping even one dead connection from each outage would take more.
		if heapAfter > heap+1<<20 {
			t.Errorf("the heap grew from %d to %d bytes", heap, heapAfter)
		}
		if rebuilds := s.Stats().Rebuilds; rebuilds < 26 || rebuilds > 52 {
			t.Errorf("%d rebuilds in 52 outages, half of which closed every connection", rebuilds)
		}
	})
}

func TestNodesReturnOnNewAddressesBehindAName(t *testing.T) {
	moves := map[string]func(*fake.Node, string) error{"same ids": (*fake.Node).Move, "new ids": (*fake.Node).Replace}
	for ids, move := range moves {
		for _, kind := range []string{"refused", "black hole"} {
			t.Run(ids+"/"+kind, func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					c := startCluster(t, dcs("ORD"))
					c.SetName("db.test", c.Nodes()[0].IP())
					cfg := configFor(c)
					oldAddrs := cfg.Hosts
					cfg.Hosts = []string{"db.test"}
					s := open(t, cfg)

					end := outages[kind].strike(c.Nodes())
					is(t, read(t, s, 1), session.ErrNoHostAvailable)
					c.SetName("db.test")
					time.Sleep(3 * time.Second)
					for i, n := range c.Nodes() {
						must(t, move(n, fmt.Sprint("127.0.9.", i+1)))
					}
					end()
					c.SetName("db.test", "127.0.9.2")
					servesWithinASecond(t, s)

					time.Sleep(time.Second)
					before := c.Dials()
					time.Sleep(10 * time.Second)
					for _, addr := range oldAddrs {
						equal(t, "dials to "+addr, c.Dials()[addr], before[addr])
					}
					equal(t, "hosts", len(s.Stats().Hosts), 3)
					equal(t, "calls by node", fmt.Sprint(spread(t, c, func(id int) error { return read(t, s, id) }, 30)), "[10 10 10]")
				})
			})
		}
	}
}
