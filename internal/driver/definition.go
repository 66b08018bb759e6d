package driver

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/cql"
)

// Definition is as much of a table as decides the types of its statements' markers, and
// whether they may be sent twice.
type Definition struct {
	digest   [sha256.Size]byte // of its columns, and of the types below
	columns  []string
	notLists []string // the columns that are anything but a list that is not frozen
	types    []string // the user-defined types that it uses, at any depth
}

// describesMarker reports whether d would change with the type of a marker of s.
// The server names a ? after its column, or else with a name such as [ttl] or in(id).
func (d *Definition) describesMarker(s *Statement, marker gocql.ColumnInfo) bool {
	namesColumn := cql.IsName(marker.Name) && !strings.Contains(s.Text, ":")
	return (!namesColumn || slices.Contains(d.columns, marker.Name)) && d.describes(marker.TypeInfo)
}

// describes reports whether d would change with any user-defined type in t, which may be nil.
func (d *Definition) describes(t gocql.TypeInfo) bool {
	switch t := t.(type) {
	case gocql.UDTTypeInfo:
		return slices.Contains(d.types, t.Name)
	case gocql.CollectionType:
		return d.describes(t.Key) && d.describes(t.Elem)
	case gocql.TupleTypeInfo:
		return !slices.ContainsFunc(t.Elems, func(elem gocql.TypeInfo) bool { return !d.describes(elem) })
	default:
		return true
	}
}

type columnRow struct {
	TableName, ColumnName, Kind, Type string
	Position                          int
}

type typeRow struct {
	TypeName               string
	FieldNames, FieldTypes []string
}

func (c *Conn) readColumns(ctx context.Context, keyspace string) ([]columnRow, error) {
	return readSystem[columnRow](ctx, c, "SELECT * FROM system_schema.columns WHERE keyspace_name = ?", keyspace)
}

// ReadDefinitions returns the tables and views of a keyspace by name. What the
// server refuses to show is left out, and is no error.
func (c *Conn) ReadDefinitions(ctx context.Context, keyspace string) (map[string]Definition, error) {
	columns, err := c.readColumns(ctx, keyspace)
	var types []typeRow
	if len(columns) > 0 && err == nil {
		types, err = readSystem[typeRow](ctx, c, "SELECT * FROM system_schema.types WHERE keyspace_name = ?", keyspace)
	}
	if code := serverCode(err); err != nil && (code < 0 || !serverFailure(code, err).NonRetryable()) {
		return nil, err
	}
	return definitions(columns, types), nil
}

// typeWord matches each name in a type such as map<text, frozen<"Address">>.
var typeWord = regexp.MustCompile(`"(?:[^"]|"")*"|\w+`)

// notList names the types that it allows, so that a spelling it does not know proves nothing.
var notList = regexp.MustCompile(`^(map|set|frozen|tuple|vector)<`)

func definitions(columns []columnRow, types []typeRow) map[string]Definition {
	byName := make(map[string]typeRow, len(types))
	for _, t := range types {
		byName[t.TypeName] = t
	}
	byTable := make(map[string][]columnRow)
	for _, column := range columns {
		byTable[column.TableName] = append(byTable[column.TableName], column)
	}

	tables := make(map[string]Definition, len(byTable))
	for table, columns := range byTable {
		var d Definition
		var lines, unread []string
		for _, column := range columns {
			d.columns = append(d.columns, column.ColumnName)
			if notList.MatchString(column.Type) {
				d.notLists = append(d.notLists, column.ColumnName)
			}
			lines, unread = append(lines, fmt.Sprintf("%#v", column)), append(unread, column.Type)
		}
		for ; len(unread) > 0; unread = unread[1:] {
			for _, name := range typeWord.FindAllString(unread[0], -1) {
				if name[0] == '"' {
					name = strings.ReplaceAll(name[1:len(name)-1], `""`, `"`)
				}
				if t, ok := byName[name]; ok && !slices.Contains(d.types, name) {
					d.types = append(d.types, name)
					lines, unread = append(lines, fmt.Sprintf("%#v", t)), append(unread, t.FieldTypes...)
				}
			}
		}
		slices.Sort(lines)
		d.digest = sha256.Sum256([]byte(strings.Join(lines, "\n")))
		tables[table] = d
	}
	return tables
}
