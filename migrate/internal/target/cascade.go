package target

import (
	"context"
	"iter"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cqlguard/cqlguard/bulk"
	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
	"github.com/cqlguard/cqlguard/session"
)

// One cascade can depend on the one before it, so they are worked out in the order of the log. To
// wait for Cassandra in each would allow only a few dozen a second. So entries are read ahead, side
// by side, and writes are saved up.

const (
	// maxCascadeDepth is above MySQL's own limit. It ends a cycle of rows that refer to each other.
	maxCascadeDepth = 32

	// entriesAtOnce is the most that are read ahead for one parent. One that has more is paged.
	entriesAtOnce = 200
	parentsAtOnce = 500
	readsAtOnce   = 32
	// Past these, entries that were read ahead are forgotten, and writes are sent.
	maxReadAhead, maxUnsent = 20_000, 1000
)

// entry is a row of the table of children.
type entry struct {
	Child, Keys string
	At          int64
}

// link is a child under one of its parents.
type link struct {
	Parent
	child string
}

type cascadeRun struct {
	*Keyspace
	follow func(*plan.Cascade, Parent) bool
	read   func(context.Context, Parent) iter.Seq2[entry, error] // by child, and the latest first
	exec   func(context.Context, iter.Seq[session.Query]) error

	ahead      map[Parent][]entry // all of a parent's entries, or else one more than entriesAtOnce
	aheadCount int
	unsent     Writes
	deletedAt  map[link]int64 // what the unsent entries say
}

// Cascade deletes the descendants of deleted rows, which are in the order of the log. The entries of
// all changes before them must have been acknowledged.
//
// It calls follow for each parent that has gone, and follows the cascades for which that returns true.
func (k *Keyspace) Cascade(ctx context.Context, deletes []Change, follow func(*plan.Cascade, Parent) bool) error {
	r := &cascadeRun{Keyspace: k, follow: follow, read: k.entries, exec: bulk.Exec}
	return r.run(ctx, deletes)
}

func (k *Keyspace) entries(ctx context.Context, parent Parent) iter.Seq2[entry, error] {
	q := k.Query("SELECT child, at, keys FROM "+k.children+" WHERE cascade = ? AND parent = ?", parent.Cascade, parent.Key)
	return session.Each[entry](ctx, q.PageSize(entriesAtOnce+1))
}

func (r *cascadeRun) run(ctx context.Context, deletes []Change) error {
	r.ahead, r.deletedAt = make(map[Parent][]entry), make(map[link]int64)
	if err := r.deleteChildren(ctx, deletes, 0); err != nil {
		return err
	}
	return r.send(ctx)
}

func (r *cascadeRun) deleteChildren(ctx context.Context, deletes []Change, depth int) error {
	for i, deleted := range deletes {
		for _, cascade := range deleted.Table.Children {
			parent, ok := parentKey(cascade, deleted.Before, cascade.ParentColumns)
			if !ok || depth == maxCascadeDepth || !r.follow(cascade, parent) {
				continue
			}
			entries, err := r.entriesOf(ctx, parent, deletes[i:])
			if err != nil {
				return err
			}
			var children []Change
			for child, err := range r.childrenAt(cascade, parent, deleted.At, entries) {
				if children = append(children, child); err == nil && len(children) > entriesAtOnce {
					children, err = nil, r.delete(ctx, children, depth+1)
				}
				if err != nil {
					return err
				}
			}
			if err := r.delete(ctx, children, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// entriesOf returns what, together with deletedAt, is up to date. A send empties deletedAt. So either there
// are too few entries for one to come before their end, or there is nothing in deletedAt to lose.
func (r *cascadeRun) entriesOf(ctx context.Context, parent Parent, upcoming []Change) (iter.Seq2[entry, error], error) {
	if _, has := r.ahead[parent]; !has {
		if err := r.readAhead(ctx, upcoming); err != nil {
			return nil, err
		}
	}
	if entries := r.ahead[parent]; len(entries) <= entriesAtOnce {
		return listed(entries), nil
	}
	return r.read(ctx, parent), r.send(ctx)
}

func listed(entries []entry) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		for _, e := range entries {
			if !yield(e, nil) {
				return
			}
		}
	}
}

// childrenAt gives the delete of each child that parent had just before a timestamp.
func (r *cascadeRun) childrenAt(cascade *plan.Cascade, parent Parent, at int64, entries iter.Seq2[entry, error]) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		var previous string
		for e, err := range entries {
			if err != nil {
				yield(Change{}, err)
				return
			}
			if e.At >= at || e.Child == previous {
				continue
			}
			if previous = e.Child; e.Keys == "" || r.deletedAt[link{parent, e.Child}] > e.At {
				continue
			}
			row, err := source.Decode(e.Keys)
			if err != nil || len(row) != len(cascade.Child.Columns) {
				yield(Change{}, control.Stopf("table %s has a damaged row: %s", r.children, control.StartAgain))
				return
			}
			if !yield(Change{Table: cascade.Child, Before: row, At: at}, nil) {
				return
			}
		}
	}
}

func (r *cascadeRun) delete(ctx context.Context, deletes []Change, depth int) error {
	for _, c := range deletes {
		if err := r.Add(&r.unsent, &c); err != nil {
			return err
		}
		for _, cascade := range c.Table.Parents {
			if parent, has := ParentOf(cascade, c.Before); has {
				r.deletedAt[link{parent, Identity(c.Table, c.Before)}] = c.At
			}
		}
	}
	if len(r.unsent.Children)+len(r.unsent.Rows) >= maxUnsent {
		if err := r.send(ctx); err != nil {
			return err
		}
	}
	return r.deleteChildren(ctx, deletes, depth)
}

func (r *cascadeRun) send(ctx context.Context) error {
	writes := slices.Concat(r.unsent.Children, r.unsent.Rows)
	if len(writes) == 0 {
		return nil
	}
	err := r.exec(ctx, slices.Values(writes))
	r.unsent, r.aheadCount = Writes{}, 0
	clear(r.ahead)
	clear(r.deletedAt)
	return err
}

// readAhead reads the entries that the first delete needs, and those that the rest are likely to need, a generation at a time.
func (r *cascadeRun) readAhead(ctx context.Context, upcoming []Change) error {
	if r.aheadCount >= maxReadAhead {
		clear(r.ahead)
		r.aheadCount = 0
	}
	type need struct {
		cascade *plan.Cascade
		parent  Parent
		at      int64
	}
	for len(upcoming) > 0 && r.aheadCount < maxReadAhead {
		var needs []need
		for i := 0; i < len(upcoming) && len(needs) < parentsAtOnce; i++ {
			for _, cascade := range upcoming[i].Table.Children {
				parent, ok := parentKey(cascade, upcoming[i].Before, cascade.ParentColumns)
				if _, has := r.ahead[parent]; ok && !has {
					needs, r.ahead[parent] = append(needs, need{cascade, parent, upcoming[i].At}), nil
				}
			}
		}
		found := make([][]entry, len(needs))
		reads, ctx := errgroup.WithContext(ctx)
		reads.SetLimit(readsAtOnce)
		for i, n := range needs {
			reads.Go(func() error {
				for e, err := range r.read(ctx, n.parent) {
					if found[i] = append(found[i], e); err != nil || len(found[i]) > entriesAtOnce {
						return err
					}
				}
				return nil
			})
		}
		if err := reads.Wait(); err != nil {
			return err
		}
		upcoming = nil
		for i, n := range needs {
			r.ahead[n.parent], r.aheadCount = found[i], r.aheadCount+1+len(found[i])
			if len(n.cascade.Child.Children) == 0 || len(found[i]) > entriesAtOnce {
				continue
			}
			for child, err := range r.childrenAt(n.cascade, n.parent, n.at, listed(found[i])) {
				if err != nil {
					return err
				}
				upcoming = append(upcoming, child)
			}
		}
	}
	return nil
}
