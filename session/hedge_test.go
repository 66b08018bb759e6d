package session_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// withWarmSession is withSession on nodes that take answerTime, once each has
// prepared the usual statements and the session has learnt how long they take.
func withWarmSession(t *testing.T, edit func(*session.Config), test func(*testing.T, *fake.Cluster, *session.Session)) {
	bubble(t, func(t *testing.T) {
		c := startTimedCluster(t, "ORD")
		cfg := configFor(c)
		if edit != nil {
			edit(&cfg)
		}
		s := open(t, cfg)
		for id := range 12 {
			must(t, read(t, s, id))
		}
		for id := range 12 {
			must(t, s.Query(writeName, id, "ada").Exec(t.Context()))
		}
		for id := range 12 {
			must(t, s.Query(increment, 1, id).Exec(t.Context()))
		}
		test(t, c, s)
	})
}

// answerAttempts gives the next statements these replies, wherever they are
// sent, and counts all statements.
func answerAttempts(c *fake.Cluster, replies ...fake.Reply) *atomic.Int32 {
	attempts := new(atomic.Int32)
	for _, n := range c.Nodes() {
		n.Intercept(func(r *fake.Request) (fake.Reply, bool) {
			if r.Kind == fake.Scripted {
				if nth := int(attempts.Add(1)); nth <= len(replies) {
					return replies[nth-1], true
				}
			}
			return fake.Reply{}, false
		})
	}
	return attempts
}

func nameAfter(name string, d time.Duration) fake.Reply { return fake.Rows(fake.Row{name}).After(d) }

func TestTheFirstSuccessWinsAndNoErrorBeatsAPendingAttempt(t *testing.T) {
	const ms = time.Millisecond
	for name, tc := range map[string]struct {
		replies []fake.Reply
		winner  string
		took    time.Duration
	}{
		"the hedge is faster":   {[]fake.Reply{nameAfter("first", 40*ms), nameAfter("hedge", 0)}, "hedge", 11 * ms},
		"the first is faster":   {[]fake.Reply{nameAfter("first", 14*ms), nameAfter("hedge", 30*ms)}, "first", 15 * ms},
		"the first fails":       {[]fake.Reply{fake.ServerError("oops").After(12 * ms), nameAfter("hedge", 5*ms)}, "hedge", 16 * ms},
		"the hedge is shed":     {[]fake.Reply{nameAfter("first", 40*ms), fake.Overloaded()}, "first", 41 * ms},
		"the hedge is refused":  {[]fake.Reply{nameAfter("first", 40*ms), fake.Invalid("unknown table")}, "first", 41 * ms},
		"the hedge is hung up":  {[]fake.Reply{nameAfter("first", 40*ms), fake.HangUp()}, "first", 41 * ms},
		"the hedge lacks peers": {[]fake.Reply{nameAfter("first", 40*ms), fake.Unavailable(2, 1)}, "first", 41 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			withWarmSession(t, nil, func(t *testing.T, c *fake.Cluster, s *session.Session) {
				answerAttempts(c, tc.replies...)
				var got string
				start := time.Now()
				must(t, s.Query(readName, 1).Scan(t.Context(), &got))
				equal(t, "the winner", got, tc.winner)
				equal(t, "the wait", time.Since(start), tc.took)
				equal(t, "hedges", s.Stats().Hedges, 1)
				sent := latestSent(t, c, 2)
				equal(t, "the hedge went to the same node", sent[0].Node == sent[1].Node, false)
			})
		})
	}
}

func TestARefusalOutranksItsHedgesLaterFailure(t *testing.T) {
	withWarmSession(t, nil, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		answerAttempts(c, fake.Invalid("unknown table").After(12*time.Millisecond), fake.Overloaded().After(20*time.Millisecond))
		err := s.Query(readName, 1).Scan(t.Context(), new(string))
		equal(t, "hedges", s.Stats().Hedges, 1)
		equal(t, "the error is the refusal", errors.Is(err, session.ErrInvalidQuery), true)
	})
}

func TestTheHedgeDelayFollowsEachStatement(t *testing.T) {
	const report = "SELECT name FROM reports WHERE id = ?"
	withWarmSession(t, nil, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		must(t, c.Script(fake.Statement{
			CQL: report, Params: []fake.Column{idColumn}, Columns: []fake.Column{nameColumn}, Handler: always(nameAfter("ada", 60*time.Millisecond)),
		}))
		for id := range 60 {
			must(t, s.Query(report, id).Scan(t.Context(), new(string)))
			must(t, read(t, s, id))
		}
		equal(t, "hedges of a statement that is always slow", s.Stats().Hedges, 0)

		waitWhenLost := func(statement string) time.Duration {
			answerAttempts(c, fake.NoReply())
			start := time.Now()
			must(t, s.Query(statement, 1).Scan(t.Context(), new(string)))
			return time.Since(start)
		}
		equal(t, "the quick statement's wait", waitWhenLost(readName), 11*time.Millisecond)
		slow := waitWhenLost(report)
		atLeast(t, "the slow statement's wait", slow, 3*60*time.Millisecond)
		atMost(t, "the slow statement's wait", slow, 4*60*time.Millisecond)
	})
}

func TestWhatIsNeverHedged(t *testing.T) {
	for name, tc := range map[string]struct {
		edit  func(*session.Config)
		query func(*session.Session) session.Query
	}{
		"an increment":      {query: func(s *session.Session) session.Query { return s.Query(increment, 1, 1) }},
		"said to be unsafe": {query: func(s *session.Session) session.Query { return s.Query(writeName, 1, "ada").Idempotent(false) }},
		"a condition":       {query: func(s *session.Session) session.Query { return s.Query(insertIfNew, 1, "ada") }},
		"a serial read":     {query: func(s *session.Session) session.Query { return s.Query(readName, 1).Consistency(session.LocalSerial) }},
		"an unpaged read":   {query: func(s *session.Session) session.Query { return s.Query(readName, 1).PageSize(session.Unpaged) }},
		"a traced read":     {query: func(s *session.Session) session.Query { return s.Query(readName, 1).Trace(func(gocql.UUID) {}) }},
		"with hedging off":  {func(c *session.Config) { c.Hedge.Off = true }, func(s *session.Session) session.Query { return s.Query(readName, 1) }},
		"with one attempt":  {func(c *session.Config) { c.Retry.Attempts = 1 }, func(s *session.Session) session.Query { return s.Query(readName, 1) }},
		"within MinDelay":   {func(c *session.Config) { c.Hedge.MinDelay = 3 * time.Second }, func(s *session.Session) session.Query { return s.Query(readName, 1) }},
	} {
		t.Run(name, func(t *testing.T) {
			withWarmSession(t, tc.edit, func(t *testing.T, c *fake.Cluster, s *session.Session) {
				must(t, c.Script(fake.Statement{CQL: insertIfNew, Params: []fake.Column{idColumn, nameColumn}}))
				attempts := answerAttempts(c, fake.NoReply())
				is(t, tc.query(s).Exec(t.Context()), session.ErrOperationTimedOut)
				equal(t, "attempts", attempts.Load(), 1)
			})
		})
	}
}

// The race detector is this test's second witness.
func TestALoserTouchesNothingAfterTheCallReturns(t *testing.T) {
	t.Run("destinations", func(t *testing.T) {
		withWarmSession(t, nil, func(t *testing.T, c *fake.Cluster, s *session.Session) {
			answerAttempts(c, nameAfter("loser", 50*time.Millisecond))
			var name []byte
			must(t, s.Query(readName, 1).Scan(t.Context(), &name))
			copy(name, "bob")
			time.Sleep(time.Second)
			equal(t, "the destination", string(name), "bob")
			equal(t, "hedges", s.Stats().Hedges, 1)
		})
	})
	t.Run("arguments", func(t *testing.T) {
		withWarmSession(t, nil, func(t *testing.T, c *fake.Cluster, s *session.Session) {
			// The loser learns late that it must prepare again, and would then bind anew.
			c.Nodes()[0].ForgetPrepared()
			c.Nodes()[0].Latency(50 * time.Millisecond)
			for id := range 6 {
				name := []byte("ada")
				must(t, s.Query(writeName, id, name).Exec(t.Context()))
				copy(name, "bob")
			}
			time.Sleep(time.Second)
			atLeast(t, "hedges", s.Stats().Hedges, 1)
			for _, r := range c.Requests() {
				if r.CQL == writeName {
					equal(t, "the value sent", string(r.Values[1].Bytes), "ada")
				}
			}
		})
	})
}

func TestRetriesAndHedgesShareOneBudget(t *testing.T) {
	withWarmSession(t, nil, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		// Every call is late enough to hedge, and then fails so as to be retried.
		everyNode(answering(fake.ServerError("oops").After(12*time.Millisecond)))(c.Nodes(), 0)
		before, start := c.Counts().Requests, time.Now()
		for id := range 200 {
			is(t, read(t, s, id), session.ErrNoHostAvailable)
		}
		stats := s.Stats()
		atLeast(t, "hedges", stats.Hedges, 5)
		atLeast(t, "retries", stats.Retries, 5)
		// A burst of 20, a tenth of each call, and two a second.
		atMost(t, "added requests", c.Counts().Requests-before-200, 20+200/10+int(2*time.Since(start).Seconds()))
	})
}

func TestALoneCallerCanRetryAfterTheBudgetWasSpent(t *testing.T) {
	withWarmSession(t, nil, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		end := answering(fake.ServerError("oops")).strike(c.Nodes())
		for id := range 30 {
			is(t, read(t, s, id), session.ErrNoHostAvailable)
		}
		end()
		// Each call needs ten times the retries that it earns.
		for id := range 10 {
			time.Sleep(time.Second)
			answerAttempts(c, fake.ServerError("oops"))
			must(t, read(t, s, id))
		}
	})
}

func TestABackOffEndsWithTheContext(t *testing.T) {
	withWarmSession(t, nil, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		attempts := answerAttempts(c, fake.Overloaded())
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(3*time.Millisecond, cancel)
		start := time.Now()
		is(t, s.Query(readName, 1).Exec(ctx), context.Canceled)
		equal(t, "the wait", time.Since(start), 3*time.Millisecond)
		equal(t, "attempts", attempts.Load(), 1)
	})
}

func TestCallsPastTheBoundFailAtOnce(t *testing.T) {
	withWarmSession(t, func(c *session.Config) { c.MaxCalls = 5 }, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		resume := outages["pause"].strike(c.Nodes())
		wait := crowd(t, s, 5)
		time.Sleep(time.Millisecond)
		equal(t, "calls in flight", s.Stats().InFlight, 5)

		before, start := c.Counts().Requests, time.Now()
		err := s.Query(increment, 1, 1).Exec(t.Context())
		is(t, err, session.ErrTooManyCalls)
		errorSays(t, err, "Config.MaxCalls")
		equal(t, "the wait", time.Since(start), 0)

		resume()
		noFailures(t, wait())
		equal(t, "requests sent for the refused call", c.Counts().Requests-before, 0)
		must(t, read(t, s, 1))
	})
}
