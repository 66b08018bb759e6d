// Package plan proposes, reads and checks the file that says how MySQL's tables become Cassandra's.
package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

// Plan is a plan file that has been checked against the schema.
type Plan struct {
	Tables  []*Table // parents before the children that their deletes cascade to
	LeftOut []string // the database's other tables
}

// Table is a MySQL table, and what becomes of it.
type Table struct {
	*source.Table
	Index   int       // in Plan.Tables
	Mapped  []*Column // those of its columns that move
	Targets []*Target

	Parents, Children []*Cascade
	// Fixed has the columns that a foreign key copies to other rows when they change. The log
	// does not show that, and the plan says that it never happens.
	Fixed []*source.Column
}

// Column is a column that moves.
type Column struct {
	Source     *source.Column
	Name, Type string // in Cassandra
	Accepted   []Loss
}

// Target is a table in Cassandra.
type Target struct {
	Name       string
	Columns    []*Column // the partition key, then the clustering columns, then the rest
	Partition  int       // how many are in the partition key
	Descending []bool    // of each clustering column
	// Unique is a key of the MySQL table whose columns are all in this table's key.
	Unique []*source.Column
	// Main says that the table must hold every row. Another leaves out a row whose key is NULL or empty.
	Main bool
}

// Key returns the columns of the primary key.
func (t *Target) Key() []*Column { return t.Columns[:t.Partition+len(t.Descending)] }

// Sources returns the MySQL columns behind some columns.
func Sources(columns []*Column) []*source.Column {
	sources := make([]*source.Column, len(columns))
	for i, c := range columns {
		sources[i] = c.Source
	}
	return sources
}

// Cascade is a foreign key with ON DELETE CASCADE.
type Cascade struct {
	ID                          int
	Parent, Child               *Table
	ParentColumns, ChildColumns []*source.Column
}

// Digests changes its first result with any choice in the file that decides what is
// written, and its second with any part of the schema that the log is read by.
func (p *Plan) Digests() (plan, schema string) {
	choices, layout := sha256.New(), sha256.New()
	for _, t := range p.Tables {
		write := func(w io.Writer, parts ...any) { fmt.Fprintf(w, "%q %#v\n", t.Name, parts) }
		for _, target := range t.Targets {
			write(choices, target.Name, target.Partition, target.Descending)
			for _, c := range target.Columns {
				write(choices, c.Source.Name, c.Name, c.Type)
			}
		}
		for _, c := range t.Columns {
			write(layout, c.Name, c.Type, c.Unsigned, c.Bits, c.Digits, c.Width, c.Charset, c.Labels, c.Virtual)
			if c.Kind == source.Decimal {
				write(layout, c.FullType)
			}
		}
		for _, c := range t.Key().Columns { // the copy goes in their order
			write(layout, c.Name, c.Collation)
		}
		for _, c := range t.Parents {
			write(layout, c.Parent.Name, source.Names(c.ParentColumns), source.Names(c.ChildColumns))
		}
	}
	return hex.EncodeToString(choices.Sum(nil)), hex.EncodeToString(layout.Sum(nil))
}

// Table returns the named table, or nil.
func (p *Plan) Table(name string) *Table {
	return findNamed(p.Tables, name, func(t *Table) string { return t.Name })
}

// findNamed prefers the exact name, since MySQL may have tables whose names differ only in case.
func findNamed[T any](items []*T, name string, nameOf func(*T) string) *T {
	i := slices.IndexFunc(items, func(item *T) bool { return nameOf(item) == name })
	if i < 0 {
		i = slices.IndexFunc(items, func(item *T) bool { return strings.EqualFold(nameOf(item), name) })
	}
	if i < 0 {
		return nil
	}
	return items[i]
}
