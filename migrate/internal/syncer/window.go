package syncer

import (
	"slices"

	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
	"github.com/cqlguard/cqlguard/migrate/internal/target"
)

// maxWindow bounds the keys that a window holds. Past it the chunk is read again.
const maxWindow = 20_000

// window holds what changed in a table between the two marks of a chunk. The chunk was read at
// some moment in there, so a row that did not change is known to be right at the second mark. For
// one that did, the log has the whole row. The idea is from the paper on Netflix's DBLog.
type window struct {
	table *plan.Table

	rows     map[string]bool
	parents  map[target.Parent]bool // that were deleted, and took their children with them
	overflow bool
}

func newWindow(t *plan.Table) *window {
	return &window{table: t, rows: make(map[string]bool), parents: make(map[target.Parent]bool)}
}

// add runs note if the window is open on t, and has room.
func (w *window) add(t *plan.Table, note func()) {
	if w == nil || w.table != t {
		return
	}
	if w.overflow = len(w.rows)+len(w.parents) >= maxWindow; !w.overflow {
		note()
	}
}

func (w *window) noteRow(t *plan.Table, row source.Row) {
	if row != nil {
		w.add(t, func() { w.rows[target.Identity(t, row)] = true })
	}
}

func (w *window) noteParent(c *plan.Cascade, parent target.Parent) {
	w.add(c.Child, func() { w.parents[parent] = true })
}

func (w *window) changed(row source.Row) bool {
	return len(w.rows) > 0 && w.rows[target.Identity(w.table, row)] || len(w.parents) > 0 && slices.ContainsFunc(w.table.Parents, func(c *plan.Cascade) bool {
		parent, has := target.ParentOf(c, row)
		return has && w.parents[parent]
	})
}
