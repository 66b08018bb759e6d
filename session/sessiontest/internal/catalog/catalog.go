// Package catalog does the part of Cassandra's work that a client cannot do
// without: it reads a schema, and gives the types of a statement's markers and
// columns. It checks names, and leaves the rest of CQL's rules to a real server.
package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/fake"
)

type name struct{ keyspace, local string }

func (n name) String() string { return n.keyspace + "." + n.local }

// Catalog holds tables and user-defined types. It is not safe for concurrent use.
type Catalog struct {
	tables map[name]fake.Table
	types  map[name]gocql.TypeInfo
}

// New returns an empty catalog.
func New() *Catalog {
	return &Catalog{tables: make(map[name]fake.Table), types: make(map[name]gocql.TypeInfo)}
}

// FirstKeyspace returns the first keyspace that a schema names, if it names any.
func FirstKeyspace(schema string) string {
	ts, _ := cql.Scan(schema) // Load reports the error
	for _, statement := range tokens(ts).split(";") {
		object := statement.from(2).skip("IF", "NOT", "EXISTS")
		switch {
		case statement[0].Is("USE"):
			return statement.at(1).Name
		case statement.at(1).Is("KEYSPACE"), object.at(1).Is("."):
			return object.at(0).Name
		}
	}
	return ""
}

// Load adds the tables and types that a schema creates, and returns the tables.
func (c *Catalog) Load(schema, keyspace string) (created []fake.Table, err error) {
	ts, err := cql.Scan(schema)
	if err != nil {
		return nil, err
	}
	for _, statement := range tokens(ts).split(";") {
		object, body := statement.from(2).skip("IF", "NOT", "EXISTS").qualifiedName(keyspace)
		switch kind := statement.at(1); {
		case statement[0].Is("USE"):
			keyspace = kind.Name
		case !statement[0].Is("CREATE"):
			err = errors.New("a schema holds only CREATE and USE: give each table as it is now, as DESCRIBE prints it")
		case kind.Is("TYPE"):
			err = c.createType(object, body)
		case kind.Is("TABLE") && c.tables[object].Name == "":
			err = c.createTable(object, body)
			created = append(created, c.tables[object])
		case kind.Is("TABLE") && !statement.at(2).Is("IF"):
			err = fmt.Errorf("table %s exists already", object)
		}
		if err != nil {
			return nil, fmt.Errorf("%q: %w", statement, err)
		}
	}
	return created, nil
}

func (c *Catalog) createType(n name, body tokens) error {
	fields, _, err := c.definitions(body, n.keyspace)
	if err == nil {
		c.types[n] = fake.UDT(n.keyspace, n.local, fields...)
	}
	return err
}

func (c *Catalog) createTable(n name, body tokens) error {
	columns, key, err := c.definitions(body, n.keyspace)
	if err != nil {
		return err
	}
	if len(key) == 0 {
		return errors.New("the table has no PRIMARY KEY")
	}
	t := fake.Table{Keyspace: n.keyspace, Name: n.local}
	take := func(names []tokens) (taken []fake.Column) {
		for _, name := range names {
			i := slices.IndexFunc(columns, func(d fake.Column) bool { return d.Name == name[0].Name })
			if i < 0 {
				err = fmt.Errorf("the PRIMARY KEY names %s, which is not a column", name)
				return nil
			}
			taken, columns = append(taken, columns[i]), slices.Delete(columns, i, i+1)
		}
		return taken
	}
	partition := key[:1]
	if key[0][0].Is("(") {
		partition = key[0].inside().split(",")
	}
	if t.PartitionKey, t.Clustering = take(partition), take(key[1:]); err != nil {
		return err
	}
	// The order of SELECT *.
	slices.SortFunc(columns, func(a, b fake.Column) int { return cmp.Compare(a.Name, b.Name) })
	for _, static := range []bool{true, false} {
		for _, d := range columns {
			if d.Static == static {
				t.Regular = append(t.Regular, d)
			}
		}
	}
	c.tables[n] = t
	return nil
}

// definitions reads the bracketed list of a table's columns or a type's fields.
func (c *Catalog) definitions(body tokens, keyspace string) (columns []fake.Column, key []tokens, err error) {
	if !body.at(0).Is("(") {
		return nil, nil, errors.New("the name is not followed by a list of columns")
	}
	if _, next := body.cut("CREATE"); len(next) > 0 {
		return nil, nil, errors.New("another statement follows it: put a semicolon between them")
	}
	for ts := body.inside(); len(ts) > 0; {
		var options tokens
		if ts[0].Is("PRIMARY") {
			options, ts = ts.cut(",")
			key, ts = options.from(2).inside().split(","), ts.from(1)
			continue
		}
		typ, rest, err := c.readType(ts[1:], keyspace)
		if err != nil {
			return nil, nil, fmt.Errorf("column %s: %w", ts[0].Text, err)
		}
		column := fake.Column{Name: ts[0].Name, Type: typ, Declared: declared(ts[1 : len(ts)-len(rest)])}
		options, rest = rest.cut(",")
		column.Static = options.at(0).Is("STATIC")
		if _, primary := options.cut("PRIMARY"); len(primary) > 0 {
			key = []tokens{ts[:1]}
		}
		columns, ts = append(columns, column), rest.from(1)
	}
	return columns, key, nil
}
