package source

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var errEnough = errors.New("enough rows")

// LastKey returns the highest key of t, or nil if it has no row.
func (db *DB) LastKey(ctx context.Context, t *Table) (Row, error) {
	rows, err := db.All(ctx, t.selectInOrder("TRUE", " DESC", 1))
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	return t.tidy(rows[0]).Of(t.Key().Columns), nil
}

// Chunk returns up to limit rows of t that follow the key after, or its first if that is nil, and that do not follow the key end.
// It stops early once they take maxBytes. It takes no lock, so it holds up no writer and waits for none.
func (db *DB) Chunk(ctx context.Context, t *Table, after, end Row, limit, maxBytes int) (rows []Row, last bool, err error) {
	if end == nil {
		return nil, true, nil
	}
	key := t.Key().Columns
	where := "(" + compareKey(key, " < ", end) + " OR " + AnyOf(key, []Row{end}) + ")"
	if after != nil {
		where += " AND (" + compareKey(key, " > ", after) + ")"
	}
	size := 0
	err = db.Each(ctx, t.selectInOrder(where, "", limit), func(r Row) error {
		if rows, size = append(rows, t.tidy(r)), size+r.Size(); size >= maxBytes {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return rows, false, nil
	}
	return rows, len(rows) < limit, err
}

func (t *Table) selectInOrder(where, direction string, limit int) string {
	var order []string
	for _, c := range t.Key().Columns {
		order = append(order, Quote(c.Name)+direction)
	}
	return fmt.Sprintf("%s FORCE INDEX (%s) WHERE %s ORDER BY %s LIMIT %d", t.selectRows(), Quote(t.Key().Name), where, strings.Join(order, ", "), limit)
}

// compareKey is spelt out, because a comparison of tuples does not use the index.
func compareKey(key []*Column, operator string, values Row) string {
	cases := make([]string, len(key))
	for i, c := range key {
		cases[i] = "(" + strings.Join(append(equalities(key[:i], values), Quote(c.Name)+operator+c.literal(values[i].String)), " AND ") + ")"
	}
	return strings.Join(cases, " OR ")
}

// Find returns the rows of t that have one of the keys in the given columns.
func (db *DB) Find(ctx context.Context, t *Table, columns []*Column, keys []Row) ([]Row, error) {
	rows, err := db.All(ctx, t.selectRows()+" WHERE "+AnyOf(columns, keys))
	for _, r := range rows {
		t.tidy(r)
	}
	return rows, err
}

// AnyOf returns the condition that the columns hold one of the keys.
func AnyOf(columns []*Column, keys []Row) string {
	conditions := make([]string, len(keys))
	for i, key := range keys {
		conditions[i] = "(" + strings.Join(equalities(columns, key), " AND ") + ")"
	}
	return strings.Join(conditions, " OR ")
}

func equalities(columns []*Column, values Row) (conditions []string) {
	for i, c := range columns {
		conditions = append(conditions, Quote(c.Name)+" = "+c.literal(values[i].String))
	}
	return conditions
}

func (t *Table) selectRows() string {
	selectors := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		name := Quote(c.Name)
		switch selectors[i] = name; {
		case !c.Used:
			selectors[i] = "NULL"
		case c.Kind == Integer, c.Kind == Bit, c.Kind == Decimal: // without ZEROFILL's zeros
			selectors[i] = name + " + 0"
		case c.Kind == Float: // a FLOAT itself is sent with only six digits
			selectors[i] = name + " * 1e0"
		case c.Raw, c.Kind == Binary && c.Width > 0:
			selectors[i] = c.Bytes()
		case c.NeedsConversion():
			selectors[i] = c.converted(name)
		}
	}
	return "SELECT " + strings.Join(selectors, ", ") + " FROM " + Quote(t.Name)
}

// tidy writes floats as the log's reader does.
func (t *Table) tidy(r Row) Row {
	for i, c := range t.Columns {
		if c.Kind != Float || !r[i].Valid {
			continue
		}
		if f, err := strconv.ParseFloat(r[i].String, 64); err == nil {
			r[i].String = strconv.FormatFloat(f, 'g', -1, 64)
		}
	}
	return r
}

// Bytes is the SQL for the bytes that c stores.
func (c *Column) Bytes() string {
	if c.Width > 0 {
		return fmt.Sprintf("CAST(%s AS BINARY(%d))", Quote(c.Name), c.Width)
	}
	return "CONVERT(" + Quote(c.Name) + " USING binary)"
}

var (
	numberText   = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?$`)
	temporalText = regexp.MustCompile(`^[-0-9:. ]+$`)
)

// literal returns SQL that compares with c as its index does. Text that is no value of c's kind becomes NULL, which matches nothing.
func (c *Column) literal(text string) string {
	switch c.Kind {
	case Integer, Bit, Decimal:
		if numberText.MatchString(text) {
			return text
		}
	case Float:
		if f, err := strconv.ParseFloat(text, 64); err == nil && numberText.MatchString(text) {
			return strconv.FormatFloat(f, 'e', -1, 64)
		}
	case Date, DateTime, Time:
		if temporalText.MatchString(text) {
			return "'" + text + "'"
		}
	case Enum: // it sorts by its number, and not by its label
		return strconv.Itoa(slices.Index(c.Labels, text) + 1)
	case Set:
		var bits uint64
		for label := range strings.SplitSeq(text, ",") {
			if i := slices.Index(c.Labels, label); i >= 0 {
				bits |= 1 << i
			}
		}
		return strconv.FormatUint(bits, 10)
	case Text:
		if c.Raw {
			return fmt.Sprintf("CONVERT(X'%x' USING %s) COLLATE %s", text, c.Charset, c.Collation)
		}
		return fmt.Sprintf("CONVERT(_utf8mb4 X'%x' USING %s) COLLATE %s", text, c.Charset, c.Collation)
	case Binary:
		return fmt.Sprintf("X'%x'", text)
	}
	return "NULL"
}
