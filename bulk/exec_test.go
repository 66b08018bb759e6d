package bulk_test

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/bulk"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

func (w *world) increments(n int) iter.Seq[session.Query] {
	return func(yield func(session.Query) bool) {
		for id := range n {
			if !yield(w.s.Query(testutil.Increment, 1, id)) {
				return
			}
		}
	}
}

// onIncrement answers each increment by its id, one at a time.
func (w *world) onIncrement(answer func(id int, r *fake.Request) fake.Reply) (mu *sync.Mutex) {
	mu = new(sync.Mutex)
	for _, n := range w.Nodes() {
		n.Intercept(func(r *fake.Request) (fake.Reply, bool) {
			var id int
			if r.CQL != testutil.Increment || r.Scan(nil, &id) != nil {
				return fake.Reply{}, false
			}
			mu.Lock()
			defer mu.Unlock()
			return answer(id, r), true
		})
	}
	return mu
}

func TestExecIsFastAndStampsInOrder(t *testing.T) {
	inWorld(t, nodes(3), nil, func(t *testing.T, w *world) {
		const latency = 20 * time.Millisecond
		stamps := make([]int64, 5000)
		mu := w.onIncrement(func(id int, r *fake.Request) fake.Reply { stamps[id] = r.Timestamp; return fake.Void().After(latency) })
		began := time.Now()
		var yielded []time.Time
		must(t, bulk.Exec(t.Context(), func(yield func(session.Query) bool) {
			for q := range w.increments(len(stamps)) {
				if yielded = append(yielded, time.Now()); !yield(q) {
					return
				}
			}
		}))
		if took, by64 := time.Since(began), time.Duration(len(stamps))*latency/64; took > by64/2 {
			t.Errorf("it took %v, and 64 goroutines would take %v", took, by64)
		}
		mu.Lock()
		defer mu.Unlock()
		for id, at := range yielded {
			// Here the workers happen to keep the order, so only this shows that it is not left to them.
			if late := time.UnixMicro(stamps[id]).Sub(at); late.Abs() > latency/2 {
				t.Fatalf("write %d was stamped %v after it left the stream", id, late)
			}
		}
		if !slices.IsSorted(stamps) || len(slices.Compact(stamps)) != len(stamps) {
			t.Error("the timestamps do not rise with the stream")
		}
	})
}

func TestExecAccountsForEveryWrite(t *testing.T) {
	inWorld(t, nodes(3), nil, func(t *testing.T, w *world) {
		sent := make(map[int]int)
		mu := w.onIncrement(func(id int, _ *fake.Request) fake.Reply {
			switch sent[id]++; id {
			case 1000:
				return fake.WriteTimeout(1, 2, "COUNTER").After(20 * time.Millisecond)
			case 1001:
				return fake.Invalid("refused").After(10 * time.Millisecond)
			}
			return fake.Void().After(15 * time.Millisecond)
		})
		err := bulk.Exec(t.Context(), w.increments(1e9))
		is(t, err, session.ErrInvalidQuery)
		is(t, err, session.ErrOutcomeUnknown)
		var e *bulk.ExecError
		if !errors.As(err, &e) || len(e.Unknown) != 1 || e.Unknown[0].Index != 1000 || len(e.NotApplied) >= 1000 {
			t.Fatal(err)
		}
		mu.Lock()
		defer mu.Unlock()
		for id := range e.Taken + 10 {
			want := 1
			if id >= e.Taken || id != 1001 && slices.ContainsFunc(e.NotApplied, func(w bulk.Write) bool { return w.Index == id }) {
				want = 0
			}
			testutil.Equal(t, "times sent", sent[id], want)
		}
	})
}

func TestExecLeavesConditionsUnstamped(t *testing.T) {
	inWorld(t, nodes(3), nil, func(t *testing.T, w *world) {
		const claim = "INSERT INTO users (id) VALUES (1) IF NOT EXISTS"
		must(t, w.Script(fake.Statement{CQL: claim, Handler: func(*fake.Request) fake.Reply {
			return fake.Rows(fake.Row{true}).WithColumns(fake.Col("[applied]", fake.Boolean))
		}}))
		must(t, bulk.Exec(t.Context(), slices.Values([]session.Query{w.s.Query(claim), w.s.Batch(session.LoggedBatch, w.s.Query(claim))})))
	})
}

type explosive struct{}

func (explosive) MarshalCQL(gocql.TypeInfo) ([]byte, error) { panic("boom") }

func TestExecFailureIsNotTheEnd(t *testing.T) {
	inWorld(t, nodes(3), nil, func(t *testing.T, w *world) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		is(t, bulk.Exec(ctx, func(func(session.Query) bool) { cancel() }), context.Canceled)
		is(t, bulk.Exec(t.Context(), nil), session.ErrInvalidQuery)
		is(t, bulk.Exec(t.Context(), slices.Values([]session.Query{{}})), session.ErrInvalidQuery)

		defer func() { _ = recover() }() // either a panic on this goroutine or an error will do
		if bulk.Exec(t.Context(), slices.Values([]session.Query{w.s.Query(testutil.WriteName, 1, explosive{})})) == nil {
			t.Error("a write that panicked passed for applied")
		}
	})
}

// cancelledValue is made by something with a context of its own, which has ended.
type cancelledValue struct{}

func (cancelledValue) MarshalCQL(gocql.TypeInfo) ([]byte, error) { return nil, context.Canceled }

func TestExecReportsACancellationThatIsNotItsOwn(t *testing.T) {
	inWorld(t, nodes(3), nil, func(t *testing.T, w *world) {
		err := bulk.Exec(t.Context(), slices.Values([]session.Query{w.s.Query(testutil.ReadName, cancelledValue{})}))
		is(t, err, session.ErrBadValue)
	})
}
