package syncer

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/cqlguard/cqlguard/bulk"
	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/target"
	"github.com/cqlguard/cqlguard/session"
)

// Work is weighed in writes, and so many bytes of values weigh as much as one more.
const (
	bytesPerWrite = 4 << 10
	batchWeight   = 1000
	// maxUnfinished keeps Cassandra busy while the next batch is made. It bounds the memory too.
	maxUnfinished = (chunksAtOnce + 1) * batchWeight
	leastWeight   = 10
)

// writer sends changes to Cassandra in batches. Several may be out at once, and their
// checkpoints are reached in order.
type writer struct {
	keyspace *target.Keyspace
	keeper   *keeper
	group    *errgroup.Group
	follow   func(*plan.Cascade, target.Parent) bool

	// The batch that is being made.
	writes      target.Writes
	cascades    []target.Change // deletes of rows that may have children
	bytes, beat int64
	written     func() // nil unless the batch is a chunk

	room     *semaphore.Weighted
	previous chan struct{} // closed when the last batch that was sent has been reached
}

func newWriter(keyspace *target.Keyspace, k *keeper, group *errgroup.Group, follow func(*plan.Cascade, target.Parent) bool) *writer {
	w := &writer{keyspace: keyspace, keeper: k, group: group, follow: follow, room: semaphore.NewWeighted(maxUnfinished), previous: make(chan struct{})}
	close(w.previous)
	return w
}

func (w *writer) add(c *target.Change, cascades bool) error {
	w.bytes += int64(c.Before.Size() + c.After.Size())
	if c.After == nil && cascades && len(c.Table.Children) > 0 {
		w.cascades = append(w.cascades, *c)
	}
	return w.keyspace.Add(&w.writes, c)
}

func (w *writer) weight() int64 {
	return int64(len(w.writes.Rows)+len(w.writes.Children)) + w.bytes/bytesPerWrite
}
func (w *writer) full() bool { return w.weight() >= batchWeight }

// flush returns when the batch's entries of children and its cascades have been acknowledged, which
// later cascades depend on. Its rows follow, and then reached becomes the checkpoint.
func (w *writer) flush(ctx context.Context, reached control.Checkpoint) error {
	weight := min(max(w.weight(), leastWeight), maxUnfinished)
	writes, cascades, beat, written := w.writes, w.cascades, w.beat, w.written
	w.writes, w.cascades, w.bytes, w.beat, w.written = target.Writes{}, nil, 0, 0, nil

	if err := w.room.Acquire(ctx, weight); err != nil {
		return err
	}
	if err := w.exec(ctx, writes.Children); err != nil {
		return err
	}
	// A sync that took over before a chunk's entries were written may have missed them in a cascade,
	// and only this one has the chunk. Its rows would then stay for good.
	if written != nil && len(writes.Children) > 0 {
		if err := w.keeper.confirmLock(ctx); err != nil {
			return err
		}
	}
	if len(cascades) > 0 {
		if err := w.persist(ctx, func() error { return w.keyspace.Cascade(ctx, cascades, w.follow) }); err != nil {
			return err
		}
	}
	previous, done := w.previous, make(chan struct{})
	w.previous = done
	w.group.Go(func() error {
		if err := w.exec(ctx, writes.Rows); err != nil {
			return err
		}
		if err := await(ctx, previous); err != nil {
			return err
		}
		w.keeper.reach(&reached, beat)
		w.room.Release(weight)
		if written != nil {
			written()
		}
		close(done)
		return nil
	})
	return nil
}

// flushAndSave returns when reached is the checkpoint in MySQL.
func (w *writer) flushAndSave(ctx context.Context, reached control.Checkpoint) error {
	if err := w.flush(ctx, reached); err != nil {
		return err
	}
	if err := await(ctx, w.previous); err != nil {
		return err
	}
	return w.keeper.save(ctx)
}

// exec goes at the pace that the cluster sustains beside its other work.
func (w *writer) exec(ctx context.Context, writes []session.Query) error {
	if len(writes) == 0 {
		return nil
	}
	return w.persist(ctx, func() error { return bulk.Exec(ctx, slices.Values(writes)) })
}

// persist repeats work until Cassandra has taken it. Every write has its timestamp, so that is safe.
func (w *writer) persist(ctx context.Context, work func() error) error {
	for {
		err := work()
		if err == nil || permanent(err) || ctx.Err() != nil {
			return err
		}
		w.keeper.waits.begin("waiting for Cassandra, which is failing writes", err)
		if err := control.Pause(ctx, retryPause); err != nil {
			return err
		}
	}
}

func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
