package session_test

import (
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

func rateLimited() fake.Reply {
	return fake.Error(gocql.ErrCodeConfig, "Per-partition rate limit reached for write in table app.hits, rejected by replicas")
}

func TestARateLimitedPartitionIsNoFaultOfItsHosts(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		for _, n := range c.Nodes() {
			n.Intercept(func(r *fake.Request) (fake.Reply, bool) {
				return rateLimited(), r.Kind == fake.Scripted || r.Kind == fake.Probe
			})
		}
		for range 3000 {
			is(t, s.Query(increment, 1, 1).Exec(t.Context()), session.ErrOutcomeUnknown)
			time.Sleep(10 * time.Millisecond)
		}
		stats := s.Stats()
		must(t, stats.Err)
		for _, h := range stats.Hosts {
			equal(t, h.Addr, h.State, session.HostUp)
		}
	})
}

func TestTheServerCountsANameThatIsUsedTwice(t *testing.T) {
	const twice = "UPDATE users SET a = :x, b = :x WHERE id = :id"
	x, id := fake.Col("x", fake.Int), fake.Col("id", fake.Int)
	for server, params := range map[string][]fake.Column{"Cassandra": {x, x, id}, "ScyllaDB": {x, id}} {
		t.Run(server, func(t *testing.T) {
			withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
				must(t, c.Script(fake.Statement{CQL: twice, Params: params}))
				named := s.Query(twice, session.Named(map[string]any{"x": 1, "id": 7}))
				for _, q := range []session.Query{named, named, s.Batch(session.LoggedBatch, named)} {
					must(t, q.Exec(t.Context()))
					requests := c.Requests()
					last := requests[len(requests)-1].Values
					equal(t, "id", string(last[len(last)-1].Bytes), "\x00\x00\x00\x07")
				}
				for n := 1; n <= 4; n++ {
					sent := answerInTurn(c, fake.WriteTimeout(1, 2, "SIMPLE"))
					err := s.Query(twice, []any{1, 1, 1, 1}[:n]...).Exec(t.Context())
					if n == len(params) {
						must(t, err)
						equal(t, "copies sent", sent.Load(), 2)
					} else {
						is(t, err, session.ErrInvalidQuery)
						equal(t, "copies sent", sent.Load(), 0)
					}
				}
			})
		})
	}
}

func TestANilSliceAfterScyllasInIsAnEmptyList(t *testing.T) {
	const in = "DELETE FROM users WHERE id IN ?"
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		must(t, c.Script(fake.Statement{
			CQL: in, Params: []fake.Column{fake.Col("IN(id)", fake.List(fake.Int))},
			Handler: func(r *fake.Request) fake.Reply {
				if r.Values[0].Null {
					return fake.Invalid("null after IN")
				}
				return fake.Void()
			},
		}))
		must(t, s.Query(in, []int(nil)).Exec(t.Context()))
	})
}
