package session_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

func says(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("the error is %v, want one that says %q", err, phrase)
	}
}

// recordRuns scripts the statements, and lists them as they are run.
func recordRuns(t *testing.T, c *fake.Cluster, statements ...string) *[]string {
	var ran []string
	for _, text := range statements {
		must(t, c.Script(fake.Statement{CQL: text, Handler: func(r *fake.Request) fake.Reply {
			ran = append(ran, r.CQL)
			return fake.Void()
		}}))
	}
	return &ran
}

func TestExecScriptKeepsUseToItself(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		c.SetKeyspace("other", fake.Simple(1))
		ran := recordRuns(t, c, `TRUNCATE t`, `TRUNCATE "other".t`)
		must(t, s.ExecScript(t.Context(), "TRUNCATE t; USE other; TRUNCATE t"))
		must(t, s.ExecScript(t.Context(), "TRUNCATE t"))
		equal(t, "statements", fmt.Sprint(*ran), `[TRUNCATE t TRUNCATE "other".t TRUNCATE t]`)

		err := s.ExecScript(t.Context(), "\nUSE misspelt")
		is(t, err, session.ErrInvalidQuery)
		says(t, err, `line 2 of the script: session: USE: invalid query: keyspace "misspelt" does not exist`)
	})
}

func TestExecScriptStopsAtTheFirstError(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		ran := recordRuns(t, c, "TRUNCATE a", "TRUNCATE b")
		is(t, s.ExecScript(t.Context(), "TRUNCATE a; SOURCE 'more.cql'"), session.ErrInvalidQuery)
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		is(t, s.ExecScript(cancelled, "TRUNCATE a"), context.Canceled)
		equal(t, "statements run", len(*ran), 0)

		for _, role := range []string{"CREATE ROLE r WITH PASSWORD 's3cret'", "CREATE ROLE r WITH PASWORD = 's3cret'"} {
			*ran = nil
			must(t, c.Script(fake.Statement{CQL: role, Refuse: fake.Syntax("no viable alternative: " + role)}))
			err := s.ExecScript(t.Context(), "TRUNCATE a;\n\n"+role+";\nTRUNCATE b;")
			is(t, err, session.ErrInvalidQuery)
			says(t, err, "line 3 ")
			equal(t, "the password is shown", strings.Contains(err.Error(), "s3cret"), false)
			equal(t, "statements", fmt.Sprint(*ran), "[TRUNCATE a]")
		}
	})
}

func TestExecScriptGoesOnAfterAFailedCondition(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		const seed = "INSERT INTO users (id) VALUES (1) IF NOT EXISTS"
		ran := recordRuns(t, c, "TRUNCATE a")
		must(t, c.Script(fake.Statement{
			CQL: seed, Columns: []fake.Column{fake.Col("[applied]", fake.Boolean)}, Handler: always(fake.Rows(fake.Row{false})),
		}))
		must(t, s.ExecScript(t.Context(), seed+"; TRUNCATE a"))
		equal(t, "statements run", len(*ran), 1)
	})
}

func TestTheCauseOfACancellationIsNotTheAnswer(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		c.SetKeyspace("other", fake.Simple(1))
		recordRuns(t, c, "TRUNCATE a")
		sibling := errors.New("another call")
		for _, answer := range []error{
			session.ErrNotApplied, session.ErrNotFound, session.ErrTooManyCalls, session.ErrOutcomeUnknown,
			session.ErrClosed, session.ErrBadConfig, gocql.ErrNoConnections,
		} {
			ctx, cancel := context.WithCancelCause(t.Context())
			cancel(fmt.Errorf("%w: %w", sibling, answer))
			for _, err := range []error{s.ExecScript(ctx, "TRUNCATE a"), s.ExecScript(ctx, "USE other"), s.Query("TRUNCATE a").Exec(ctx)} {
				if !errors.Is(err, context.Canceled) || !errors.Is(err, sibling) || errors.Is(err, answer) {
					t.Errorf("cancelled by %q: %v", answer, err)
				}
			}
		}
	})
}

func TestUseNeedsOneReplica(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		name := []fake.Column{fake.Col("keyspace_name", fake.Text)}
		must(t, c.Script(fake.Statement{
			CQL: "SELECT keyspace_name FROM system_schema.keyspaces WHERE keyspace_name = ?", Params: name, Columns: name,
			Handler: func(r *fake.Request) fake.Reply {
				if r.Consistency == gocql.Two {
					return fake.Unavailable(2, 1)
				}
				return fake.Rows(fake.Row{"other"})
			},
		}))
		cfg := configFor(c)
		cfg.Consistency = session.TwoReplicas
		must(t, open(t, cfg).ExecScript(t.Context(), "USE other"))
	})
}
