package session_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

const insertIfNew = writeName + " IF NOT EXISTS"

// conditionReply answers a condition, with the columns of a row if one is given.
func conditionReply(applied bool, row ...any) fake.Reply {
	columns := []fake.Column{fake.Col("[applied]", fake.Boolean), idColumn, nameColumn, fake.Col("added_later", fake.Int)}
	return fake.Rows(append(fake.Row{applied}, row...)).WithColumns(columns[:1+len(row)]...)
}

func TestConditions(t *testing.T) {
	for name, tc := range map[string]struct {
		reply   fake.Reply
		want    error
		current member
	}{
		"applied":            {reply: conditionReply(true)},
		"applied, on Scylla": {reply: conditionReply(true, 1, "old", nil)},
		"row is in the way":  {conditionReply(false, 1, "bob", 5), session.ErrNotApplied, member{1, "bob"}},
		"no such row":        {reply: conditionReply(false), want: session.ErrNotApplied},
		"reply is lost":      {reply: fake.NoReply(), want: session.ErrOutcomeUnknown},
		"connection is lost": {reply: fake.HangUp(), want: session.ErrOutcomeUnknown},
		"contended":          {reply: fake.WriteTimeout(0, 2, "CAS"), want: session.ErrOutcomeUnknown},
		"may yet apply":      {reply: fake.CASWriteUnknown(1, 2), want: session.ErrOutcomeUnknown},
		"no verdict":         {reply: fake.Void(), want: session.ErrOutcomeUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
				must(t, c.Script(fake.Statement{CQL: insertIfNew, Params: []fake.Column{idColumn, nameColumn}, Handler: always(tc.reply)}))
				q := s.Query(insertIfNew, 1, "ada")
				if err := q.Exec(t.Context()); !errors.Is(err, tc.want) {
					t.Errorf("Exec = %v, want %v", err, tc.want)
				}
				wantErr := tc.want
				if errors.Is(wantErr, session.ErrNotApplied) {
					wantErr = nil
				}
				if applied, err := q.CAS(t.Context()); applied != (tc.want == nil) || !errors.Is(err, wantErr) {
					t.Errorf("CAS = %v, %v", applied, err)
				}
				applied, current, err := session.CASRow[member](t.Context(), q)
				if applied != (tc.want == nil) || current != tc.current || !errors.Is(err, wantErr) {
					t.Errorf("CASRow = %v, %v, %v", applied, current, err)
				}
				equal(t, "requests", c.Counts().Requests, 3)
				equal(t, "serial level", latestSent(t, c, 1)[0].Serial, gocql.LocalSerial)
			})
		})
	}
}

func TestConditionOptions(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		must(t, c.Script(fake.Statement{CQL: insertIfNew, Params: []fake.Column{idColumn, nameColumn}, Handler: always(conditionReply(false, 1, "ada"))}))
		ctx, q := t.Context(), s.Query(insertIfNew, 1, "ada")
		_, err := s.Query(writeName, 1, "ada").CAS(ctx)
		errorSays(t, err, "invalid query", "no IF condition")
		errorSays(t, q.Timestamp(time.Now()).Exec(ctx), "invalid query", "leave out Timestamp")
		equal(t, "requests", c.Counts().Requests, 0)

		is(t, q.SerialConsistency(session.Serial).Exec(ctx), session.ErrNotApplied)
		equal(t, "serial level", latestSent(t, c, 1)[0].Serial, gocql.Serial)

		_, _, err = session.CASRow[struct{ Name chan int }](ctx, q)
		is(t, err, session.ErrNotApplied, session.ErrInvalidQuery)

		// The second attempt meets the row that the first one wrote.
		answerNext(c, fake.HangUp())
		err = q.Idempotent(true).Exec(ctx)
		is(t, err, session.ErrOutcomeUnknown)
		equal(t, "passes for not applied", errors.Is(err, session.ErrNotApplied), false)
		equal(t, "requests", c.Counts().Requests, 4)
	})
}

// The write has run by then, so the error must not say that it has not.
func TestUnreadableVerdictIsUnknown(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		must(t, c.Script(fake.Statement{CQL: insertIfNew, Params: []fake.Column{idColumn, nameColumn}, Handler: always(conditionReply(true))}))
		var applied bool
		q := s.Query(insertIfNew, 1, "ada")
		must(t, q.Scan(t.Context(), &applied))
		equal(t, "applied", applied, true)
		is(t, q.Scan(t.Context(), &applied, new(int), new(string)), session.ErrOutcomeUnknown)
	})
}

func TestBatchKinds(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		write, count := s.Query(writeName, 1, "ada"), s.Query(increment, 1, 1)
		for i, tc := range []struct {
			batch    session.Query
			kind     fake.BatchKind
			attempts int
		}{
			{s.Batch(session.LoggedBatch, write, write), fake.LoggedBatch, 2},
			{s.Batch(session.UnloggedBatch, write, write), fake.UnloggedBatch, 2},
			{s.Batch(session.LoggedBatch, write, write.Idempotent(false)), fake.LoggedBatch, 1},
			{s.Batch(session.LoggedBatch, write, write).Idempotent(false), fake.LoggedBatch, 1},
			{s.Batch(session.UnloggedBatch, write, count), fake.UnloggedBatch, 1},
			{s.Batch(session.CounterBatch, count, count), fake.CounterBatch, 1},
			{s.Batch(session.CounterBatch, count, count).Idempotent(true), fake.CounterBatch, 2},
		} {
			answerNext(c, fake.WriteTimeout(1, 2, "BATCH"))
			before := c.Counts().Requests
			err := tc.batch.Consistency(session.Quorum).Exec(t.Context())
			if n := c.Counts().Requests - before; n != tc.attempts || (err == nil) != (n == 2) || errors.Is(err, session.ErrOutcomeUnknown) != (n == 1) {
				t.Fatalf("batch %d: %d attempts and %v, want %d attempts", i, n, err, tc.attempts)
			}
			sent := latestSent(t, c, 2*tc.attempts)
			for _, r := range sent {
				if r.Batch != tc.kind || r.BatchSize != 2 || r.Consistency != gocql.Quorum || r.Timestamp != sent[0].Timestamp {
					t.Errorf("batch %d was sent as %+v", i, r)
				}
			}
		}
	})
}

func TestConditionalBatch(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		answer := func(reply fake.Reply) {
			must(t, c.Script(fake.Statement{CQL: insertIfNew, Params: []fake.Column{idColumn, nameColumn}, Handler: always(reply)}))
		}
		answer(conditionReply(false, 1, "bob"))
		batch := s.Batch(session.UnloggedBatch, s.Query(writeName+"; -- first", 1, "ada"), s.Query(insertIfNew, 1, session.Unset))
		is(t, batch.Exec(t.Context()), session.ErrNotApplied)
		applied, current, err := session.CASRow[member](t.Context(), batch)
		if applied || current.Name != "bob" || err != nil {
			t.Errorf("CASRow = %v, %v, %v", applied, current, err)
		}
		r := latestSent(t, c, 1)[0]
		equal(t, "serial level", r.Serial, gocql.LocalSerial)
		equal(t, "the last value is unset", r.Values[1].Unset, true)

		// Some servers send the row with either verdict, and a missing row has no columns.
		for _, want := range []bool{true, false} {
			for _, reply := range []fake.Reply{conditionReply(want, 1, "bob"), fake.Rows(fake.Row{want}).WithColumns(fake.Col("[applied]", fake.Boolean))} {
				answer(reply)
				applied, err := batch.CAS(t.Context())
				must(t, err)
				equal(t, "applied", applied, want)
			}
		}

		logged := s.Batch(session.LoggedBatch, s.Query(writeName, 1, "ada"), s.Query(insertIfNew, 1, "ada"))
		for _, reply := range []fake.Reply{fake.Void(), fake.Rows(fake.Row{"yes"}).WithColumns(nameColumn), fake.Unavailable(2, 1), fake.HangUp()} {
			answer(reply)
			before := c.Counts().Requests
			is(t, logged.Exec(t.Context()), session.ErrOutcomeUnknown)
			equal(t, "requests", c.Counts().Requests-before, 1)
		}
	})
}

func TestConditionalBatchesOfAnySizePrepareOnlyTheirEntries(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, fake.Config{DCs: []fake.DC{{Name: "ORD", Nodes: 1}}})
		must(t, c.Script(fake.Statement{CQL: insertIfNew, Params: []fake.Column{idColumn, nameColumn}, Handler: always(conditionReply(true, 1, "ada"))}))
		s := open(t, configFor(c))
		time.Sleep(10 * time.Second)
		before, entries := c.Counts().Prepares, []session.Query{s.Query(insertIfNew, 1, "ada")}
		for range 20 {
			entries = append(entries, s.Query(writeName, 1, "ada"))
			must(t, s.Batch(session.UnloggedBatch, entries...).Exec(t.Context()))
		}
		equal(t, "prepares", c.Counts().Prepares-before, 2)
	})
}

func TestBatchRefusals(t *testing.T) {
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		write := s.Query(writeName, 1, classified)
		with := func(q session.Query) session.Query { return s.Batch(session.LoggedBatch, write, q) }
		for want, q := range map[string]session.Query{
			"kind of batch is 9":             s.Batch(9, write),
			"65536 entries":                  s.Batch(session.LoggedBatch, slices.Repeat([]session.Query{write}, 1<<16)...),
			"2 of the batch: it is a SELECT": with(s.Query(readName, 1)),
			"2 of the batch: it is a batch":  with(with(write)),
			"2 of the batch: it has options": with(write.Consistency(session.Quorum)),
			"statement is empty":             with(session.Query{}),
			"2 markers but got 0":            with(s.Query(insertIfNew)),
			"leave out Timestamp":            with(s.Query(insertIfNew, 1, "ada")).Timestamp(time.Now()),
		} {
			err := q.Exec(t.Context())
			is(t, err, session.ErrInvalidQuery)
			errorSays(t, err, want)
		}
		must(t, s.Batch(session.LoggedBatch).Exec(t.Context()))
		_, err := s.Batch(session.LoggedBatch).CAS(t.Context())
		errorSays(t, err, "invalid query", "the batch is empty")
		equal(t, "requests", c.Counts().Requests, 0)
	})
}
