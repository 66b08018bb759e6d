package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

// binder checks a file against a schema.
type binder struct {
	mistakes
	plan    Plan
	entries map[*Table]*tableEntry
	targets map[string]int // the line of each table in Cassandra
}

// Bind checks f against the tables of its database, which the plan takes over.
func (f *File) Bind(tables []*source.Table) (*Plan, error) {
	b := binder{entries: make(map[*Table]*tableEntry), targets: make(map[string]int)}
	for i := range f.tables {
		entry := &f.tables[i]
		switch t := findNamed(tables, entry.name.Text, func(t *source.Table) string { return t.Name }); {
		case t == nil:
			b.add(entry.name.Line, "database %s has no table %s, or the account may not see it", f.Database.Text, entry.name.Text)
		case slices.ContainsFunc(b.plan.Tables, func(other *Table) bool { return other.Table == t }):
			b.add(entry.name.Line, "table %s is listed twice: remove one", t.Name)
		case whyImmovable(t) != "":
			b.add(entry.name.Line, "table %s %s, or remove it from the plan", t.Name, whyImmovable(t))
		default:
			b.bindTable(&Table{Table: t}, entry)
		}
	}
	slices.SortFunc(b.plan.Tables, func(x, y *Table) int { return strings.Compare(x.Name, y.Name) })
	b.bindForeignKeys()
	for _, t := range tables {
		if !slices.ContainsFunc(b.plan.Tables, func(planned *Table) bool { return planned.Table == t }) {
			b.plan.LeftOut = append(b.plan.LeftOut, t.Name)
		}
	}
	return &b.plan, b.err()
}

// whyImmovable gives the cause and the cure, or is empty.
func whyImmovable(t *source.Table) string {
	switch {
	case t.Key() == nil:
		return "has no primary key, nor a unique key without NULL, so its rows cannot be told apart: add one in MySQL"
	case t.Versioned:
		return "is system-versioned, so the log mixes its history with its rows: drop the versioning"
	case slices.ContainsFunc(t.Columns, func(c *source.Column) bool { return c.Kind == source.Unknown }):
		c := t.Columns[slices.IndexFunc(t.Columns, func(c *source.Column) bool { return c.Kind == source.Unknown })]
		if c.Labels != nil {
			return "has the column " + c.Name + ", whose labels can be read only through a temporary table: GRANT CREATE TEMPORARY TABLES to the account"
		}
		return "has the column " + c.Name + " of type " + c.FullType + ", which cannot be read from the log: change its type in MySQL"
	default:
		return ""
	}
}

func (b *binder) bindTable(t *Table, entry *tableEntry) {
	b.plan.Tables, b.entries[t] = append(b.plan.Tables, t), entry
	before := len(b.mistakes)
	lines := b.bindColumns(t, entry)
	if len(b.mistakes) > before {
		return // the keys would only repeat those mistakes
	}
	for _, c := range slices.Concat(Sources(t.Mapped), t.Key().Columns) {
		c.Used = true
	}
	for i := range entry.into {
		b.bindTarget(t, &entry.into[i])
	}
	if len(b.mistakes) > before {
		return
	}

	if !chooseMains(t) {
		b.add(entry.name.Line, "table %s needs a table under \"into\" whose key has no column that may be NULL, or rows would be lost", t.Name)
		return
	}
	for _, c := range t.Mapped {
		if !t.inMain(c) {
			b.add(lines[c.Source], "column %s is in no table that takes every row: add it to one, or write \"%[1]s: drop\"", c.Source.Name)
		}
	}
}

// chooseMains marks enough tables as Main to hold every column, whatever their order in the file, and reports whether
// there is any. It prefers the largest, and then those with MySQL's own key, which is the least likely to be empty.
func chooseMains(t *Table) (found bool) {
	otherKey := func(target *Target) int {
		if slices.Equal(Sources(target.Key()), t.Key().Columns) {
			return 0
		}
		return 1
	}
	slices.SortFunc(t.Targets, func(x, y *Target) int {
		return cmp.Or(len(y.Columns)-len(x.Columns), otherKey(x)-otherKey(y), strings.Compare(x.Name, y.Name))
	})
	for _, target := range t.Targets {
		complete := !slices.ContainsFunc(target.Key(), func(c *Column) bool { return c.Source.Nullable })
		target.Main = complete && slices.ContainsFunc(target.Columns, func(c *Column) bool { return !t.inMain(c) })
		found = found || target.Main
	}
	return found
}

func (t *Table) inMain(c *Column) bool {
	return slices.ContainsFunc(t.Targets, func(target *Target) bool { return target.Main && slices.Contains(target.Columns, c) })
}

func (b *binder) bindColumns(t *Table, entry *tableEntry) (lines map[*source.Column]int) {
	lines = make(map[*source.Column]int)
	for _, e := range entry.columns {
		switch c, line := t.Column(e.source.Text), e.source.Line; {
		case c == nil:
			b.add(line, "table %s has no column %s: its columns are %s", t.Name, e.source.Text, source.Names(t.Columns))
		case lines[c] != 0:
			b.add(line, "column %s is also on line %d: remove one", c.Name, lines[c])
		case strings.EqualFold(e.cqlType.Text, "drop"):
			lines[c] = line
		default:
			lines[c] = line
			b.bindColumn(t, c, &e)
		}
	}
	for _, c := range t.Columns {
		if lines[c] == 0 {
			b.add(entry.name.Line, "column %s of table %s is not in the plan: add \"%[1]s: %[3]s\" under columns, or \"%[1]s: drop\" to leave it behind",
				c.Name, t.Name, optionsFor(c)[0].cqlType)
		}
	}
	slices.SortFunc(t.Mapped, func(x, y *Column) int { return x.Source.Position - y.Source.Position })
	return lines
}

func (b *binder) bindColumn(t *Table, from *source.Column, e *columnEntry) {
	line := e.source.Line
	c := &Column{Source: from, Name: strings.ToLower(cmp.Or(e.name.Text, from.Name)), Type: strings.ToLower(strings.ReplaceAll(e.cqlType.Text, " ", ""))}
	if c.Type == "varchar" {
		c.Type = "text"
	}
	for _, w := range e.accept {
		if loss := Loss(strings.ToLower(w.Text)); loss.meaning() != "" {
			c.Accepted = append(c.Accepted, loss)
		} else {
			b.add(w.Line, "%q is nothing to accept: use %s, %s, %s or %s", w.Text, Range, Precision, Microseconds, ZeroDates)
		}
	}
	options := optionsFor(from)
	switch i := slices.IndexFunc(options, func(o option) bool { return o.cqlType == c.Type }); {
	case from.Virtual:
		b.add(line, "column %s is virtual, and the log may not have its values: write \"%[1]s: drop\"", from.Name)
	case i < 0:
		var types []string
		for _, o := range options {
			types = append(types, o.cqlType)
		}
		b.add(line, "column %s is %s, which cannot become %q: use %s, or drop", from.Name, from.FullType, c.Type, strings.Join(types, ", "))
	case options[i].loss != "" && !slices.Contains(c.Accepted, options[i].loss):
		b.add(line, "column %s is %s, so as %s %s: use %s, or write {type: %[3]s, accept: %[6]s}",
			from.Name, from.FullType, c.Type, options[i].loss.meaning(), options[0].cqlType, options[i].loss)
	case slices.ContainsFunc(t.Mapped, func(other *Column) bool { return other.Name == c.Name }):
		b.add(line, "two columns would be named %s: rename one", c.Name)
	}
	from.Raw = from.Kind == source.Text && c.Type == "blob"
	t.Mapped = append(t.Mapped, c)
}
