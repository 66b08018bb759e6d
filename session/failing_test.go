package session_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap/zaptest/observer"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

// withFailureLog gives test a session, and the lines in which that names a failing statement.
func withFailureLog(t *testing.T, test func(t *testing.T, c *fake.Cluster, s *session.Session, lines func() []observer.LoggedEntry)) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		cfg := configFor(c)
		logs := captureLogs(&cfg)
		test(t, c, open(t, cfg), func() []observer.LoggedEntry {
			time.Sleep(time.Millisecond)
			return logs.FilterMessage("a statement is failing").All()
		})
	})
}

func TestEveryKindOfFailureNamesItsStatement(t *testing.T) {
	const secret = "hunter2-secret"
	const weak, misquoted = `ALTER ROLE ada WITH PASSWORD = '` + secret + `'`, `ALTER ROLE ada WITH PASSWORD = "` + secret + `"`
	for name, tc := range map[string]struct {
		reply           *fake.Reply
		run             func(context.Context, *session.Session) error
		statement, says string
		kind            error
	}{
		"the server refuses it": {
			reply: ptr(fake.Invalid("Undefined column name name, for " + secret)),
			run: func(ctx context.Context, s *session.Session) error {
				return s.Query(testutil.WriteName, 1, secret).Exec(ctx)
			},
			statement: testutil.WriteName, says: "Undefined column name", kind: session.ErrInvalidQuery,
		},
		"a value is missing": {
			run: func(ctx context.Context, s *session.Session) error {
				return s.Query(testutil.WriteName, secret).Exec(ctx)
			},
			statement: testutil.WriteName, says: "2 markers", kind: session.ErrInvalidQuery,
		},
		"the row does not fit": {
			run: func(ctx context.Context, s *session.Session) error {
				_, err := session.One[struct{ Mail string }](ctx, s.Query(testutil.ReadName, 1))
				return err
			},
			statement: testutil.ReadName, says: "name", kind: session.ErrInvalidQuery,
		},
		"the replicas time out": {
			reply: ptr(fake.WriteTimeout(1, 2, "COUNTER")),
			run: func(ctx context.Context, s *session.Session) error {
				return s.Query(testutil.Increment, 1, 1).Exec(ctx)
			},
			statement: testutil.Increment, says: "outcome unknown", kind: session.ErrOutcomeUnknown,
		},
		"the server quotes a password": {
			reply:     ptr(fake.Invalid("The password " + secret + " is too weak")),
			run:       func(ctx context.Context, s *session.Session) error { return s.Query(weak).Exec(ctx) },
			statement: "ALTER", says: "too weak", kind: session.ErrInvalidQuery,
		},
		"a password is in the wrong quotes": {
			reply: ptr(fake.Syntax("mismatched input " + secret)),
			run: func(ctx context.Context, s *session.Session) error {
				return s.Query(misquoted).Exec(ctx)
			},
			statement: "ALTER", says: "invalid query", kind: session.ErrInvalidQuery,
		},
	} {
		t.Run(name, func(t *testing.T) {
			withFailureLog(t, func(t *testing.T, c *fake.Cluster, s *session.Session, lines func() []observer.LoggedEntry) {
				if tc.reply != nil {
					must(t, c.Script(fake.Statement{CQL: misquoted, Handler: always(*tc.reply)}, fake.Statement{CQL: weak, Handler: always(*tc.reply)}))
					answerAttempts(c, *tc.reply, *tc.reply, *tc.reply)
				}
				for range 3 {
					equal(t, "it fails", errors.Is(tc.run(t.Context(), s), tc.kind), true)
				}
				failing, logged := s.Stats().Failing, lines()
				if len(failing) != 1 || len(logged) != 1 {
					t.Fatalf("want one entry and one line, got %v and %v", failing, logged)
				}
				equal(t, "the statement", failing[0].Statement, tc.statement)
				equal(t, "the count", failing[0].Count, 3)
				equal(t, "it matches its kind", errors.Is(failing[0].Err, tc.kind), true)
				equal(t, "it matches another", errors.Is(failing[0].Err, session.ErrTombstones), false)
				for _, text := range []string{fmt.Sprint(failing), fmt.Sprint(logged[0].ContextMap())} {
					textSays(t, text, tc.statement, tc.says)
					equal(t, "a value is in "+text, strings.Contains(text, secret), false)
				}
			})
		})
	}
}

func TestOrdinaryOutcomesAreNotFailures(t *testing.T) {
	withFailureLog(t, func(t *testing.T, c *fake.Cluster, s *session.Session, lines func() []observer.LoggedEntry) {
		read := s.Query(testutil.ReadName, 1)
		_, _, err := session.Page[string](t.Context(), read, "edited by a visitor")
		equal(t, "a bad token", errors.Is(err, session.ErrBadPageToken), true)

		gone, cancel := context.WithCancel(t.Context())
		cancel()
		equal(t, "a caller that left", errors.Is(read.Exec(gone), context.Canceled), true)

		answerAttempts(c, fake.Rows())
		equal(t, "no row", errors.Is(read.Scan(t.Context(), nil), session.ErrNotFound), true)

		s.Close()
		equal(t, "a closed session", errors.Is(read.Exec(t.Context()), session.ErrClosed), true)
		equal(t, "entries", len(s.Stats().Failing), 0)
		equal(t, "lines", len(lines()), 0)
	})
}

func TestFailingStatementsAreBounded(t *testing.T) {
	withFailureLog(t, func(t *testing.T, _ *fake.Cluster, s *session.Session, lines func() []observer.LoggedEntry) {
		fail := func(table int) {
			text := fmt.Sprintf("SELECT %s FROM t%d WHERE id = ?", strings.Repeat("c", table*10+1), table)
			equal(t, "it fails", s.Query(text).Exec(t.Context()) != nil, true)
			time.Sleep(time.Millisecond)
		}
		for table := range 100 {
			fail(table)
			fail(0)
		}
		fail(200)
		failing := s.Stats().Failing
		equal(t, "entries", len(failing), 100)
		equal(t, "the length of the latest", len(failing[0].Statement), 1024)
		equal(t, "the count of the one that kept failing", failing[1].Count, 101)
		equal(t, "the oldest", failing[99].Table, "app.t2")
		equal(t, "lines in the first minute", len(lines()), 10)

		for range 150 {
			fail(0)
			time.Sleep(time.Second)
		}
		equal(t, "lines two minutes later", len(lines()), 12)
	})
}

func ptr[T any](v T) *T { return &v }
