package health

import (
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

// partialLossTicks is how long a quorum in one part of the ring stands while another part
// has none. Most probes and calls may then go to the lost part, so successes are far apart.
const partialLossTicks = int(30 * time.Second / tick)

// partialProofTicks is how long the probe takes to find the part that has a quorum.
const partialProofTicks = 2

// probeOverdueTicks is longer than the gap between two probes of a healthy datacenter.
const probeOverdueTicks = int(3 * time.Second / tick)

// quorum tracks whether any part of the active datacenter's ring has a quorum. The
// session's error does not tell, because it is set when only some part has none.
type quorum struct {
	reached      bool // this tick has shown that there is one
	partial      bool // one has lately been reached although some probes fail
	lostTicks    int  // for how long there has been none anywhere
	noErrorTicks int  // for how long the session has had no error

	hadError    bool // at the last tick
	provenAt    time.Time
	sinceProof  int
	sinceProbed int // ticks since a probe succeeded
}

// step advances by one tick. served says that a call reached a quorum during it.
func (q *quorum) step(stats *session.Stats, served bool) {
	dc := activeDC(stats)
	hostUp := slices.ContainsFunc(stats.Hosts, func(h session.HostStats) bool { return h.DC == dc.Name && h.State == session.HostUp })
	probed := dc.ProvenAt.After(q.provenAt)
	if q.sinceProbed++; probed || dc.ProbeTable == "" {
		q.sinceProbed = 0
	}
	// A probe's success in the tick in which the error appeared may have come before the fault.
	proven := served || probed && q.hadError
	if q.sinceProof++; proven {
		q.sinceProof = 0
	}
	someLost := stats.Err != nil && (q.hadError || q.partial) || q.sinceProbed >= probeOverdueTicks
	q.partial = someLost && (proven || q.partial && hostUp && q.sinceProof < partialLossTicks)

	// With no table to probe, a node that answers is all the proof to be had.
	q.reached = proven || stats.Err == nil && (!dc.ProvenAt.IsZero() || dc.ProbeTable == "" && hostUp)
	if q.lostTicks++; stats.Err == nil || proven || q.partial {
		q.lostTicks = 0
	}
	if q.noErrorTicks++; stats.Err != nil {
		q.noErrorTicks = 0
	}
	q.hadError, q.provenAt = stats.Err != nil, dc.ProvenAt
}
