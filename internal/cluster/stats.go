package cluster

import (
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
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

// Report describes the datacenters and their hosts.
func (m *Manager) Report() (counts Counts, dcs []DCReport, hosts []HostReport) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, dc := range m.dcs {
		if m.cfg.AsGocql && i > 0 && len(dc.hosts) == 0 && dc != m.activeLocked() {
			continue // it has been retired, and no setting names it
		}
		health := dc.detector.Health()
		r := DCReport{Name: dc.name, Active: dc == m.activeLocked(), NeedsRepair: health.NeedsRepair, ProvenAt: dc.probeOKAt}
		if health.Unreachable {
			r.Err = m.whyUnreachableLocked(dc)
		}
		if len(dc.keys) > 0 {
			r.ProbeTable = m.cfg.Keyspace + "." + m.probes[0].Table
		}
		dcs = append(dcs, r)
		for _, h := range dc.hosts {
			hosts = append(hosts, h.reportLocked(dc.name))
		}
	}
	return m.counts, dcs, hosts
}

func (h *Host) reportLocked(dc string) HostReport {
	r := HostReport{Addr: h.Addr, DC: dc, State: Up, Breaker: h.detector.Breaker(), RoundTrip: h.roundTrip}
	// Behind a queue that has just grown, the last ping to come back is seconds out of date.
	r.RoundTrip = max(r.RoundTrip, h.queue.wait(time.Now()))
	ejected, reason := h.detector.Ejected()
	switch rank := h.Rank(0); {
	case rank == detect.Unreachable:
		r.State, r.Reason, r.RoundTrip = Down, "it has no connection", 0
		if h.dialErr != nil {
			r.Reason = h.dialErr.Error()
		}
		return r
	case rank == detect.Silent:
		// Whatever its peers did when it was ejected, they may be silent too by now.
		r.State, r.Reason, r.RoundTrip = Suspect, "it does not answer", 0
		if ejected {
			r.State = Ejected
		}
	case ejected:
		r.State, r.Reason = Ejected, reason
	case rank >= detect.Suspect:
		r.State, r.Reason = Suspect, "its answers are late or are errors"
	}
	r.Unanswered = h.Conn().Running() + h.Conn().Orphans()
	return r
}
