package session_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

func TestRetryable(t *testing.T) {
	const get, put = "SELECT a FROM t", "UPDATE t SET a = 1 WHERE k = 1"
	for name, test := range map[string]struct {
		script string
		reply  fake.Reply
		want   bool
	}{
		"a success":                          {put, fake.Void(), false},
		"a read that timed out":              {get, fake.ReadTimeout(1, 2, false), true},
		"a write with too few replicas":      {put, fake.Unavailable(2, 1), true},
		"an idempotent write that timed out": {put, fake.WriteTimeout(1, 2, "SIMPLE"), false},
		"a bad statement":                    {get, fake.Invalid("no"), false},
		"a script that has run in part":      {"TRUNCATE t;" + put, fake.Unavailable(2, 1), false},
	} {
		withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
			must(t, c.Script(fake.Statement{CQL: "TRUNCATE t"},
				fake.Statement{CQL: get, Handler: always(test.reply)}, fake.Statement{CQL: put, Handler: always(test.reply)}))
			err := s.ExecScript(t.Context(), test.script)
			equal(t, fmt.Sprintf("Retryable for %s (%v)", name, err), session.Retryable(err), test.want)
		})
	}
	for _, lasting := range []error{session.ErrBadConfig, session.ErrClosed, context.Canceled} {
		equal(t, "Retryable with "+lasting.Error(), session.Retryable(errors.Join(session.ErrNoHostAvailable, lasting)), false)
	}
	equal(t, "Retryable for a full session", session.Retryable(session.ErrTooManyCalls), true)
}

func TestBadValueIsToldFromABadStatement(t *testing.T) {
	for _, asGocql := range []bool{false, true} {
		bubble(t, func(t *testing.T) {
			cfg := configFor(startCluster(t, dcs("ORD")))
			cfg.GocqlValues = asGocql
			s := open(t, cfg)
			for i, test := range []struct {
				query session.Query
				want  bool
			}{
				{s.Query(writeName, "seven", "ada"), true},
				{s.Query(writeName, 1<<40, "ada"), true},
				{s.Query(writeName, 7, strings.Repeat("x", 16<<20)), true},
				{s.Batch(session.LoggedBatch, s.Query(writeName, 7, "ada"), s.Query(writeName, "seven", "ada")), true},
				{s.Query(writeName, 7), false},
				{s.Query("SELECT unknown FROM nowhere"), false},
			} {
				err := test.query.Exec(t.Context())
				is(t, err, session.ErrInvalidQuery)
				equal(t, fmt.Sprintf("ErrBadValue for query %d (%v)", i, err), errors.Is(err, session.ErrBadValue), test.want)
			}
		})
	}
}
