package fleet

import (
	"time"

	"github.com/cqlguard/cqlguard/internal/decide"
)

// Counts are totals since the start.
type Counts struct {
	Rebuilds, Ejections, Failovers uint64
}

// DCReport is the state of one datacenter. Its fields are those of session.DCStats.
type DCReport struct {
	Name        string
	Active      bool
	Err         error
	NeedsRepair bool
	ProbeTable  string
	ProvenAt    time.Time
}

// The states of a host.
const (
	Up      = "up"
	Suspect = "suspect"
	Ejected = "ejected"
	Down    = "down"
)

// HostReport is the state of one host.
type HostReport struct {
	Addr, DC   string
	State      string
	Reason     string
	Breaker    string
	Unanswered int
	RoundTrip  time.Duration
}

// Report describes the fleet.
func (f *Fleet) Report() (counts Counts, dcs []DCReport, hosts []HostReport) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, s := range f.dcs {
		dc := DCReport{Name: s.name, Active: i == f.failover.Active(), NeedsRepair: f.failover.NeedsRepair(i), ProvenAt: s.provenAt}
		switch {
		case s.lost && s.outageFor > 0:
			dc.Err = f.whyDown(s)
		case s.lost:
			dc.Err = s.whyNoQuorum()
		}
		if len(f.probes) > 0 {
			dc.ProbeTable = f.cfg.Keyspace + "." + f.probes[0].Table
		}
		dcs = append(dcs, dc)
		for _, h := range s.hosts {
			hosts = append(hosts, h.report(s.name))
		}
	}
	return f.counts, dcs, hosts
}

func (h *Host) report(dc string) HostReport {
	r := HostReport{Addr: h.Addr, DC: dc, State: Up, Breaker: h.detector.Breaker(), RoundTrip: h.roundTrip}
	ejected, reason := h.detector.Ejected()
	switch rank := h.Rank(0); {
	case rank == decide.Unreachable:
		r.State, r.Reason = Down, "it has no connection"
		if h.dialErr != nil {
			r.Reason = h.dialErr.Error()
		}
		return r
	case ejected:
		r.State, r.Reason = Ejected, reason
	case rank >= decide.Suspect:
		r.State, r.Reason = Suspect, "it is not answering as its peers do"
	}
	r.Unanswered = h.Conn().Running() + h.Conn().Orphans()
	return r
}
