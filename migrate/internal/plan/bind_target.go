package plan

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

const maxTableName = 48

var (
	tableName = regexp.MustCompile(`^[a-z0-9_]{1,48}$`)
	direction = regexp.MustCompile(`(?i)\s+(asc|desc)$`)
)

func (b *binder) bindTarget(t *Table, e *targetEntry) {
	line, before := e.name.Line, len(b.mistakes)
	target := &Target{Name: strings.ToLower(e.name.Text), Partition: len(e.partition)}
	switch other, taken := b.targets[target.Name]; {
	case !tableName.MatchString(target.Name) || strings.HasPrefix(target.Name, control.Prefix):
		b.add(line, "%q cannot name a table in Cassandra: use up to %d letters, digits and underscores, and do not begin with %s",
			e.name.Text, maxTableName, control.Prefix)
	case taken:
		b.add(line, "line %d also makes a table %s: rename one", other, target.Name)
	case len(e.partition) == 0:
		b.add(line, "table %s needs a partition_key, such as [%s]", target.Name, t.Key().Columns[0].Name)
	}
	b.targets[target.Name] = line

	for _, w := range e.partition {
		b.addToKey(t, target, w)
	}
	for _, w := range e.clustering {
		suffix := direction.FindString(w.Text)
		if t.Column(w.Text) != nil { // the name itself ends so
			suffix = ""
		}
		b.addToKey(t, target, word{strings.TrimSuffix(w.Text, suffix), w.Line})
		target.Descending = append(target.Descending, strings.EqualFold(strings.TrimSpace(suffix), "desc"))
	}
	var listed []*Column
	for _, w := range e.columns {
		listed = append(listed, b.mapped(t, w))
	}
	if len(b.mistakes) > before {
		return
	}
	for _, c := range t.Mapped {
		if (e.allColumns || slices.Contains(listed, c)) && !slices.Contains(target.Columns, c) {
			target.Columns = append(target.Columns, c)
		}
	}
	if target.Unique = uniqueWithin(t.Table, Sources(target.Key())); target.Unique == nil {
		b.add(line, "two rows of %s can have one key in %s, and one would overwrite the other: add the rest of (%s) to its clustering",
			t.Name, target.Name, source.Names(t.Key().Columns))
	}
	t.Targets = append(t.Targets, target)
}

func (b *binder) addToKey(t *Table, target *Target, w word) {
	switch c := b.mapped(t, w); {
	case c == nil:
	case slices.Contains(target.Columns, c):
		b.add(w.Line, "column %s is in the key twice: remove one", w.Text)
	case c.Source.Kind == source.JSON:
		b.add(w.Line, "column %s is JSON, whose text can be spelt in several ways, so it cannot be in a key", w.Text)
	case c.Type == "timestamp" && c.Source.Digits > 3, c.Type == "double" && c.Source.Kind == source.Decimal:
		b.add(w.Line, "as %s, two values of %s can become one, so it cannot be in a key: use %s", c.Type, w.Text, optionsFor(c.Source)[0].cqlType)
	default:
		target.Columns = append(target.Columns, c)
	}
}

// mapped finds a column by its name in Cassandra, or else by that in MySQL.
func (b *binder) mapped(t *Table, w word) *Column {
	if c := findNamed(t.Mapped, w.Text, func(c *Column) string { return c.Name }); c != nil {
		return c
	}
	c := findNamed(t.Mapped, w.Text, func(c *Column) string { return c.Source.Name })
	if c == nil {
		b.add(w.Line, "%s is not among the columns of %s that move: those are %s", w.Text, t.Name, source.Names(Sources(t.Mapped)))
	}
	return c
}

// uniqueWithin returns the columns of a unique key that lies within key, or nil.
func uniqueWithin(t *source.Table, key []*source.Column) []*source.Column {
	for _, index := range t.Indexes {
		if index.Unique && !index.Special && !slices.ContainsFunc(index.Columns, func(c *source.Column) bool { return !slices.Contains(key, c) }) {
			return index.Columns
		}
	}
	return nil
}
