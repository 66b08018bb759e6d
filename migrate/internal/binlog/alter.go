package binlog

import (
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

// The schema is compared as it is now, and not as it was at that place in the log. That misses a change that has
// been undone since, as when a column is dropped and added again, and one that cuts values short. So the clauses
// of an ALTER TABLE are looked at too.

// clause is the words of one part of an ALTER TABLE that are yet to be read.
type clause []string

// skip passes over each of the keywords that comes next, and reports whether there was one.
func (c *clause) skip(keywords ...string) (found bool) {
	for _, keyword := range keywords {
		if len(*c) > 0 && strings.EqualFold((*c)[0], keyword) {
			*c, found = (*c)[1:], true
		}
	}
	return found
}

func (c *clause) name() (name string) {
	if len(*c) > 0 {
		name, *c = unquote((*c)[0]), (*c)[1:]
	}
	return name
}

func (c clause) has(keyword string) bool {
	return slices.ContainsFunc(c, func(w string) bool { return strings.EqualFold(w, keyword) })
}

// clausesOf splits words at their commas, and makes one word of what is in brackets.
func clausesOf(words []string) []clause {
	clauses, depth, opened := []clause{nil}, 0, 0
	for i, w := range words {
		last := &clauses[len(clauses)-1]
		switch {
		case w == "(":
			if depth++; depth == 1 {
				opened = i
			}
		case w == ")" && depth > 0:
			if depth--; depth == 0 {
				*last = append(*last, strings.Join(words[opened:i+1], ""))
			}
		case depth > 0:
		case w == ",":
			clauses = append(clauses, nil)
		case w != "*" && w != "/" && w != ";": // the end of a comment that MySQL runs, or of the statement
			*last = append(*last, w)
		}
	}
	return clauses
}

// columnFault says what an ALTER TABLE did to the values or the places of a planned table's columns, if anything.
func (s statement) columnFault(words []string, planned lookup) string {
	rest := clause(words)
	if rest.skip("ALTER", "ONLINE", "IGNORE"); !rest.skip("TABLE") {
		return ""
	}
	rest.skip("IF", "EXISTS")
	database, name := "", rest.name()
	if rest.skip(".") {
		database, name = name, rest.name()
	}
	t := planned(database, name)
	if t == nil {
		return ""
	}
	if rest.skip("NOWAIT"); rest.skip("WAIT") {
		rest.name()
	}
	for _, c := range clausesOf(rest) {
		if what := s.clauseFault(t, c); what != "" {
			return "a schema change " + what + " of table " + t.Name + ", which sync cannot follow"
		}
	}
	return ""
}

func (s statement) clauseFault(t *source.Table, c clause) string {
	verb := strings.ToUpper(c.name())
	if verb == "CONVERT" && !s.strict {
		return "converted, outside strict mode, the text"
	}
	if !slices.Contains([]string{"ADD", "DROP", "RENAME", "CHANGE", "MODIFY"}, verb) || c.skip("INDEX", "KEY", "PRIMARY", "FOREIGN", "CONSTRAINT", "CHECK", "PARTITION") {
		return ""
	}
	c.skip("COLUMN", "IF", "NOT", "EXISTS")
	name := c.name()
	column := t.Column(name)
	switch {
	case verb == "ADD" && c.moves(t, len(t.Columns)), column == nil && verb != "DROP" && c.moves(t, len(t.Columns)):
		return "put the new column " + name + " among the others"
	case verb == "ADD" || column == nil:
		return ""
	case verb == "DROP":
		return "dropped column " + column.Name
	case verb == "RENAME" || verb == "CHANGE":
		if c.skip("TO"); !strings.EqualFold(c.name(), column.Name) {
			return "renamed column " + column.Name
		}
	}
	switch {
	case verb == "RENAME":
		return ""
	case c.moves(t, column.Position):
		return "moved column " + column.Name
	case !c.keepsType(column):
		return "changed the type of column " + column.Name
	case column.Used && (!s.strict || c.has("AS")): // outside strict mode, MySQL cuts what no longer fits
		return "may have rewritten the values in column " + column.Name
	default:
		return ""
	}
}

// moves reports whether c puts a column in another place than the given one.
func (c clause) moves(t *source.Table, position int) bool {
	if n := len(c); n >= 2 && strings.EqualFold(c[n-2], "AFTER") {
		before := t.Column(unquote(c[n-1]))
		return before != nil && before.Position != position-1
	}
	return len(c) > 0 && strings.EqualFold(c[len(c)-1], "FIRST") && position != 0
}

// keepsType reports whether c, which begins with a type, leaves every value of the column as it is. In doubt it does not.
func (c clause) keepsType(column *source.Column) bool {
	name := strings.ToLower(c.name())
	synonym := map[string]string{"integer": "int", "bool": "tinyint", "boolean": "tinyint", "numeric": "decimal", "dec": "decimal", "json": "longtext"}[name]
	if name != column.Type && synonym != column.Type {
		return false
	}
	switch column.Kind {
	case source.Integer:
		return column.Unsigned == (c.has("UNSIGNED") || c.has("ZEROFILL"))
	case source.Enum, source.Set: // the log has the labels' numbers
		return false
	case source.Text:
		return true
	default:
		var size string
		if len(c) > 0 && c[0][0] == '(' && c[0] != "(0)" {
			size = c[0]
		}
		had, _, _ := strings.Cut(column.FullType, " ")
		return column.Type == "varbinary" || had == column.Type+size
	}
}
