package cluster

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/ring"
	"github.com/cqlguard/cqlguard/policy"
)

// failFastAfterTicks is for how many ticks of an outage calls wait for its end.
// From then on they fail at once, so that the application does not pile them up.
const failFastAfterTicks = 40

// FailoverGrace is how much longer than Failover.After calls wait for a switch.
const FailoverGrace = 500 * time.Millisecond

// datacenter is what the fleet knows of one datacenter. Manager.mu guards it.
type datacenter struct {
	name   string
	urgent atomic.Bool // it has no usable host, so dials must not back off

	// These three are shared with views, so they are replaced and never edited.
	hosts  []*Host
	byNode []*Host
	rings  map[string]*ring.Ring

	detectors []*detect.HostDetector // of hosts, in the same order
	roundTrip time.Duration          // the hosts' median time to answer a ping
	status    status

	outageFor         int // ticks without a usable host
	graceFor          int // ticks that are left, after an outage, to show a quorum
	noReplyTicks      int // ticks since a statement was sent, with none answered
	rebuiltForNoReply bool
	sinceServed       int

	quorum            *detect.Quorum
	keys              []detect.Key // the probe's made-up keys, one for each set of replicas
	probeErr          error
	provenAt          time.Time
	probeLatency      detect.Latency
	turn              uint64 // takes the hosts in turn for pings and probes
	lost, needsRepair bool   // as of the last tick: see Manager.noteCondition
}

// status is the part of a site whose change must wake waiting calls.
type status struct {
	usable         int
	down, noQuorum bool
}

func newDatacenter(name string) *datacenter {
	return &datacenter{name: name, quorum: detect.NewQuorum()}
}

func (s *datacenter) setHosts(hosts, byNode []*Host) {
	s.hosts, s.byNode, s.detectors = hosts, byNode, make([]*detect.HostDetector, len(hosts))
	for i, h := range hosts {
		s.detectors[i] = h.detector
	}
}

// observe takes one tick's traffic, and reports whether the status changed.
func (s *datacenter) observe(now time.Time, cfg *Config) bool {
	var asked, replied, ignored bool
	var calls detect.Calls
	for _, h := range s.hosts {
		t := h.Conn().TakeStats()
		t.Dialling = h.Conn() == nil && h.dialErr == nil
		h.detector.Record(t.Sample)
		if h.handshakeProgressed.Swap(false) && t.Dialling && !s.lost {
			s.outageFor = 0 // a first handshake takes many round trips, and is no outage while it advances
		}
		if s.roundTrip == 0 && t.Connected {
			s.roundTrip = h.Conn().FirstAnswer // until a ping tells better
		}
		asked, replied, ignored = asked || t.Asked, replied || t.Replied, ignored || t.Ignored
		calls = detect.Calls{Served: calls.Served || t.Served, Denied: calls.Denied || t.Denied, SawQuorumError: calls.SawQuorumError || t.SawQuorumError}
	}
	detect.Evaluate(now, s.detectors, s.roundTrip)
	// A coordinator's own timeout comes after its callers have left, so nobody hears it.
	calls.Denied = calls.Denied || ignored && !replied && s.noReplyTicks >= detect.Ticks(cfg.Timeout/2)
	s.quorum.Tick(calls, cfg.Timeout)

	if replied {
		s.resetNoReply()
	} else if asked || s.noReplyTicks > 0 {
		s.noReplyTicks++
	}
	if s.sinceServed++; calls.Served {
		s.sinceServed = 0
	}
	return s.updateStatus(cfg.Settings.Failover)
}

func (s *datacenter) resetNoReply() { s.noReplyTicks, s.rebuiltForNoReply = 0, false }

func (s *datacenter) updateStatus(failover policy.Failover) bool {
	var next status
	for _, h := range s.hosts {
		if h.Usable() {
			next.usable++
		}
	}
	s.graceFor = max(s.graceFor-1, 0)
	if next.usable == 0 {
		s.outageFor++
	} else if s.outageFor > 0 {
		// What went unanswered during the outage is set aside until a probe is due
		// back. It is not forgotten, for a survivor that is swamped seems to leave and
		// return again and again.
		if s.outageFor = 0; !s.status.noQuorum {
			s.graceFor = s.overdueAfter()
		}
		s.quorum.Resume()
		s.resetNoReply()
	}
	s.urgent.Store(next.usable == 0)

	established := failFastAfterTicks
	if len(failover.DCs) > 0 {
		established = max(established, s.lostAfter(failover.After)+detect.Ticks(FailoverGrace))
	}
	patience := max(established, detect.Ticks(4*s.roundTrip))
	next.down = s.outageFor >= established
	next.noQuorum = !next.down && s.graceFor == 0 && s.quorum.AllLostFor() >= patience && s.sinceServed >= patience
	changed := next != s.status
	s.status = next
	return changed
}

// lostFor is for how many ticks some calls could not have been served.
func (s *datacenter) lostFor() int { return max(s.outageFor, s.quorumLostFor()) }

func (s *datacenter) quorumLostFor() int {
	if s.graceFor > 0 {
		return 0
	}
	return s.quorum.SomeLostFor()
}

// lostAfter is for how many ticks the site must fail to count as lost: as long as
// Failover.After says, but no less than a probe needs to be prepared and answered.
func (s *datacenter) lostAfter(after time.Duration) int {
	return detect.Ticks(max(after, 3*s.roundTrip))
}

// overdueAfter is for how many ticks a probe may go unanswered before it casts
// doubt: at least until a second coordinator has been asked.
func (s *datacenter) overdueAfter() int {
	return detect.Ticks(s.probeLatency.HedgeDelay(time.Duration(detect.Urgent+2) * detect.Tick))
}

// inDoubt reports whether the site may be lost, although it is too soon to say.
func (s *datacenter) inDoubt() bool {
	return s.outageFor > 0 || s.quorum.SomeLostFor() >= s.overdueAfter()
}

// stalled reports whether the site has lately stopped serving: it has no usable
// host, or a probe is overdue while no call succeeds.
func (s *datacenter) stalled() bool {
	unserved := len(s.keys) > 0 && min(s.quorum.SomeLostFor(), s.sinceServed) >= s.overdueAfter()
	return (s.outageFor > 0 || unserved) && s.lostFor() < failFastAfterTicks
}

// troubled reports whether unanswered calls are cause for a probe now.
func (s *datacenter) troubled() bool {
	const briefly = 10 // ticks
	return s.noReplyTicks >= 2 && !s.quorum.ProbeOKWithin(briefly)
}

func (s *datacenter) whyNoQuorum() error {
	switch {
	case s.probeErr == nil:
		return fmt.Errorf("datacenter %s cannot reach a quorum: its replicas do not answer", s.name)
	case s.quorum.ProbeRejected():
		return fmt.Errorf("datacenter %s refuses the quorum probe: %w: if the table is at fault, name another in Config.ProbeTable", s.name, s.probeErr)
	default:
		return fmt.Errorf("datacenter %s cannot reach a quorum: %w", s.name, s.probeErr)
	}
}

func (s *datacenter) updateRoundTrip() {
	var times []time.Duration
	for _, h := range s.hosts {
		if h.roundTrip > 0 {
			times = append(times, h.roundTrip)
		}
	}
	if slices.Sort(times); len(times) > 0 {
		s.roundTrip = times[(len(times)-1)/2]
	}
}

// nextHost takes the best hosts in turn. It is nil if none is usable.
func (s *datacenter) nextHost() *Host {
	s.turn++
	if h, rank := detect.Choose(nil, s.hosts, nil, s.turn); rank < detect.Silent {
		return h
	}
	return nil
}
