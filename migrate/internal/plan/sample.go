package plan

import (
	"context"
	"fmt"
	"strings"

	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

const (
	// sampleRows bounds the work that a proposal gives MySQL, for each query.
	sampleRows = 1_000_000
	// largePartition is the number of rows at which a partition makes compaction and repair slow.
	largePartition = 100_000
)

// oddValues finds the columns that hold a value which their usual type cannot: a zero date,
// or text that has no form in Unicode.
func oddValues(ctx context.Context, db *source.DB, t *source.Table) (map[*source.Column]bool, error) {
	var columns []*source.Column
	var names, tests []string
	for _, c := range t.Columns {
		name, test := source.Quote(c.Name), ""
		switch {
		case c.Kind == source.Date, c.Kind == source.DateTime:
			test = name + " IS NOT NULL AND NOT " + RealDate(name)
		case c.NeedsConversion():
			test = c.Unconvertible(name)
		default:
			continue
		}
		columns, names, tests = append(columns, c), append(names, name), append(tests, "MAX("+test+")")
	}
	odd := make(map[*source.Column]bool)
	if len(columns) == 0 {
		return odd, nil
	}
	return odd, db.Each(ctx, "SELECT "+strings.Join(tests, ", ")+" FROM "+sampleOf(t, strings.Join(names, ", ")), func(r source.Row) error {
		for i, c := range columns {
			odd[c] = r[i].String == "1"
		}
		return nil
	})
}

// RealDate is the SQL condition that a date is in the calendar. It is never NULL.
func RealDate(date string) string {
	return fmt.Sprintf("COALESCE(MONTH(%s) > 0 AND DAY(%[1]s) BETWEEN 1 AND DAY(LAST_DAY(%[1]s)), FALSE)", date)
}

// partitions describes the partitions that a column would make.
type partitions struct {
	largest  int64
	hasEmpty bool
}

func partitionsBy(ctx context.Context, db *source.DB, t *source.Table, c *source.Column) (p partitions, err error) {
	name := source.Quote(c.Name)
	err = db.QueryRowContext(ctx, fmt.Sprintf("SELECT COALESCE(MAX(n), 0), COALESCE(MAX(is_empty), 0) FROM "+
		"(SELECT COUNT(*) AS n, MAX(LENGTH(%s) = 0) AS is_empty FROM %s WHERE %[1]s IS NOT NULL GROUP BY %[1]s) AS counts", name, sampleOf(t, name)),
	).Scan(&p.largest, &p.hasEmpty)
	return p, err
}

func sampleOf(t *source.Table, columns string) string {
	return fmt.Sprintf("(SELECT %s FROM %s LIMIT %d) AS sample", columns, source.Quote(t.Name), sampleRows)
}
