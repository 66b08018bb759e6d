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
	// idleCommitInterval is the longest that a shard goes without confirming its lease.
	idleCommitInterval = 2 * time.Second

	// A commit that exceeds these is written as several batches.
	batchSlots = 256
	batchBytes = 256 << 10
)

// A groupCommit is one lightweight transaction (LWT) that writes every change since the
// last, or one serial read if nothing has changed. A shard has only one in flight, because
// Paxos collapses under contention. All the requests that arrive meanwhile share the next.
type groupCommit struct {
	done chan struct{}
	err  error
	// requests counts the clients that wait for it. Shard.mu guards it until the commit begins.
	requests int
}

func newGroupCommit() *groupCommit { return &groupCommit{done: make(chan struct{})} }

// wait returns at once for a nil commit.
func (c *groupCommit) wait(ctx context.Context) error {
	if c == nil {
		return nil
	}
	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
		return ErrOutcomeUnknown
	}
}

// requestCommitLocked makes sure that c will run, and returns it.
func (s *Shard) requestCommitLocked(c *groupCommit) *groupCommit {
	if c == s.next {
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
	return c
}

// awaitedCommitLocked is requestCommitLocked for a client's request.
func (s *Shard) awaitedCommitLocked(c *groupCommit) *groupCommit {
	if c == s.next {
		c.requests++
	}
	return s.requestCommitLocked(c)
}

// flush requests a commit that covers every change so far.
func (s *Shard) flush() *groupCommit {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requestCommitLocked(s.next)
}

// commitLoop runs commits until ctx ends or the shard is lost. All later commits fail.
func (s *Shard) commitLoop(ctx context.Context) (err error) {
	lease := store.Lease{Epoch: s.epoch}
	idle := time.NewTimer(idleCommitInterval)
	defer idle.Stop()
	gathering := gathering{Shard: s}
	for err == nil {
		select {
		case <-s.wake:
		case <-idle.C:
		case <-ctx.Done():
		}
		c, slots := s.beginCommit()
		began := time.Now()
		if lease, err = s.write(ctx, lease, slots); err != nil {
			c.err = ErrOutcomeUnknown
		}
		expected := s.waiting() + c.requests
		if close(c.done); err == nil {
			gathering.await(ctx, expected, time.Since(began))
		}
		idle.Reset(idleCommitInterval)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopping, s.next.err = true, ErrOutcomeUnknown
	close(s.next.done)
	return err
}

func (s *Shard) beginCommit() (c *groupCommit, slots []store.Slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for index, e := range s.dirty {
		slots = append(slots, store.Slot{Index: index, Record: e.Encode()})
	}
	clear(s.dirty)
	select {
	case <-s.wake: // whoever asked is served by this commit
	default:
	}
	c, s.next = s.next, newGroupCommit()
	return c, slots
}

func (s *Shard) write(ctx context.Context, lease store.Lease, slots []store.Slot) (store.Lease, error) {
	if len(slots) == 0 {
		return lease, s.retryUntilDone(ctx, func() error { return s.Log.Confirm(ctx, s.index, lease) })
	}
	for len(slots) > 0 {
		n, bytes := 0, 0
		for ; n < min(len(slots), batchSlots) && bytes < batchBytes; n++ {
			bytes += len(slots[n].Record)
		}
		if err := s.retryUntilDone(ctx, func() error { return s.Log.Write(ctx, s.index, lease, slots[:n]) }); err != nil {
			return lease, err
		}
		lease, slots = lease.Next(), slots[n:]
	}
	return lease, nil
}

// retryUntilDone repeats a step until it is known to have succeeded, or the shard is lost.
func (s *Shard) retryUntilDone(ctx context.Context, step func() error) error {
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
		if beganFailing := s.recordAttempt(began, err); beganFailing && ctx.Err() == nil {
			s.Logger.Warn("a shard cannot reach Cassandra, and its requests wait", zap.Int("shard", s.index), zap.Error(err))
		}
		return err
	}, backoff.WithContext(waits, ctx))
}

// recordAttempt records one attempt at a commit, and reports whether it is the first of a run of failures.
func (s *Shard) recordAttempt(began time.Time, err error) (beganFailing bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.commits, s.confirmed = s.commits+1, began
	}
	beganFailing = err != nil && !s.failing
	s.failing = err != nil
	return beganFailing
}
