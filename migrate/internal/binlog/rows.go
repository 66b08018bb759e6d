package binlog

import (
	"context"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

func (r *reader) rows(ctx context.Context, e *replication.RowsEvent) error {
	if r.isMarks(e) {
		r.noteMarks(e)
		return nil
	}
	t := r.tableOf(e)
	if t == nil {
		return nil
	}
	r.hasRows = true
	// Some indexes add hidden columns at the end.
	if int(e.ColumnCount) < len(t.Columns) {
		return layoutChanged(t)
	}
	if e.Type() == replication.EnumRowsEventTypeUnknown || slices.ContainsFunc(e.SkippedColumns, func(skipped []int) bool {
		return slices.ContainsFunc(skipped, func(i int) bool { return i < len(t.Columns) && t.Columns[i].Used })
	}) {
		return control.Stopf("a change to table %s was logged in part: have every client use binlog_row_image FULL and no binlog_row_value_options, then %s",
			t.Name, control.StartAgain)
	}
	// From 9.6 on, MySQL logs the rows that a cascade removes. Its REPLACE is logged as a delete, and removes none.
	event := Event{Table: t, Cascades: e.Flags&(replication.NO_FOREIGN_KEY_CHECKS_F|replication.USE_SQL_FOREIGN_KEY_F) == 0}
	for i, image := range e.Rows {
		row, err := r.row(ctx, t, image)
		switch {
		case err != nil:
			return err
		case e.Type() == replication.EnumRowsEventTypeInsert:
			event.Rows = append(event.Rows, Row{After: row})
		case e.Type() == replication.EnumRowsEventTypeUpdate && i%2 == 1:
			event.Rows[len(event.Rows)-1].After = row
		default:
			event.Rows = append(event.Rows, Row{Before: row})
		}
	}
	return r.emit(event)
}

func layoutChanged(t *plan.Table) error {
	return control.Stopf("the log has rows of table %s with other columns than it has now, so its schema was changed: write a new plan, then %s",
		t.Name, control.StartAgain)
}

func (r *reader) noteMarks(e *replication.RowsEvent) {
	if e.Type() != replication.EnumRowsEventTypeUpdate || e.ColumnCount < 3 || len(e.Rows) == 0 {
		return
	}
	after := e.Rows[len(e.Rows)-1]
	var m Mark
	m.Name, _ = after[0].(string)
	m.Token, _ = after[1].(int64)
	m.Floor, _ = after[2].(int64)
	r.marks = append(r.marks, m)
}

func (r *reader) row(ctx context.Context, t *plan.Table, image []any) (source.Row, error) {
	row := make(source.Row, len(t.Columns))
	for i, c := range t.Columns {
		if !c.Used || image[i] == nil {
			continue
		}
		text, ok := textOf(c, image[i])
		if !ok {
			return nil, layoutChanged(t)
		}
		if c.NeedsConversion() {
			var err error
			if text, err = r.db.ToUTF8(ctx, c, text); err != nil {
				return nil, err
			}
		}
		row[i] = source.Value{String: text, Valid: true}
	}
	return row, nil
}

// textOf writes a value from the log as a SELECT would give it. It fails for one of another kind than c's.
func textOf(c *source.Column, value any) (text string, ok bool) {
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return integerText(c, uint64(v.Int()))
	case v.CanUint():
		return integerText(c, v.Uint())
	case v.CanFloat():
		return strconv.FormatFloat(v.Float(), 'g', -1, 64), c.Kind == source.Float
	}
	switch v := value.(type) {
	case string:
		text = v
	case []byte:
		text = string(v)
	default:
		return "", false
	}
	switch c.Kind {
	case source.Binary: // the log leaves out the zeros that pad it
		return text + strings.Repeat("\x00", max(c.Width-len(text), 0)), true
	case source.JSON:
		if text == "" { // what a NULL becomes in a NOT NULL column, outside strict mode
			return "null", true
		}
		return spellJSON(text), true
	case source.DateTime:
		// go-mysql takes the first second of 1970, which MariaDB allows, for the zero date.
		if fraction, zero := strings.CutPrefix(text, "0000-00-00 00:00:00."); zero && c.Type == "timestamp" && strings.Trim(fraction, "0") != "" {
			return "1970-01-01 00:00:00." + fraction, true
		}
		return text, true
	case source.Decimal, source.Date, source.Time, source.Text:
		return text, true
	default:
		return "", false
	}
}

// integerText takes the bits alone, because the log need not say whether a column is unsigned.
func integerText(c *source.Column, bits uint64) (string, bool) {
	switch {
	case c.Kind == source.Enum && bits == 0: // a value that was not in the list, outside strict mode
		return "", true
	case c.Kind == source.Enum && bits <= uint64(len(c.Labels)):
		return c.Labels[bits-1], true
	case c.Kind == source.Set:
		var labels []string
		for i, label := range c.Labels {
			if bits&(1<<i) != 0 {
				labels = append(labels, label)
			}
		}
		return strings.Join(labels, ","), true
	case c.Unsigned:
		return strconv.FormatUint(bits&(1<<c.Bits-1), 10), true
	default:
		unused := 64 - c.Bits
		return strconv.FormatInt(int64(bits<<unused)>>unused, 10), c.Kind == source.Integer
	}
}
