package syncer

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

const (
	chunkBytes      = 4 << 20
	busyCheckPeriod = retryPause
)

// chunk is rows of one table, which were read between two marks in the log.
type chunk struct {
	rows    []source.Row
	last    bool   // of its table
	written func() // to be called when Cassandra has them
}

// tokens tells this run's marks from those of an earlier one. A chunk has an even one before it, and the next after it.
type tokens int64

const marksPerRun = 1 << 32

func (t tokens) own(token int64) bool { return token/marksPerRun == int64(t) }
func opens(token int64) bool          { return token%2 == 0 }

// copier reads the tables one after another, in the order of their keys.
type copier struct {
	Config
	plan   *plan.Plan
	chunks chan<- *chunk
	waits  *waits
	pace   *pace

	tokens    tokens
	marks     int64
	checkedAt time.Time
}

func newCopier(cfg Config, p *plan.Plan, chunks chan<- *chunk, waits *waits) *copier {
	return &copier{Config: cfg, plan: p, chunks: chunks, waits: waits, pace: newPace(), tokens: tokens(1 + rand.Int64N(1<<30))}
}

func (c *copier) run(ctx context.Context, from *control.Checkpoint) error {
	var after source.Row
	for _, value := range from.Cursor {
		after = append(after, source.Value{String: string(value), Valid: true})
	}
	for _, t := range c.plan.Tables[from.Table:] {
		if err := c.copyTable(ctx, t, after); err != nil {
			return fmt.Errorf("copy table %s: %w", t.Name, err)
		}
		after = nil
	}
	return nil
}

func (c *copier) copyTable(ctx context.Context, t *plan.Table, after source.Row) error {
	var end source.Row
	// It starts small, in case the rows are huge: MySQL sends all that the limit allows.
	for limit := 16; ; {
		writes, err := c.pace.next(ctx)
		if err != nil {
			return err
		}
		limit = min(limit, max(writes/(len(t.Targets)+len(t.Parents)), 1))
		if err := c.yield(ctx); err != nil {
			return err
		}
		if err := c.mark(ctx); err != nil {
			return err
		}
		// From the first mark on, the log gives every new row. A copy that went after them too might never end.
		if end == nil {
			if end, err = c.DB.LastKey(ctx, t.Table); err != nil {
				return err
			}
		}
		rows, last, err := c.DB.Chunk(ctx, t.Table, after, end, limit, chunkBytes)
		if err == nil {
			readAt := time.Now()
			err = send(ctx, c.chunks, &chunk{rows, last, func() { c.pace.finished(time.Since(readAt)) }})
		}
		if err == nil {
			err = c.mark(ctx)
		}
		if err != nil || last {
			return err
		}
		after, limit = rows[len(rows)-1].Of(t.Key().Columns), 2*len(rows)
	}
}

func (c *copier) mark(ctx context.Context) error {
	token := int64(c.tokens)*marksPerRun + c.marks
	c.marks++
	return control.Mark(ctx, c.DB, control.ChunkMark, token)
}

// yield waits while MySQL is busy. The log is followed all the same, as that costs MySQL little.
func (c *copier) yield(ctx context.Context) error {
	for time.Since(c.checkedAt) >= busyCheckPeriod {
		var running int
		// Without GLOBAL, MariaDB counts this connection alone.
		err := c.DB.QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE 'Threads_running'").Scan(new(string), &running)
		if err != nil || running <= c.BusyThreads {
			c.checkedAt = time.Now()
			return err
		}
		c.waits.begin(fmt.Sprintf("the copy is paused while MySQL is busy, with more than %d threads running", c.BusyThreads), nil)
		if err := control.Pause(ctx, busyCheckPeriod); err != nil {
			return err
		}
	}
	return nil
}
