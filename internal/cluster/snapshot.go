package cluster

import (
	"fmt"
	"strings"

	"github.com/cqlguard/cqlguard/internal/ring"
)

// Snapshot is the cluster at one moment, as calls need it. It never changes.
type Snapshot struct {
	DCs    []*DC // by preference, the local one first; empty before the first discovery
	Active *DC
	Err    error // why there are no DCs, once that is known

	// FailoverImminent says that Active has stopped serving and that a switch is near.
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
	// NeedsRepair is set while it may lack writes that hints no longer hold.
	NeedsRepair error

	byNode []*Host // by index in the rings; nil for a node that is not among Hosts
	rings  map[string]*ring.Ring
}

// Snapshot returns the current view.
func (m *Manager) Snapshot() *Snapshot { return m.snapshot.Load() }

// Changed is closed when there is a newer view, as when a host comes back.
func (v *Snapshot) Changed() <-chan struct{} { return v.changed }

// DC returns the named datacenter, or nil if the session does not use it.
func (v *Snapshot) DC(name string) *DC {
	for _, dc := range v.DCs {
		if dc.Name == name {
			return dc
		}
	}
	return nil
}

// UnknownDC is the error for a name that DC does not find.
func (v *Snapshot) UnknownDC(name string) error {
	if len(v.DCs) == 0 {
		return ErrNotConnected
	}
	names := make([]string, len(v.DCs))
	for i, dc := range v.DCs {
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

// publishLocked replaces the view, and wakes the calls that wait for a host.
func (m *Manager) publishLocked() {
	v := &Snapshot{FailoverImminent: m.detector.FailoverImminent(), changed: make(chan struct{})}
	for _, s := range m.dcs {
		dc := &DC{Name: s.name, Hosts: s.hosts, byNode: s.byNode, rings: s.rings}
		health := s.detector.Health()
		if health.Down {
			dc.Down = m.whyDownLocked(s)
		}
		if health.NoQuorum {
			dc.NoQuorum = s.whyNoQuorum()
		}
		if health.NeedsRepair {
			dc.NeedsRepair = fmt.Errorf("datacenter %s was away for longer than the hint window, and a condition could miss "+
				"what was written meanwhile: repair it, then call Session.Repaired", s.name)
		}
		v.DCs = append(v.DCs, dc)
	}
	if len(v.DCs) > 0 {
		v.Active = v.DCs[m.detector.Active()]
	} else {
		v.Err = m.bootstrapErr
	}
	close(m.snapshot.Swap(v).changed)
}
