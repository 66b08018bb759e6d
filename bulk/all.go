package bulk

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/cqlguard/cqlguard/session"
)

const readers = 64

// All runs up to 64 SELECTs at a time, and returns their rows in the order of the queries, mapped
// as by [session.One]. A query with no rows adds none. If any fails, All returns no rows, and an
// error that gives its index.
//
// [session.Config.MaxRows] of the first query's session limits the rows of all of them together.
// Someone usually waits for these reads, so only those marked [session.Query.Background] give way.
func All[T any](ctx context.Context, queries []session.Query) ([]T, error) {
	if len(queries) == 0 {
		return []T{}, nil
	}
	l, err := checkReads(ctx, queries)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var (
		results     = make([][]T, len(queries))
		taken, held atomic.Int64
		failure     atomic.Pointer[error]
		workers     = crew{stop: stop}
	)
	for range workersFor(l, min(readers, len(queries))) {
		workers.start(func() {
			for i := taken.Add(1) - 1; i < int64(len(queries)); i = taken.Add(1) - 1 {
				err := persist(ctx, 0, func() (err error) {
					results[i], err = collect[T](ctx, queries[i], &held, l.MaxRows)
					return err
				})
				if err != nil {
					wrapped := fmt.Errorf("bulk: queries[%d]: %w", i, err)
					failure.CompareAndSwap(nil, &wrapped)
					stop()
					return
				}
			}
		})
	}
	workers.wait()
	if err := failure.Load(); err != nil {
		return nil, *err
	}
	rows := slices.Grow([]T{}, int(held.Load()))
	for _, result := range results {
		rows = append(rows, result...)
	}
	return rows, nil
}

// checkReads returns the link of the first query. It keeps writes out, since the failure of
// another query would leave their outcome untold.
func checkReads(ctx context.Context, queries []session.Query) (first *link, err error) {
	for i, q := range queries {
		l, err := linkOf(ctx, q)
		if err != nil {
			return nil, fmt.Errorf("bulk: queries[%d]: %w", i, err)
		}
		if !l.Selects {
			return nil, fmt.Errorf("bulk: queries[%d]: %w: it is not a SELECT, so run it with Exec", i, session.ErrInvalidQuery)
		}
		if i == 0 {
			first = l
		}
	}
	return first, nil
}

// collect counts the rows of q in held as they come, so that memory is bounded before any query ends.
func collect[T any](ctx context.Context, q session.Query, held *atomic.Int64, limit int) (rows []T, _ error) {
	for row, err := range session.Each[T](ctx, q) {
		if err != nil {
			held.Add(-int64(len(rows))) // it may be run again
			return nil, err
		}
		if held.Add(1) > int64(limit) {
			return nil, fmt.Errorf("%w: the most that All holds for all of its queries is %d, so pass fewer at a time, or raise Config.MaxRows",
				session.ErrTooManyRows, limit)
		}
		rows = append(rows, row)
	}
	return rows, nil
}
