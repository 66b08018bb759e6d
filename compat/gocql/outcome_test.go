package gocql_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/compat/gocql"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

func TestWhatIsSentTwiceAndWhatIsUnknown(t *testing.T) {
	type query = func(*gocql.Session) *gocql.Query
	write := func(s *gocql.Session) *gocql.Query { return s.Query(writeName, 1, "ada") }
	count := func(s *gocql.Session) *gocql.Query { return s.Query(increment, 1, 1) }
	for name, tc := range map[string]struct {
		query   query
		first   fake.Reply
		sent    int
		fails   bool
		unknown bool
	}{
		"a plain write":             {write, fake.NoReply(), 2, false, false},
		"Idempotent(false)":         {func(s *gocql.Session) *gocql.Query { return write(s).Idempotent(false) }, fake.NoReply(), 1, true, true},
		"the server's timestamp":    {func(s *gocql.Session) *gocql.Query { return write(s).DefaultTimestamp(false) }, fake.NoReply(), 1, true, true},
		"a counter":                 {count, fake.NoReply(), 1, true, true},
		"a counter that is cut off": {count, fake.HangUp(), 1, true, true},
		"a counter that is refused": {count, fake.Invalid("no"), 1, true, false},
		"Idempotent(true)":          {func(s *gocql.Session) *gocql.Query { return count(s).Idempotent(true) }, fake.HangUp(), 2, false, false},
		"a read":                    {func(s *gocql.Session) *gocql.Query { return s.Query(readName, 1).Idempotent(false) }, fake.HangUp(), 1, true, false},
		"a condition that may have met its own first attempt": {
			func(s *gocql.Session) *gocql.Query { return s.Query(claimName, takenID, "ada").Idempotent(true) }, fake.HangUp(), 2, true, true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Bubble(t, func(t *testing.T) {
				w := newWorld(t)
				q := tc.query(w.open(func(cfg *gocql.ClusterConfig) { cfg.DefaultIdempotence = true }))
				w.answer(tc.first)
				err := q.WithContext(t.Context()).Exec()
				testutil.Equal(t, "it fails", err != nil, tc.fails)
				testutil.Equal(t, "requests", w.Counts().Requests, tc.sent)
				testutil.Equal(t, "OutcomeUnknown", q.OutcomeUnknown(), tc.unknown)

				testutil.Must(t, q.Exec())
				testutil.Equal(t, "OutcomeUnknown after a success", q.OutcomeUnknown(), false)
			})
		})
	}
}

func TestARetryPolicyAddsOneRequestEachTimeAndKeepsTheTimestamp(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		w := newWorld(t)
		s := w.open()
		w.alwaysAnswer(fake.WriteTimeout(1, 2, "SIMPLE"))
		plain, patient := s.Query(writeName, 1, "ada"), s.Query(writeName, 2, "bo").RetryPolicy(&gocql.SimpleRetryPolicy{NumRetries: 2})
		_, _ = plain.Exec(), patient.Exec()
		testutil.Equal(t, "attempts", patient.Attempts(), plain.Attempts()+2)
		requests := w.Requests()[plain.Attempts():]
		testutil.Equal(t, "the last timestamp", requests[len(requests)-1].Timestamp, requests[0].Timestamp)
	})
}

func TestABackoffEndsWithItsContextOrItsSession(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		w := newWorld(t)
		s := w.open(func(cfg *gocql.ClusterConfig) {
			cfg.RetryPolicy = &gocql.ExponentialBackoffRetryPolicy{NumRetries: 1, Min: time.Hour, Max: time.Hour}
		})
		w.alwaysAnswer(fake.Unavailable(2, 1))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		testutil.Equal(t, "the error", s.Query(readName, 1).WithContext(ctx).Exec(), context.DeadlineExceeded)
		time.AfterFunc(time.Second, s.Close)
		testutil.Equal(t, "it fails", s.Query(readName, 1).Exec() != nil, true)
		testutil.Equal(t, "the time that both took", time.Since(start).Round(time.Second), 2*time.Second)
	})
}

func TestABatchKnowsWhetherItsOutcomeIsUnknown(t *testing.T) {
	for stmt, unknown := range map[string]bool{increment: true, writeName: false} {
		testutil.Bubble(t, func(t *testing.T) {
			w := newWorld(t)
			s := w.open()
			b := s.NewBatch(gocql.UnloggedBatch)
			b.Query(writeFixed)
			b.Query(stmt, 1, "1")
			w.answer(fake.HangUp())
			testutil.Equal(t, "it fails", s.ExecuteBatch(b) != nil, unknown)
			testutil.Equal(t, "OutcomeUnknown", b.OutcomeUnknown(), unknown)
		})
	}
}

func TestACopyKeepsItsOwnOutcome(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		w := newWorld(t)
		s := w.open()
		template, batch := s.Query(increment), s.NewBatch(gocql.CounterBatch)
		batch.Query(increment, 1, 1)
		lost, lostBatch := template.WithContext(t.Context()).Bind(1, 1), batch.WithContext(t.Context())
		w.answer(fake.HangUp(), fake.HangUp())
		_, _ = lost.WithContext(t.Context()).Exec(), s.ExecuteBatch(lostBatch)
		testutil.Must(t, template.WithContext(t.Context()).Bind(1, 2).Exec())
		testutil.Must(t, s.ExecuteBatch(batch.WithContext(t.Context())))
		testutil.Equal(t, "the query's OutcomeUnknown", lost.OutcomeUnknown(), true)
		testutil.Equal(t, "the batch's OutcomeUnknown", lostBatch.OutcomeUnknown(), true)
	})
}

func TestAWriteWhoseAnswerCannotBeReadIsNotReportedUnapplied(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		w := newWorld(t)
		s := w.open()
		for name, run := range map[string]func(*gocql.Query) error{
			"Scan":       func(q *gocql.Query) error { return q.Scan() },
			"MapScan":    func(q *gocql.Query) error { return q.MapScan(map[string]any{}) },
			"ScanCAS":    func(q *gocql.Query) error { _, err := q.ScanCAS(); return err },
			"MapScanCAS": func(q *gocql.Query) error { _, err := q.MapScanCAS(map[string]any{}); return err },
		} {
			q := s.Query(increment, 1, 1)
			testutil.Equal(t, name+"'s error", run(q), gocql.ErrNotFound)
			testutil.Equal(t, "OutcomeUnknown after "+name, q.OutcomeUnknown(), true)
		}
		claim, read := s.Query(claimName, 1, "ada"), s.Query(readName, 1)
		testutil.Equal(t, "they fail", claim.Scan(nil, nil) != nil && read.Scan(nil, nil) != nil, true)
		testutil.Equal(t, "the condition's OutcomeUnknown", claim.OutcomeUnknown(), true)
		testutil.Equal(t, "the read's OutcomeUnknown", read.OutcomeUnknown(), false)

		b := s.NewBatch(gocql.CounterBatch)
		b.Query(increment, 1, 1)
		_, _, err := s.ExecuteBatchCAS(b)
		testutil.Equal(t, "the batch's error", err, gocql.ErrNotFound)
		testutil.Equal(t, "the batch's OutcomeUnknown", b.OutcomeUnknown(), true)
	})
}

func TestAShedCallIsErrNoConnections(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		const capacity, calls = 150, 4000
		w := newWorld(t)
		s := w.open()
		for _, n := range w.Nodes() {
			n.SetCapacity(fake.Capacity{Threads: 1, Each: 3 * time.Second / capacity})
		}
		var callers sync.WaitGroup
		var shed, served atomic.Int64
		for id := range calls {
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
				defer cancel()
				q := s.Query(increment, 1, id)
				switch err := q.WithContext(ctx).Exec(); {
				case err == nil:
					served.Add(1)
				case err == gocql.ErrNoConnections && !q.OutcomeUnknown(): //nolint:errorlint // As programs do.
					shed.Add(1)
				}
			})
			time.Sleep(time.Second / (3 * capacity))
		}
		callers.Wait()
		testutil.Equal(t, "the calls that got that error", uint64(shed.Load()), s.Guarded().Stats().Shed)
		if sent := w.Counts().Requests; served.Load() < calls/4 || sent > calls-int(shed.Load()) {
			t.Errorf("of %d calls, %d were served, %d sent and %d shed", calls, served.Load(), sent, shed.Load())
		}
	})
}

func TestASlowNodeIsAvoidedAtTheDefaultLevel(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		w := newWorld(t)
		s, slow := w.open(), w.Nodes()[0]
		slow.Latency(300 * time.Millisecond)
		var callers sync.WaitGroup
		for id := range 1000 {
			callers.Go(func() { _ = s.Query(increment, 1, id).Exec() })
			time.Sleep(10 * time.Millisecond)
		}
		callers.Wait()
		if got := slow.Counts().Requests; got > 100 {
			t.Errorf("the slow node got %d calls of 1,000", got)
		}
	})
}

func TestAnAttemptThatLosesToItsHedgeIsNotObservedAsAnError(t *testing.T) {
	seen := transcript(t, openCompat, func(w *world, s *gocql.Session) {
		w.answer(fake.NoReply())
		w.see(s.Query(readName, 1).Observer(w).Exec())
		w.seeSent()
	})
	testutil.Equal(t, "what the program saw", seen, "observed app "+readName+" [1] 1 0 1 ORD 0s <nil>\n<nil>\n2 sent")
}

// Programs' own tests make these, to stand in for the real thing.
func TestZeroValuesDoNotPanic(t *testing.T) {
	var iter gocql.Iter
	testutil.Equal(t, "Scan", iter.Scan(), false)
	testutil.Must(t, iter.Close())
	s := new(gocql.Session)
	for _, err := range []error{new(gocql.Query).Exec(), s.Query(readName).Exec(), s.ExecuteBatch(&gocql.Batch{Entries: make([]gocql.BatchEntry, 1)})} {
		testutil.Equal(t, "the error", err, gocql.ErrSessionClosed)
	}
	s.Close()
}
