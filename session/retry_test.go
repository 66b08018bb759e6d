package session_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// answerInTurn answers the cluster's next calls with replies, and leaves later
// ones to their handlers. It returns a count of them all. A batch is one.
func answerInTurn(c *fake.Cluster, replies ...fake.Reply) *atomic.Int32 {
	var seen atomic.Int32
	for _, n := range c.Nodes() {
		n.Intercept(func(r *fake.Request) (fake.Reply, bool) {
			if r.Kind != fake.Scripted || r.BatchIndex > 0 {
				return fake.Reply{}, false
			}
			if i := int(seen.Add(1)) - 1; i < len(replies) {
				return replies[i], true
			}
			return fake.Reply{}, false
		})
	}
	return &seen
}

const (
	appendTag = "UPDATE posts SET tags = tags + ? WHERE id = ?"
	addLabel  = "UPDATE posts SET labels = labels + ? WHERE id = ?"
	claimName = "UPDATE users SET name = 'ada' WHERE id = ? IF EXISTS"
)

func scriptWrites(t *testing.T, c *fake.Cluster) {
	id := fake.Col("id", fake.Int)
	must(t, c.Script(
		fake.Statement{CQL: appendTag, Params: []fake.Column{fake.Col("tags", fake.List(fake.Text)), id}},
		fake.Statement{CQL: addLabel, Params: []fake.Column{fake.Col("labels", fake.Set(fake.Text)), id}},
		fake.Statement{CQL: claimName, Params: []fake.Column{id},
			Handler: always(fake.Rows(fake.Row{true}).WithColumns(fake.Col("[applied]", fake.Boolean)))},
	))
}

func TestOutcomeTable(t *testing.T) {
	type outcome int
	const (
		notApplied outcome = iota
		unavailable
		unknown
		statementsFault
	)
	failures := []struct {
		name    string
		reply   fake.Reply
		outcome outcome
		reason  error
	}{
		{"bootstrapping", fake.IsBootstrapping(), notApplied, nil},
		{"shutting down", fake.Error(gocql.ErrCodeOverloaded, "Server is shutting down"), notApplied, nil},
		{"unavailable", fake.Unavailable(2, 1), unavailable, session.ErrNoHostAvailable},
		{"overloaded", fake.Overloaded(), unknown, session.ErrNoHostAvailable},
		{"ScyllaDB's rate limit", rateLimited(), unknown, session.ErrNoHostAvailable},
		{"server error", fake.ServerError("oops"), unknown, session.ErrNoHostAvailable},
		{"truncate error", fake.Error(gocql.ErrCodeTruncate, "oops"), unknown, session.ErrNoHostAvailable},
		{"write timeout", fake.WriteTimeout(1, 2, "SIMPLE"), unknown, session.ErrOperationTimedOut},
		{"read timeout", fake.ReadTimeout(1, 2, false), unknown, session.ErrOperationTimedOut},
		{"condition unknown", fake.CASWriteUnknown(1, 2), unknown, session.ErrOperationTimedOut},
		{"write failure", fake.WriteFailure(1, 2, "SIMPLE"), unknown, session.ErrNoHostAvailable},
		{"read failure", fake.ReadFailure(1, 2, "UNKNOWN"), unknown, session.ErrNoHostAvailable},
		{"hang-up", fake.HangUp(), unknown, session.ErrNoHostAvailable},
		{"too large a read", fake.ReadFailure(1, 2, "READ_SIZE from /127.0.1.1:7000"), statementsFault, session.ErrInvalidQuery},
		{"too many indexes", fake.ReadFailure(1, 2, "READ_TOO_MANY_INDEXES from /127.0.1.1:7000"), statementsFault, session.ErrInvalidQuery},
		{"tombstones", fake.ReadFailure(1, 2, "READ_TOO_MANY_TOMBSTONES"), statementsFault, session.ErrTombstones},
		{"syntax", fake.Syntax("no"), statementsFault, session.ErrInvalidQuery},
		{"invalid", fake.Invalid("no"), statementsFault, session.ErrInvalidQuery},
		{"unauthorized", fake.Unauthorized("no"), statementsFault, session.ErrInvalidQuery},
		{"already exists", fake.AlreadyExists("app", "users"), statementsFault, session.ErrInvalidQuery},
		{"config", fake.Error(gocql.ErrCodeConfig, "no"), statementsFault, session.ErrInvalidQuery},
		{"protocol", fake.Error(gocql.ErrCodeProtocol, "no"), statementsFault, session.ErrInvalidQuery},
		{"credentials", fake.Error(gocql.ErrCodeCredentials, "no"), statementsFault, session.ErrInvalidQuery},
	}
	for _, failure := range failures {
		t.Run(failure.name, func(t *testing.T) {
			withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
				scriptWrites(t, c)
				insert, counter, list := s.Query(writeName, 1, "ada"), s.Query(increment, 1, 1), s.Query(appendTag, []string{"a"}, 1)
				for _, call := range []struct {
					name                  string
					query                 session.Query
					idempotent, piecemeal bool // piecemeal: Unavailable can come after a part was applied
				}{
					{"read", s.Query(readName, 1), true, false},
					{"insert", insert, true, false},
					{"set addition", s.Query(addLabel, []string{"a"}, 1), true, false},
					{"list append vouched for", list.Idempotent(true), true, false},
					{"batch of inserts", s.Batch(session.UnloggedBatch, insert, insert), true, true},
					{"insert denied", insert.Idempotent(false), false, false},
					{"counter", counter, false, false},
					{"list append", list, false, false},
					{"logged batch with an append", s.Batch(session.LoggedBatch, insert, list), false, false},
					{"unlogged batch with an append", s.Batch(session.UnloggedBatch, insert, list), false, true},
					{"counter batch", s.Batch(session.CounterBatch, counter, counter), false, true},
					{"condition", s.Query(claimName, 1), false, true},
				} {
					sent := answerInTurn(c, failure.reply)
					err := call.query.Exec(t.Context())
					doubtful := failure.outcome == unknown || failure.outcome == unavailable && call.piecemeal
					if failure.outcome == statementsFault || doubtful && !call.idempotent {
						is(t, err, failure.reason)
						equal(t, call.name+": outcome unknown", errors.Is(err, session.ErrOutcomeUnknown), doubtful)
						equal(t, call.name+": times sent", sent.Load(), 1)
					} else {
						equal(t, call.name+": error", err, nil)
						equal(t, call.name+": times sent", sent.Load(), 2)
					}
					time.Sleep(300 * time.Millisecond) // for a closed connection to come back
				}
			})
		})
	}
}

func TestALostReplyIsRepeatedOnlyWhenSafe(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		scriptWrites(t, c)
		insert, list := s.Query(writeName, 1, "ada"), s.Query(appendTag, []string{"a"}, 1)
		sent := answerInTurn(c, fake.NoReply())
		must(t, insert.Exec(t.Context()))
		equal(t, "times that the insert was sent", sent.Load(), 2)

		for _, q := range []session.Query{s.Query(increment, 1, 1), list, s.Batch(session.LoggedBatch, insert, list), s.Query(claimName, 1)} {
			sent := answerInTurn(c, fake.NoReply())
			is(t, q.Exec(t.Context()), session.ErrOutcomeUnknown, session.ErrOperationTimedOut)
			equal(t, "times sent", sent.Load(), 1)
		}
	})
}

func TestACounterIsNeverRepeatedAcrossAnOutage(t *testing.T) {
	for name, fault := range outages {
		t.Run(name, func(t *testing.T) {
			withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
				answerInTurn(c, fake.NoReply())
				time.AfterFunc(10*time.Millisecond, func() { time.AfterFunc(700*time.Millisecond, fault.strike(c.Nodes())) })
				is(t, s.Query(increment, 1, 1).Exec(t.Context()), session.ErrOutcomeUnknown)
				time.Sleep(2 * time.Second)
				equal(t, "times sent", c.Counts().Requests, 1)
			})
		})
	}
}

func TestAnUnsentCounterWaitsForAHost(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		time.AfterFunc(700*time.Millisecond, outages["refused"].strike(c.Nodes()))
		must(t, s.Query(increment, 1, 1).Exec(t.Context()))
		equal(t, "times sent", c.Counts().Requests, 1)
	})
}

func TestAllAttemptsCarryOneTimestamp(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		insert := s.Query(writeName, 1, "ada")
		var last int64
		for _, q := range []session.Query{insert, s.Batch(session.LoggedBatch, insert)} {
			before := len(c.Requests())
			answerInTurn(c, fake.WriteTimeout(1, 2, "SIMPLE").After(time.Millisecond), fake.Overloaded())
			must(t, q.Exec(t.Context()))
			attempts := c.Requests()[before:]
			equal(t, "attempts", len(attempts), 3)
			for _, r := range attempts {
				equal(t, "timestamp", r.Timestamp, attempts[0].Timestamp)
			}
			equal(t, "it is later than the last call's", attempts[0].Timestamp > last, true)
			last = attempts[0].Timestamp
		}
	})
}

func TestAnUnknownOutcomeSticks(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		timeout, unavailable := fake.WriteTimeout(1, 2, "SIMPLE"), fake.Unavailable(2, 1)
		insert := s.Query(writeName, 1, "ada")

		answerInTurn(c, timeout, unavailable, unavailable)
		is(t, insert.Exec(t.Context()), session.ErrOutcomeUnknown, session.ErrNoHostAvailable)
		answerInTurn(c, timeout, fake.Invalid("no such table"))
		is(t, insert.Exec(t.Context()), session.ErrOutcomeUnknown, session.ErrInvalidQuery)

		answerInTurn(c, unavailable, unavailable, unavailable)
		err := insert.Exec(t.Context())
		is(t, err, session.ErrNoHostAvailable)
		equal(t, "a write that nobody took is unknown", errors.Is(err, session.ErrOutcomeUnknown), false)
		answerInTurn(c, fake.HangUp(), unavailable, unavailable)
		err = read(t, s, 1)
		is(t, err, session.ErrNoHostAvailable)
		equal(t, "a read is unknown", errors.Is(err, session.ErrOutcomeUnknown), false)
	})
}

func TestAnErrorNamesEachHostAndWhatItSaid(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		answerInTurn(c, fake.ServerError("first"), fake.ServerError("second"), fake.WriteTimeout(1, 2, "SIMPLE"))
		err := s.Query(writeName, 1, "ada").Exec(t.Context())
		var timeout *gocql.RequestErrWriteTimeout
		if !errors.As(err, &timeout) || timeout.BlockFor != 2 {
			t.Fatalf("errors.As does not reach the write timeout in %v", err)
		}
		tried := c.Requests()
		for i, said := range []string{"first", "second", timeout.Error()} {
			if want := tried[i].Node.Addr() + ": " + said; !strings.Contains(err.Error(), want) {
				t.Errorf("%q lacks %q", err, want)
			}
		}
		for _, n := range c.Nodes() {
			equal(t, "attempts on "+n.Addr(), n.Counts().Requests, 1)
		}
	})
}

func TestOneDeadlineCoversAllAttempts(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		cfg := configFor(c)
		cfg.Hedge.Off = true
		s := open(t, cfg)
		slow := fake.WriteTimeout(1, 2, "SIMPLE").After(800 * time.Millisecond)
		insert := s.Query(writeName, 1, "ada")
		for _, tc := range []struct {
			query     session.Query
			ctx, want time.Duration
			attempts  int32
		}{
			{insert, time.Hour, 2 * time.Second, 3},
			{insert, time.Second, time.Second, 2},
			{insert.Timeout(3 * time.Millisecond), time.Hour, 3 * time.Millisecond, 1},
		} {
			sent := answerInTurn(c, slow, slow, slow)
			ctx, cancel := context.WithTimeout(t.Context(), tc.ctx)
			start := time.Now()
			is(t, tc.query.Exec(ctx), session.ErrOperationTimedOut, context.DeadlineExceeded, session.ErrOutcomeUnknown)
			cancel()
			equal(t, "the wait", time.Since(start), tc.want)
			equal(t, "attempts", sent.Load(), tc.attempts)
		}
	})
}

func TestCancellation(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		sent := answerInTurn(c, fake.NoReply())
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(30*time.Millisecond, cancel)
		start := time.Now()
		err := s.Query(increment, 1, 1).Exec(ctx)
		is(t, err, context.Canceled, session.ErrOutcomeUnknown)
		equal(t, "it timed out", errors.Is(err, session.ErrOperationTimedOut), false)
		equal(t, "the wait", time.Since(start), 30*time.Millisecond)

		err = s.Query(increment, 1, 1).Exec(ctx)
		is(t, err, context.Canceled)
		equal(t, "an unsent write is unknown", errors.Is(err, session.ErrOutcomeUnknown), false)
		equal(t, "requests", sent.Load(), 1)
	})
}

func TestValuesForAnotherClientsNewSchemaAreSent(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, fake.Config{DCs: []fake.DC{{Name: "ORD", Nodes: 1}}})
		s := open(t, configFor(c))
		const rate = "UPDATE users SET rating = ? WHERE id = 1"
		must(t, c.Script(fake.Statement{CQL: rate, Params: []fake.Column{fake.Col("rating", fake.Boolean)}}))
		must(t, s.Query(rate, true).Exec(t.Context()))
		is(t, s.Query(rate, "good").Exec(t.Context()), session.ErrInvalidQuery)

		must(t, c.Script(fake.Statement{CQL: rate, Params: []fake.Column{fake.Col("rating", fake.Text)}}))
		c.SetKeyspace("other", fake.Simple(1)) // moves the schema's version
		must(t, s.Query(rate, "good").Exec(t.Context()))
		equal(t, "requests", c.Counts().Requests, 2)
	})
}

func TestRetriesKeepToTheBudget(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		for _, n := range c.Nodes() {
			n.Intercept(func(*fake.Request) (fake.Reply, bool) { return fake.ServerError("oops"), true })
		}
		for id := range 300 {
			is(t, read(t, s, id), session.ErrNoHostAvailable)
		}
		// A burst of 20, and a tenth of each call after the first.
		equal(t, "retries", s.Stats().Retries, 20+29)
		equal(t, "requests", c.Counts().Requests, 300+20+29)
	})
}

func TestANodeThatTurnsCallsAwayUnreadCostsNoBudget(t *testing.T) {
	for name, reply := range map[string]fake.Reply{
		"joining": fake.IsBootstrapping(),
		"leaving": fake.Error(gocql.ErrCodeOverloaded, "Server is shutting down"),
	} {
		t.Run(name, func(t *testing.T) {
			withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
				for _, n := range c.Nodes() {
					n.Latency(time.Millisecond)
				}
				c.Nodes()[0].Intercept(func(*fake.Request) (fake.Reply, bool) { return reply, true })
				noFailures(t, crowd(t, s, 300)())
			})
		})
	}
}

func TestRolesThatCannotBeReadAreTheClustersFault(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		for _, n := range c.Nodes()[:2] {
			n.Intercept(func(*fake.Request) (fake.Reply, bool) {
				return fake.Unauthorized("Unable to perform authorization of permissions: Cannot achieve consistency level QUORUM"), true
			})
		}
		for id := range 3 {
			must(t, s.Query(increment, 1, id).Exec(t.Context()))
		}
	})
}

type panickyObserver struct{}

func (panickyObserver) ObserveQuery(_ context.Context, q gocql.ObservedQuery) {
	if q.Statement == increment {
		panic("the observer's own fault")
	}
}

func TestAPanicInTheDriverFailsOneCall(t *testing.T) {
	bubble(t, func(t *testing.T) {
		cfg := configFor(startCluster(t, dcs("ORD")))
		cfg.Driver = func(c *gocql.ClusterConfig) { c.QueryObserver = panickyObserver{} }
		s := open(t, cfg)
		is(t, s.Query(increment, 1, 1).Exec(t.Context()), session.ErrOutcomeUnknown)
		must(t, read(t, s, 1))
		equal(t, "calls in flight", s.Stats().InFlight, 0)
	})
}
