package cluster

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/internal/ring"
)

// Snapshot is the cluster at one moment, as calls need it. It never changes.
type Snapshot struct {
	DCs    []*DC // by preference, the local one first; empty before the first discovery
	Active *DC
	Err    error // why there are no DCs, once that is known

	// FailoverImminent says that Active has stopped serving and that a failover is near.
	FailoverImminent bool

	changed chan struct{}
}

// DC is a datacenter that the session uses.
type DC struct {
	Name  string
	Hosts []*Host

	// Down is set once an outage is established, so that calls stop waiting.
	Down error
	// NoQuorum is the same for a datacenter whose coordinators do answer.
	NoQuorum error
	// StalledSince is when one of those was set, if silence is its only ground: a
	// connection is still open, and no node has said that replicas are missing.
	StalledSince time.Time
	// NeedsRepair is set while it may lack writes that hints no longer hold.
	NeedsRepair error

	rack   []*Host // those in Config.LocalRack; none in any other datacenter than the local one
	byNode []*Host // by index in the rings; nil for a node that is not among Hosts
	rings  map[string]*ring.Ring
}

// Snapshot returns the current snapshot.
func (m *Manager) Snapshot() *Snapshot { return m.snapshot.Load() }

// Changed is closed when there is a newer snapshot, as when a host comes back.
func (s *Snapshot) Changed() <-chan struct{} { return s.changed }

// DC returns the named datacenter, or nil if the session does not use it.
func (s *Snapshot) DC(name string) *DC {
	for _, dc := range s.DCs {
		if dc.Name == name {
			return dc
		}
	}
	return nil
}

// AnyUsable returns a usable host, of the active datacenter if that has one, or else nil.
func (s *Snapshot) AnyUsable() *Host {
	for _, dc := range append([]*DC{s.Active}, s.DCs...) {
		if dc == nil {
			continue
		}
		if i := slices.IndexFunc(dc.Hosts, (*Host).Usable); i >= 0 {
			return dc.Hosts[i]
		}
	}
	return nil
}

// LinkBusy reports whether a bulk frame is on its way on any connection. They all
// share this process's link, so it may be delaying the others.
func (s *Snapshot) LinkBusy(now time.Time) bool {
	for _, dc := range s.DCs {
		for _, h := range dc.Hosts {
			if conn := h.Conn(); conn.Alive() && conn.Busy() && conn.Transferring(now, now) {
				return true
			}
		}
	}
	return false
}

// UnknownDC is the error for a name that DC does not find.
func (s *Snapshot) UnknownDC(name string) error {
	if len(s.DCs) == 0 {
		return ErrNotConnected
	}
	names := make([]string, len(s.DCs))
	for i, dc := range s.DCs {
		names[i] = dc.Name
	}
	return fmt.Errorf("the session does not use datacenter %q, only %s: name it in Config.LocalDC or Config.Failover.DCs",
		name, strings.Join(names, ", "))
}

// AppendReplicas appends the hosts that hold a token of the keyspace.
func (dc *DC) AppendReplicas(hosts []*Host, keyspace string, token int64) []*Host {
	for _, node := range dc.rings[keyspace].Replicas(token) {
		if h := dc.byNode[node]; h != nil {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

// RangeEnd returns the last token of the keyspace's range that holds token, and whether that is known.
func (dc *DC) RangeEnd(keyspace string, token int64) (end int64, ok bool) {
	return dc.rings[keyspace].RangeEnd(token)
}

// publishLocked replaces the snapshot, and wakes the calls that wait for a host.
func (m *Manager) publishLocked() {
	s := &Snapshot{FailoverImminent: m.detector.FailoverImminent(), changed: make(chan struct{})}
	for _, dc := range m.dcs {
		s.DCs = append(s.DCs, m.describeLocked(dc))
	}
	if len(s.DCs) > 0 {
		s.Active = s.DCs[m.detector.Active()]
	} else {
		s.Err = m.bootstrapErr
	}
	close(m.snapshot.Swap(s).changed)
}

func (m *Manager) describeLocked(dc *datacenter) *DC {
	d := &DC{Name: dc.name, Hosts: dc.hosts, rack: inRack(dc.hosts), byNode: dc.byNode, rings: dc.rings}
	health := dc.detector.Health()
	if health.Down {
		d.Down = m.whyDownLocked(dc)
	}
	if health.NoQuorum {
		d.NoQuorum = dc.whyNoQuorumLocked()
	}
	if !health.Down && !health.NoQuorum {
		dc.failingFastSince = time.Time{}
	} else if dc.failingFastSince.IsZero() {
		dc.failingFastSince = time.Now()
	}
	connected := slices.ContainsFunc(dc.hosts, func(h *Host) bool { return h.Conn().Alive() })
	if connected && (health.Down || dc.probeErr == nil) {
		d.StalledSince = dc.failingFastSince
	}
	if health.NeedsRepair {
		d.NeedsRepair = fmt.Errorf("datacenter %s was away for longer than the hint window, and a condition could miss "+
			"what was written meanwhile: repair it, then call Session.Repaired", dc.name)
	}
	return d
}
