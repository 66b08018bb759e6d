package syncer

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cqlguard/cqlguard/migrate/internal/binlog"
	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
	"github.com/cqlguard/cqlguard/migrate/internal/target"
)

var errWindowOverflow = errors.New("a large transaction came while a chunk was being read, so that must be read again")

// applier puts changes and chunks in the order of the log, and gives each its timestamp.
//
// It ignores a table's changes until the copy of that table begins. So when a delete cascades
// to a table, every table on the way has been copied whole.
type applier struct {
	Config
	plan   *plan.Plan
	writer *writer
	chunks <-chan *chunk
	tokens tokens

	clock, changes int64
	committed      control.Checkpoint // as of the last commit in the log
	window         *window            // nil unless a chunk is being read
}

func newApplier(cfg Config, p *plan.Plan, keyspace *target.Keyspace, k *keeper, group *errgroup.Group, chunks <-chan *chunk, t tokens) *applier {
	a := &applier{Config: cfg, plan: p, chunks: chunks, tokens: t, committed: k.snapshot()}
	a.clock, a.changes = a.committed.Clock, a.committed.Changes
	a.writer = newWriter(keyspace, k, group, func(c *plan.Cascade, parent target.Parent) bool {
		a.window.noteParent(c, parent)
		return a.follows(c.Child)
	})
	return a
}

func (a *applier) follows(t *plan.Table) bool {
	return t.Index < a.committed.Table || t.Index == a.committed.Table && a.committed.Begun
}

// run sends what it has whenever no event is waiting, so batches grow only with the load.
func (a *applier) run(ctx context.Context, events <-chan binlog.Event) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case e := <-events:
			err := a.handle(ctx, &e)
			if err == nil && (a.writer.full() || len(events) == 0 && e.Commit != nil) {
				err = a.flush(ctx)
			}
			if err != nil {
				return err
			}
		}
	}
}

func (a *applier) flush(ctx context.Context) error { return a.writer.flush(ctx, a.committed) }

func (a *applier) handle(ctx context.Context, e *binlog.Event) error {
	if e.SchemaChange {
		_, err := Resume(ctx, a.DB, a.File, a.Session, &a.committed)
		return err
	}
	for _, row := range e.Rows {
		if err := a.change(e, row); err != nil {
			return err
		}
	}
	if e.Commit == nil {
		return nil
	}
	var chunkMark int64
	for _, m := range e.Marks {
		switch a.clock = max(a.clock+1, m.Floor); {
		case m.Name == control.BeatMark:
			a.writer.beat = m.Token
		case m.Name == control.ChunkMark && a.tokens.own(m.Token):
			chunkMark = m.Token
		}
	}
	a.committed.Position, a.committed.Clock, a.committed.Changes = *e.Commit, a.clock, a.changes
	if chunkMark == 0 {
		return nil
	}
	// The cascades so far belong on this side of the mark.
	if len(a.writer.cascades) > 0 {
		if err := a.flush(ctx); err != nil {
			return err
		}
	}
	if opens(chunkMark) {
		return a.openWindow(ctx)
	}
	return a.closeWindow(ctx)
}

func (a *applier) change(e *binlog.Event, row binlog.Row) error {
	t := e.Table
	if a.clock++; row.Before != nil && row.After != nil && !slices.Equal(row.Before.Of(t.Fixed), row.After.Of(t.Fixed)) {
		return control.Stopf("%s of table %s has changed, though the plan says that it never does, and the log does not show what that did to other rows: %s",
			source.Names(t.Fixed), t.Name, control.StartAgain)
	}
	if !a.follows(t) {
		return nil
	}
	a.changes++
	a.window.noteRow(t, row.Before)
	a.window.noteRow(t, row.After)
	return a.writer.add(&target.Change{Table: t, Before: row.Before, After: row.After, At: a.clock, Uncopied: t.Index == a.committed.Table}, e.Cascades)
}

func (a *applier) openWindow(ctx context.Context) error {
	a.window = newWindow(a.plan.Tables[a.committed.Table])
	if a.committed.Begun {
		return nil
	}
	// A replay must not ignore the delete of a row whose insert has been written.
	a.committed.Begun = true
	return a.writer.flushAndSave(ctx, a.committed)
}

func (a *applier) closeWindow(ctx context.Context) error {
	c, w := <-a.chunks, a.window // the copier sent it before it made the mark
	if a.window = nil; w.overflow {
		return errWindowOverflow
	}
	for _, row := range c.rows {
		if w.changed(row) {
			continue
		}
		if err := a.writer.add(&target.Change{Table: w.table, After: row, At: a.clock}, false); err != nil {
			return err
		}
	}
	a.writer.written = c.written
	now := &a.committed
	now.Tables = slices.Clone(now.Tables) // earlier checkpoints are still on their way
	if now.Tables[now.Table].Copied += int64(len(c.rows)); c.last {
		now.Table, now.Begun, now.Cursor = now.Table+1, false, nil
		return a.flush(ctx)
	}
	now.Cursor = nil
	for _, value := range c.rows[len(c.rows)-1].Of(w.table.Key().Columns) {
		now.Cursor = append(now.Cursor, []byte(value.String))
	}
	return a.flush(ctx)
}
