package bulk_test

import (
	"context"
	"math/big"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/bulk"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

func TestScanReadsEachRangeFromItsReplicas(t *testing.T) {
	single, many, ends := nodes(6), nodes(6), nodes(5)
	single.VNodes, many.VNodes = 1, 64
	ends.DCs[0].Tokens = [][]string{{"-9223372036854775808"}, {"9223372036854775807"}, {"0"}, {"1"}, {"-5"}}
	for name, cfg := range map[string]fake.Config{"one token": single, "vnodes": many, "least and greatest token": ends} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, cfg, nil, func(t *testing.T, w *world) {
				got := seen{}
				must(t, got.scan(t, w, bulk.ScanConfig{}, nil))
				got.wantEachOnce(t)
				testutil.Equal(t, "rows asked of a node that lacks them", w.misroute.Load(), 0)
			})
		})
	}
}

func TestScanOfASmallTableTakesFewCalls(t *testing.T) {
	cfg := nodes(3)
	cfg.VNodes = 256
	inWorld(t, cfg, nil, func(t *testing.T, w *world) {
		must(t, seen{}.scan(t, w, bulk.ScanConfig{PageSize: 5000}, nil))
		if calls := w.calls.Load(); calls > 40 {
			t.Errorf("%d calls, though every range has the same replicas", calls)
		}
	})
}

func TestScanIsExactThroughFaults(t *testing.T) {
	inWorld(t, nodes(5), nil, func(t *testing.T, w *world) {
		got, all := seen{}, w.Nodes()
		must(t, got.scan(t, w, bulk.ScanConfig{}, func() bool {
			switch len(got) {
			case 300:
				all[0].Stop()
				all[1].LoseEveryNthReply(20)
			case 1000:
				_, err := w.AddNode("ORD")
				must(t, err)
				time.Sleep(10 * time.Second)
			case 2000:
				for _, n := range w.Nodes() {
					time.AfterFunc(10*time.Second, n.Intercept(func(*fake.Request) (fake.Reply, bool) { return fake.Unavailable(2, 1), true }))
				}
			}
			return true
		}))
		got.wantEachOnce(t)
	})
}

func TestScanFailureIsNotTheEnd(t *testing.T) {
	for want, fault := range map[error]func(*world, func()){
		context.Canceled:  func(_ *world, cancel func()) { cancel() },
		session.ErrClosed: func(w *world, _ func()) { w.s.Close() },
		session.ErrNoHostAvailable: func(w *world, _ func()) {
			for _, n := range w.Nodes() {
				n.Stop()
			}
		},
	} {
		inWorld(t, nodes(3), nil, func(t *testing.T, w *world) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var rows int
			var last error
			for _, last = range bulk.Scan[int](ctx, w.s, bulk.ScanConfig{Table: "users", PageSize: 10}) {
				if rows++; rows == 100 {
					fault(w, cancel)
				}
			}
			is(t, last, want)
		})
	}
}

func TestScanResumesWithNoGap(t *testing.T) {
	inWorld(t, nodes(4), nil, func(t *testing.T, w *world) {
		var last bulk.Progress
		got, runs := seen{}, 0
		cfg := bulk.ScanConfig{Progress: func(p bulk.Progress) {
			if p.Fraction < last.Fraction || len(p.Checkpoint) > 256 {
				t.Errorf("%+v follows %+v", p, last)
			}
			last = p
		}}
		for ; last.Fraction < 1 && runs < 20; runs++ {
			rows := 0
			cfg.Resume, cfg.Parallel = last.Checkpoint, 2+runs%7
			must(t, got.scan(t, w, cfg, func() bool { rows++; return rows < 703 }))
		}
		testutil.Equal(t, "distinct rows", len(got), tableRows)
		testutil.Equal(t, "fraction", last.Fraction, 1)

		cfg.Resume = last.Checkpoint
		must(t, got.scan(t, w, cfg, func() bool { t.Error("a row after the end"); return false }))
		for _, other := range []bulk.ScanConfig{
			{Resume: last.Checkpoint, Parts: 2}, {Resume: last.Checkpoint, Columns: []string{"id"}}, {Resume: last.Checkpoint[1:]}, {Resume: "?"},
		} {
			is(t, got.scan(t, w, other, nil), bulk.ErrBadCheckpoint)
		}
	})
}

func TestPartsNeedNoCommonViewOfTheRing(t *testing.T) {
	got := seen{}
	for part, edit := range []func(*session.Config){nil, nil, func(c *session.Config) { c.ContactsOnly = true }} {
		inWorld(t, nodes(4+part), edit, func(t *testing.T, w *world) {
			must(t, got.scan(t, w, bulk.ScanConfig{Part: part, Parts: 3}, nil))
		})
	}
	got.wantEachOnce(t)
}

func TestScanWaitsForASlowLoop(t *testing.T) {
	inWorld(t, nodes(3), nil, func(t *testing.T, w *world) {
		must(t, seen{}.scan(t, w, bulk.ScanConfig{Parallel: 4}, func() bool { time.Sleep(time.Minute); return false }))
		time.Sleep(time.Minute)
		if served := w.served.Load(); served > 5*10 {
			t.Errorf("%d rows were fetched for a loop that took one", served)
		}
	})
}

func TestScanRunsAtFullSpeedAlone(t *testing.T) {
	inWorld(t, nodes(3), nil, func(t *testing.T, w *world) {
		const perRow = 10 * time.Millisecond
		w.perRow.Store(int64(perRow))
		began := time.Now()
		must(t, seen{}.scan(t, w, bulk.ScanConfig{PageSize: 20}, nil))
		gain := float64(tableRows*perRow) / float64(time.Since(began))
		if t.Logf("%.1f times as fast as one page at a time", gain); gain < 5.5 {
			t.Error("eight lanes should gain more")
		}
	})
}

func TestScanQuotesNames(t *testing.T) {
	inWorld(t, nodes(3), nil, func(t *testing.T, w *world) {
		key := []fake.Column{fake.Col(`z"Z`, fake.Int), fake.Col("a", fake.Int)}
		must(t, w.SetTable(fake.Table{Keyspace: "app", Name: "Odd", PartitionKey: key}))
		bound := fake.Col("partition key token", fake.BigInt)
		must(t, w.Script(fake.Statement{
			CQL:    `SELECT "a", "z""Z" FROM "app"."Odd" WHERE token("z""Z", "a") > ? AND token("z""Z", "a") <= ?`,
			Params: []fake.Column{bound, bound}, Columns: key, Handler: fake.Paged(nil),
		}))
		for _, err := range bulk.Scan[map[string]any](t.Context(), w.s, bulk.ScanConfig{Table: `APP."Odd"`, Columns: []string{"A", `"z""Z"`}}) {
			t.Error(err)
		}
		for _, cfg := range []bulk.ScanConfig{
			{}, {Table: "Odd"}, {Table: "users; DROP"}, {Table: `"users`}, {Table: "app.users.id"}, {Table: "users."},
			{Table: "users", Columns: []string{"id, name"}}, {Table: "users", Part: 1}, {Table: "users", Parts: -1},
			{Table: "users", Parallel: -1}, {Table: "users", PageSize: session.Unpaged},
		} {
			var last error
			for _, err := range bulk.Scan[int](t.Context(), w.s, cfg) {
				last = err
			}
			is(t, last, session.ErrInvalidQuery)
		}
	})
}

func TestScanWithOtherPartitioners(t *testing.T) {
	cfg, id := nodes(3), []fake.Column{fake.Col("id", fake.Int)}
	cfg.Partitioner = "org.apache.cassandra.dht.RandomPartitioner"
	inWorld(t, cfg, nil, func(t *testing.T, w *world) {
		bound := fake.Col("partition key token", fake.VarInt)
		must(t, w.Script(fake.Statement{CQL: scanUsers, Params: []fake.Column{bound, bound}, Columns: id, Handler: func(r *fake.Request) fake.Reply {
			var from, to big.Int
			if err := r.Scan(&from, &to); err != nil {
				t.Error(err)
			}
			var rows []fake.Row
			for i := range int64(tableRows) { // from 0 to 2^127, both included
				token := new(big.Int).Lsh(big.NewInt(i), 127)
				if token.Div(token, big.NewInt(tableRows-1)); from.Cmp(token) < 0 && token.Cmp(&to) <= 0 {
					rows = append(rows, fake.Row{i})
				}
			}
			return fake.Rows(rows...)
		}}))
		got := seen{}
		must(t, got.scan(t, w, bulk.ScanConfig{PageSize: 5000}, nil))
		got.wantEachOnce(t)
	})
	cfg.Partitioner = "org.apache.cassandra.dht.ByteOrderedPartitioner"
	inWorld(t, cfg, nil, func(t *testing.T, w *world) {
		rows := make([]fake.Row, tableRows)
		for i := range rows {
			rows[i] = fake.Row{i}
		}
		must(t, w.Script(fake.Statement{CQL: `SELECT * FROM "app"."users"`, Columns: id, Handler: fake.Paged(rows)}))
		got := seen{}
		must(t, got.scan(t, w, bulk.ScanConfig{}, nil))
		got.wantEachOnce(t)
		is(t, got.scan(t, w, bulk.ScanConfig{Parts: 2}, nil), session.ErrInvalidQuery)
	})
}
