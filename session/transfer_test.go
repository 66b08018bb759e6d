package session_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

const (
	kib, mib = 1 << 10, 1 << 20
	megabit  = 1_000_000 / 8
)

// withLink runs test on two datacenters, with failover on, across a link of so many
// bytes a second. Reads of negative ids return a value of the given size.
func withLink(t *testing.T, speed, size int, test func(*testing.T, *fake.Cluster, *fake.Client, *session.Session)) {
	bubble(t, func(t *testing.T) {
		c, cfg := twoDCs(t, 3)
		large, err := fake.EncodedRows([]fake.Column{fake.Col("name", fake.Text)}, fake.Row{strings.Repeat("x", size)})
		must(t, err)
		for _, n := range c.Nodes() {
			n.Latency(time.Millisecond)
			n.Intercept(func(r *fake.Request) (fake.Reply, bool) {
				var id int
				return large, r.CQL == readName && r.Scan(&id) == nil && id < 0
			})
		}
		client := c.NewClient(fake.NewLink(fake.LinkConfig{Up: speed, Down: speed}))
		cfg.Dialer = client
		s := open(t, cfg)
		for id := range 20 {
			must(t, read(t, s, id))
			must(t, s.Query(writeName, id, "ada").Exec(t.Context()))
		}
		test(t, c, client, s)
	})
}

func noAlarm(t *testing.T, s *session.Session) {
	t.Helper()
	stats := s.Stats()
	equal(t, "ejections, rebuilds and failovers", [3]uint64{stats.Ejections, stats.Rebuilds, stats.Failovers}, [3]uint64{})
}

func TestLargeValuesOnAHealthyLinkRaiseNoAlarmAndGoOnce(t *testing.T) {
	for _, test := range []struct {
		write              bool
		count, size, speed int
	}{
		{false, 1, 10 * mib, 100 * megabit},
		{false, 16, mib, 100 * megabit},
		{false, 1, 480 * kib, 400 * kib},
		{true, 1, 480 * kib, 400 * kib},
		{true, 1, 5 * mib, 100 * megabit},
		{true, 16, mib, 100 * megabit},
		{true, 20, 5 * mib, 1000 * megabit},
	} {
		t.Run(fmt.Sprintf("%+v", test), func(t *testing.T) {
			withLink(t, test.speed, test.size, func(t *testing.T, _ *fake.Cluster, client *fake.Client, s *session.Session) {
				stop, value := steadyLoad(t, s, 2, 20*time.Millisecond), strings.Repeat("x", test.size)
				for range 3 {
					var calls sync.WaitGroup
					for i := range test.count {
						q := s.Query(readName, -1-i)
						if test.write {
							q = s.Query(writeName, i, value)
						}
						calls.Go(func() { equal(t, "a large call's error", q.Exec(t.Context()), nil) })
					}
					calls.Wait()
				}
				time.Sleep(time.Second)
				noFailures(t, stop())
				noAlarm(t, s)
				equal(t, "second copies", s.Stats().Hedges+s.Stats().Retries, 0)
				traffic := client.Traffic()
				atMost(t, "bytes, as a multiple of the values'", float64(traffic.Sent+traffic.Received)/float64(3*test.count*test.size), 1.1)
			})
		})
	}
}

func TestAHugeReplyThatIsSlowToBeginComesOnce(t *testing.T) {
	for _, test := range []struct{ count, size, speed int }{
		{1, 10 * mib, 100 * megabit}, {3, 3 * mib, 100 * megabit}, {16, mib, 100 * megabit}, {1, 10 * mib, 10_000 * megabit},
	} {
		t.Run(fmt.Sprintf("%+v", test), func(t *testing.T) {
			withLink(t, test.speed, test.size, func(t *testing.T, c *fake.Cluster, client *fake.Client, s *session.Session) {
				for _, n := range c.Nodes() {
					n.SetCapacity(fake.Capacity{Threads: 32, PerMiB: 15 * time.Millisecond})
				}
				stop := steadyLoad(t, s, 2, 20*time.Millisecond)
				for round := 1; round <= 2; round++ {
					var calls sync.WaitGroup
					for i := range test.count {
						calls.Go(func() { equal(t, "a large call's error", read(t, s, -1-i), nil) })
					}
					calls.Wait()
					time.Sleep(3 * time.Second)
					atMost(t, "bytes, as a multiple of the values'", float64(client.Traffic().Received)/float64(round*test.count*test.size), 1.1)
					atMost(t, "hedges", s.Stats().Hedges, 1)
				}
				noFailures(t, stop())
				noAlarm(t, s)
			})
		})
	}
}

func TestASilentNodeCostsNoLargeCall(t *testing.T) {
	withLink(t, 1000*megabit, mib, func(t *testing.T, c *fake.Cluster, _ *fake.Client, s *session.Session) {
		stop, value := steadyLoad(t, s, 2, 20*time.Millisecond), strings.Repeat("x", mib)
		for i := range 40 {
			if i == 10 {
				c.Nodes()[0].Silence()
			}
			must(t, s.Query(writeName, i, value).Exec(t.Context()))
			must(t, read(t, s, -1))
			time.Sleep(50 * time.Millisecond)
		}
		noFailures(t, stop())
		equal(t, "the node's state", s.Stats().Hosts[0].State, session.HostEjected)
	})
}

func TestAReplyThatStopsHalfwayIsFetchedElsewhere(t *testing.T) {
	withLink(t, 100*megabit, 2*mib, func(t *testing.T, c *fake.Cluster, client *fake.Client, s *session.Session) {
		time.AfterFunc(50*time.Millisecond, func() {
			for i, h := range s.Stats().Hosts {
				if h.Unanswered > 0 {
					client.CutOff(c.Nodes()[i])
				}
			}
		})
		must(t, read(t, s, -1))
		equal(t, "second copies", s.Stats().Hedges+s.Stats().Retries, 1)
	})
}

func TestSteadyLargeWritesHideNoSilentDatacenter(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c, cfg := twoDCs(t, 3)
		for _, n := range c.Nodes() {
			n.Latency(5 * time.Millisecond)
		}
		s, value := open(t, cfg), strings.Repeat("x", 10*kib)
		time.AfterFunc(2*time.Second, func() { outages["silence"].strike(c.Nodes("ORD")) })
		noFailures(t, atRate(300, 4*time.Second, func(n int) error {
			return s.Query(writeName, n, value).Timeout(time.Second).Exec(t.Context())
		}))
		equal(t, "failovers", s.Stats().Failovers, 1)
	})
}

func TestModestValuesGoToReplicas(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c, s := twelveNodes(t)
		value := strings.Repeat("x", 10*kib)
		noFailures(t, atRate(4000, time.Second, func(int) error { return s.Query(writeName, 7, value).Exec(t.Context()) }))
		onReplicas := 0
		for _, n := range c.Replicas("app", "ORD", fake.Token([]byte{0, 0, 0, 7})) {
			onReplicas += n.Counts().Requests
		}
		atLeast(t, "writes that went to a replica", onReplicas, 3900)
	})
}

func TestAStallOfTheNetworkFailsOnlyTheCallsThatItOutlasts(t *testing.T) {
	withLink(t, 0, 0, func(t *testing.T, _ *fake.Cluster, client *fake.Client, s *session.Session) {
		time.AfterFunc(3*time.Second, client.CutOff())
		var calls sync.WaitGroup
		defer calls.Wait()
		for id := range 30 {
			calls.Go(func() {
				if err := read(t, s, id); id > 11 {
					equal(t, "the error of a call with time to spare", err, nil)
				}
			})
			time.Sleep(100 * time.Millisecond)
		}
	})
}
