package group

import (
	"cmp"
	"slices"

	"github.com/cqlguard/cqlguard/lra/internal/store"
)

// A failureDetector decides which members are alive. It counts its own successful reads,
// not elapsed time, so clock skew, an outage or a pause of this process cannot make a peer
// seem dead.
type failureDetector map[string]lastSeen

type lastSeen struct {
	beat           int64
	unchangedReads int  // reads since the heartbeat last changed
	heartbeatSeen  bool // the heartbeat has been seen to change
}

// observe records one read of the member list, and returns the members that are alive.
func (d *failureDetector) observe(rows []store.Member) (live []store.Member) {
	next := make(failureDetector, len(rows))
	for _, row := range rows {
		seen, known := (*d)[row.ID]
		if known && seen.beat == row.Beat {
			seen.unchangedReads++
		} else {
			seen = lastSeen{beat: row.Beat, heartbeatSeen: known}
		}
		if next[row.ID] = seen; seen.unchangedReads < deadAfter {
			live = append(live, row)
		}
	}
	*d = next
	return live
}

// currentOwners returns, for each shard, the member that serves it under the latest epoch.
func currentOwners(members []store.Member) (current [store.Shards]store.Member) {
	for shard := range current {
		for _, m := range members {
			if m.Epoch(shard) > current[shard].Epoch(shard) {
				current[shard] = m
			}
		}
	}
	return current
}

// plan gives each shard to a member, evenly and with the fewest moves. Carrying out
// part of a plan does not change the rest, so members need not act in step.
func plan(members []store.Member) (planned [store.Shards]string) {
	eligible := slices.DeleteFunc(slices.Clone(members), func(m store.Member) bool { return m.Resting })
	if len(eligible) == 0 {
		eligible = slices.Clone(members)
	}
	slices.SortFunc(eligible, func(a, b store.Member) int { return cmp.Compare(a.ID, b.ID) })
	room := make(map[string]int, len(eligible))
	for rank, m := range eligible {
		room[m.ID] = (store.Shards + len(eligible) - 1 - rank) / len(eligible)
	}
	for shard, owner := range currentOwners(members) {
		if room[owner.ID] > 0 {
			planned[shard] = owner.ID
			room[owner.ID]--
		}
	}
	for shard := range planned {
		for _, m := range eligible {
			if planned[shard] == "" && room[m.ID] > 0 {
				planned[shard] = m.ID
				room[m.ID]--
			}
		}
	}
	return planned
}
