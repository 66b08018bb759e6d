package session

import (
	"context"
	"errors"
)

// Exec runs q and drops any rows. After a schema change it waits until every
// node that the session can use has it, and up to 5 s for those that it does not
// dial. A condition that does not hold is [ErrNotApplied].
func (q Query) Exec(ctx context.Context) error {
	if q.batch != nil && len(q.batch.entries) == 0 {
		return nil
	}
	c, err := q.open()
	if err != nil {
		return err
	}
	defer c.close()
	if !c.statement.Conditional {
		return c.fetch(ctx)
	}
	applied, err := c.execCAS(ctx)
	if err == nil && !applied {
		return c.fail(ErrNotApplied)
	}
	return err
}

// CAS runs a conditional write or batch, and reports whether it was applied.
// When that cannot be told the error is [ErrOutcomeUnknown], and a read at
// [LocalSerial] settles it.
func (q Query) CAS(ctx context.Context) (applied bool, err error) {
	c, err := q.open()
	if err != nil {
		return false, err
	}
	defer c.close()
	return c.execCAS(ctx)
}

// CASRow is [Query.CAS] that also returns the row which failed the condition,
// mapped as by [One]. The server sends the columns that the condition names, or
// all of them for IF NOT EXISTS. If T takes none of them, the error is both
// [ErrNotApplied] and [ErrInvalidQuery]. current is zero if the write was applied or
// there is no such row, so let T be a pointer to tell that from a row of zeros.
func CASRow[T any](ctx context.Context, q Query) (applied bool, current T, err error) {
	c, err := q.open()
	if err != nil {
		return false, current, err
	}
	defer c.close()
	if applied, err = c.execCAS(ctx); applied || err != nil || len(c.page.Columns()) == 0 {
		return applied, current, err
	}
	mapper := mapperFor[T](c)
	var row T
	if err := mapper.Map(&c.page, &row); err != nil {
		return false, current, c.fail(ErrNotApplied, ErrInvalidQuery, err)
	}
	return false, row, nil
}

// execCAS runs a lightweight transaction, and leaves the cursor on the row that came back.
func (c *cursor) execCAS(ctx context.Context) (applied bool, err error) {
	if !c.statement.Conditional {
		return false, c.fail(ErrInvalidQuery, errors.New("the statement has no IF condition: add one, or run it with Exec"))
	}
	if err := c.fetch(ctx); err != nil {
		return false, err
	}
	c.page.Next()
	switch applied, err = c.page.Applied(); {
	case err != nil:
		return false, c.fail(ErrOutcomeUnknown, err)
	case !applied && c.runner.Answer.Unknown:
		return false, c.failOutcomeUnknown()
	}
	return applied, nil
}

// failOutcomeUnknown is for a lightweight transaction that was sent twice on the caller's word.
func (c *cursor) failOutcomeUnknown() error {
	doubt := errors.New("an earlier attempt may be what the condition met")
	return c.failAfterAttempts(ErrOutcomeUnknown, doubt)
}
