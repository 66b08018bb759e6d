package detect

import "slices"

// Rank is how willingly a host is given a call. Lower is better.
type Rank uint8

// The ranks, best first.
const (
	Ready       Rank = iota
	Busy             // a large frame is on its connection, and a call would wait behind it
	SlowStart        // back from ejection, and not yet due this call
	Ejected          // its breaker is open, but it answers
	Suspect          // has not answered, or has answered badly, for a moment
	Silent           // answers nothing, not even pings
	Unreachable      // has no connection
)

// Candidate is a host that a call can be routed to.
type Candidate interface {
	comparable
	// Rank is the host's rank for the call with the given turn.
	Rank(turn uint64) Rank
	// Unanswered counts its requests without a reply, abandoned ones included.
	Unanswered() int
}

// shortlist bounds how many hosts one choice weighs, so that it costs the same
// in a datacenter of any size.
const shortlist = 8

// Choose picks the host for an attempt, and returns its rank: a ready replica
// if there is one, or else the best of all hosts. It passes over those in
// tried, and ranks the choice Unreachable when none is left.
//
// turn gives the round-robin order. Of the first two hosts in that order the
// one with fewer unanswered requests wins, so a single lost request is enough
// to turn traffic away.
func Choose[H Candidate](replicas, all, tried []H, turn uint64) (H, Rank) {
	// When every host is a replica, one order for all keys keeps the turns even.
	if len(replicas) < len(all) {
		if host, rank := best(replicas, tried, turn); rank == Ready {
			return host, rank
		}
	}
	return best(all, tried, turn)
}

func best[H Candidate](hosts, tried []H, turn uint64) (H, Rank) {
	var equals [shortlist]H
	n, top, offset := 0, Unreachable, 0
	if len(hosts) > shortlist {
		offset = int(turn % uint64(len(hosts)))
	}
	for i := range hosts {
		host := hosts[(offset+i)%len(hosts)]
		rank := host.Rank(turn)
		if rank > top || rank == Unreachable || slices.Contains(tried, host) {
			continue
		}
		if rank < top {
			n, top = 0, rank
		}
		if n < shortlist {
			equals[n] = host
			n++
		}
		if n == shortlist && top == Ready {
			break
		}
	}
	if n < 2 {
		return equals[0], top
	}
	// In a short list the rotation comes after the sifting, or the neighbour of
	// a bad host would get its whole share.
	first := 0
	if len(hosts) <= shortlist {
		first = int(turn % uint64(n))
	}
	a, b := equals[first], equals[(first+1)%n]
	if b.Unanswered() < a.Unanswered() {
		return b, top
	}
	return a, top
}
