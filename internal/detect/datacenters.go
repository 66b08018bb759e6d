package detect

import (
	"time"

	"github.com/cqlguard/cqlguard/policy"
)

// Datacenters makes the decisions that take all of a session's datacenters: which
// is active, whether a failover is near, and when each is probed. They are numbered
// in order of preference, and 0 is the local one. It is not safe for concurrent use.
type Datacenters struct {
	dcs      []*Datacenter
	after    time.Duration // Failover.After
	failover *Failover
	imminent bool
	fallback bool // see [NewFallback]

	suspectTable string
}

// NewDatacenters starts in the local datacenter. timeout is that of a call.
func NewDatacenters(settings policy.Failover, timeout time.Duration) *Datacenters {
	s := &Datacenters{after: settings.After, failover: NewFailover(settings)}
	for range 1 + len(settings.DCs) {
		s.dcs = append(s.dcs, newDatacenter(settings, timeout))
	}
	return s
}

func newDatacenter(settings policy.Failover, timeout time.Duration) *Datacenter {
	return &Datacenter{failover: settings, timeout: timeout, quorum: NewQuorum(), backlog: newBacklog()}
}

// DC returns the ith datacenter.
func (s *Datacenters) DC(i int) *Datacenter { return s.dcs[i] }

// Active is the datacenter that calls go to.
func (s *Datacenters) Active() int { return s.failover.Active() }

// FailoverImminent reports whether the active datacenter has stopped serving and
// another is likely to take over so soon that a call does best to wait for it.
func (s *Datacenters) FailoverImminent() bool { return s.imminent }

// Repaired takes the operator's word that the ith datacenter holds all the data again.
func (s *Datacenters) Repaired(now time.Time, i int) {
	s.failover.Repaired(now, i)
	s.dcs[i].health.NeedsRepair = false
}

// Tick takes one sample for each datacenter, and reports whether anything has
// changed that calls go by.
func (s *Datacenters) Tick(now time.Time, samples []DCSample) (changed bool) {
	for i, d := range s.dcs {
		changed = d.tick(samples[i]) || changed
		d.writeVerdict = d.writes.verdict(now, time.Duration(d.lostAfter())*Tick, samples[i].RoundTrip)
	}
	wasActive, wasImminent := s.Active(), s.imminent
	statuses := s.statuses()
	if s.fallback {
		s.failover.active = s.chooseFallback()
	} else {
		s.failover.Step(now, statuses)
		s.followWrites(now, wasActive)
	}

	for i, d := range s.dcs {
		changed = changed || d.health.NeedsRepair != s.failover.NeedsRepair(i)
		d.health.NeedsRepair = s.failover.NeedsRepair(i)
		d.avoidedForWrites = s.failover.AvoidsForWrites(now, i)
		d.health.Unreachable = statuses[i].Lost || statuses[i].ProbeRejected || d.avoidedForWrites
	}
	s.imminent = !s.fallback && s.haveStandby() && Ticks(s.after) < failFastAfterTicks && s.dcs[s.Active()].stalled()
	return changed || s.Active() != wasActive || s.imminent != wasImminent
}

// followWrites keeps the watches in step with the session's moves.
func (s *Datacenters) followWrites(now time.Time, wasActive int) {
	s.suspectTable = ""
	if s.Active() != wasActive {
		for i, d := range s.dcs {
			d.writes.restart(!s.failover.writes[i].since.IsZero())
		}
	} else if s.failover.mayLeaveForWrites(now) {
		s.suspectTable = s.dcs[wasActive].writeVerdict.suspect
	}
}

// SuspectTable names, with its keyspace, a table whose writes fail in the active
// datacenter. A failover hangs on whether its reads are prompt. It is usually empty.
func (s *Datacenters) SuspectTable() string { return s.suspectTable }

func (s *Datacenters) statuses() []DCStatus {
	// A probe that succeeded before the active datacenter began to fail proves
	// nothing, because it may be our own network that has gone since.
	maxProbeAge := 2 * int(Steady)
	if failingFor := s.dcs[s.Active()].failingFor(); failingFor >= Ticks(s.after) {
		maxProbeAge = min(maxProbeAge, failingFor)
	}
	statuses := make([]DCStatus, len(s.dcs))
	for i, d := range s.dcs {
		statuses[i] = DCStatus{
			Lost:    d.failingFor() >= d.lostAfter(),
			ProbeOK: !d.inDoubt() && d.quorum.ProbeOKWithin(maxProbeAge),
			// In the active datacenter, real calls show whether it serves. A fallback asks for no proof.
			ProbeRejected: !s.fallback && i != s.Active() && d.ProbeRejected(),
			Overloaded:    d.Overloaded(),

			WritesFail:      d.writeVerdict.failing,
			WritesRecovered: d.writeVerdict.recovered,
		}
	}
	return statuses
}

func (s *Datacenters) haveStandby() bool {
	for i, d := range s.dcs {
		if i != s.Active() && !d.inDoubt() && !d.health.Unreachable && !d.health.NeedsRepair {
			return true
		}
	}
	return false
}

// StartProbe returns the key to probe in the ith datacenter, if a probe is due
// there. The outcome goes to [Datacenter.RecordProbe].
func (s *Datacenters) StartProbe(i int) (key uint8, due bool) {
	if s.dcs[i].health.Usable == 0 {
		return 0, false
	}
	return s.dcs[i].quorum.Due(s.probeInterval(i))
}

func (s *Datacenters) probeInterval(i int) Interval {
	d, active := s.dcs[i], s.dcs[s.Active()]
	switch {
	case d == active && d.callsUnanswered():
		return Urgent
	case d == active:
		return Steady
	case active.failingFor() >= int(Urgent), s.suspectTable != "" && !d.quorum.ProbeOKWithin(int(Steady)):
		return Urgent // it may be needed in a moment
	case i < s.Active() && !d.health.Unreachable:
		return Steady // the session is waiting to return to it
	default:
		return Standby
	}
}
