package session_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

func TestTraceReportsOneIDForEachAnsweredPage(t *testing.T) {
	row, timeout := fake.Rows(fake.Row{"ada"}), fake.ReadTimeout(1, 2, false)
	for name, tc := range map[string]struct {
		replies []fake.Reply
		want    []int // the requests whose ids are reported
	}{
		"two pages":              {[]fake.Reply{row.More([]byte("more")), row}, []int{0, 1}},
		"an error":               {[]fake.Reply{fake.Invalid("no")}, []int{0}},
		"a retry":                {[]fake.Reply{timeout, row}, []int{1}},
		"an error, then silence": {[]fake.Reply{timeout, fake.NoReply()}, []int{0}},
		"only the prepare":       {[]fake.Reply{fake.NoReply()}, nil},
		"a page, then silence":   {[]fake.Reply{timeout, row.More([]byte("more")), fake.NoReply()}, []int{1}},
	} {
		t.Run(name, func(t *testing.T) {
			withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
				time.Sleep(time.Second)
				answerNext(c, tc.replies...)
				var got, want []gocql.UUID
				_, _ = session.All[string](t.Context(), s.Query(readName, 1).Trace(func(id gocql.UUID) { got = append(got, id) }))
				for _, i := range tc.want {
					want = append(want, gocql.UUID(c.Requests()[i].TraceID))
				}
				if !slices.Equal(got, want) {
					t.Errorf("ids = %v, want %v", got, want)
				}
			})
		})
	}
}

func TestTraceIsAnOptionLikeAnyOther(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		var got gocql.UUID
		write, keep := s.Query(writeName, 1, "ada"), func(id gocql.UUID) { got = id }
		errorSays(t, s.Batch(session.LoggedBatch, write.Trace(keep)).Exec(t.Context()), "options of its own")
		must(t, s.Batch(session.LoggedBatch, write).Trace(keep).Exec(t.Context()))
		equal(t, "the batch's id", got, gocql.UUID(latestSent(t, c, 1)[0].TraceID))
		must(t, write.Trace(keep).Trace(nil).Exec(t.Context()))
		equal(t, "traced", latestSent(t, c, 1)[0].TraceID != nil, false)
	})
}

// scriptTrace serves a trace that appears after 1 s, is finished after 2 s, and gets
// the last of its events 50 ms later.
func scriptTrace(t *testing.T, c *fake.Cluster, events int) {
	began, id := time.Now(), fake.Col("session_id", fake.UUID)
	var rows []fake.Row
	for i := range events {
		rows = append(rows, fake.Row{"127.0.1.2", i, "ReadStage-1", fmt.Sprint("step ", i)})
	}
	must(t, c.Script(fake.Statement{
		CQL: "SELECT coordinator, started_at, duration FROM system_traces.sessions WHERE session_id = ?", Params: []fake.Column{id},
		Columns: []fake.Column{fake.Col("coordinator", fake.Inet), fake.Col("started_at", fake.Timestamp), fake.Col("duration", fake.Int)},
		Handler: func(r *fake.Request) fake.Reply {
			equal(t, "level", r.Consistency, gocql.One)
			switch age := time.Since(began); {
			case age < time.Second:
				return fake.Rows()
			case age < 2*time.Second:
				return fake.Rows(fake.Row{"127.0.1.1", began, nil})
			}
			return fake.Rows(fake.Row{"127.0.1.1", began, 1500})
		},
	}, fake.Statement{
		CQL:     "SELECT source, source_elapsed, thread, activity FROM system_traces.events WHERE session_id = ? LIMIT ?",
		Params:  []fake.Column{id, fake.Col("[limit]", fake.Int)},
		Columns: []fake.Column{fake.Col("source", fake.Inet), fake.Col("source_elapsed", fake.Int), fake.Col("thread", fake.Text), fake.Col("activity", fake.Text)},
		Handler: func(r *fake.Request) fake.Reply {
			if time.Since(began) < 2050*time.Millisecond {
				return fake.Rows(rows[0])
			}
			return fake.Paged(rows)(r)
		},
	}))
}

func TestReadTraceWaitsUntilItIsComplete(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		scriptTrace(t, c, 3)
		trace, err := s.ReadTrace(t.Context(), gocql.TimeUUID())
		must(t, err)
		equal(t, "trace", fmt.Sprintln(trace.Coordinator, trace.Duration, len(trace.Events), trace.Truncated), "127.0.1.1 1.5ms 3 false\n")
		equal(t, "last event", trace.Events[len(trace.Events)-1], session.TraceEvent{Source: "127.0.1.2", Elapsed: 2 * time.Microsecond, Thread: "ReadStage-1", Activity: "step 2"})

		scriptTrace(t, c, 10_001)
		trace, err = s.ReadTrace(t.Context(), gocql.TimeUUID())
		must(t, err)
		equal(t, "a long trace", fmt.Sprint(len(trace.Events), trace.Truncated), "10000 true")

		answerNext(c, fake.Unauthorized("no SELECT permission"))
		_, err = s.ReadTrace(t.Context(), gocql.TimeUUID())
		errorSays(t, err, "system_traces.sessions", "no SELECT permission")
	})
}

func TestReadTraceEnds(t *testing.T) {
	testWaitEnds(t, 10*time.Second, "not complete in system_traces", func(t *testing.T, c *fake.Cluster) {
		scriptTrace(t, c, 1)
		for _, node := range c.Nodes() {
			node.Intercept(func(r *fake.Request) (fake.Reply, bool) { return fake.Rows(), r.Kind == fake.Scripted })
		}
	}, func(ctx context.Context, s *session.Session) error {
		_, err := s.ReadTrace(ctx, gocql.TimeUUID())
		return err
	})
}

// testWaitEnds checks each way out of a wait that stall makes endless.
func testWaitEnds(t *testing.T, limit time.Duration, says string, stall func(*testing.T, *fake.Cluster), wait func(context.Context, *session.Session) error) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		time.Sleep(time.Second)
		stall(t, c)
		ends := func(ctx context.Context, after time.Duration, want error) error {
			t.Helper()
			began := time.Now()
			err := wait(ctx, s)
			is(t, err, want)
			equal(t, "the wait", time.Since(began), after)
			return err
		}
		errorSays(t, ends(t.Context(), limit, session.ErrOperationTimedOut), says)

		patient, cancel := context.WithTimeout(t.Context(), 2*limit)
		defer cancel()
		_ = ends(patient, 2*limit, context.DeadlineExceeded)

		abandoned, cancel := context.WithCancel(t.Context())
		time.AfterFunc(1010*time.Millisecond, cancel)
		_ = ends(abandoned, 1010*time.Millisecond, context.Canceled)

		time.AfterFunc(1010*time.Millisecond, s.Close)
		_ = ends(t.Context(), 1010*time.Millisecond, session.ErrClosed)
		_ = ends(t.Context(), 0, session.ErrClosed)
	})
}
