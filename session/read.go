package session

import (
	"context"
	"fmt"
	"iter"

	"github.com/cqlguard/cqlguard/internal/codec"
)

// Scan copies the first row into dest, one destination for each column. A nil
// destination skips its column. With no row the error is [ErrNotFound].
func (q Query) Scan(ctx context.Context, dest ...any) error {
	c, err := q.open()
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.first(ctx); err != nil {
		return err
	}
	return c.scanError(c.page.Scan(dest...))
}

// One returns the first row as a T, or [ErrNotFound].
//
// T is a struct, a pointer to one, map[string]any, or the type of the only
// column. A column goes to the field tagged `cql:"name"`, or else to the one
// whose name matches without regard to case or underscores. A field with no
// column stays zero. A column with no field is an error, except under SELECT *,
// so that adding one to a table breaks nobody.
func One[T any](ctx context.Context, q Query) (T, error) {
	var row, zero T
	c, err := q.open()
	if err != nil {
		return zero, err
	}
	defer c.close()
	if err := c.first(ctx); err != nil {
		return zero, err
	}
	mapper := mapperFor[T](c)
	if err := mapper.Map(&c.page, &row); err != nil {
		return zero, c.scanError(err)
	}
	return row, nil
}

// All returns every row, mapped as by [One], or none and an error. Past
// [Config.MaxRows] that is [ErrTooManyRows].
func All[T any](ctx context.Context, q Query) ([]T, error) {
	c, err := q.open()
	if err != nil {
		return nil, err
	}
	defer c.close()
	rows, limit, full := []T{}, c.session.cfg.MaxRows, false
	c.ahead.maxRows = limit
	err = each(ctx, c, func(row T, _ error) bool {
		if full = len(rows) == limit; !full {
			rows = append(rows, row)
		}
		return !full
	})
	if full {
		err = c.fail(ErrTooManyRows, fmt.Errorf("the most that All holds is %d, so use Each or Page, add a LIMIT, or raise Config.MaxRows", limit))
	}
	if err != nil {
		return nil, err
	}
	return rows, nil
}

// Each yields every row, mapped as by [One], and holds at most two pages: once
// past its first 100 rows or its first page, it fetches the next page while the loop
// reads this one. An error is yielded once, after the rows before it, and ends the
// loop. Each loop runs q anew.
func Each[T any](ctx context.Context, q Query) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		c, err := q.open()
		if err == nil {
			defer c.close()
			err = each(ctx, c, yield)
		}
		if err != nil {
			var zero T
			yield(zero, err)
		}
	}
}

func each[T any](ctx context.Context, c *cursor, yield func(T, error) bool) error {
	if err := c.start(ctx); err != nil {
		return err
	}
	c.readAhead()
	var row T
	for mapper := mapperFor[T](c); ; {
		if found, err := c.next(ctx); !found {
			return err
		}
		if err := mapper.Map(&c.page, &row); err != nil {
			return c.scanError(err)
		}
		if !yield(row, nil) {
			return nil
		}
	}
}

// mapperFor is lenient where the server chooses the columns.
func mapperFor[T any](c *cursor) codec.Mapper[T] {
	return codec.NewMapper[T](&c.session.layouts, c.statement.Star || c.statement.Conditional || !c.statement.Prepared())
}
