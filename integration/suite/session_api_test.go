package suite

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/session"
)

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func wantOne[T any](t *testing.T, q session.Query, want T) {
	t.Helper()
	got, err := session.One[T](t.Context(), q)
	must(t, err)
	wantEqual(t, got, want)
}

const seriesColumns = `p int, c int, v text, PRIMARY KEY (p, c)`

// fill writes rows 0 to n-1 of partition p, in a table of seriesColumns.
func fill(t *testing.T, s *session.Session, table string, p, n int, v any) {
	t.Helper()
	for chunk := range slices.Chunk(upTo(n), 250) {
		var entries []session.Query
		for _, c := range chunk {
			entries = append(entries, s.Query(`INSERT INTO `+table+` (p, c, v) VALUES (?, ?, ?)`, p, c, v))
		}
		must(t, s.Batch(session.UnloggedBatch, entries...).Consistency(session.AllReplicas).Exec(t.Context()))
	}
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

func TestReads(t *testing.T) {
	r := use(t, oneDC)
	table := r.table(t, seriesColumns)
	cfg := r.calmConfig(t)
	cfg.MaxRows = 25
	s, ctx := open(t, cfg), t.Context()
	fill(t, s, table, 1, 25, "one")
	fill(t, s, table, 2, 26, "two")
	partition := func(p int) session.Query { return s.Query(`SELECT c FROM `+table+` WHERE p = ?`, p).PageSize(10) }

	t.Run("Scan", func(t *testing.T) {
		var c int
		var v string
		must(t, s.Query(`select p, c, v from `+table+` where p = ? and c = ?; `, 1, 7).Scan(ctx, nil, &c, &v))
		wantEqual(t, fmt.Sprint(c, v), "7one")
		wantError(t, partition(3).Scan(ctx, &c), session.ErrNotFound)
	})
	t.Run("One", func(t *testing.T) {
		type row struct {
			P, C  int
			Value string `cql:"v"`
		}
		q := s.Query(`SELECT * FROM `+table+` WHERE p = ? AND c = ?`, 2, 3)
		wantOne(t, q, row{2, 3, "two"})
		wantOne(t, q, map[string]any{"p": 2, "c": 3, "v": "two"})
		wantOne(t, s.Query(`SELECT count(*) FROM `+table), int64(51))
	})
	t.Run("Rows", func(t *testing.T) {
		rows, err := partition(1).Rows(ctx)
		must(t, err)
		wantEqual(t, rows.Columns(), []string{"c"})
		var got []int
		for rows.Next() {
			var c int
			must(t, rows.Scan(&c))
			got = append(got, c)
		}
		must(t, rows.Close())
		wantEqual(t, got, upTo(25))
	})
	t.Run("All", func(t *testing.T) {
		got, err := session.All[int](ctx, partition(1))
		must(t, err)
		wantEqual(t, got, upTo(25))
		_, err = session.All[int](ctx, partition(2))
		wantError(t, err, session.ErrTooManyRows, "MaxRows")
	})
	t.Run("Each", func(t *testing.T) {
		var got []int
		for c, err := range session.Each[int](ctx, partition(2)) {
			must(t, err)
			got = append(got, c)
		}
		wantEqual(t, got, upTo(26))
	})
	t.Run("Page", func(t *testing.T) {
		got, token, err := session.Page[int](ctx, partition(1), "")
		must(t, err)
		wantEqual(t, got, upTo(10))
		_, _, err = session.Page[int](ctx, partition(2), token)
		wantError(t, err, session.ErrBadPageToken)

		rest := open(t, r.calmConfig(t)).Query(`SELECT c FROM `+table+` WHERE p = ?`, 1).PageSize(10)
		for token != "" {
			var page []int
			page, token, err = session.Page[int](ctx, rest, token)
			must(t, err)
			got = append(got, page...)
		}
		wantEqual(t, got, upTo(25))
	})
	t.Run("IN", func(t *testing.T) {
		for _, keys := range [][]int{{1, 2}, {}, nil} {
			got, err := session.All[int](ctx, s.Query(`SELECT p FROM `+table+` WHERE p IN ? AND c = 0`, keys))
			if err != nil || !slices.Equal(got, keys) {
				t.Errorf("IN %#v gave %v, %v", keys, got, err)
			}
		}
	})
}

func TestValuesComeBackAsWritten(t *testing.T) {
	r := use(t, oneDC)
	table := r.table(t, `id uuid PRIMARY KEY, made_at timestamp, body blob, score double, done boolean,
		tags set<text>, steps list<int>, sizes map<text, bigint>, note text`)
	s := open(t, r.calmConfig(t))
	type row struct {
		ID     gocql.UUID
		MadeAt time.Time
		Body   []byte
		Score  float64
		Done   bool
		Tags   []string
		Steps  []int
		Sizes  map[string]int64
		Note   *string
	}
	w := row{
		gocql.TimeUUID(), time.UnixMilli(1700000000123).UTC(), []byte{0, 255}, 0.25, true,
		[]string{"'; DROP TABLE kv; --", "é"}, []int{3, 1, 3}, map[string]int64{"a": 1 << 40}, nil,
	}
	must(t, s.Query(`INSERT INTO `+table+` (id, made_at, body, score, done, tags, steps, sizes, note) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		w.ID, w.MadeAt, w.Body, w.Score, w.Done, w.Tags, w.Steps, w.Sizes, w.Note).Exec(t.Context()))
	wantOne(t, s.Query(`SELECT * FROM `+table+` WHERE id = ?`, w.ID), w)
}

func TestBatchesAndLWTs(t *testing.T) {
	r := use(t, oneDC)
	table, counters := r.table(t, seriesColumns), r.table(t, `k int PRIMARY KEY, n counter`)
	s, ctx := open(t, r.calmConfig(t)), t.Context()
	insert := `INSERT INTO ` + table + ` (p, c, v) VALUES (?, ?, ?)`
	value := func(p, c int) session.Query { return s.Query(`SELECT v FROM `+table+` WHERE p = ? AND c = ?`, p, c) }

	for name, kind := range map[string]session.BatchKind{"logged": session.LoggedBatch, "unlogged": session.UnloggedBatch} {
		t.Run(name, func(t *testing.T) {
			must(t, s.Batch(kind, s.Query(insert, 1, 0, name), s.Query(insert, 2, 0, name)).Exec(ctx))
			wantOne(t, value(1, 0), name)
			wantOne(t, value(2, 0), name)
		})
	}
	t.Run("counter", func(t *testing.T) {
		add := `UPDATE ` + counters + ` SET n = n + ? WHERE k = ?`
		must(t, s.Batch(session.CounterBatch, s.Query(add, 2, 1), s.Query(add, 3, 2)).Exec(ctx))
		wantOne(t, s.Query(`SELECT sum(n) FROM `+counters), 5)
	})
	t.Run("conditional batch", func(t *testing.T) {
		for i, v := range []string{"first", "second"} {
			applied, err := s.Batch(session.LoggedBatch, s.Query(insert+` IF NOT EXISTS`, 3, 0, v), s.Query(insert, 3, 1, v)).CAS(ctx)
			must(t, err)
			wantEqual(t, applied, i == 0)
			wantOne(t, value(3, 1), "first")
		}
	})
	t.Run("LWT", func(t *testing.T) {
		type row struct {
			P, C int
			V    string
		}
		claim := func(v string) session.Query { return s.Query(insert+` IF NOT EXISTS`, 4, 0, v) }
		swap := `UPDATE ` + table + ` SET v = 'swapped' WHERE p = ? AND c = 0 IF v = ?`
		for _, step := range []struct {
			query   session.Query
			applied bool
			current row
		}{
			{claim("mine"), true, row{}},
			{claim("yours"), false, row{4, 0, "mine"}},
			{s.Query(swap, 4, "yours"), false, row{V: "mine"}},
			{s.Query(swap, 5, "mine"), false, row{}},
			{s.Query(swap, 4, "mine").SerialConsistency(session.Serial), true, row{}},
		} {
			applied, current, err := session.CASRow[row](ctx, step.query)
			must(t, err)
			wantEqual(t, applied, step.applied)
			wantEqual(t, current, step.current)
		}
		wantError(t, claim("late").Exec(ctx), session.ErrNotApplied)
		wantOne(t, value(4, 0).Consistency(session.LocalSerial), "swapped")
	})
	t.Run("timestamp", func(t *testing.T) {
		at := time.UnixMicro(1700000000123456)
		must(t, s.Batch(session.LoggedBatch, s.Query(insert, 6, 0, "old")).Timestamp(at).Exec(ctx))
		wantOne(t, s.Query(`SELECT writetime(v) FROM `+table+` WHERE p = 6`), at.UnixMicro())
	})
}

func TestUnsetNullAndTombstones(t *testing.T) {
	r := use(t, oneDC)
	table := r.table(t, seriesColumns)
	var warnings []session.Warning
	cfg := r.calmConfig(t)
	cfg.OnWarning = func(_ context.Context, w session.Warning) { warnings = append(warnings, w) }
	// Only a coordinator that is itself read passes a warning on.
	cfg.Consistency = session.AllReplicas
	s, ctx := open(t, cfg), t.Context()
	read := func(p int) ([]session.Warning, error) {
		warnings = nil
		_, err := session.All[string](ctx, s.Query(`SELECT v FROM `+table+` WHERE p = ?`, p).PageSize(10_000))
		return warnings, err
	}

	t.Run("unset keeps a value and null clears it", func(t *testing.T) {
		value := s.Query(`SELECT v FROM ` + table + ` WHERE p = 0`)
		fill(t, s, table, 0, 1, "kept")
		fill(t, s, table, 0, 1, session.Unset)
		must(t, s.Query(`UPDATE `+table+` SET v = ? WHERE p = 0 AND c = 0`, session.Unset).Exec(ctx))
		wantOne(t, value, "kept")
		fill(t, s, table, 0, 1, nil)
		wantOne[*string](t, value, nil)
	})
	t.Run("unset writes no tombstone", func(t *testing.T) {
		fill(t, s, table, 1, 1100, session.Unset)
		got, err := read(1)
		must(t, err)
		wantEqual(t, got, nil)
	})
	t.Run("a warning names the table", func(t *testing.T) {
		const key = 987654321
		fill(t, s, table, key, 1100, nil)
		got, err := read(key)
		must(t, err)
		if len(got) == 0 || got[0].Table != keyspace+"."+table || !strings.Contains(got[0].Message, "1100 tombstone") {
			t.Errorf("got warnings %q, want one of 1100 tombstones in %s", got, table)
		}
		if strings.Contains(fmt.Sprintf("%#v", got), fmt.Sprint(key)) {
			t.Errorf("a warning shows a bound value: %#v", got)
		}
	})
	t.Run("a failure names the table", func(t *testing.T) {
		fill(t, s, table, 3, 5100, nil)
		before := s.Stats()
		_, err := read(3)
		wantError(t, err, session.ErrTombstones, table)
		wantEqual(t, s.Stats().Retries, before.Retries)
	})
}
