package target

import (
	"errors"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
	"github.com/cqlguard/cqlguard/session"
)

// Change is what happened to one row. An insert has no Before, and a delete no After.
type Change struct {
	Table         *plan.Table
	Before, After source.Row
	At            int64 // its timestamp in Cassandra
	// Uncopied says that Cassandra may not have the row yet, so nothing is left out for being unchanged.
	Uncopied bool
}

// Writes are the statements for some changes. Children must be acknowledged before Rows are
// sent, so that no crash leaves a row that a cascade could not find.
type Writes struct{ Children, Rows []session.Query }

// Add appends the writes of c.
func (k *Keyspace) Add(w *Writes, c *Change) error {
	for _, target := range c.Table.Targets {
		if err := k.AddTo(w, target, c); err != nil {
			return err
		}
	}
	k.AddChildren(w, c)
	return nil
}

// AddTo appends the writes of c to one table.
func (k *Keyspace) AddTo(w *Writes, target *plan.Target, c *Change) error {
	before, after := c.Before, c.After
	same := func(columns []*plan.Column) bool {
		return before != nil && after != nil && !slices.ContainsFunc(columns, func(c *plan.Column) bool {
			return before[c.Source.Position] != after[c.Source.Position]
		})
	}
	if same(target.Columns) && !c.Uncopied {
		return nil
	}
	inPlace := same(target.Key())
	if before != nil && !inPlace {
		// A key that cannot be converted was never written.
		if key, err := convert(c.Table, target.Key(), before); err == nil && placeable(target, key) {
			w.Rows = append(w.Rows, k.Remove(target, key, c.At))
		}
	}
	if after == nil {
		return nil
	}
	values, err := convert(c.Table, target.Columns, after)
	switch {
	case err != nil:
		return err
	case placeable(target, values):
	case target.Main:
		return control.Stopf("a row of %s has an empty value or a zero date for its key in %s, which Cassandra cannot hold: choose another key or type, then %s",
			c.Table.Name, target.Name, control.StartAgain)
	default:
		return nil
	}
	for i, column := range target.Columns {
		// Only a value that has been cleared needs a tombstone. Any other row with this key was deleted first.
		if at := column.Source.Position; values[i] == nil && (!inPlace || before[at] == after[at]) {
			values[i] = session.Unset
		}
	}
	w.Rows = append(w.Rows, k.write(c.At, k.statements[target].insert, values...))
	return nil
}

// Remove returns the delete of one row.
func (k *Keyspace) Remove(target *plan.Target, key []any, at int64) session.Query {
	return k.write(at, k.statements[target].remove, key...)
}

func (k *Keyspace) write(at int64, statement string, values ...any) session.Query {
	return k.Query(statement, values...).Timestamp(time.UnixMicro(at)).Idempotent(true)
}

// placeable reports whether Cassandra takes the key that values begin with.
func placeable(target *plan.Target, values []any) bool {
	for _, v := range values[:len(target.Key())] {
		if v == nil {
			return false
		}
	}
	text, isText := values[0].(string)
	return target.Partition > 1 || !isText || text != ""
}

func convert(t *plan.Table, columns []*plan.Column, row source.Row) ([]any, error) {
	values := make([]any, len(columns))
	for i, c := range columns {
		var err error
		switch values[i], err = c.Convert(row[c.Source.Position]); {
		case errors.Is(err, plan.ErrZeroDate):
			return nil, control.Stopf("column %s of table %s: %w. To make such dates null, write {type: %s, accept: %s} in the plan, and run sync again",
				c.Source.Name, t.Name, err, c.Type, plan.ZeroDates)
		case err != nil:
			return nil, control.Stopf("column %s of table %s: %w: change its type in the plan, then %s", c.Source.Name, t.Name, err, control.StartAgain)
		}
	}
	return values, nil
}
