package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
	"github.com/cqlguard/cqlguard/session"
)

// ErrReplaced means that another member has taken the shard.
var ErrReplaced = errors.New("another member has taken the shard")

// A Lease is the right to make one write to a shard. Taking the shard advances the epoch,
// which fences off the previous owner. Each write advances the sequence, which fences off
// a late copy of that write.
type Lease struct{ Epoch, Sequence int64 }

// Next is the lease that a write leaves.
func (l Lease) Next() Lease { return Lease{l.Epoch, l.Sequence + 1} }

// A Slot is a row of a shard. It is overwritten and never deleted, so it leaves no tombstone.
type Slot struct {
	Index  int
	Record string
}

// Take fences off the shard's owner, and returns its slots.
func (g *Group) Take(ctx context.Context, shard int) (Lease, []Slot, error) {
	ctx = neverShed(ctx)
	old, err := g.lease(ctx, shard)
	if err != nil {
		return Lease{}, nil, err
	}
	var expected *int64 // null until the shard is first taken
	if old.Epoch != 0 {
		expected = &old.Epoch
	}
	lease := Lease{Epoch: old.Epoch + 1}
	const take = "UPDATE lra_shards SET epoch = ?, sequence = 0 WHERE group_name = ? AND shard = ? IF epoch = ?"
	applied, err := g.execCAS(ctx, g.session.Query(take, lease.Epoch, g.name, shard, expected))
	if err != nil {
		return Lease{}, nil, err
	}
	if !applied {
		return Lease{}, nil, ErrReplaced
	}
	// Cassandra decides a partition's next LWT only after the previous one has reached a
	// quorum. So a plain read now sees every write that was ever acknowledged.
	slots, err := g.slots(ctx, shard)
	return lease, slots, err
}

// Write stores slots and advances the lease. After an error other than
// [ErrReplaced] the outcome is unknown, and the one safe next step is to repeat the
// very same write: only it can have led from lease to the next.
func (g *Group) Write(ctx context.Context, shard int, lease Lease, slots []Slot) error {
	const (
		advance = "UPDATE lra_shards SET sequence = ? WHERE group_name = ? AND shard = ? IF epoch = ? AND sequence = ?"
		fill    = "UPDATE lra_shards SET format = ?, record = ? WHERE group_name = ? AND shard = ? AND slot = ?"
	)
	entries := make([]session.Query, 0, 1+len(slots))
	entries = append(entries, g.session.Query(advance, lease.Next().Sequence, g.name, shard, lease.Epoch, lease.Sequence))
	for _, slot := range slots {
		entries = append(entries, g.session.Query(fill, format, slot.Record, g.name, shard, slot.Index))
	}
	applied, err := g.execCAS(neverShed(ctx), g.session.Batch(session.UnloggedBatch, entries...))
	if applied || err != nil {
		return err
	}
	return g.Confirm(ctx, shard, lease.Next())
}

// Confirm proves that lease is still the shard's.
func (g *Group) Confirm(ctx context.Context, shard int, lease Lease) error {
	current, err := g.lease(neverShed(ctx), shard)
	if err == nil && current != lease {
		return ErrReplaced
	}
	return err
}

func (g *Group) lease(ctx context.Context, shard int) (Lease, error) {
	q := g.session.Query("SELECT epoch, sequence FROM lra_shards WHERE group_name = ? AND shard = ? LIMIT 1", g.name, shard)
	lease, err := session.One[Lease](ctx, g.quorum(q).Consistency(g.serial()))
	if errors.Is(err, session.ErrNotFound) {
		return Lease{}, nil
	}
	return lease, err
}

func (g *Group) slots(ctx context.Context, shard int) (slots []Slot, err error) {
	type row struct {
		Slot   *int // null in the one row of a shard that has only its lease
		Format int
		Record string
	}
	q := g.session.Query("SELECT slot, format, record FROM lra_shards WHERE group_name = ? AND shard = ?", g.name, shard)
	const page = 32 // a record can be over half a MiB
	for r, err := range session.Each[row](ctx, g.quorum(q).PageSize(page)) {
		if err == nil {
			err = checkFormat("a stored action", r.Format)
		}
		if err != nil {
			return nil, err
		}
		if r.Slot != nil {
			slots = append(slots, Slot{*r.Slot, r.Record})
		}
	}
	return slots, nil
}

// Unfinished lists the action trees that are pending or have failed. It takes no shard.
func (g *Group) Unfinished(ctx context.Context) (trees []*saga.ActionTree, err error) {
	for shard := range Shards {
		if _, err := g.lease(ctx, shard); err != nil { // completes a write that its owner left half done
			return nil, err
		}
		slots, err := g.slots(ctx, shard)
		if err != nil {
			return nil, err
		}
		for _, slot := range slots {
			tree, err := saga.Decode(slot.Record)
			if err != nil {
				return nil, fmt.Errorf("shard %d, slot %d: %w", shard, slot.Index, err)
			}
			if !tree.Root.Over {
				trees = append(trees, tree)
			}
		}
	}
	return trees, nil
}
