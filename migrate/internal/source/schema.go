package source

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
)

// Table is a table of the database.
type Table struct {
	Name        string
	Engine      string
	Versioned   bool  // MariaDB keeps its history in hidden rows
	Rows        int64 // an estimate
	Columns     []*Column
	Indexes     []Index // the primary key first
	ForeignKeys []ForeignKey
}

// Index is a key or an index.
type Index struct {
	Name    string
	Unique  bool
	Columns []*Column
	// Special is for full text, geometry or expressions, none of which a key in Cassandra can stand for.
	Special bool
}

// ForeignKey is a reference to a parent table.
type ForeignKey struct {
	Name               string
	Columns            []*Column
	Parent             string // as "database.table" if it is in another database
	ParentColumns      []string
	OnDelete, OnUpdate string
}

// Cascades reports whether deleting a parent deletes its children.
func (k *ForeignKey) Cascades() bool { return k.OnDelete == "CASCADE" }

// Column returns the named column, or nil. As in MySQL, case does not matter.
func (t *Table) Column(name string) *Column {
	if i := slices.IndexFunc(t.Columns, func(c *Column) bool { return strings.EqualFold(c.Name, name) }); i >= 0 {
		return t.Columns[i]
	}
	return nil
}

// Key returns the index that tells the table's rows apart: its primary key, or else a unique one with no NULL.
func (t *Table) Key() *Index {
	for i, index := range t.Indexes {
		if index.Unique && !index.Special && !slices.ContainsFunc(index.Columns, func(c *Column) bool { return c.Nullable || c.Virtual }) {
			return &t.Indexes[i]
		}
	}
	return nil
}

// Tables reads the schema, by name. It leaves out views, and the move's own tables.
func (db *DB) Tables(ctx context.Context) ([]*Table, error) {
	tables := make(map[string]*Table)
	err := db.Each(ctx, `SELECT table_name, engine, table_type, table_rows FROM information_schema.tables
		WHERE table_schema = DATABASE() AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')`, func(r Row) error {
		if name := r[0].String; !strings.HasPrefix(name, control.Prefix) {
			tables[name] = &Table{Name: name, Engine: r[1].String, Versioned: r[2].String != "BASE TABLE", Rows: int64(number(r[3].String))}
		}
		return nil
	})
	for _, part := range []struct {
		query string // whose first column is the table
		add   func(*Table, Row)
	}{
		{selectColumns, addColumn}, {selectIndexes, addIndexPart}, {selectForeignKeys, addForeignKeyPart},
	} {
		if err != nil {
			break
		}
		err = db.Each(ctx, part.query, func(r Row) error {
			if t := tables[r[0].String]; t != nil {
				part.add(t, r[1:])
			}
			return nil
		})
	}
	for _, t := range tables {
		for _, c := range t.Columns {
			if err == nil && c.labelsInDoubt() {
				err = db.readLabels(ctx, t, c)
			}
		}
	}
	return slices.SortedFunc(maps.Values(tables), func(a, b *Table) int { return strings.Compare(a.Name, b.Name) }), err
}

const selectIndexes = `SELECT table_name, index_name, non_unique, column_name, index_type FROM information_schema.statistics
	WHERE table_schema = DATABASE() ORDER BY index_name <> 'PRIMARY', non_unique, index_name, seq_in_index`

func addIndexPart(t *Table, r Row) {
	if n := len(t.Indexes); n == 0 || t.Indexes[n-1].Name != r[0].String {
		t.Indexes = append(t.Indexes, Index{Name: r[0].String, Unique: r[1].String == "0", Special: r[3].String != "BTREE" && r[3].String != "HASH"})
	}
	index := &t.Indexes[len(t.Indexes)-1]
	if c := t.Column(r[2].String); c != nil {
		index.Columns = append(index.Columns, c)
	} else {
		index.Special = true
	}
}

const selectForeignKeys = `SELECT k.table_name, k.constraint_name, k.column_name, k.referenced_column_name,
		IF(k.referenced_table_schema = DATABASE(), k.referenced_table_name, CONCAT(k.referenced_table_schema, '.', k.referenced_table_name)),
		r.delete_rule, r.update_rule
	FROM information_schema.key_column_usage k JOIN information_schema.referential_constraints r
		ON r.constraint_schema = DATABASE() AND r.table_name = k.table_name AND r.constraint_name = k.constraint_name
	WHERE k.table_schema = DATABASE() AND k.referenced_table_name IS NOT NULL ORDER BY k.constraint_name, k.ordinal_position`

func addForeignKeyPart(t *Table, r Row) {
	if n := len(t.ForeignKeys); n == 0 || t.ForeignKeys[n-1].Name != r[0].String {
		t.ForeignKeys = append(t.ForeignKeys, ForeignKey{Name: r[0].String, Parent: r[3].String, OnDelete: r[4].String, OnUpdate: r[5].String})
	}
	if key, c := &t.ForeignKeys[len(t.ForeignKeys)-1], t.Column(r[1].String); c != nil {
		key.Columns, key.ParentColumns = append(key.Columns, c), append(key.ParentColumns, r[2].String)
	}
}

// number is 0 for NULL.
func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}
