package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// MaxFileBytes is far above the plan of any real schema.
const MaxFileBytes = 16 << 20

const maxMistakes = 20

// ErrBadPlan is in the error for every mistake in a plan file.
var ErrBadPlan = errors.New("the plan cannot be used")

// File is a plan file as it was written.
type File struct {
	Database word
	tables   []tableEntry
}

// word is a name or a value, with its line.
type word struct {
	Text string
	Line int
}

type tableEntry struct {
	name      word
	columns   []columnEntry
	into      []targetEntry
	unchanged []word
}

type columnEntry struct {
	source, name, cqlType word
	accept                []word
}

type targetEntry struct {
	name                           word
	partition, clustering, columns []word
	allColumns                     bool
}

// mistakes gathers what is wrong with a file, so that one run reports it all.
type mistakes []word

func (m *mistakes) add(line int, format string, args ...any) {
	*m = append(*m, word{fmt.Sprintf(format, args...), line})
}

func (m mistakes) err() error {
	if len(m) == 0 {
		return nil
	}
	slices.SortStableFunc(m, func(a, b word) int { return cmp.Compare(a.Line, b.Line) })
	var lines []string
	for _, mistake := range m[:min(len(m), maxMistakes)] {
		lines = append(lines, fmt.Sprintf("line %d: %s", mistake.Line, mistake.Text))
	}
	if len(m) > maxMistakes {
		lines = append(lines, fmt.Sprintf("and %d more", len(m)-maxMistakes))
	}
	return fmt.Errorf("%w: %s", ErrBadPlan, strings.Join(lines, "\n"))
}

// Parse reads a plan file, in UTF-8 or UTF-16 and with any line ends. It does not look at a schema.
func Parse(data []byte) (*File, error) {
	if len(data) > MaxFileBytes {
		return nil, fmt.Errorf("%w: it is larger than %d MiB, so it is some other file", ErrBadPlan, MaxFileBytes>>20)
	}
	text, err := toUTF8(data)
	if err != nil {
		return nil, fmt.Errorf("%w: save it as UTF-8: %w", ErrBadPlan, err)
	}
	var p parser
	tops, err := documents(text)
	switch {
	case err != nil:
		return nil, mistakes{syntaxMistake(text, err)}.err()
	case len(tops) == 0:
		return nil, fmt.Errorf("%w: it is empty: write it with cqlguard mysql plan", ErrBadPlan)
	case len(tops) > 1:
		p.add(tops[1].Line, "a second YAML document begins here: keep one plan to a file")
	}
	f := p.file(tops[0])
	return f, p.err()
}

type parser struct{ mistakes }

func (p *parser) file(n *yaml.Node) *File {
	fields := p.fields(n, "format", "database", "tables")
	if format := fields["format"]; format == nil || format.Value != "1" {
		p.add(cmp.Or(format, n).Line, "a plan for this version of cqlguard has the line \"format: 1\"")
	}
	f := &File{Database: p.word(fields["database"])}
	if f.Database.Text == "" {
		p.add(cmp.Or(fields["database"], n).Line, "name the MySQL database, as in \"database: shop\"")
	}
	p.each(fields["tables"], func(name word, n *yaml.Node) { f.tables = append(f.tables, p.table(name, n)) })
	if len(f.tables) == 0 {
		p.add(cmp.Or(fields["tables"], n).Line, "list at least one table under \"tables\"")
	}
	return f
}

func (p *parser) table(name word, n *yaml.Node) tableEntry {
	fields := p.fields(n, "columns", "into", "parent_key_never_changes")
	t := tableEntry{name: name, unchanged: p.words(fields["parent_key_never_changes"])}
	p.each(fields["columns"], func(name word, n *yaml.Node) {
		c := columnEntry{source: name}
		if n.Kind == yaml.MappingNode {
			fields := p.fields(n, "type", "name", "accept")
			c.cqlType, c.name, c.accept = p.word(fields["type"]), p.word(fields["name"]), p.words(fields["accept"])
		} else {
			c.cqlType = p.word(n)
		}
		t.columns = append(t.columns, c)
	})
	p.each(fields["into"], func(name word, n *yaml.Node) {
		fields := p.fields(n, "partition_key", "clustering", "columns")
		target := targetEntry{name: name, partition: p.words(fields["partition_key"]), clustering: p.words(fields["clustering"])}
		if c := fields["columns"]; c == nil || c.Kind == yaml.ScalarNode && strings.EqualFold(c.Value, "all") {
			target.allColumns = true
		} else {
			target.columns = p.words(c)
		}
		t.into = append(t.into, target)
	})
	return t
}

func absent(n *yaml.Node) bool { return n == nil || n.Kind == yaml.ScalarNode && n.Value == "" }

// resolved follows an alias of a single value. One of a list or a mapping could make a small file stand for a huge plan.
func resolved(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode && n.Alias.Kind == yaml.ScalarNode {
		return n.Alias
	}
	return n
}

// each visits the entries of a mapping.
func (p *parser) each(n *yaml.Node, visit func(key word, value *yaml.Node)) {
	if absent(n) {
		return
	}
	if n.Kind != yaml.MappingNode {
		p.add(n.Line, "expected lines of the form \"name: value\" here: check the indentation and the colons")
		return
	}
	seen := make(map[string]int)
	for pair := range slices.Chunk(n.Content, 2) {
		key := p.word(pair[0])
		if line, again := seen[key.Text]; again {
			p.add(key.Line, "%s is also on line %d: remove one", key.Text, line)
			continue
		}
		seen[key.Text] = key.Line
		visit(key, resolved(pair[1]))
	}
}

func (p *parser) fields(n *yaml.Node, known ...string) map[string]*yaml.Node {
	fields := make(map[string]*yaml.Node)
	p.each(n, func(key word, value *yaml.Node) {
		switch name := strings.ToLower(key.Text); {
		case !slices.Contains(known, name):
			p.add(key.Line, "%q means nothing here: use %s, or check the indentation", key.Text, strings.Join(known, ", "))
		case fields[name] != nil:
			p.add(key.Line, "%s is given twice: remove one", name)
		default:
			fields[name] = value
		}
	})
	return fields
}

func (p *parser) word(n *yaml.Node) word {
	if n == nil {
		return word{}
	}
	if n.Kind != yaml.ScalarNode {
		p.add(n.Line, "expected one name or value here")
	}
	return word{n.Value, n.Line}
}

// words reads a list, or a single word.
func (p *parser) words(n *yaml.Node) (list []word) {
	if absent(n) {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		return []word{p.word(n)}
	}
	for _, item := range n.Content {
		list = append(list, p.word(resolved(item)))
	}
	return list
}
