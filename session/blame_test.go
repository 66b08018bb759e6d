package session_test

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// atRate makes calls side by side, each on time whatever became of the last.
func atRate(perSecond int, length time.Duration, call func(n int) error) (errs []error) {
	var calls sync.WaitGroup
	var mu sync.Mutex
	for n := range perSecond * int(length/time.Second) {
		calls.Go(func() {
			if err := call(n); err != nil {
				mu.Lock()
				defer mu.Unlock()
				errs = append(errs, err)
			}
		})
		time.Sleep(time.Second / time.Duration(perSecond))
	}
	calls.Wait()
	return errs
}

func twelveNodes(t *testing.T) (*fake.Cluster, *session.Session) {
	c := startCluster(t, fake.Config{DCs: []fake.DC{{Name: "ORD", Nodes: 12}}})
	for _, n := range c.Nodes() {
		n.Latency(time.Millisecond)
	}
	return c, open(t, configFor(c))
}

func TestWhatIsUsualDependsOnTheKindOfRequest(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c, s := twelveNodes(t)
		for _, n := range c.Nodes() {
			n.Intercept(func(r *fake.Request) (fake.Reply, bool) {
				return fake.Void().After(40 * time.Millisecond), r.Batch != fake.NoBatch || r.CQL == writeName && r.Consistency.String() == "ONE"
			})
		}
		noFailures(t, atRate(200, 10*time.Second, func(n int) error {
			q := s.Query(writeName, n, "ada")
			switch n % 40 {
			case 0:
				q = s.Batch(session.UnloggedBatch, q, q)
			case 20:
				q = q.Consistency(session.OneReplica)
			}
			return q.Exec(t.Context())
		}))
		equal(t, "hedges", s.Stats().Hedges, 0)
		noAlarm(t, s)
	})
}

func TestABadPartitionEjectsNoneOfItsReplicas(t *testing.T) {
	for name, effect := range map[string]fake.Effect{"slow": fake.Slow, "timing out": fake.TimesOut} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c, s := twelveNodes(t)
				const hot = 7
				token := fake.Partition(binary.BigEndian.AppendUint32(nil, hot))
				c.Inject(fake.Scope{Tokens: token}, effect, 100*time.Millisecond)
				// Its replicas get no other calls, which might speak for them.
				replicas, others := c.Replicas("app", "ORD", token.First), []int{}
				for id := 100; len(others) < 20; id++ {
					own := c.Replicas("app", "ORD", fake.Token(binary.BigEndian.AppendUint32(nil, uint32(id))))
					if !slices.ContainsFunc(own, func(n *fake.Node) bool { return slices.Contains(replicas, n) }) {
						others = append(others, id)
					}
				}
				noFailures(t, atRate(200, 10*time.Second, func(n int) error {
					if n%25 == 24 {
						_ = read(t, s, hot)
						return nil
					}
					return read(t, s, others[n%len(others)])
				}))
				noAlarm(t, s)
			})
		})
	}
}

func TestABadProbeTableHasNoEffectOnOtherTables(t *testing.T) {
	for name, test := range map[string]struct {
		effect fake.Effect
		delay  time.Duration
	}{
		"slow": {fake.Slow, 600 * time.Millisecond}, "hanging": {fake.TimesOut, 5 * time.Second},
		"throttled by timeouts": {fake.TimesOut, time.Millisecond}, "shedding": {fake.Sheds, 0},
	} {
		for _, when := range []string{"from the start", "later", "later, with no other table to probe"} {
			t.Run(name+"/"+when, func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					c, cfg := twoDCs(t, 3)
					must(t, c.SetTable(fake.Table{Keyspace: "app", Name: "archive", PartitionKey: []fake.Column{idColumn}}))
					inject := func() { c.Inject(fake.Scope{Table: "archive", DC: "ORD"}, test.effect, test.delay) }
					pinned := strings.Contains(when, "no other")
					if pinned {
						cfg.ProbeTable = "archive"
					}
					if when == "from the start" {
						inject()
					}
					s := open(t, cfg)
					time.Sleep(2 * time.Second)
					equal(t, "a quorum has been proven", s.Stats().DCs[0].ProvenAt.IsZero(), false)
					if inject(); pinned { // only calls can then speak for the datacenter
						noFailures(t, atRate(20, 3*time.Second, func(n int) error { return read(t, s, n) }))
					}
					for range 4 {
						time.Sleep(3 * time.Second)
						noFailures(t, readsAtOnce(t, s, 10))
					}
					noAlarm(t, s)
					equal(t, "the session's error", s.Stats().Err, nil)
				})
			})
		}
	}
}

func readsAtOnce(t *testing.T, s *session.Session, count int) []error {
	errs := make([]error, count)
	var calls sync.WaitGroup
	for id := range errs {
		calls.Go(func() { errs[id] = read(t, s, id) })
	}
	calls.Wait()
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

func TestACallThatWaitedInVainForAFailoverTriesOnceMore(t *testing.T) {
	for _, timeout := range []time.Duration{2 * time.Second, 300 * time.Millisecond} {
		bubble(t, func(t *testing.T) {
			c, cfg := twoDCs(t, 3)
			s, unavailable := open(t, cfg), fake.Unavailable(2, 1)
			must(t, read(t, s, 1))
			answerInTurn(c, unavailable, unavailable, unavailable, fake.Rows(fake.Row{"ada"}))
			must(t, s.Query(readName, 1).Timeout(timeout).Exec(t.Context()))
			equal(t, "retries", s.Stats().Retries, 3)
			noAlarm(t, s)
		})
	}
}
