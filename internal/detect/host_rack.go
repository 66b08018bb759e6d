package detect

import (
	"math"
	"sync/atomic"
	"time"
)

// A host in the session's rack is meant to have more unanswered requests than its peers,
// so their number cannot show that it is swamped. Nor is any answer late while a queue
// grows steadily. So its latency is compared with that of the other racks, and a share
// of its calls spills over to them while it is far slower.
const (
	// It is far slower beyond twice their latency and rackMargin.
	rackMargin = float64(5 * time.Millisecond)
	// latencyMemory is about how many answers a latency looks back.
	latencyMemory = 32

	// The share is counted in parts of spillScale. It grows by spillStep in a tick, and falls by one.
	spillScale, spillStep = 128, 4
	// spillSample keeps the latency of the other racks known, once the host's own is above rackMargin.
	spillSample = 2
)

// rackState is the standing of a host in the session's rack.
type rackState struct {
	member atomic.Bool
	spill  atomic.Uint32

	own, elsewhere typicalLatency
}

// SetInRack says whether the host is in the session's rack.
func (h *HostDetector) SetInRack(in bool) { h.rack.member.Store(in) }

// InRack reports what SetInRack last said. It is safe for concurrent use.
func (h *HostDetector) InRack() bool { return h.rack.member.Load() }

// Preferred reports whether the call with the given turn should go to the host for the
// sake of its rack. It is safe for concurrent use.
func (h *HostDetector) Preferred(turn uint64) bool {
	return h.InRack() && scatter(turn)%spillScale >= uint64(h.rack.spill.Load())
}

// compareRacks decides how much of its traffic each host in the rack spills.
func compareRacks(hosts []*HostDetector) {
	var elsewhere Tally
	for _, h := range hosts {
		if !h.InRack() {
			elsewhere.addServed(&h.sample.Calls)
		}
	}
	for _, h := range hosts {
		if h.InRack() {
			var own Tally
			own.addServed(&h.sample.Calls)
			h.rack.update(own, elsewhere)
		}
	}
}

func (t *Tally) addServed(tallies *Tallies) {
	for _, other := range tallies {
		t.Served += other.Served
		t.LogLatency += other.LogLatency
	}
}

func (r *rackState) update(own, elsewhere Tally) {
	r.own.add(own)
	r.elsewhere.add(elsewhere)
	latency, spill := r.own.nanoseconds(), int(r.spill.Load())
	if r.elsewhere.answers > 0 && latency > 2*r.elsewhere.nanoseconds()+rackMargin {
		spill = min(spill+spillStep, spillScale)
	} else {
		spill = max(spill-1, spillSample*count(latency > rackMargin))
	}
	r.spill.Store(uint32(spill))
}

// typicalLatency is a moving geometric mean, which a few slow statements hardly move.
type typicalLatency struct {
	log     float64
	answers int // behind it, up to latencyMemory
}

func (l *typicalLatency) add(t Tally) {
	if t.Served == 0 {
		return
	}
	l.log = (l.log*float64(l.answers) + t.LogLatency) / float64(l.answers+t.Served)
	l.answers = min(l.answers+t.Served, latencyMemory)
}

func (l *typicalLatency) nanoseconds() float64 { return math.Exp2(l.log) }
