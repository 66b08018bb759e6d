package session_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/driver"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

var idColumn, nameColumn = fake.Col("id", fake.Int), fake.Col("name", fake.Text)

// latestSent returns the last n requests that reached the cluster.
func latestSent(t *testing.T, c *fake.Cluster, n int) []*fake.Request {
	t.Helper()
	all := c.Requests()
	if len(all) < n {
		t.Fatalf("%d requests arrived, want at least %d", len(all), n)
	}
	return all[len(all)-n:]
}

// answerNext makes the cluster give the replies to its next scripted requests.
func answerNext(c *fake.Cluster, replies ...fake.Reply) {
	queue := make(chan fake.Reply, len(replies))
	for _, reply := range replies {
		queue <- reply
	}
	close(queue)
	for _, node := range c.Nodes() {
		node.Intercept(func(r *fake.Request) (reply fake.Reply, ok bool) {
			if r.Kind == fake.Scripted {
				reply, ok = <-queue
			}
			return reply, ok
		})
	}
}

func TestDefaultsOnTheWire(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		must(t, read(t, s, 7))
		r := latestSent(t, c, 1)[0]
		equal(t, "consistency", r.Consistency, gocql.LocalQuorum)
		equal(t, "page size", r.PageSize, 5000)

		last := time.Now().UnixMicro() - 1
		write := s.Query(writeName, 7, "'; DROP TABLE users; --")
		for range 5 { // on a clock that stands still
			must(t, write.Exec(t.Context()))
			r = latestSent(t, c, 1)[0]
			equal(t, "timestamp", r.Timestamp, last+1)
			last = r.Timestamp
		}
		equal(t, "consistency", r.Consistency, gocql.LocalQuorum)
		equal(t, "text", r.CQL, writeName)
		equal(t, "value", string(r.Values[1].Bytes), "'; DROP TABLE users; --")

		for _, node := range c.Nodes() {
			node.ForgetPrepared()
		}
		must(t, write.Exec(t.Context()))
		equal(t, "was prepared", c.Counts().Unprepared > 0, true)
	})
}

func TestEveryLevelOnTheWire(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		codes := map[string]gocql.Consistency{
			"ANY": 0, "ONE": 1, "TWO": 2, "THREE": 3, "QUORUM": 4, "ALL": 5,
			"LOCAL_QUORUM": 6, "EACH_QUORUM": 7, "SERIAL": 8, "LOCAL_SERIAL": 9, "LOCAL_ONE": 10,
		}
		for name, code := range codes {
			var level session.Consistency
			must(t, level.UnmarshalText([]byte(name)))
			must(t, s.Query(readName, 1).Consistency(level).Exec(t.Context()))
			equal(t, name, latestSent(t, c, 1)[0].Consistency, code)
		}
		cfg := configFor(c)
		cfg.Consistency = session.LocalOne
		must(t, read(t, open(t, cfg), 1))
		equal(t, "the session's level", latestSent(t, c, 1)[0].Consistency, gocql.LocalOne)
	})
}

func TestQueryIsImmutable(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		values := []any{1, "ada"}
		base := s.Query(writeName, values...)
		entries := []session.Query{base}
		batch := s.Batch(session.LoggedBatch, entries...)
		values[1], entries[0] = "changed", session.Query{}

		var wg sync.WaitGroup
		for i := range int64(8) {
			wg.Go(func() {
				if err := base.Consistency(session.AllReplicas).Timestamp(time.UnixMicro(i + 1)).Exec(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		var sum int64
		for _, r := range latestSent(t, c, 8) {
			sum += r.Timestamp
		}
		equal(t, "sum of the timestamps", sum, 36)
		for _, q := range []session.Query{base, batch} {
			must(t, q.Exec(t.Context()))
			r := latestSent(t, c, 1)[0]
			equal(t, "consistency", r.Consistency, gocql.LocalQuorum)
			equal(t, "has a timestamp of its own", r.Timestamp > 8, true)
			equal(t, "value", string(r.Values[1].Bytes), "ada")
		}
	})
}

func TestStatementsAsTyped(t *testing.T) {
	withSession(t, func(t *testing.T, _ *fake.Cluster, s *session.Session) {
		for _, text := range []string{
			readName + ";", "\n\t" + readName + " ;\r\n", "-- who?\n" + readName + " // that's all", "/* ? */" + readName,
			"\ufeff" + readName, strings.ReplaceAll(readName, " ", "\u00a0"), strings.ReplaceAll(readName, " ", "\n"),
		} {
			if name, err := session.One[string](t.Context(), s.Query(text, 1)); name != "ada" || err != nil {
				t.Errorf("%q gave %q, %v", text, name, err)
			}
		}
	})
}

func TestUnsetSurvivesRetriesAndBatches(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		for _, tc := range []struct {
			value       any
			null, unset bool
		}{{session.Unset, false, true}, {gocql.UnsetValue, false, true}, {nil, true, false}, {(*string)(nil), true, false}, {"", false, false}} {
			write := s.Query(writeName, 1, tc.value)
			for _, q := range []session.Query{write, s.Batch(session.UnloggedBatch, write)} {
				answerNext(c, fake.IsBootstrapping())
				before := c.Counts().Requests
				must(t, q.Exec(t.Context()))
				equal(t, "attempts", c.Counts().Requests-before, 2)
				for _, r := range latestSent(t, c, 2) {
					if v := r.Values[1]; v.Null != tc.null || v.Unset != tc.unset || len(v.Bytes) > 0 {
						t.Errorf("%#v was sent as %+v", tc.value, v)
					}
				}
			}
		}
	})
}

type panickyValue struct{}

func (panickyValue) MarshalCQL(gocql.TypeInfo) ([]byte, error) { panic(classified) }

func TestBadQueriesHarmNobody(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		const typo, noTable, forbidden = "SELECT name FORM users", "SELECT * FROM usres", "DELETE FROM users WHERE id = 1"
		must(t, c.Script(
			fake.Statement{CQL: typo, Refuse: fake.Syntax("line 1:12 mismatched input 'FORM'")},
			fake.Statement{CQL: noTable, Refuse: fake.Invalid("table usres does not exist")},
			fake.Statement{CQL: forbidden, Handler: always(fake.Unauthorized("no MODIFY permission"))},
		))
		good, write := s.Query(readName, 1), s.Query(writeName, 1, classified)
		bad := map[string]session.Query{
			"Session.Query":            {},
			"is empty":                 s.Query(" ; "),
			"never closed":             s.Query("SELECT * FROM users WHERE name = '" + classified),
			"several statements":       s.Query(typo + ";" + typo),
			"Config.Keyspace":          s.Query("USE other"),
			"'FORM'":                   s.Query(typo),
			"app.usres":                s.Query(noTable),
			"MODIFY":                   s.Query(forbidden),
			"2 markers but got 1":      s.Query(writeName, classified),
			"value 1 (string) to id":   s.Query(writeName, classified, "x"),
			"out of range":             s.Query(readName, 1<<40),
			"chan int":                 s.Query(readName, make(chan int)),
			"panicked":                 s.Query(writeName, 1, panickyValue{}),
			"Consistency(99)":          good.Consistency(99),
			"SERIAL is for reads":      write.Consistency(session.Serial),
			"give it to Consistency":   s.Query(readName, 1).SerialConsistency(session.LocalSerial),
			"use LocalSerial":          write.SerialConsistency(session.Quorum),
			"PageSize is -1":           good.PageSize(-1),
			"Timeout is -1ns":          good.Timeout(-1),
			"microsecond of 1970":      write.Timestamp(time.Unix(0, 0)),
			"SYD":                      good.InDC("SYD"),
			"statement 2 of the batch": s.Batch(session.LoggedBatch, write, s.Query(writeName, classified, "x")),
		}
		abandoned, cancel := context.WithCancel(t.Context())
		cancel()
		const rounds = 8
		for range rounds {
			for want, q := range bad {
				err := q.Exec(t.Context())
				is(t, err, session.ErrInvalidQuery)
				errorSays(t, err, want)
				equal(t, want+": outcome unknown", errors.Is(err, session.ErrOutcomeUnknown), false)
			}
			is(t, good.Exec(abandoned), context.Canceled)
			must(t, good.Exec(t.Context()))
			if time.Sleep(100 * time.Millisecond); t.Failed() {
				return
			}
		}
		errorSays(t, s.Query(writeName, 1, make([]byte, driver.MaxValueBytes)).Exec(t.Context()), "invalid query", "split them")

		var fromServer gocql.RequestError
		equal(t, "reaches gocql's error", errors.As(s.Query(typo).Exec(t.Context()), &fromServer), true)
		stats := s.Stats()
		equal(t, "executions", c.Counts().Requests, 2*rounds)
		equal(t, "retries, hedges, ejections and rebuilds", stats.Retries+stats.Hedges+stats.Ejections+stats.Rebuilds, 0)
		must(t, stats.DCs[0].Err)
		for _, host := range stats.Hosts {
			equal(t, host.Addr, string(host.State)+" "+host.Breaker, "up closed")
		}
	})
}

func TestStatementCacheIsBounded(t *testing.T) {
	for name, flood := range map[string]struct{ count, padding int }{"by count": {2 * driver.MaxStatements, 0}, "by size": {200, 32 << 10}} {
		var cache driver.Statements
		get := func(text string) *driver.Statement {
			statement, err := cache.Get(text)
			must(t, err)
			return statement
		}
		oneOff := func(i int) string {
			return fmt.Sprint("SELECT * FROM t WHERE id = ", i, strings.Repeat(" ", flood.padding))
		}
		regular, first := get(readName), get(oneOff(-1))
		for i := range flood.count {
			if get(oneOff(i)); get(readName) != regular {
				t.Fatalf("%s: a statement in use was evicted", name)
			}
		}
		equal(t, name+": the first one-off is still held", get(oneOff(-1)) == first, false)
	}
}

func TestAMissingKeyspaceNamesTheSetting(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		defer answering(fake.Invalid("No keyspace has been specified. USE a keyspace, or explicitly specify keyspace.tablename")).strike(c.Nodes())()
		textSays(t, fmt.Sprint(read(t, s, 1)), "set Config.Keyspace")
	})
}
