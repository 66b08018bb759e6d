package shard

import (
	"context"
	"time"
)

const (
	longestGathering = 20 * time.Millisecond
	// maxSkipped is how rarely gathering is tried while it does not work.
	maxSkipped = 32
)

// gathering holds back a commit for a moment, until the clients that have just been answered have sent
// their next requests. Otherwise those would just miss it, and each request would take two commits.
//
// Clients that do not come back so soon would only delay the rest, so each miss in a row doubles
// the number of commits that go without it.
type gathering struct {
	*Shard
	skipped, toSkip int
}

// await waits for so many requests, for at most half the time that the last commit took.
func (g *gathering) await(ctx context.Context, expected int, lastCommit time.Duration) {
	if g.skipped < g.toSkip {
		g.skipped++
		return
	}
	ctx, cancel := context.WithTimeout(ctx, min(lastCommit/2, longestGathering))
	defer cancel()
	requested := false
	for ctx.Err() == nil && g.waiting() < expected {
		select {
		case <-g.wake:
			requested = true
		case <-ctx.Done():
		}
	}
	if g.skipped = 0; ctx.Err() == nil {
		g.toSkip = 0
	} else {
		g.toSkip = min(2*g.toSkip+1, maxSkipped)
	}
	if requested {
		g.flush()
	}
}

func (s *Shard) waiting() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.next.requests
}
