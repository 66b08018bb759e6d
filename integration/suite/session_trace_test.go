package suite

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/session"
)

func TestWhatTheServerTellsOfAQuery(t *testing.T) {
	r := use(t, oneDC)
	ctx, cfg := t.Context(), r.calmConfig(t)
	var warnings []session.Warning
	cfg.OnWarning = func(_ context.Context, w session.Warning) { warnings = append(warnings, w) }
	cfg.Driver = func(c *gocql.ClusterConfig) { c.Compressor = gocql.SnappyCompressor{} } // the harder case for a batch's warning
	s := open(t, cfg)
	posts := r.table(t, `author text, at int, body text, PRIMARY KEY (author, at)`)
	insert := `INSERT INTO ` + posts + ` (author, at, body) VALUES (?, ?, ?)`

	t.Run("schema agreement", func(t *testing.T) {
		began := time.Now()
		must(t, s.AwaitSchemaAgreement(ctx))
		t.Logf("agreement took %v", time.Since(began))
		for at, author := range []string{"ada", "bob", "ada", "bob"} {
			must(t, s.Query(insert, author, at, author).Consistency(session.AllReplicas).Exec(ctx))
		}
	})

	sorted := s.Query(`SELECT at FROM `+posts+` WHERE author IN ? ORDER BY at DESC`, []string{"ada", "bob"})
	t.Run("unpaged", func(t *testing.T) {
		wantError(t, sorted.Exec(ctx), session.ErrInvalidQuery, "PageSize(session.Unpaged)")
		got, err := session.All[int](ctx, sorted.PageSize(session.Unpaged))
		if err != nil || !slices.Equal(got, []int{3, 2, 1, 0}) {
			t.Errorf("got %v, %v", got, err)
		}
	})

	t.Run("tracing", func(t *testing.T) {
		var ids []gocql.UUID
		keep := func(id gocql.UUID) { ids = append(ids, id) }
		// It is new to every node, so its prepare is traced too.
		must(t, s.Query(`SELECT body FROM `+posts+` WHERE author = ?`, "ada").Consistency(session.AllReplicas).Trace(keep).Exec(ctx))
		wantError(t, sorted.Trace(keep).Exec(ctx), session.ErrInvalidQuery)
		if len(ids) != 2 {
			t.Fatalf("got the ids %v, want one for the read and one for the refusal", ids)
		}
		began := time.Now()
		trace, err := s.ReadTrace(ctx, ids[0])
		must(t, err)
		sources := map[string]bool{}
		for _, event := range trace.Events {
			sources[event.Source] = true
		}
		t.Logf("read %d events from %d nodes in %v; the query took %v", len(trace.Events), len(sources), time.Since(began), trace.Duration)
		if len(sources) < 2 || !sources[trace.Coordinator] || trace.Duration <= 0 || time.Since(trace.Began).Abs() > time.Minute {
			t.Errorf("this is not the trace of a read from every replica: %+v", trace)
		}
		_, err = s.ReadTrace(ctx, ids[1])
		must(t, err)
	})

	t.Run("column types", func(t *testing.T) {
		want := []string{
			"ascii", "bigint", "blob", "boolean", "date", "decimal", "double", "duration", "float", "inet", "int", "smallint", "text",
			"time", "timestamp", "timeuuid", "tinyint", "uuid", "varint", "list<int>", "set<text>", "map<text, int>", "tuple<int, text>",
		}
		if version, err := session.One[string](ctx, s.Query(`SELECT release_version FROM system.local`)); err != nil || version >= "5" {
			want = append(want, "vector<float, 3>", "vector<bigint, 2>")
		}
		var names, columns []string
		for i, typ := range want {
			names = append(names, "c"+strings.Repeat("x", i))
			columns = append(columns, names[i]+" "+typ)
		}
		table := r.table(t, `k int PRIMARY KEY, `+strings.Join(columns, ", "))
		rows, err := s.Query(`SELECT ` + strings.Join(names, ", ") + ` FROM ` + table).Rows(ctx)
		must(t, err)
		defer rows.Close()
		if got := rows.ColumnTypes(); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})

	t.Run("a large batch", func(t *testing.T) {
		warnings = nil
		body := strings.Repeat("x", 4<<10)
		must(t, s.Batch(session.UnloggedBatch, s.Query(insert, "cy", 1, body), s.Query(insert, "di", 1, body)).Exec(ctx))
		if len(warnings) != 1 || !strings.Contains(warnings[0].Message, "exceeding specified threshold") {
			t.Errorf("got the warnings %q", warnings)
		}
	})
}
