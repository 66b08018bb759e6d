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
	Overloaded    bool // its hosts have a deep queue

	WritesFail      bool // on many partitions of a table whose reads are prompt
	WritesRecovered bool // such a table has just been written to
}

// Failover chooses the active datacenter. They are numbered in order of
// preference, and 0 is the local one.
type Failover struct {
	settings policy.Failover
	active   int
	dcs      []outage

	writes                    []writeOutage
	writesFailEverywhereUntil time.Time
}

type outage struct {
	since        time.Time // when it was lost; zero once it has been healthy for ReturnAfter
	healthySince time.Time // zero while it is lost or rejects the probe
	needsRepair  bool
}

// NewFailover starts in the local datacenter.
func NewFailover(settings policy.Failover) *Failover {
	n := 1 + len(settings.DCs)
	return &Failover{settings: settings, dcs: make([]outage, n), writes: make([]writeOutage, n)}
}

// Active is the datacenter that calls go to.
func (f *Failover) Active() int { return f.active }

// NeedsRepair reports whether dc was away for longer than the hint window.
func (f *Failover) NeedsRepair(dc int) bool { return f.dcs[dc].needsRepair }

// Repaired takes the operator's word that dc holds all the data again.
func (f *Failover) Repaired(now time.Time, dc int) {
	o := &f.dcs[dc]
	o.needsRepair, f.writes[dc] = false, writeOutage{}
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
		if !f.canServe(dc, status) {
			continue
		}
		stable := o.since.IsZero()
		preferred := dc < f.active && stable && !status.Overloaded && !f.AvoidsForWrites(now, dc)
		if activeLost && (stable || now.Sub(o.healthySince) >= minUptime) || preferred {
			f.active = dc
			return
		}
	}
	f.stepWrites(now, statuses)
}

func (f *Failover) canServe(dc int, status DCStatus) bool {
	return !status.Lost && !status.ProbeRejected && status.ProbeOK && !f.dcs[dc].needsRepair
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
