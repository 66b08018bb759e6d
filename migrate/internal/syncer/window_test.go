package syncer

import (
	"fmt"
	"testing"

	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
	"github.com/cqlguard/cqlguard/migrate/internal/target"
)

// family has two tables of an id and the id of a parent. Deletes cascade from the first to the second.
func family() (parents, children *plan.Table) {
	table := func(index int) *plan.Table {
		columns := []*source.Column{{Name: "id"}, {Name: "parent", Position: 1}}
		return &plan.Table{Index: index, Table: &source.Table{Columns: columns, Indexes: []source.Index{{Unique: true, Columns: columns[:1]}}}}
	}
	parents, children = table(0), table(1)
	cascade := []*plan.Cascade{{Parent: parents, Child: children, ParentColumns: parents.Columns[:1], ChildColumns: children.Columns[1:]}}
	parents.Children, children.Parents = cascade, cascade
	return parents, children
}

// rowOf has NULL for a parent of 0.
func rowOf(id, parent int) source.Row {
	return source.Row{{String: fmt.Sprint(id), Valid: true}, {String: fmt.Sprint(parent), Valid: parent != 0}}
}

func TestWindowKnowsWhatChanged(t *testing.T) {
	parents, children := family()
	w := newWindow(children)
	w.noteRow(children, rowOf(1, 10))
	w.noteRow(parents, rowOf(2, 0))
	deleted, _ := target.ParentOf(children.Parents[0], rowOf(0, 30))
	w.noteParent(children.Parents[0], deleted)
	for _, c := range []struct {
		name string
		row  source.Row
		want bool
	}{
		{"a row that changed, as it was before", rowOf(1, 11), true},
		{"a row with the key of one in another table", rowOf(2, 10), false},
		{"a child of a deleted parent", rowOf(3, 30), true},
		{"a row with no parent", rowOf(30, 0), false},
	} {
		if got := w.changed(c.row); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}

func TestWindowIsBounded(t *testing.T) {
	_, children := family()
	w := newWindow(children)
	for id := range maxWindow {
		w.noteRow(children, rowOf(id, 0))
	}
	if w.overflow {
		t.Fatal("it overflowed with room for every key")
	}
	w.noteRow(children, rowOf(maxWindow, 0))
	if w.noteRow(children, rowOf(0, 0)); !w.overflow || len(w.rows) > maxWindow {
		t.Errorf("it has %d keys, and overflow is %v", len(w.rows), w.overflow)
	}
}
