package lra

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
	"github.com/cqlguard/cqlguard/lra/internal/shard"
	"github.com/cqlguard/cqlguard/lra/internal/store"
)

const (
	// requestTimeout is longer than a takeover, and shorter than the 10 s after which
	// Narayana's client gives up.
	requestTimeout = 8 * time.Second
	// ownerPollInterval is how often a waiting request looks for its shard's owner.
	ownerPollInterval = 25 * time.Millisecond
	// actionsPerShard is how many live actions a shard gets before the next is used.
	// Actions in one shard share its commits, so spreading a few over many shards only
	// adds writes.
	actionsPerShard = 128
)

// dispatch takes r to whichever member owns its shard, now or before ctx ends.
func (c *Coordinator) dispatch(ctx context.Context, r shard.Request) (shard.Reply, error) {
	giveUp := shard.ErrUnavailable
	for {
		reply, err := c.attempt(ctx, r)
		unknown := errors.Is(err, shard.ErrOutcomeUnknown)
		if !unknown && !errors.Is(err, shard.ErrUnavailable) {
			return reply, err
		}
		// An unknown outcome stays so, and an attempt that ran out of time tells no better cause than the one before.
		if unknown && !r.Again || unknown == r.Again && ctx.Err() == nil {
			r.Again, giveUp = unknown, err
		}
		select {
		case <-time.After(ownerPollInterval):
		case <-ctx.Done():
			return shard.Reply{}, giveUp
		case <-c.closed:
			return shard.Reply{}, giveUp
		}
	}
}

func (c *Coordinator) attempt(ctx context.Context, r shard.Request) (shard.Reply, error) {
	switch own, peer := c.member.Owner(r.Shard); {
	case peer != nil:
		return c.forward(ctx, peer, r)
	case own != nil:
		return own.Do(ctx, r)
	}
	return shard.Reply{}, shard.ErrUnavailable
}

// dispatchStart starts a top-level action in the first shard that has room.
func (c *Coordinator) dispatchStart(ctx context.Context, r shard.Request) (reply shard.Reply, err error) {
	for _, index := range c.shardsToStartIn() {
		r.Shard, r.UID = index, shard.NewUID(index)
		reply, err = c.dispatch(ctx, r)
		if httpErr := new(saga.HTTPError); !errors.As(err, &httpErr) || httpErr.Code != http.StatusTooManyRequests {
			break
		}
	}
	return reply, err
}

// shardsToStartIn puts this member's own first, and last those that nobody serves.
func (c *Coordinator) shardsToStartIn() []int {
	const remote, unowned = 1 << 24, 1 << 25
	order, cost := make([]int, store.Shards), make([]int, store.Shards)
	for i := range order {
		order[i], cost[i] = i, unowned+rand.N(remote)
		if own, peer := c.member.Owner(i); peer != nil {
			cost[i] = remote + rand.N(remote)
		} else if own != nil {
			if live, serving := own.Load(); serving {
				cost[i] = live / actionsPerShard
			}
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(cost[a], cost[b]) })
	return order
}

// gather asks every shard, and returns all their actions, oldest first, or none.
func (c *Coordinator) gather(ctx context.Context, r shard.Request) ([]saga.Summary, error) {
	var (
		replies [store.Shards]shard.Reply
		errs    [store.Shards]error
		asking  sync.WaitGroup
	)
	for i := range replies {
		part := r
		part.Shard = i
		asking.Go(func() { replies[i], errs[i] = c.dispatch(ctx, part) })
	}
	asking.Wait()
	actions := []saga.Summary{} // never null in JSON
	for _, reply := range replies {
		actions = append(actions, reply.Actions...)
	}
	slices.SortStableFunc(actions, func(a, b saga.Summary) int { return cmp.Compare(a.StartTime, b.StartTime) })
	return actions, cmp.Or(errs[:]...)
}
