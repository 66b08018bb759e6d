package detect

import (
	"time"

	"github.com/cqlguard/cqlguard/policy"
)

// minUptime is how long a datacenter that was itself lost must be healthy before
// the session fails over to it. When our own network comes back, the first datacenter to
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
	since        time.Time // when it was lost; zero once it has been healthy for ReturnAfter
	healthySince time.Time // zero while it is lost or rejects the probe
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
	o := &f.dcs[dc]
	o.needsRepair = false
	if !o.since.IsZero() {
		o.since = now
	}
}

// Step takes each datacenter's status, and may change the active one.
func (f *Failover) Step(now time.Time, statuses []DCStatus) {
	for dc, status := range statuses {
		f.track(now, dc, status)
	}
	activeLost := statuses[f.active].Lost
	for dc, status := range statuses {
		o := f.dcs[dc]
		if status.Lost || status.ProbeRejected || !status.ProbeOK || o.needsRepair {
			continue
		}
		stable := o.since.IsZero()
		if activeLost && (stable || now.Sub(o.healthySince) >= minUptime) || dc < f.active && stable {
			f.active = dc
			return
		}
	}
}

func (f *Failover) track(now time.Time, dc int, status DCStatus) {
	o := &f.dcs[dc]
	switch {
	case dc == f.active:
		// Nothing is written elsewhere while the session stays, so however long
		// it is lost, its outage counts from when the session leaves.
		*o = outage{since: now, healthySince: now}
	case status.Lost:
		if o.since.IsZero() {
			o.since = now
		}
		o.healthySince = time.Time{}
		o.needsRepair = o.needsRepair || now.Sub(o.since) > f.settings.HintWindow
	case status.ProbeRejected:
		o.healthySince = time.Time{}
	case o.healthySince.IsZero():
		o.healthySince = now
	case now.Sub(o.healthySince) >= f.settings.ReturnAfter:
		o.since = time.Time{}
	}
}
