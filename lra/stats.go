package lra

import (
	"time"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
	"github.com/cqlguard/cqlguard/lra/internal/store"
)

// Stats is one member's part of its group. It covers the actions of the shards that this member
// serves, so add up the members' for the group's.
type Stats struct {
	Members int // that are alive, this one included
	Shards  int // of the group's 16
	// UnreachableReason says why this member leaves its shards to its peers, while they cannot reach it.
	UnreachableReason string

	Actions map[Status]int // has every status; nested actions count too
	// Stuck counts the actions with a participant that has been called and must be called again.
	// OldestStuck is the longest that this has gone on.
	Stuck       int
	OldestStuck time.Duration

	// Each callback since New is counted once: as doubtful if it got a 200 with a body that is not a
	// status, as accepted if it got any other 2xx or a 410, and otherwise as failed.
	AcceptedCallbacks, DoubtfulCallbacks, FailedCallbacks uint64
	// Takeovers counts the shards that this member has taken after an earlier owner, dead or not.
	Takeovers uint64
}

// Stats reads memory alone, so it works while Cassandra is down.
func (c *Coordinator) Stats() Stats {
	stats := Stats{
		Members: len(c.member.View().Peers) + 1, UnreachableReason: *c.unreachable.Load(), Actions: map[Status]int{}, Takeovers: c.member.Takeovers(),
		AcceptedCallbacks: c.caller.Accepted.Load(), DoubtfulCallbacks: c.caller.Doubtful.Load(), FailedCallbacks: c.caller.Failed.Load(),
	}
	for _, status := range saga.Statuses() {
		stats.Actions[Status(status)] = 0
	}
	for i := range store.Shards {
		own, _ := c.member.Owner(i)
		if own == nil {
			continue
		}
		if _, serving := own.Load(); serving {
			stats.Shards++
		}
		for _, a := range own.Summaries() {
			if stats.Actions[Status(a.Status)]++; a.StuckSince != 0 {
				stats.Stuck++
				stats.OldestStuck = max(stats.OldestStuck, c.deps.now().Sub(time.UnixMilli(a.StuckSince)))
			}
		}
	}
	return stats
}
