package session_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

func TestErrorsMatchGocqls(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		only := func(err, want error) {
			t.Helper()
			for _, theirs := range []error{gocql.ErrNotFound, gocql.ErrSessionClosed, gocql.ErrTimeoutNoResponse, gocql.ErrNoConnections} {
				if got := errors.Is(err, theirs); err == nil || got != errors.Is(theirs, want) {
					t.Errorf("errors.Is(%v, %v) = %t", err, theirs, got)
				}
			}
		}
		ctx, add := t.Context(), s.Query(increment, 1, 1)
		answerNext(c, fake.Rows(), fake.NoReply(), fake.NoReply(), fake.HangUp())
		err := read(t, s, 1)
		only(err, gocql.ErrNotFound)
		equal(t, "the error", err, session.ErrNotFound)

		err = add.Exec(ctx)
		only(err, gocql.ErrTimeoutNoResponse)
		is(t, err, session.ErrOperationTimedOut, context.DeadlineExceeded)
		hurried, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		only(add.Exec(hurried), nil)
		only(add.Exec(ctx), nil) // the connection was lost after it was sent

		time.Sleep(5 * time.Second)
		unavailable := fake.Unavailable(2, 1)
		answerNext(c, unavailable, unavailable, unavailable)
		only(read(t, s, 1), nil)

		for _, node := range c.Nodes() {
			node.Stop()
		}
		time.Sleep(10 * time.Second)
		only(add.Exec(ctx), gocql.ErrNoConnections)
		s.Close()
		only(add.Exec(ctx), gocql.ErrSessionClosed)
	})
}

func TestOneAttemptsErrorDoesNotSpeakForTheCall(t *testing.T) {
	unknown := session.CallError(session.ErrOutcomeUnknown, errors.Join(gocql.ErrNoConnections, session.ErrBadConfig))
	equal(t, "a write that may have been applied passes for unsent", errors.Is(unknown, gocql.ErrNoConnections), false)
	is(t, unknown, session.ErrBadConfig)
	retired := session.CallError(session.ErrNoHostAvailable, gocql.ErrSessionClosed)
	equal(t, "a replaced connection passes for a closed session", errors.Is(retired, gocql.ErrSessionClosed), false)
}
