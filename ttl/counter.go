package ttl

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/session"
)

const maxAmount = 1_000_000_000_000

// CounterConfig describes a [Counter]. Those with the same Table, Name and Window
// share their counts, in any process.
type CounterConfig struct {
	// Table is "table" in the session's keyspace, or "keyspace.table".
	Table string
	// Name keeps this counter apart from others in the table. It may be empty.
	Name string
	// Window is for how long an amount counts: 100 ms to 366 days. It may count up to
	// 8% longer, and never shorter.
	Window time.Duration
	// Logger warns, at most every 10 minutes, when so many processes have written one
	// key that its calls slow down. Nil disables logging.
	Logger *zap.Logger
}

// Counter adds up amounts by key over a sliding window. A key is any 1 to 1,024
// bytes. It is safe for concurrent use.
type Counter struct {
	rows    *rowStore
	batcher keyBatcher
}

// NewCounter checks cfg, and runs no query.
func NewCounter(s *session.Session, cfg CounterConfig) (*Counter, error) {
	rows, err := newRowStore(s, "counter", cfg.Table, cfg.Name, cfg.Window, cfg.Logger)
	if err != nil {
		return nil, fmt.Errorf("ttl: CounterConfig: %w", err)
	}
	return newCounter(rows), nil
}

func newCounter(rows *rowStore) *Counter {
	c := &Counter{rows: rows}
	c.batcher.serveBatch = c.serveBatch
	return c
}

// Add counts an amount, from 1 to 10¹², and returns the key's total. That can miss
// what other processes add at the same moment: to enforce a limit, use a [Limiter].
//
// If the error is nil the amount is counted exactly once. If it is
// [session.ErrOutcomeUnknown] it is counted once or not at all, and otherwise not at all.
func (c *Counter) Add(ctx context.Context, key string, amount int64) (int64, error) {
	if amount < 1 || amount > maxAmount {
		return 0, fmt.Errorf("ttl: add: the amount is out of range: use 1 to %d", int64(maxAmount))
	}
	return c.do(ctx, key, &request{op: opAdd, amount: amount})
}

// Count returns the key's total, which stops at the largest int64.
func (c *Counter) Count(ctx context.Context, key string) (int64, error) {
	return c.do(ctx, key, &request{op: opCount})
}

// Reset sets the key's total to zero. What is added after it returns counts.
func (c *Counter) Reset(ctx context.Context, key string) error {
	return c.batcher.do(ctx, key, &request{op: opReset})
}

func (c *Counter) do(ctx context.Context, key string, r *request) (int64, error) {
	if err := c.batcher.do(ctx, key, r); err != nil {
		return 0, err
	}
	return r.count, nil
}

func (c *Counter) serveBatch(ctx context.Context, key string, b batch) batch {
	state, err := c.rows.load(ctx, key)
	if err != nil {
		b.answer(err)
		return nil
	}
	total := state.total()
	for _, r := range b.of(opCount) {
		r.count = total
		r.answer(nil)
	}

	resets, adds := b.of(opReset).commit(), b.of(opAdd).commit()
	if len(resets) > 0 {
		state.reset()
		total = 0
	}
	var sum int64
	for _, r := range adds {
		sum += r.amount
		r.count = plus(total, sum)
	}
	if sum > 0 {
		state.add(sum)
	}
	append(resets, adds...).answer(c.rows.save(ctx, state))
	return nil
}
