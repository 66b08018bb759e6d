package bulk_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/bulk"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

func TestAll(t *testing.T) {
	inWorld(t, nodes(3), func(c *session.Config) { c.MaxRows, c.Hedge.Off = 200, true }, func(t *testing.T, w *world) {
		const read = "SELECT id FROM users WHERE id = ?"
		id := []fake.Column{fake.Col("id", fake.Int)}
		must(t, w.Script(fake.Statement{CQL: read, Params: id, Columns: id, Handler: func(r *fake.Request) fake.Reply {
			var n int
			if err := r.Scan(&n); err != nil || n < 0 {
				return fake.Invalid("refused")
			}
			return fake.Rows(fake.Row{2 * n}, fake.Row{2*n + 1}).After(time.Duration(100-n) * time.Millisecond)
		}}))
		var queries []session.Query
		for n := range 101 {
			queries = append(queries, w.s.Query(read, n))
		}
		began := time.Now()
		rows, err := bulk.All[int](t.Context(), queries[:100])
		if took := time.Since(began); err != nil || len(rows) != 200 || !slices.IsSorted(rows) || took > time.Second {
			t.Errorf("after %v: %v, %v", took, rows, err)
		}
		_, err = bulk.All[int](t.Context(), queries)
		is(t, err, session.ErrTooManyRows)

		for _, queries[7] = range []session.Query{w.s.Query(read, -1), {}, w.s.Query(testutil.WriteName, 1, "ada")} {
			rows, err = bulk.All[int](t.Context(), queries[:50])
			if is(t, err, session.ErrInvalidQuery); rows != nil || err == nil || !strings.Contains(err.Error(), "queries[7]") {
				t.Errorf("got %v, %v", rows, err)
			}
		}
	})
}

func TestShedCallsWaitAndGoOn(t *testing.T) {
	inWorld(t, nodes(3), func(c *session.Config) { c.MaxCalls = 1 }, func(t *testing.T, w *world) {
		for _, job := range []func() error{
			func() error { return seen{}.scan(t, w, bulk.ScanConfig{PageSize: 500}, nil) },
			func() error { return bulk.Exec(t.Context(), w.increments(20)) },
			func() error {
				_, err := bulk.All[string](t.Context(), []session.Query{w.s.Query(testutil.ReadName, 1)})
				return err
			},
		} {
			wait := w.occupy(t)
			err := job()
			wait()
			must(t, err)
		}
	})
}
