package suite

import (
	"fmt"
	"testing"

	"github.com/cqlguard/cqlguard/bulk"
	"github.com/cqlguard/cqlguard/session"
)

func TestBulkScanOutlivesANode(t *testing.T) {
	const rows, perPartition = 3000, 30
	r := use(t, oneDC)
	ctx, s := t.Context(), open(t, r.calmConfig(t))
	table := r.table(t, `"Zone" int, area text, n int, v int, PRIMARY KEY (("Zone", area), n)`)
	insert := fmt.Sprintf(`INSERT INTO %s ("Zone", area, n, v) VALUES (?, 'a', ?, ?)`, table)
	must(t, bulk.Exec(ctx, func(yield func(session.Query) bool) {
		for n := range rows {
			// The second write to a row must win, though both are in flight together.
			if n%10 == 0 && !yield(s.Query(insert, n/perPartition, n, -1)) || !yield(s.Query(insert, n/perPartition, n, n)) {
				return
			}
		}
	}))

	seen, total := make(map[int]int), 0
	for part := range 2 {
		// Pages end inside partitions, so other nodes must go on from the dead one's paging state.
		cfg := bulk.ScanConfig{Table: table, Columns: []string{"n", "v"}, PageSize: 20, Part: part, Parts: 2}
		for row, err := range bulk.Scan[struct{ N, V int }](ctx, s, cfg) {
			must(t, err)
			if row.V != row.N {
				t.Errorf("row %d holds %d", row.N, row.V)
			}
			seen[row.N]++
			if total++; total == rows/4 {
				r.Nodes()[1].Kill()
			}
		}
	}
	if total != rows || len(seen) != rows {
		t.Errorf("%d rows came, of which %d were distinct, want %d", total, len(seen), rows)
	}
}
