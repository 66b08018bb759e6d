package target

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
	"github.com/cqlguard/cqlguard/session"
)

// MySQL does not log the rows that ON DELETE CASCADE removes, so the move keeps a table of
// each parent's children. An entry holds the columns that it takes to delete the child from
// every table, or is empty if the child has gone.
//
// Entries are added and never changed, and a cascade reads only those from before its own place
// in the log. So it finds the same rows on a replay, whatever else was written before the crash.

const childrenPrefix = control.Prefix + "children_"

// childrenTable differs for each move, so that none reads the entries of an earlier one.
func childrenTable(id int64) string { return fmt.Sprintf("%s%x", childrenPrefix, id) }

// CreateChildren makes the table of children, if the plan has cascades.
func (k *Keyspace) CreateChildren(ctx context.Context) error {
	if !slices.ContainsFunc(k.plan.Tables, func(t *plan.Table) bool { return len(t.Parents) > 0 }) {
		return nil
	}
	return k.Session.Query("CREATE TABLE IF NOT EXISTS " + k.children + " (cascade int, parent blob, child blob, at bigint, keys blob, " +
		"PRIMARY KEY ((cascade, parent), child, at)) WITH CLUSTERING ORDER BY (child ASC, at DESC)").Idempotent(true).Exec(ctx)
}

// DropChildren removes the table of children of a move that has ended.
func DropChildren(ctx context.Context, s *session.Session, id int64) error {
	return s.Query("DROP TABLE IF EXISTS " + childrenTable(id)).Idempotent(true).Exec(ctx)
}

// ChildrenTables lists the tables of children in the session's keyspace, of whatever move.
func ChildrenTables(ctx context.Context, s *session.Session) ([]string, error) {
	query := s.Query("SELECT table_name FROM system_schema.tables WHERE keyspace_name = ?", s.Keyspace())
	names, err := session.All[string](ctx, query.Consistency(session.LocalOne))
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, childrenPrefix) }), err
}

// Parent identifies a parent row within a cascade.
type Parent struct {
	Cascade int
	Key     string
}

// ParentOf returns the parent that a child row refers to, if it refers to one.
func ParentOf(c *plan.Cascade, child source.Row) (Parent, bool) {
	return parentKey(c, child, c.ChildColumns)
}

func parentKey(c *plan.Cascade, row source.Row, columns []*source.Column) (Parent, bool) {
	if row == nil {
		return Parent{}, false
	}
	values := row.Of(columns)
	for i, v := range values {
		if !v.Valid {
			return Parent{}, false
		}
		// A child may spell its parent's key in another case. What else a collation ignores is left to verify.
		if columns[i].FoldsCase() {
			values[i].String = strings.Map(lowerASCII, v.String)
		}
	}
	return Parent{c.ID, values.Encode()}, true
}

func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}

// Identity tells row from the other rows of t.
func Identity(t *plan.Table, row source.Row) string { return row.Of(t.Key().Columns).Encode() }

// keysOf returns row with only the columns that deleting it takes.
func keysOf(t *plan.Table, row source.Row) string {
	keys := make(source.Row, len(row))
	keep := func(columns []*source.Column) {
		for _, c := range columns {
			keys[c.Position] = row[c.Position]
		}
	}
	keep(t.Key().Columns)
	for _, target := range t.Targets {
		keep(plan.Sources(target.Key()))
	}
	for _, c := range t.Parents {
		keep(c.ChildColumns)
	}
	for _, c := range t.Children {
		keep(c.ParentColumns)
	}
	return keys.Encode()
}

// AddChildren appends the entries for c to the table of children.
func (k *Keyspace) AddChildren(w *Writes, c *Change) {
	t := c.Table
	if len(t.Parents) == 0 {
		return
	}
	var keys string
	if c.After != nil {
		if keys = keysOf(t, c.After); c.Before != nil && !c.Uncopied && keys == keysOf(t, c.Before) {
			return
		}
	}
	add := func(parent Parent, child source.Row, keys string) {
		w.Children = append(w.Children, k.write(c.At, "INSERT INTO "+k.children+" (cascade, parent, child, at, keys) VALUES (?, ?, ?, ?, ?)",
			parent.Cascade, parent.Key, Identity(t, child), c.At, keys))
	}
	for _, cascade := range t.Parents {
		old, had := ParentOf(cascade, c.Before)
		now, has := ParentOf(cascade, c.After)
		if had && (!has || old != now || Identity(t, c.Before) != Identity(t, c.After)) {
			add(old, c.Before, "")
		}
		if has {
			add(now, c.After, keys)
		}
	}
}
