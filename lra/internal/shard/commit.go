package shard

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/lra/internal/store"
)

const (
	// idleRound is the longest that a shard goes without proving its lease.
	idleRound = 2 * time.Second

	// A round that exceeds these is written as several batches.
	batchSlots = 256
	batchBytes = 256 << 10
)

// A round is one conditional batch, or one serial read if nothing has changed. Only
// one is in flight for a shard, since Paxos collapses under contention, and all
// the requests that come meanwhile share the next.
type round struct {
	done chan struct{}
	err  error
}

func newRound() *round { return &round{done: make(chan struct{})} }

// wait returns at once for a nil round.
func (r *round) wait(ctx context.Context) error {
	if r == nil {
		return nil
	}
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return ErrUnsettled
	}
}

// demand sees to it that r is run, and returns it. It needs s.mu.
func (s *Shard) demand(r *round) *round {
	if r == s.next {
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
	return r
}

// last asks for a round that follows all that has happened so far.
func (s *Shard) last() *round {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.demand(s.next)
}

// commit runs rounds until ctx ends or the shard is lost. All later ones fail.
func (s *Shard) commit(ctx context.Context) (err error) {
	lease := store.Lease{Epoch: s.epoch}
	idle := time.NewTimer(idleRound)
	defer idle.Stop()
	for err == nil {
		select {
		case <-s.wake:
		case <-idle.C:
		case <-ctx.Done():
		}
		r, slots := s.beginRound()
		if lease, err = s.write(ctx, lease, slots); err != nil {
			r.err = ErrUnsettled
		}
		close(r.done)
		idle.Reset(idleRound)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopping, s.next.err = true, ErrUnsettled
	close(s.next.done)
	return err
}

func (s *Shard) beginRound() (r *round, slots []store.Slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for index, e := range s.dirty {
		slots = append(slots, store.Slot{Index: index, Record: e.Encode()})
	}
	clear(s.dirty)
	select {
	case <-s.wake: // whoever asked is served by this round
	default:
	}
	r, s.next = s.next, newRound()
	return r, slots
}

func (s *Shard) write(ctx context.Context, lease store.Lease, slots []store.Slot) (store.Lease, error) {
	if len(slots) == 0 {
		return lease, s.insist(ctx, func() error { return s.Log.Confirm(ctx, s.index, lease) })
	}
	for len(slots) > 0 {
		n, bytes := 0, 0
		for ; n < min(len(slots), batchSlots) && bytes < batchBytes; n++ {
			bytes += len(slots[n].Record)
		}
		if err := s.insist(ctx, func() error { return s.Log.Write(ctx, s.index, lease, slots[:n]) }); err != nil {
			return lease, err
		}
		lease, slots = lease.Next(), slots[n:]
	}
	return lease, nil
}

// insist repeats a step until it is known to have succeeded, or the shard is lost.
func (s *Shard) insist(ctx context.Context, step func() error) error {
	waits := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(20*time.Millisecond), backoff.WithMaxInterval(300*time.Millisecond), backoff.WithMaxElapsedTime(0))
	return backoff.Retry(func() error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		began := s.Now()
		err := step()
		if errors.Is(err, store.ErrReplaced) {
			return backoff.Permanent(err)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if err == nil {
			s.rounds, s.confirmed = s.rounds+1, began
		} else if !s.failing && ctx.Err() == nil {
			s.Logger.Warn("a shard cannot reach Cassandra, and its requests wait", zap.Int("shard", s.index), zap.Error(err))
		}
		s.failing = err != nil
		return err
	}, backoff.WithContext(waits, ctx))
}
