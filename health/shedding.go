package health

import (
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

// A session sheds calls when the cluster is overloaded. Every server then sheds alike, and
// one that left the pool would only hand its load to the others. So shed calls are kept
// apart from failed ones, and make a process unhealthy only when a sibling shows that the
// cluster has room.

const (
	// queuedPing is the round trip from which a ping is taken to have waited in its node.
	queuedPing = 500 * time.Millisecond
	// newOverloadTicks is how long the nodes get to work off what queued before the shedding
	// began. It is twice Cassandra's default read timeout, after which they drop a request.
	newOverloadTicks = int(10 * time.Second / tick)
)

// nodesQueue reports whether most nodes of the active datacenter are slow to answer pings.
func nodesQueue(stats *session.Stats) bool {
	active, majority := activeDC(stats).Name, 0
	for _, h := range stats.Hosts {
		switch {
		case h.DC != active:
		case h.RoundTrip >= queuedPing:
			majority++
		default:
			majority--
		}
	}
	return majority > 0
}

// overloadIsNew reports whether the session has only just begun to shed, and the nodes have
// had queues since. Until those are gone, even the calls that it sends can all time out.
func (w window) overloadIsNew() bool {
	first := slices.IndexFunc(w, func(s sample) bool { return s.shed > 0 })
	return first >= 0 && len(w)-first <= newOverloadTicks && slices.ContainsFunc(w[first:], func(s sample) bool { return s.nodesQueue })
}

// shed adds up the calls that were shed.
func (w window) shed() (calls int) {
	for _, s := range w {
		calls += s.shed
	}
	return calls
}

// sheddingReason returns a reason to be degraded if many calls are shed, or "".
func (w window) sheddingReason() string {
	recent := w.last(errorRateTicks)
	if shed := recent.shed(); shed < 2 || !(counts{recent.admitted().total(), shed}).fails(degradedErrorRate) {
		return ""
	}
	return reasonShedding
}

// shedsAlone reports whether the given share of calls keeps being shed, while a sibling
// has had at least as many calls served as this process and lost none. A sibling with
// fewer proves nothing, because an overloaded cluster still serves its light users in full.
func (w window) shedsAlone(share float64, siblingServed int) bool {
	if w.last(1).shed() == 0 || siblingServed < max(w.last(errorRateTicks).admitted().served, intervalCalls) {
		return false
	}
	_, keepsShedding := w.shedAsFailed().badStreak(share)
	return keepsShedding
}

// shedAsFailed returns a copy of w in which the shed calls are the only failures.
func (w window) shedAsFailed() window {
	copied := make(window, len(w))
	for i, s := range w {
		copied[i].counts = counts{s.total(), s.shed}
		for _, entry := range s.statements {
			copied[i].statements = append(copied[i].statements, statementCounts{statement: entry.statement, counts: counts{entry.total(), entry.shed}})
		}
	}
	return copied
}

// servedWithoutLoss is how many calls were recently served, or 0 if any failed or was shed.
func (w window) servedWithoutLoss() int {
	if recent := w.last(errorRateTicks).calls(); recent.failed == 0 {
		return recent.served
	}
	return 0
}
