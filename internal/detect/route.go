package detect

import "slices"

// Rank is how willingly a host is given a call. Lower is better.
type Rank uint8

// The ranks, best first.
const (
	Ready       Rank = iota
	Busy             // a large frame is on its connection, and a call would wait behind it
	SlowStart        // back from ejection, and not yet due this call
	Failing          // fails calls of this kind, or leaves them unanswered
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

// compared is how many of those are compared by their unanswered requests.
const compared = 3

// Choose picks the host for an attempt, and returns its rank: a ready replica
// if there is one, or else the best of all hosts. It passes over those in
// tried, and ranks the choice Unreachable when none is left.
//
// turn gives the round-robin order. Of the first three hosts in that order the
// one with the fewest unanswered requests wins, so a single lost request is enough
// to turn traffic away, even from two replicas of three.
func Choose[H Candidate](replicas, all, tried []H, turn uint64) (H, Rank) {
	return ChooseBy(replicas, all, tried, turn, func(host H) Rank { return host.Rank(turn) })
}

// ChooseBy is [Choose] with the ranks that rankOf gives.
func ChooseBy[H Candidate](replicas, all, tried []H, turn uint64, rankOf func(H) Rank) (H, Rank) {
	// When every host is a replica, one order for all keys keeps the turns even.
	if len(replicas) < len(all) {
		if host, rank := best(replicas, tried, turn, rankOf); rank == Ready {
			return host, rank
		}
	}
	return best(all, tried, turn, rankOf)
}

func best[H Candidate](hosts, tried []H, turn uint64, rankOf func(H) Rank) (H, Rank) {
	var equals [shortlist]H
	n, top, offset := 0, Unreachable, 0
	if len(hosts) > shortlist {
		offset = int(turn % uint64(len(hosts)))
	}
	for i := range hosts {
		host := hosts[(offset+i)%len(hosts)]
		rank := rankOf(host)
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
	choice := equals[first]
	fewest := choice.Unanswered()
	for i := 1; i < min(n, compared) && fewest > 0; i++ {
		host := equals[(first+i)%n]
		if unanswered := host.Unanswered(); unanswered < fewest {
			choice, fewest = host, unanswered
		}
	}
	return choice, top
}

// scatter turns a call's turn into a number for drawing lots. The turn itself would
// not do, because it also drives the round robin.
func scatter(turn uint64) uint64 { return turn * 0x9E3779B97F4A7C15 >> 32 }
