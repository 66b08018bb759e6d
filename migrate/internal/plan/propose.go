package plan

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

const header = `# How the tables of a MySQL database become tables in Cassandra. It runs as it is, and you may edit it
# until the first sync. After that, only an "accept" may change.
#
# Under "columns", each line gives a MySQL column its type in Cassandra:
#   note: drop                                   leaves it behind
#   email: {type: text, name: mail}              renames it
#   at: {type: timestamp, accept: microseconds}  takes a type that loses something
#
# Under "into" are the tables that it feeds. Cassandra finds rows only by their key, so make one for each
# way in which your application looks them up:
#   partition_key: [customer_id]                 what a query must give
#   clustering: [placed_at desc, id]             the order of the rows within that
#   columns: [total]                             what it holds beside its key; the default is all
`

// proposer writes a plan file.
type proposer struct {
	source.Findings
	db     *source.DB
	tables []*source.Table
	out    strings.Builder
	taken  map[string]bool // names of tables in Cassandra
}

// Propose writes a plan for the whole database, and says what the user should know of it.
// Its problems are those that the plan, as it is written, would be refused for.
func Propose(ctx context.Context, db *source.DB) ([]byte, source.Findings, error) {
	findings, err := db.Check(ctx)
	if err != nil {
		return nil, findings, err
	}
	tables, err := db.Tables(ctx)
	if err != nil {
		return nil, findings, err
	}
	p := proposer{Findings: findings, db: db, tables: tables, taken: make(map[string]bool)}
	fmt.Fprintf(&p.out, "%s\nformat: 1\ndatabase: %s\n\ntables:\n", header, scalar(db.Name))
	names := make([]string, len(tables))
	for i, t := range tables { // before any lookup table can take one
		names[i] = p.freeName(t.Name)
	}
	for i, t := range tables {
		if err := p.table(ctx, t, names[i]); err != nil {
			return nil, p.Findings, fmt.Errorf("table %s: %w", t.Name, err)
		}
	}

	text := []byte(strings.TrimRight(p.out.String(), "\n") + "\n")
	file, err := Parse(text)
	if err == nil {
		_, err = file.Bind(tables)
	}
	if !slices.ContainsFunc(tables, func(t *source.Table) bool { return whyImmovable(t) == "" }) {
		p.Problemf("database %s has no table that can be moved: check the DSN, the grants and the warnings", db.Name)
	} else if err != nil {
		p.Problems = append(p.Problems, strings.Split(strings.TrimPrefix(err.Error(), ErrBadPlan.Error()+": "), "\n")...)
	}
	return text, p.Findings, nil
}

func (p *proposer) line(indent int, format string, args ...any) {
	fmt.Fprintf(&p.out, "%s%s\n", strings.Repeat("  ", indent), fmt.Sprintf(format, args...))
}

// warn puts a warning in the file too, where it applies.
func (p *proposer) warn(indent int, format string, args ...any) {
	p.Warnf(format, args...)
	text := "Warning: " + comment(p.Warnings[len(p.Warnings)-1]) + "."
	for _, part := range wrapped.FindAllString(text, -1) {
		p.line(indent, "# %s", strings.TrimSpace(part))
	}
}

func (p *proposer) table(ctx context.Context, t *source.Table, name string) error {
	defer p.line(0, "")
	if why := whyImmovable(t); why != "" {
		p.warn(1, "table %s is left out, and will be neither moved nor fenced. It %s, and write the plan again", t.Name, why)
		return nil
	}
	odd, err := oddValues(ctx, p.db, t)
	if err != nil {
		return err
	}
	p.warnOfTable(t)
	p.line(1, "%s:", scalar(t.Name))
	p.steadyKeys(t)
	p.line(2, "columns:")
	for _, c := range t.Columns {
		cqlType, note := p.typeFor(t, c, odd[c])
		p.line(3, "%-32s # %s", scalar(c.Name)+": "+cqlType, comment(strings.TrimSuffix(c.FullType+". "+note, ". ")))
	}
	p.line(2, "into:")
	return p.targets(ctx, t, name)
}

func (p *proposer) warnOfTable(t *source.Table) {
	if t.Engine != "InnoDB" {
		p.warn(1, "table %s uses %s, which cannot undo a statement that the cut-over interrupts: convert it to InnoDB", t.Name, t.Engine)
	}
	for _, c := range t.Columns {
		if c.AutoIncrement {
			p.warn(1, "%s.%s is AUTO_INCREMENT, and Cassandra makes no ids: after the cut-over the application must make them", t.Name, c.Name)
		}
	}
	for _, key := range t.ForeignKeys {
		switch {
		case key.Cascades() && key.Parent == t.Name:
			p.warn(1, "deletes cascade within %s, by %s. One that happens during the copy can leave rows behind, which verify --repair removes. "+
				"After the cut-over the application must delete them", t.Name, key.Name)
		case key.Cascades():
			p.warn(1, "deletes cascade from %s to %s, by %s. Sync follows that, but after the cut-over the application must delete those rows",
				key.Parent, t.Name, key.Name)
		default:
			p.warn(1, "Cassandra will not check that %s(%s) refers to a row of %s", t.Name, source.Names(key.Columns), key.Parent)
		}
	}
}

// steadyKeys accepts ON UPDATE CASCADE and its like where the parent's key is an AUTO_INCREMENT, which hardly ever
// changes. Of any other key, the user must say so.
func (p *proposer) steadyKeys(t *source.Table) {
	var names []string
	for _, key := range t.ForeignKeys {
		parent := findNamed(p.tables, key.Parent, func(t *source.Table) string { return t.Name })
		if !acts(key.OnUpdate) || parent == nil || len(key.ParentColumns) != 1 {
			continue
		}
		if c := parent.Column(key.ParentColumns[0]); c != nil && c.AutoIncrement {
			p.warn(2, "%s of %s is ON UPDATE %s, which the log does not show, so sync stops if %s.%s is ever changed", key.Name, t.Name, key.OnUpdate, parent.Name, c.Name)
			names = append(names, scalar(key.Name))
		}
	}
	if len(names) > 0 {
		p.line(2, "parent_key_never_changes: [%s]", strings.Join(names, ", "))
	}
}

// typeFor chooses a type that loses nothing, and says what the user should know of it.
func (p *proposer) typeFor(t *source.Table, c *source.Column, odd bool) (cqlType, note string) {
	cqlType = optionsFor(c)[0].cqlType
	switch {
	case c.Virtual:
		p.warn(3, "%s.%s is virtual, so it is left behind: the application must compute it", t.Name, c.Name)
		return "drop", ""
	case odd && c.Kind == source.Text:
		p.warn(3, "%s.%s holds bytes that stand for no character in Unicode, so it stays in %s, as a blob", t.Name, c.Name, c.Charset)
		return "blob", ""
	case odd || c.ZeroDefault:
		p.warn(3, "%s.%s holds zero dates, such as 0000-00-00, or has one for its default, so it becomes text. To make them null, write {type: %s, accept: %s}",
			t.Name, c.Name, cqlType, ZeroDates)
		return "text", ""
	case c.Kind == source.DateTime && cqlType == "bigint":
		note = "Microseconds since 1970; a timestamp would lose them. "
	case c.Kind == source.Time:
		note = "Microseconds"
	case c.Kind == source.Integer && cqlType == "varint":
		note = "If all are below 2^63: {type: bigint, accept: range}"
	case c.FullType == "tinyint(1)":
		note = "If all are 0 or 1: {type: boolean, accept: range}"
	case c.NeedsConversion():
		note = "From " + c.Charset + " to UTF-8"
	}
	if c.Type == "datetime" {
		note += "It has no time zone, so it keeps its digits, as a time in UTC"
	}
	return cqlType, note
}

var (
	plainScalar = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	notInName   = regexp.MustCompile(`[^a-z0-9_]`)
	wrapped     = regexp.MustCompile(`.{1,104}(\s|$)|\S+`)
)

func scalar(name string) string {
	if plainScalar.MatchString(name) {
		return name
	}
	return strconv.Quote(name)
}

func list(columns []*source.Column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = scalar(c.Name)
	}
	return "[" + strings.Join(names, ", ") + "]"
}

// comment keeps text from the schema on its line.
func comment(text string) string {
	return strings.Map(func(r rune) rune {
		if strconv.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}

// freeName returns a name like wanted that Cassandra allows, and that no other table has.
func (p *proposer) freeName(wanted string) string {
	base := notInName.ReplaceAllString(strings.ToLower(wanted), "_")
	for n, suffix := 2, ""; ; n, suffix = n+1, "_"+strconv.Itoa(n) {
		if name := base[:min(len(base), maxTableName-len(suffix))] + suffix; !p.taken[name] {
			p.taken[name] = true
			return name
		}
	}
}

func without(columns, others []*source.Column) []*source.Column {
	return slices.DeleteFunc(slices.Clone(columns), func(c *source.Column) bool { return slices.Contains(others, c) })
}
