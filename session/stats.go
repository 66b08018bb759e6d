package session

import (
	"cmp"
	"time"

	"github.com/cqlguard/cqlguard/internal/cluster"
)

// Stats is a snapshot of a session. Its totals count from Open.
type Stats struct {
	// Err is why calls at quorum cannot be served now: the session is closed or
	// has not connected, or the active datacenter has an Err of its own.
	Err error

	Calls    uint64 // each page is a call
	Failures uint64 // calls that the cluster did not serve, whoever was at fault
	Retries  uint64 // attempts that followed one that failed or was cut off
	Hedges   uint64 // attempts that raced a slow one
	Warnings uint64 // from the server
	Shed     uint64 // calls refused unsent with ErrTooManyCalls; they are in neither Calls nor Failures

	Rebuilds  uint64 // times that the connections were replaced after an outage
	Ejections uint64 // times that a host's breaker opened
	Failovers uint64 // changes of the active datacenter, returns included

	// TimestampDrift is how far the timestamps of writes are ahead of the clock. It
	// is zero unless the clock has stepped back since a write.
	TimestampDrift time.Duration

	InFlight  int
	CallLimit int // how many calls may be in flight now: Config.MaxCalls, or fewer while the cluster is overloaded
	Waiting   int // calls that wait for their turn, and are not in InFlight

	DCs   []DCStats // by preference; empty until the session has connected
	Hosts []HostStats

	Tombstones []TombstoneStats // of the last 100 statements to meet too many
	Failing    []FailureStats   // the last 100 statements and kinds of reason to fail, the latest first
}

// DCStats is the state of a datacenter that the session uses.
type DCStats struct {
	Name        string
	Active      bool
	Err         error  // why it cannot serve calls at quorum; nil if it can
	NeedsRepair bool   // see [Session.Repaired]
	ProbeTable  string // as "keyspace.table"; empty if there is none, so that only real calls tell

	ProvenAt time.Time // when the probe last reached a quorum; zero if it never has
}

// HostStats is the state of one node.
type HostStats struct {
	Addr, DC   string
	State      HostState
	Reason     string // why it is not up
	Breaker    string // "closed", "open" or "half-open"
	Unanswered int
	RoundTrip  time.Duration // of the last ping, or of one that has queued for longer; zero if none has been answered, or the host no longer answers
}

// HostState is how far the session relies on a node.
type HostState string

// The states of a node. A later version may add others.
const (
	HostUp      HostState = cluster.Up      // it takes its share of calls
	HostSuspect HostState = cluster.Suspect // it answers late, with errors or not at all, so others are preferred
	HostEjected HostState = cluster.Ejected // its breaker is open
	HostDown    HostState = cluster.Down    // it has no connection
)

// Stats describes the session now. It sends no query.
func (s *Session) Stats() Stats {
	counts, dcs, hosts := s.cluster.Report()
	load := s.gate.Stats()
	pacerWaiting, pacerShed := s.pacer.Stats()
	stats := Stats{
		Calls: s.executor.Calls.Load(), Failures: s.failures.Load(), Retries: s.executor.Retries.Load(), Hedges: s.executor.Hedges.Load(), Warnings: s.warnings.Load(),
		Rebuilds: counts.Rebuilds, Ejections: counts.Ejections, Failovers: counts.Failovers,
		InFlight: load.Running, CallLimit: load.Limit, Waiting: load.Waiting + pacerWaiting, Shed: load.Shed + pacerShed,
		Tombstones: s.tombstones.list(), Failing: s.failing.list(), TimestampDrift: s.timestampDrift(),
	}
	for _, dc := range dcs {
		stats.DCs = append(stats.DCs, DCStats(dc))
		if dc.Active {
			stats.Err = dc.Err
		}
	}
	if s.executor.Closing.Load() {
		stats.Err = ErrClosed
	} else if len(dcs) == 0 {
		stats.Err = cmp.Or(s.cluster.Snapshot().Err, cluster.ErrNotConnected)
	}
	for _, h := range hosts {
		stats.Hosts = append(stats.Hosts, HostStats{
			Addr: h.Addr, DC: h.DC, State: HostState(h.State), Reason: h.Reason,
			Breaker: h.Breaker, Unanswered: h.Unanswered, RoundTrip: h.RoundTrip,
		})
	}
	return stats
}
