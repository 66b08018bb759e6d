package session

import (
	"context"
	"errors"
)

var errRowsClosed = errors.New("session: there is no current row: call Scan only after Next returns true")

// Rows reads a result page by page, and fetches one ahead as [Each] does. Each page
// is a call of its own, with its own deadline and retries. Rows is not safe for
// concurrent use.
type Rows struct {
	ctx      context.Context
	cursor   *cursor // nil once closed
	warnings []Warning
	err      error
}

// Rows runs q and returns once its first page has come. ctx also covers the later
// pages. Check [Rows.Err] after the loop.
func (q Query) Rows(ctx context.Context) (*Rows, error) {
	c, err := q.open()
	if err != nil {
		return nil, err
	}
	if err := c.start(ctx); err != nil {
		c.close()
		return nil, err
	}
	c.readAhead()
	return &Rows{ctx: ctx, cursor: c}, nil
}

// Next moves to the next row, and waits for its page if need be. At the end, or
// on an error, it closes r and returns false.
func (r *Rows) Next() (found bool) {
	if r.cursor == nil {
		return false
	}
	if found, r.err = r.cursor.next(r.ctx); !found {
		_ = r.Close()
	}
	return found
}

// Scan copies the current row into dest, as [Query.Scan] does.
func (r *Rows) Scan(dest ...any) error {
	if r.cursor == nil {
		return errRowsClosed
	}
	return r.cursor.scanError(r.cursor.page.Scan(dest...))
}

// Columns names the columns of the current page. It is nil once r is closed.
func (r *Rows) Columns() []string {
	if r.cursor == nil {
		return nil
	}
	return r.cursor.page.Columns()
}

// ColumnTypes gives the type of each of [Rows.Columns] as CQL spells it, such as
// "map<text, int>". A reply does not say what is frozen, so neither do they.
func (r *Rows) ColumnTypes() []string {
	if r.cursor == nil {
		return nil
	}
	return r.cursor.page.ColumnTypes()
}

// Warnings returns the first 16 warnings that the server sent, over all the
// pages so far.
func (r *Rows) Warnings() []Warning {
	if r.cursor == nil {
		return r.warnings
	}
	return r.cursor.warnings
}

// Err returns the error that ended the loop, or nil if every row was read.
func (r *Rows) Err() error { return r.err }

// Close frees the page, stops the fetch of the next, and returns [Rows.Err]. It may
// be called again.
func (r *Rows) Close() error {
	if c := r.cursor; c != nil {
		r.cursor, r.warnings = nil, c.warnings
		c.close()
	}
	return r.err
}
