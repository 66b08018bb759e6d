package session_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// answerProbes makes every node answer its probes with reply, until undone.
func answerProbes(c *fake.Cluster, reply fake.Reply) (undo func()) {
	for _, n := range c.Nodes() {
		n.Intercept(func(r *fake.Request) (fake.Reply, bool) { return reply, r.Kind == fake.Probe })
	}
	return func() {
		for _, n := range c.Nodes() {
			n.Heal()
		}
	}
}

func TestARefusedProbeIsTriedAgain(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		undo := answerProbes(c, fake.Unauthorized("no SELECT permission"))
		time.Sleep(3 * time.Second)
		equal(t, "the probe's table while it is refused", s.Stats().DCs[0].ProbeTable, "")
		undo()
		time.Sleep(time.Minute)
		equal(t, "the probe's table afterwards", s.Stats().DCs[0].ProbeTable, "app.users")
	})
}

func TestASickProbeTableFailsNoCall(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		answerProbes(c, fake.ReadFailure(0, 2, "UNKNOWN"))
		for _, n := range c.Nodes() {
			n.Latency(time.Millisecond)
		}
		time.Sleep(10 * time.Second)
		must(t, s.Stats().DCs[0].Err)
		var callers sync.WaitGroup
		for id := range 20 {
			callers.Go(func() { equal(t, "the error", read(t, s, id), nil) })
		}
		callers.Wait()
	})
}

// A real survivor gives each probe one of its 128 threads for 5 s, and has no others for calls at ONE.
func TestProbesLeaveASurvivorItsThreads(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startTimedCluster(t, "ORD")
		must(t, c.SetTable(fake.Table{Keyspace: "app", Name: "archive", PartitionKey: []fake.Column{idColumn}}))
		s := open(t, configFor(c))
		time.Sleep(2 * time.Second)

		var probes atomic.Int64
		const readTimeout = 5 * time.Second
		end := outages["black hole"].strike(c.Nodes()[1:])
		undo := c.Nodes()[0].Intercept(func(*fake.Request) (fake.Reply, bool) {
			probes.Add(1)
			return fake.ReadTimeout(1, 2, false).After(readTimeout), true
		})
		time.Sleep(readTimeout)
		atMost(t, "the threads held after 5 s", probes.Swap(0), 26)
		time.Sleep(readTimeout)
		atMost(t, "the threads held after 10 s", probes.Load(), 10)

		end()
		undo()
		time.Sleep(time.Second)
		must(t, s.Stats().DCs[0].Err)
	})
}
