// Package syncer copies a plan's tables while it follows the binary log.
//
// Each row in the log, and each mark, moves a clock on by one, and the clock is the timestamp of what
// that row or mark makes Cassandra write. A checkpoint holds a position and the clock there. So
// a replay gives every write the timestamp that it had before, and writes may land in any order.
package syncer

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/cqlguard/cqlguard/migrate/internal/binlog"
	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
	"github.com/cqlguard/cqlguard/migrate/internal/target"
	"github.com/cqlguard/cqlguard/session"
)

const (
	lockPatience = time.Minute
	retryPause   = 500 * time.Millisecond
	// logPeriod is how often the log repeats what sync is waiting for.
	logPeriod = 30 * time.Second
	// queuedEvents are read ahead of those being applied. One has about 8 KiB of rows.
	queuedEvents = 128
)

// Config is what a sync works with.
type Config struct {
	DB      *source.DB
	File    *plan.File
	Session *session.Session
	Log     *zap.Logger
	// BusyThreads is the Threads_running above which the copy pauses.
	BusyThreads int
}

var errCutOver = errors.New("the cut-over is final")

// Run syncs until the cut-over. It waits out the faults that can pass, and goes on from its checkpoint.
func Run(ctx context.Context, cfg Config) error {
	waits := &waits{log: cfg.Log}
	for first := true; ; first = false {
		err := runLocked(ctx, cfg, waits, first)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case permanent(err):
			return err
		}
		waits.begin("starting again from the checkpoint", err)
		if err := control.Pause(ctx, retryPause); err != nil {
			return err
		}
	}
}

// permanent reports whether err is an answer, rather than the lack of one.
func permanent(err error) bool {
	passing := []uint16{
		1040, 1041, 1135, 1203, 1226, // no room for another connection
		1053, 1180, 3032, // a shutdown, a commit that it cut short, and offline mode
		1152, 1158, 1159, 1160, 1161, 1184, 4031, // a broken or idle connection
		1205, 1213, 1412, // a lock's timeout, a deadlock, and a table that was rebuilt meanwhile
		1317, 1927, 3169, // KILL
	}
	_, stop := errors.AsType[control.StopError](err)
	code := source.Code(err)
	return stop || code != 0 && !slices.Contains(passing, code) ||
		errors.Is(err, plan.ErrBadPlan) || errors.Is(err, session.ErrInvalidQuery) || errors.Is(err, session.ErrClosed)
}

// runLocked syncs for as long as it holds the lock.
func runLocked(ctx context.Context, cfg Config, waits *waits, first bool) error {
	lock, err := control.Acquire(ctx, cfg.DB.DB, control.SyncLock, lockPatience, func() {
		waits.begin("another sync of this database is running, so this one waits up to a minute for it to end", nil)
	})
	if errors.Is(err, control.ErrLocked) {
		return control.Stopf("another sync of this database is still running after a minute: stop that one first, or leave the work to it")
	} else if err != nil {
		return err
	}
	defer lock.Release()

	var checkpoint control.Checkpoint
	var p *plan.Plan
	err = lock.While(ctx, func(ctx context.Context) (err error) {
		checkpoint, p, err = begin(ctx, cfg, first)
		return err
	})
	if err == nil {
		err = follow(ctx, cfg, p, newKeeper(lock, checkpoint, waits))
	}
	if permanent(err) {
		recordStop(ctx, lock, err)
	}
	if !errors.Is(err, errCutOver) {
		return err
	}
	if err := target.DropChildren(ctx, cfg.Session, checkpoint.ID); err != nil {
		cfg.Log.Warn("could not drop the move's own table in Cassandra: run sync again to do that", zap.Error(err))
	}
	return nil
}

// follow runs the log's reader, the copier, the applier and the keeper until one of them ends.
func follow(parent context.Context, cfg Config, p *plan.Plan, k *keeper) error {
	start := k.snapshot()
	keyspace := target.New(cfg.Session, p, start.ID)
	// The table of children is named after the move, so a reset can drop it only if the move is on record.
	if err := k.save(parent); err != nil {
		return err
	}
	if err := k.lock.While(parent, keyspace.CreateChildren); err != nil {
		return err
	}
	events, chunks := make(chan binlog.Event, queuedEvents), make(chan *chunk, 1)
	group, ctx := errgroup.WithContext(parent)
	group.Go(func() error { return k.run(ctx, parent) })
	group.Go(func() error {
		return binlog.Read(ctx, cfg.DB, p, start.Position, func(e binlog.Event) error { return send(ctx, events, e) })
	})
	c := newCopier(cfg, p, chunks, k.waits)
	group.Go(func() error { return c.run(ctx, &start) })
	group.Go(func() error { return newApplier(cfg, p, keyspace, k, group, chunks, c.tokens).run(ctx, events) })
	return group.Wait()
}

// recordStop lets status say why sync ended. The caller has the cause anyway, so a failure here is no news.
func recordStop(ctx context.Context, lock control.Lock, cause error) {
	if c, err := control.Load(ctx, lock); err == nil {
		c.Stopped = cause.Error()
		_ = control.Save(ctx, lock, &c)
	}
}

func send[T any](ctx context.Context, to chan<- T, item T) error {
	select {
	case to <- item:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
