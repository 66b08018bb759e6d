// Package shard serves the actions of one shard from memory, while a lease on it lasts.
//
// A request changes memory at once and then waits for a group commit, which makes all the
// changes so far durable and confirms the lease. No response or callback is sent before
// that.
package shard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
	"github.com/cqlguard/cqlguard/lra/internal/store"
)

const (
	// maxBytes bounds the links and data of a shard's actions.
	maxBytes = 32 << 20
	// headroom past maxBytes is for the requests that help to empty a full shard.
	headroom = 4 << 20
	// spareSlots is how many finished actions stay before their slots are reused,
	// so that a request whose answer was lost can still learn the outcome.
	spareSlots = 128
	// stopGrace is how long each of the two steps of a hand-over may take.
	stopGrace = 300 * time.Millisecond
)

var (
	// ErrUnavailable means that the request was not accepted.
	ErrUnavailable = errors.New("the action's shard is changing hands, or Cassandra has no quorum")
	// ErrOutcomeUnknown means that the request may or may not have taken effect.
	ErrOutcomeUnknown = errors.New("the outcome is unknown, for the request could not be confirmed in time")
)

// Log is where shards are kept. [store.Group] documents its methods.
type Log interface {
	Take(ctx context.Context, shard int) (store.Lease, []store.Slot, error)
	Write(ctx context.Context, shard int, lease store.Lease, slots []store.Slot) error
	Confirm(ctx context.Context, shard int, lease store.Lease) error
}

// Env is what a member's shards share.
type Env struct {
	Log        Log
	Send       func(context.Context, saga.Call) saga.Answer
	Now        func() time.Time
	Logger     *zap.Logger
	MaxActions int // top-level ones, in the whole group
}

// Shard is safe for concurrent use.
type Shard struct {
	Env
	index int
	epoch int64
	wake  chan struct{} // requests a commit

	// calls is the context of callbacks. Run sets it once, under mu, before any delivery starts.
	calls      context.Context
	deliveries sync.WaitGroup

	// mu guards the fields below, and every entry. It is never held while calling Log, Send
	// or Logger, because those can block and can run the user's code.
	mu        sync.Mutex
	slots     map[int]*entry
	byUID     map[string]*entry
	free      []int // slots whose action is over, oldest first
	nextSlot  int
	bytes     int
	dirty     map[int]*entry
	next      *groupCommit // the one that will carry what is dirty
	commits   int          // that have succeeded
	confirmed time.Time
	failing   bool // the commit in flight has failed at least once
	stopping  bool
}

// An entry is an action tree in its slot. Shard.mu guards the tree and every field.
type entry struct {
	*saga.ActionTree
	slot  int
	bytes int
	freed bool

	decided    *groupCommit // carries its last change by a request or a deadline
	written    *groupCommit // carries its last change of any kind
	timer      *time.Timer
	delivering bool
	delivered  chan struct{} // closed when the next delivery ends; nil if nobody waits
}

// Take acquires a shard's lease, and loads the shard. It serves once [Shard.Run] is called.
func Take(ctx context.Context, env Env, index int) (*Shard, error) {
	began := env.Now()
	lease, slots, err := env.Log.Take(ctx, index)
	if err != nil {
		return nil, err
	}
	s := &Shard{
		Env: env, index: index, epoch: lease.Epoch, wake: make(chan struct{}, 1), confirmed: began,
		slots: map[int]*entry{}, byUID: map[string]*entry{}, dirty: map[int]*entry{}, next: newGroupCommit(),
	}
	for _, slot := range slots {
		tree, err := saga.Decode(slot.Record)
		if err != nil {
			return nil, fmt.Errorf("slot %d: %w", slot.Index, err)
		}
		s.placeLocked(tree, slot.Index)
	}
	slices.SortFunc(s.free, func(a, b int) int { return cmp.Compare(s.slots[a].Root.Ended, s.slots[b].Root.Ended) })
	return s, nil
}

// Run serves until ctx ends or the shard is lost. It then waits briefly for the callbacks
// in flight, and stores their answers so that the new owner need not repeat them.
func (s *Shard) Run(ctx context.Context) error {
	calls, abortCalls := context.WithCancel(context.WithoutCancel(ctx))
	defer abortCalls()
	writes, abortWrites := context.WithCancel(context.WithoutCancel(ctx))
	defer abortWrites()

	s.mu.Lock()
	s.calls = calls
	for _, e := range s.slots {
		s.scheduleLocked(e)
	}
	s.mu.Unlock()

	var err error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		err = s.commitLoop(writes)
	}()
	select {
	case <-ctx.Done():
	case <-ended:
	}

	s.stop()
	defer time.AfterFunc(stopGrace, abortCalls).Stop()
	s.deliveries.Wait()
	flushing, cancel := context.WithTimeout(writes, stopGrace)
	defer cancel()
	_ = s.flush().wait(flushing) // what is not written was never acknowledged
	abortWrites()
	<-ended
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (s *Shard) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopping = true
	for _, e := range s.slots {
		if e.timer != nil {
			e.timer.Stop()
		}
		e.wakeWaitersLocked()
	}
}

// Epoch is that of the lease.
func (s *Shard) Epoch() int64 { return s.epoch }

// Commits counts the successful commits. On a healthy shard it grows every few seconds.
func (s *Shard) Commits() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commits
}

// Load counts the top-level actions that are not over, and reports whether requests are accepted.
func (s *Shard) Load() (live int, serving bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.liveLocked(), s.servingLocked()
}

func (s *Shard) servingLocked() bool { return !s.stopping && !s.failing }

func (s *Shard) liveLocked() int { return len(s.slots) - len(s.free) }

// quota is this shard's share of Env.MaxActions.
func (s *Shard) quota() int { return (s.MaxActions + store.Shards - 1 - s.index) / store.Shards }

func (s *Shard) vacantSlotLocked() int {
	if len(s.free) <= spareSlots {
		return s.nextSlot
	}
	slot := s.free[0]
	s.free = s.free[1:]
	delete(s.byUID, s.slots[slot].Root.UID)
	return slot
}

func (s *Shard) placeLocked(tree *saga.ActionTree, slot int) *entry {
	e := &entry{ActionTree: tree, slot: slot}
	s.slots[slot], s.byUID[tree.Root.UID], s.nextSlot = e, e, max(s.nextSlot, slot+1)
	s.accountLocked(e)
	return e
}

func (s *Shard) accountLocked(e *entry) {
	bytes := 0
	if !e.Root.Over {
		_, bytes = e.Size()
	} else if !e.freed {
		e.freed, s.free = true, append(s.free, e.slot)
	}
	s.bytes, e.bytes = s.bytes+bytes-e.bytes, bytes
}

// markDirtyLocked adds e to the next commit, without requesting that commit.
func (s *Shard) markDirtyLocked(e *entry) {
	if s.slots[e.slot] != e {
		return // an answer came for an action that was dismissed, and its slot is another's
	}
	s.dirty[e.slot], e.written = e, s.next
	s.accountLocked(e)
}

// markDecidedLocked is like markDirtyLocked, for a change that must be durable before any
// further callback is sent.
func (s *Shard) markDecidedLocked(e *entry) {
	s.markDirtyLocked(e)
	e.decided = s.next
}

func (s *Shard) expireLocked(e *entry) {
	if e.Expire(s.Now()) {
		s.markDecidedLocked(e)
	}
}
