package gocql_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	upstream "github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/compat/gocql"
	"github.com/cqlguard/cqlguard/internal/fake"
)

func TestAProgramSeesTheSameUnderBothImports(t *testing.T) {
	theirs := samePrograms[*upstream.Session, *upstream.Query, *upstream.Batch, *upstream.Iter]()
	for name, program := range samePrograms[*gocql.Session, *gocql.Query, *gocql.Batch, *gocql.Iter]() {
		t.Run(name, func(t *testing.T) {
			want, got := transcript(t, (*world).openUpstream, theirs[name]), transcript(t, openCompat, program)
			if t.Log("\n" + want); got != want || got == "" {
				t.Errorf("gocql gives the above, and this package:\n%s", got)
			}
		})
	}
}

type failingValue struct{}

func (failingValue) MarshalCQL(gocql.TypeInfo) ([]byte, error)  { return nil, errOfTheProgram }
func (*failingValue) UnmarshalCQL(gocql.TypeInfo, []byte) error { return errOfTheProgram }

// countingPolicy leaves it to the driver to run out of hosts. Its limit only keeps a failing test finite.
type countingPolicy struct{ asked int }

func (p *countingPolicy) Attempt(gocql.RetryableQuery) bool {
	p.asked++
	return p.asked < 50
}

func (*countingPolicy) GetRetryType(error) gocql.RetryType { return gocql.RetryNextHost }

func samePrograms[S anySession[Q, B, I], Q anyQuery[Q, I], B anyBatch[B], I anyIter]() map[string]func(*world, S) {
	programs := map[string]func(*world, S){
		"the defaults": func(w *world, s S) {
			var name string
			w.see(s.Query(readName, 1).Scan(&name), name, s.Query(writeName, 1, "ada").Exec())
			w.seeRequests()
		},
		"options": func(w *world, s S) {
			w.see(s.Query(readName, 1).Consistency(gocql.All).SerialConsistency(gocql.LocalSerial).PageSize(0).Exec())
			w.see(s.Query(readName, 1).Consistency(gocql.Consistency(gocql.Serial)).PageSize(-1).Exec())
			w.see(s.Query(writeName, 1, nil).Consistency(gocql.Any).WithTimestamp(-5).Exec())
			w.see(s.Query(writeName, 1, gocql.UnsetValue).DefaultTimestamp(false).Exec())
			w.see(s.Query(claimName, 1, "").WithTimestamp(42).SerialConsistency(gocql.LocalSerial).Exec())
			w.seeRequests()
		},
		"the session's setters": func(w *world, s S) {
			before := s.Query(readName, 1)
			s.SetConsistency(gocql.Two)
			s.SetPageSize(3)
			w.see(before.Exec(), s.Query(readName, 2).Exec())
			w.seeRequests()
		},
		"an option changes the query, and WithContext copies it": func(w *world, s S) {
			q := s.Query(readName, 1)
			q.Consistency(gocql.One)
			bound := q.WithContext(w.t.Context()).Consistency(gocql.Three)
			w.see(q, bound, bound.Exec(), q.Attempts(), q.Bind(2).Exec(), bound.Attempts())
			w.seeRequests()
		},
		"no row": func(w *world, s S) {
			w.alwaysAnswer(fake.Rows())
			w.see(s.Query(readName, 1).Scan(new(string)), s.Query(readName, 1).MapScan(map[string]any{}), s.Query(readName, 1).Exec())
			w.see(s.Query(readName, 1).Iter().SliceMap())
			w.see(s.Query(readName, 1).ScanCAS())
		},
		"reading a write": func(w *world, s S) {
			iter := s.Query(writeName, 1, "ada").Iter()
			w.see(iter.RowData())
			w.see(iter.Columns(), iter.NumRows(), iter.Scan(), iter.Close(), s.Query(writeName, 1, "ada").Scan())
		},
		"rows that do not fit": func(w *world, s S) {
			w.see(s.Query(readName, 1).Scan(), s.Query(readName, 1).Scan(new(time.Time)), s.Query(readName, 1).Scan(new(failingValue)))
			iter := s.Query(listUsers).Iter()
			w.see(iter.Scan(nil), iter.Scan(nil, nil), iter.Close(), iter.Close())
		},
		"values that do not fit": func(w *world, s S) {
			for range 2 { // before its types are known, and after
				w.see(s.Query(readName).Exec(), s.Query(readName, 1, 2).Exec(), s.Query(readName, 1.5).Exec(), s.Query(readName, failingValue{}).Exec())
			}
			w.seeSent()
		},
		"Bind": func(w *world, s S) {
			w.see(s.Bind(writeName, func(info *gocql.QueryInfo) ([]any, error) {
				w.see(info.Args, info.PKeyColumns)
				return []any{3, "cy"}, nil
			}).Exec())
			w.see(s.Bind(writeName, func(*gocql.QueryInfo) ([]any, error) { return nil, errOfTheProgram }).Exec())
			w.seeRequests()
		},
		"automatic paging": func(w *world, s S) {
			id, name := 0, ""
			iter := s.Query(listUsers).PageSize(2).Iter()
			for iter.Scan(&id, &name) {
				w.see(id, name, iter.NumRows(), iter.PageState(), iter.WillSwitchPage())
			}
			w.see(iter.Close(), iter.Columns())
			w.seeRequests()
		},
		"manual paging": func(w *world, s S) {
			for state, more := []byte(nil), true; more; more = len(state) > 0 {
				iter := s.Query(listUsers).PageSize(3).PageState(state).Iter()
				state = iter.PageState()
				w.see(iter.SliceMap())
				w.see(state, iter.Close(), iter.PageState())
			}
		},
		"the next page is fetched ahead": func(w *world, s S) {
			for _, prefetch := range []float64{0, 0.5, 1} {
				iter := s.Query(listUsers).PageSize(3).Prefetch(prefetch).Iter()
				for iter.Scan(nil, nil) {
					time.Sleep(time.Millisecond)
					w.seeSent()
				}
			}
		},
		"a Scanner fetches nothing ahead": func(w *world, s S) {
			for rows := s.Query(listUsers).PageSize(3).Prefetch(1).Iter().Scanner(); rows.Next(); {
				time.Sleep(time.Millisecond)
				w.seeSent()
			}
		},
		"an empty page before more": func(w *world, s S) {
			w.answer(fake.Rows().More([]byte{1}), fake.Rows().More([]byte{2}), fake.Rows(fake.Row{"ada"}), fake.Rows().More([]byte{1}))
			w.see(s.Query(readName, 1).Iter().SliceMap())
			w.see(s.Query(readName, 1).Scan(nil))
		},
		"a later page fails": func(w *world, s S) {
			for _, read := range []func(I){
				func(iter I) { w.see(iter.Scan(nil), iter.Scan(nil), iter.Close()) },
				func(iter I) { w.see(iter.SliceMap()) },
				func(iter I) { rows := iter.Scanner(); w.see(rows.Next(), rows.Next(), rows.Err()) },
			} {
				w.answer(fake.Rows(fake.Row{"ada"}).More([]byte{1}), fake.Invalid("the table is gone"))
				read(s.Query(readName, 1).Iter())
			}
		},
		"maps": func(w *world, s S) {
			w.see(s.Query(listUsers).PageSize(3).Iter().SliceMap())
			iter, id := s.Query(listUsers).PageSize(1).Iter(), int64(0)
			for row := (map[string]any{"id": &id}); iter.MapScan(row); row = map[string]any{} {
				w.see(fmt.Sprintf("%#v", row), id)
			}
			w.see(iter.Close())
		},
		"Scanner": func(w *world, s S) {
			rows, id, name := s.Query(listUsers).PageSize(3).Iter().Scanner(), 0, ""
			for w.see(rows.Scan(&id, &name)); rows.Next(); {
				w.see(rows.Scan(&id), rows.Scan(&id, &name), id, name, rows.Scan(&id, &name))
			}
			w.see(rows.Err())
		},
		"tuples": func(w *world, s S) {
			n, text, row := 0, "", map[string]any{}
			w.see(s.Query(readPair, 1, "b").Scan(&n, &text), n, text, s.Query(readPair, 1, "b").MapScan(row), row)
		},
		"conditions": func(w *world, s S) {
			for _, key := range []int{1, takenID} {
				id, name, row := 0, "", map[string]any{}
				w.see(s.Query(claimName, key, "ada").ScanCAS(&id, &name))
				w.see(s.Query(claimName, key, "ada").MapScanCAS(row))
				w.see(s.Query(claimName, key, "ada").ScanCAS())
				w.see(id, name, row, s.Query(claimName, key, "ada").Exec())
			}
			w.seeRequests()
		},
		"batches": func(w *world, s S) {
			for _, kind := range []gocql.BatchType{gocql.LoggedBatch, gocql.UnloggedBatch, gocql.CounterBatch} {
				b := s.NewBatch(kind).WithTimestamp(9).Observer(w)
				b.Query(writeFixed)
				b.Query(writeName, 2, "bo")
				b.Bind(writeName, func(*gocql.QueryInfo) ([]any, error) { return []any{3, "cy"}, nil })
				b.Query(writeFixed)
				w.see(s.ExecuteBatch(b))
			}
			w.seeRequests()
		},
		"a batch of texts prepares nothing": func(w *world, s S) {
			b, before := s.NewBatch(gocql.LoggedBatch), w.Counts().Prepares
			b.Query(writeFixed)
			w.see(s.ExecuteBatch(b), w.Counts().Prepares-before)
			w.seeRequests()
		},
		"batches of no size and of too great a one": func(w *world, s S) {
			b := s.NewBatch(gocql.LoggedBatch)
			w.see(s.ExecuteBatch(b))
			for range gocql.BatchSizeMaximum + 1 {
				b.Query(writeFixed)
			}
			w.see(s.ExecuteBatch(b))
		},
		"batches with conditions": func(w *world, s S) {
			for _, key := range []int{1, takenID} {
				b, id, name, row := s.NewBatch(gocql.LoggedBatch).SerialConsistency(gocql.LocalSerial), 0, "", map[string]any{}
				b.Query(writeName, key, "bo")
				b.Query(claimName, key, "ada")
				applied, iter, err := s.ExecuteBatchCAS(b, &id, &name)
				w.see(applied, err, id, name, iter.NumRows(), iter.Scan(nil, nil, nil), iter.Close())
				applied, iter, err = s.MapExecuteBatchCAS(b, row)
				w.see(applied, err, row, iter.Close(), s.ExecuteBatch(b))
				applied, iter, err = s.ExecuteBatchCAS(b)
				w.see(applied, err, iter.Close())
			}
			plain := s.NewBatch(gocql.LoggedBatch)
			plain.Query(writeName, 1, "bo")
			_, _, err := s.ExecuteBatchCAS(plain)
			w.see(err)
			w.seeRequests()
		},
		"routing keys": func(w *world, s S) {
			w.see(s.Query(readName, 1).GetRoutingKey())
			w.see(s.Query(listUsers).GetRoutingKey())
			q, b := s.Query(readPair, 1, "b"), s.NewBatch(gocql.LoggedBatch)
			w.see(q.Keyspace(), q.Table())
			w.see(q.GetRoutingKey())
			w.see(q.Keyspace(), q.Table())
			b.Query(writeName, 2, "bo")
			w.see(b.GetRoutingKey())
			w.seeSent()
		},
		"observers": func(w *world, s S) {
			w.answer(fake.Rows(fake.Row{"ada"}).After(3*time.Millisecond), fake.Invalid("no"))
			w.see(s.Query(readName, 1).Observer(w).Exec(), s.Query(readName, 2).Observer(w).Exec())
			w.see(s.Query(listUsers).PageSize(3).Observer(w).Iter().SliceMap())
		},
		"warnings": func(w *world, s S) {
			w.answer(fake.Void().Warn("too large"), fake.Rows(fake.Row{"ada"}).Warn("tombstones"))
			for _, iter := range []I{s.Query(writeName, 1, "ada").Iter(), s.Query(readName, 1).Iter()} {
				w.see(iter.Warnings(), iter.Close(), iter.Warnings())
			}
		},
		"only a schema statement that changes something waits for agreement": func(w *world, s S) {
			const create = "CREATE TABLE IF NOT EXISTS users (id int PRIMARY KEY)"
			_ = w.Script(fake.Statement{CQL: create})
			stale := func(r *fake.HostRow) { r.SchemaVersion = "00000000-0000-4000-8000-000000000001" }
			w.Nodes()[1].EditLocalRow(stale)
			w.Nodes()[1].EditPeerRow(stale)
			for _, reply := range []fake.Reply{fake.Void(), fake.SchemaChanged(fake.Created, "app", "users")} {
				w.answer(reply)
				start := time.Now()
				w.see(s.Query(create).Exec(), time.Since(start).Round(time.Minute))
			}
		},
		"statements that are refused": func(w *world, s S) {
			w.see(s.Query("USE app").Exec(), s.Query(notCQL).Exec())
		},
		"no answer": func(w *world, s S) {
			w.alwaysAnswer(fake.NoReply())
			start := time.Now()
			w.see(s.Query(increment, 1, 1).Exec(), time.Since(start))
			w.see(s.Query(readName, 1).Exec(), time.Since(start))
		},
		"a slow answer": func(w *world, s S) {
			w.alwaysAnswer(fake.Void().After(10 * time.Second))
			w.see(s.Query(increment, 1, 1).Exec(), s.Query(writeName, 1, "ada").Exec())
		},
		"a retry policy waits out an outage": func(w *world, s S) {
			time.AfterFunc(time.Second, w.Inject(fake.Scope{}, fake.Sheds, 0))
			patient := &gocql.ExponentialBackoffRetryPolicy{NumRetries: 2, Min: 3 * time.Second, Max: 4 * time.Second}
			w.see(s.Query(readName, 1).RetryPolicy(patient).Exec())
		},
		"a retry policy outlasts the timeout": func(w *world, s S) {
			start := time.Now()
			w.intercept(func() (fake.Reply, bool) { return fake.NoReply(), time.Since(start) < 20*time.Second })
			w.see(s.Query(readName, 1).RetryPolicy(&gocql.SimpleRetryPolicy{NumRetries: 2}).Exec())
		},
		"a retry policy runs out of hosts": func(w *world, s S) {
			w.alwaysAnswer(fake.Unavailable(2, 1))
			policy := new(countingPolicy)
			w.see(s.Query(readName, 1).RetryPolicy(policy).Exec(), policy.asked)
			start := time.Now()
			w.see(s.Query(readName, 1).RetryPolicy(&gocql.ExponentialBackoffRetryPolicy{NumRetries: 20}).Exec(), time.Since(start) < 2*time.Second)
		},
		"a retry policy lowers the level": func(w *world, s S) {
			for _, n := range w.Nodes() {
				n.Intercept(func(r *fake.Request) (fake.Reply, bool) { return fake.Unavailable(2, 1), r.Consistency == gocql.Quorum })
			}
			lower := &gocql.DowngradingConsistencyRetryPolicy{ConsistencyLevelsToTry: []gocql.Consistency{gocql.One}}
			w.see(s.Query(readName, 1).RetryPolicy(lower).Exec(), s.Query(increment, 1, 1).RetryPolicy(lower).Exec())
		},
		"tracing": func(w *world, s S) {
			for range 100 {
				_ = s.Query(readName, 1).Exec() // until every node has it, so that no prepare is traced
			}
			w.see(s.Query(readName, 1).Trace(w).Exec())
			w.answer(fake.Invalid("no"))
			w.see(s.Query(readName, 1).Trace(w).Exec())
		},
		"payloads": func(w *world, s S) {
			w.answer(fake.Void().WithPayload(map[string][]byte{"from": {2}}))
			iter := s.Query(writeName, 1, "ada").CustomPayload(map[string][]byte{"to": {1}}).Iter()
			w.see(w.Requests()[0].Payload, iter.GetCustomPayload(), iter.Close(), iter.GetCustomPayload())
		},
		"a batch with the wrong number of values": func(w *world, s S) {
			b := s.NewBatch(gocql.LoggedBatch)
			b.Query(writeName, 1, "ada")
			b.Query(writeName, 1)
			w.see(s.ExecuteBatch(b))
			w.seeSent()
		},
		"contexts": func(w *world, s S) {
			w.alwaysAnswer(fake.NoReply())
			ctx, cancel := context.WithTimeout(w.t.Context(), time.Second)
			defer cancel()
			w.see(s.Query(increment, 1, 1).WithContext(ctx).Exec(), s.Query(readName, 1).WithContext(ctx).Exec())
			ctx, cancel = context.WithCancel(w.t.Context())
			time.AfterFunc(time.Second, cancel)
			w.see(s.Query(readName, 1).WithContext(ctx).Exec(), s.Query(increment, 1, 1).WithContext(ctx).Exec())
		},
		"every node has stopped": func(w *world, s S) {
			for _, n := range w.Nodes() {
				n.Stop()
			}
			time.Sleep(10 * time.Second)
			start := time.Now()
			w.see(s.Query(readName, 1).Exec(), s.Query(increment, 1, 1).Exec(), time.Since(start), s.Closed())
		},
		"a closed session": func(w *world, s S) {
			s.Close()
			s.Close()
			w.see(s.Closed(), s.Query(readName, 1).Exec(), s.ExecuteBatch(s.NewBatch(gocql.LoggedBatch)))
		},
	}
	for name, reply := range map[string]fake.Reply{
		"Unavailable": fake.Unavailable(2, 1), "a read timeout": fake.ReadTimeout(1, 2, true), "a write timeout": fake.WriteTimeout(1, 2, "SIMPLE"),
		"Overloaded": fake.Overloaded(), "a read failure": fake.ReadFailure(1, 2, "failed"), "a write failure": fake.WriteFailure(1, 2, "SIMPLE"),
		"Unauthorized": fake.Unauthorized("no"), "a server error": fake.ServerError("bug"), "an unknown condition": fake.CASWriteUnknown(1, 2),
	} {
		programs["every node answers "+name] = func(w *world, s S) {
			w.alwaysAnswer(reply)
			for range 30 { // for long enough that a protection might answer in the server's place
				time.Sleep(100 * time.Millisecond)
				w.see(s.Query(readName, 1).Consistency(gocql.LocalQuorum).Exec(), s.Query(increment, 1, 1).Exec(), s.Query(claimName, 1, "ada").Exec())
			}
		}
	}
	return programs
}
