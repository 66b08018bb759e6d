// Package tablecheck makes a table, and checks that it has the columns that its user expects.
package tablecheck

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/session"
)

// Column is a row of system_schema.columns. Position is -1 outside the primary key.
type Column struct {
	ColumnName, Kind string
	Position         int
	Type             string
}

// PartitionKey is the column at a position of the partition key.
func PartitionKey(position int, name, cqlType string) Column {
	return Column{name, "partition_key", position, cqlType}
}

// Clustering is the first clustering column.
func Clustering(name, cqlType string) Column { return Column{name, "clustering", 0, cqlType} }

// Static is a column that a partition's rows share.
func Static(name, cqlType string) Column { return Column{name, "static", -1, cqlType} }

// Regular is any other column.
func Regular(name, cqlType string) Column { return Column{name, "regular", -1, cqlType} }

func (c Column) String() string {
	return fmt.Sprintf("the %s column %q of type %s", strings.ReplaceAll(c.Kind, "_", " "), c.ColumnName, c.Type)
}

// compare lets a table have further columns outside its key, which a later format may add.
func compare(found, wanted []Column) error {
	for _, c := range wanted {
		if !slices.Contains(found, c) {
			return fmt.Errorf("has the wrong shape, for it lacks %s", c)
		}
	}
	for _, c := range found {
		if c.Position >= 0 && !slices.Contains(wanted, c) {
			return fmt.Errorf("has the wrong shape, for it has %s", c)
		}
	}
	return nil
}

// Table is a table as its user expects it.
type Table struct {
	Keyspace, Name string
	Create         string // the statement, with IF NOT EXISTS
	Columns        []Column

	// The fixes that error messages suggest.
	IfMissing, IfDifferent string
}

// ErrMissing is in the error of Check for a table that does not exist.
var ErrMissing = errors.New("does not exist")

// Read returns the columns that the table has: none if it does not exist.
func (t Table) Read(ctx context.Context, s *session.Session) ([]Column, error) {
	const query = "SELECT column_name, kind, position, type FROM system_schema.columns WHERE keyspace_name = ? AND table_name = ?"
	return session.All[Column](ctx, s.Query(query, t.Keyspace, t.Name).Consistency(session.LocalOne))
}

// Check fails if the table is missing or has different columns.
func (t Table) Check(ctx context.Context, s *session.Session) error {
	found, err := t.Read(ctx, s)
	if err != nil {
		return err
	}
	if len(found) == 0 {
		return fmt.Errorf("table %s.%s %w: %s", t.Keyspace, t.Name, ErrMissing, t.IfMissing)
	}
	if err := compare(found, t.Columns); err != nil {
		return fmt.Errorf("table %s.%s %w: %s", t.Keyspace, t.Name, err, t.IfDifferent)
	}
	return nil
}

// Ensure creates the table if it is missing, and checks it: another process may
// have made one of that name meanwhile.
func (t Table) Ensure(ctx context.Context, s *session.Session) error {
	if err := t.Check(ctx, s); !errors.Is(err, ErrMissing) {
		return err
	}
	if err := s.Query(t.Create).Idempotent(true).Exec(ctx); err != nil {
		return err
	}
	return t.Check(ctx, s)
}
