package plan

import (
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

// acts reports whether a foreign key's rule changes the child. The log does not show such changes.
func acts(rule string) bool { return rule != "RESTRICT" && rule != "NO ACTION" }

func (b *binder) bindForeignKeys() {
	cascades := 0
	for _, t := range b.plan.Tables {
		entry := b.entries[t]
		for _, w := range entry.unchanged {
			if !slices.ContainsFunc(t.ForeignKeys, func(k source.ForeignKey) bool { return strings.EqualFold(k.Name, w.Text) }) {
				b.add(w.Line, "table %s has no foreign key %s", t.Name, w.Text)
			}
		}
		// By their columns, so that the numbers outlast a change of their names.
		keys := slices.SortedFunc(slices.Values(t.ForeignKeys), func(x, y source.ForeignKey) int {
			return strings.Compare(source.Names(x.Columns)+" "+x.Parent, source.Names(y.Columns)+" "+y.Parent)
		})
		for _, key := range keys {
			if c := b.bindForeignKey(t, &key); c != nil {
				c.ID, cascades = cascades, cascades+1
				t.Parents, c.Parent.Children = append(t.Parents, c), append(c.Parent.Children, c)
			}
		}
	}
	b.orderParentsFirst()
}

// bindForeignKey returns the cascade that must be derived for key, if there is one.
func (b *binder) bindForeignKey(t *Table, key *source.ForeignKey) *Cascade {
	entry, parent := b.entries[t], b.plan.Table(key.Parent)
	matters := key.Cascades() || slices.ContainsFunc(key.Columns, func(c *source.Column) bool { return c.Used })
	if !matters || !acts(key.OnDelete) && !acts(key.OnUpdate) {
		return nil
	}
	refuse := func(why string, args ...any) *Cascade {
		b.add(entry.name.Line, "foreign key %s of table %s "+why, append([]any{key.Name, t.Name}, args...)...)
		return nil
	}
	switch {
	case acts(key.OnDelete) && !key.Cascades():
		return refuse("is ON DELETE %s, which changes rows without a trace in the log: make it RESTRICT or CASCADE in MySQL, or drop %s from the plan",
			key.OnDelete, source.Names(key.Columns))
	case parent == nil:
		return refuse("lets table %s change its rows, and that is not in the plan: add it, or make the key RESTRICT in MySQL", key.Parent)
	case acts(key.OnUpdate) && !slices.ContainsFunc(entry.unchanged, func(w word) bool { return strings.EqualFold(w.Text, key.Name) }):
		return refuse("is ON UPDATE %s, which changes rows without a trace in the log: make it RESTRICT in MySQL, or, if %s of %s never changes, "+
			"add \"parent_key_never_changes: [%s]\" to the table", key.OnUpdate, strings.Join(key.ParentColumns, ", "), parent.Name, key.Name)
	}
	c := &Cascade{Parent: parent, Child: t, ChildColumns: key.Columns}
	for _, name := range key.ParentColumns {
		column := parent.Column(name)
		if column == nil {
			return refuse("refers to a column %s that table %s lacks: correct it in MySQL", name, parent.Name)
		}
		c.ParentColumns = append(c.ParentColumns, column)
	}
	for _, column := range slices.Concat(c.ParentColumns, c.ChildColumns) {
		column.Used = true
	}
	if acts(key.OnUpdate) {
		parent.Fixed = append(parent.Fixed, c.ParentColumns...)
	}
	if !key.Cascades() {
		return nil
	}
	return c
}

// orderParentsFirst lets a cascade during the copy find every row on its way. In a cycle that cannot be had.
func (b *binder) orderParentsFirst() {
	var ordered []*Table
	seen := make(map[*Table]bool)
	var visit func(*Table)
	visit = func(t *Table) {
		if seen[t] {
			return
		}
		seen[t] = true
		for _, c := range t.Parents {
			visit(c.Parent)
		}
		t.Index, ordered = len(ordered), append(ordered, t)
	}
	for _, t := range b.plan.Tables {
		visit(t)
	}
	b.plan.Tables = ordered
}
