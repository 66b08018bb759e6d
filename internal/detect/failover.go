package detect

import (
	"time"

	"github.com/cqlguard/cqlguard/policy"
)

// minUptime is how long a datacenter that was itself lost must be well before the
// session flees to it. When our own network comes back, the first datacenter to
// reconnect must not win the session from the local one.
const minUptime = time.Second

// DCStatus is the state of one datacenter at one tick.
type DCStatus struct {
	Lost          bool // without hosts or a quorum for Failover.After
	ProbeOK       bool // has just answered a probe at quorum
	ProbeRejected bool // answers probes with errors that prove nothing
}

// Failover chooses the active datacenter. They are numbered in order of
// preference, and 0 is the local one.
type Failover struct {
	settings policy.Failover
	active   int
	dcs      []outage
}

type outage struct {
	since        time.Time // when it was lost; zero once it has had its healthy spell
	healthySince time.Time // zero while it is lost or refusing
	needsRepair  bool
}

// NewFailover starts in the local datacenter.
func NewFailover(settings policy.Failover) *Failover {
	return &Failover{settings: settings, dcs: make([]outage, 1+len(settings.DCs))}
}

// Active is the datacenter that calls go to.
func (f *Failover) Active() int { return f.active }

// NeedsRepair reports whether dc was away for longer than the hint window.
func (f *Failover) NeedsRepair(dc int) bool { return f.dcs[dc].needsRepair }

// Repaired takes the operator's word that dc holds all the data again.
func (f *Failover) Repaired(now time.Time, dc int) {
	a := &f.dcs[dc]
	a.needsRepair = false
	if !a.since.IsZero() {
		a.since = now
	}
}

// Step takes each datacenter's condition, and may change the active one.
func (f *Failover) Step(now time.Time, conditions []DCStatus) {
	for dc, c := range conditions {
		f.track(now, dc, c)
	}
	activeLost := conditions[f.active].Lost
	for dc, c := range conditions {
		a := f.dcs[dc]
		if c.Lost || c.ProbeRejected || !c.ProbeOK || a.needsRepair {
			continue
		}
		stable := a.since.IsZero()
		if activeLost && (stable || now.Sub(a.healthySince) >= minUptime) || dc < f.active && stable {
			f.active = dc
			return
		}
	}
}

func (f *Failover) track(now time.Time, dc int, c DCStatus) {
	a := &f.dcs[dc]
	switch {
	case dc == f.active:
		// Nothing is written elsewhere while the session stays, so however long
		// it is lost, its absence starts when the session leaves.
		*a = outage{since: now, healthySince: now}
	case c.Lost:
		if a.since.IsZero() {
			a.since = now
		}
		a.healthySince = time.Time{}
		a.needsRepair = a.needsRepair || now.Sub(a.since) > f.settings.HintWindow
	case c.ProbeRejected:
		a.healthySince = time.Time{}
	case a.healthySince.IsZero():
		a.healthySince = now
	case now.Sub(a.healthySince) >= f.settings.ReturnAfter:
		a.since = time.Time{}
	}
}
