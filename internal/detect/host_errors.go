package detect

import (
	"slices"
	"sync/atomic"
)

// A node that fails fast has no unanswered requests, so it looks idle. One that fails
// only some calls passes the breaker's probes. So a host also loses the calls of each
// kind that it fails far more often than its peers do. That needs no majority: the
// host stays in use for whatever no other can take.
const (
	// errorMemory is about how many ticks an error rate looks back.
	errorMemory = 80
	// A host is failing above toleratedRate plus peerFactor times its peers' error rate.
	toleratedRate, peerFactor = 0.03, 3
	// stalledAt is how many idempotent attempts in a row must go unanswered. One alone
	// says more of its partition than of the host.
	stalledAt = 3

	// Only a call can show that a host has recovered, and it may fail. So each failure is
	// paid for with a number of calls that go elsewhere, which bounds the share that fails
	// at any rate of calls. A session with few calls waits no longer than the given ticks.
	idempotentHoldCalls, idempotentHoldTicks       = 100, 200
	nonIdempotentHoldCalls, nonIdempotentHoldTicks = 500, 1200
	// rampTicks is how long the host's share then takes to grow back.
	rampTicks = 40
)

// errorRecord is how one host has lately done with one kind of call.
type errorRecord struct {
	withheld atomic.Uint32 // it is Failing for this many calls in rampTicks

	attempts, failures float64 // fade with time, but not during a hold
	holdCalls          float64 // still to go elsewhere
	holdTicks          int     // zero unless it is on hold
	rampLeft           int
}

// RankFor is [HostDetector.Rank] for a call of the given kind.
func (h *HostDetector) RankFor(kind Kind, turn uint64) Rank {
	rank := h.Rank(turn)
	if withheld := h.errors[kind].withheld.Load(); withheld > 0 && scatter(turn)%rampTicks < uint64(withheld) {
		return max(rank, Failing)
	}
	return rank
}

// compareErrors decides which kinds of call each host is to be spared.
func compareErrors(hosts []*HostDetector) {
	for kind := range kinds {
		served := 0
		for _, h := range hosts {
			served += h.sample.Calls[kind].Served
			h.errors[kind].add(h.sample.Calls[kind])
		}
		usual := usualErrorRate(hosts, kind)
		for _, h := range hosts {
			h.errors[kind].update(kind, h.sample.Calls[kind], usual, served)
		}
	}
	for _, h := range hosts {
		h.publishErrors()
	}
}

// usualErrorRate is the rate that the best third of the usable hosts keep within. What
// they fail too is the fault of the statements or of the cluster.
func usualErrorRate(hosts []*HostDetector, kind Kind) float64 {
	if !slices.ContainsFunc(hosts, func(h *HostDetector) bool { return h.errors[kind].failures > 0 }) {
		return 0
	}
	rates := make([]float64, 0, len(hosts))
	for _, h := range hosts {
		if h.sample.Connected && Rank(h.rank.Load()) < Silent {
			rates = append(rates, h.errors[kind].rate())
		}
	}
	if len(rates) == 0 {
		return 0
	}
	slices.Sort(rates)
	return rates[(len(rates)-1)/3]
}

func (r *errorRecord) rate() float64 { return r.failures / max(r.attempts, 1) }

func (r *errorRecord) add(t Tally) {
	if r.holdTicks == 0 {
		const kept, negligible = 1 - 1.0/errorMemory, 0.01
		r.attempts, r.failures = r.attempts*kept, r.failures*kept
		if r.failures < negligible {
			r.failures = 0
		}
		if r.attempts < negligible {
			r.attempts = 0
		}
	}
	r.attempts += float64(t.Served + t.Failed)
	r.failures += float64(t.Failed)
}

// update moves the record on by a tick, in which all hosts together served so many calls.
func (r *errorRecord) update(kind Kind, t Tally, usual float64, served int) {
	calls, ticks := float64(idempotentHoldCalls), idempotentHoldTicks
	if kind == NonIdempotentWrite {
		calls, ticks = nonIdempotentHoldCalls, nonIdempotentHoldTicks
	}
	limit := toleratedRate + peerFactor*usual
	switch {
	case t.Lost && t.stalled(kind):
		r.attempts, r.failures = float64(t.Overdue), float64(t.Overdue)
		r.holdCalls, r.holdTicks = calls*r.failures, ticks
	case r.holdTicks == 0 && t.Failed > 0 && r.rate() > limit:
		r.holdCalls, r.holdTicks = calls*r.failures, ticks
	case r.holdTicks == 0:
		r.rampLeft = max(r.rampLeft-1, 0)
	case r.rate() <= limit*2/3: // its peers have turned out to do no better
		r.holdTicks, r.rampLeft = 0, 0
	default:
		r.holdCalls += calls*float64(t.Failed) - float64(served)
		if r.holdTicks--; r.holdTicks == 0 || r.holdCalls <= 0 {
			// With no successes to its name, one more failure puts it back on hold.
			r.attempts, r.failures, r.holdTicks, r.rampLeft = 0, 0, 0, rampTicks-1
		}
	}
}

func (t Tally) stalled(kind Kind) bool {
	return t.Overdue >= stalledAt || t.Overdue > 0 && kind == NonIdempotentWrite
}

// publishErrors also keeps writes that cannot be retried from a host that is in doubt
// for any other kind, so that it is tested by calls which can be.
func (h *HostDetector) publishErrors() {
	inDoubt := false
	for kind := range kinds {
		r, t := &h.errors[kind], h.sample.Calls[kind]
		withheld := r.rampLeft
		if r.holdTicks > 0 || t.stalled(kind) || kind == NonIdempotentWrite && inDoubt {
			withheld = rampTicks
		}
		inDoubt = inDoubt || withheld > 0 || t.Overdue > 0
		r.withheld.Store(uint32(withheld))
	}
}
