package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
	"github.com/cqlguard/cqlguard/internal/ring"
)

const (
	refreshEvery            = 5 * time.Second
	degradedRefreshInterval = time.Second // while a host is missing, for it may have moved
	refreshGap              = 500 * time.Millisecond
	tokensPerPeriod         = 4096 // a ring with more is reread less often
	maxPeriods              = 12
)

// refreshLoop rereads the topology. It polls, because a cluster pushes no event
// for the very faults that matter here.
func (m *Manager) refreshLoop() {
	for Sleep(m.ctx, refreshGap) {
		select {
		case <-m.refresh:
		case <-time.After(jitter(m.refreshPeriod())):
		case <-m.ctx.Done():
			return
		}
		conn := m.bestConn()
		if conn == nil {
			continue
		}
		// A host that does not answer is reported as such, not here.
		if _, err := m.discover(m.ctx, conn, false); driver.IsServerError(err) || driver.IsMisconfigured(err) {
			m.cfg.Log.Warn("cannot refresh the topology", zap.String("host", conn.Addr), zap.Error(err))
		}
	}
}

func (m *Manager) refreshPeriod() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.topology == nil {
		return refreshEvery
	}
	tokens := 0
	for _, n := range m.topology.nodes {
		tokens += len(n.Tokens)
	}
	period := refreshEvery
	if local := m.dcs[0]; local.detector.Health().Usable < len(local.hosts) {
		period = degradedRefreshInterval
	}
	return period * time.Duration(min(1+tokens/tokensPerPeriod, maxPeriods))
}

// bestConn is a connection that answers, in the most preferred datacenter that has one.
func (m *Manager) bestConn() *driver.Conn {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, dc := range m.dcs {
		if h, rank := detect.Choose(nil, dc.hosts, nil, uint64(m.ticks)); rank < detect.Silent {
			return h.Conn()
		}
	}
	return nil
}

// discover reads the topology through conn and acts on it. A contact point's
// connection is adopted if its node needs one.
func (m *Manager) discover(ctx context.Context, conn *driver.Conn, isContact bool) (adopted bool, err error) {
	t, err := m.readTopology(ctx, conn, isContact)
	if err != nil {
		return false, fmt.Errorf("%s: %w", conn.Addr, err)
	}

	var names []string
	for _, used := range m.Snapshot().DCs {
		names = append(names, used.Name)
	}
	if m.cfg.AsGocql {
		names, err = t.everyDC(m.cfg, names)
	} else if names == nil {
		names, err = t.chooseDCs(m.cfg)
	}
	if err != nil {
		return false, driver.Misconfigured(err)
	}
	// Large rings take a while to build, so not under the lock.
	known := m.knownTopology()
	var rings []map[string]*ring.Ring
	if !t.samePlacement(known) {
		for _, name := range names {
			rings = append(rings, t.rings(name, m.cfg.Keyspace))
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() != nil || m.topology != known { // another discovery got there first
		return false, nil
	}
	var contact *driver.Conn
	if isContact {
		contact = conn
	}
	return m.applyLocked(t, names, rings, contact), nil
}

// applyLocked installs t. rings is nil if the placement is as before.
func (m *Manager) applyLocked(t *topology, names []string, rings []map[string]*ring.Ring, contact *driver.Conn) (adopted bool) {
	known := m.topology
	m.topology = t
	if len(t.skipped) > 0 && (known == nil || !slices.Equal(known.skipped, t.skipped)) {
		m.cfg.Log.Warn("skipped peers", zap.Strings("peers", t.skipped))
	}
	if m.cfg.AsGocql && known == nil {
		t.explainChoice(m.cfg, names)
	}
	for i, name := range names {
		if i == len(m.dcs) {
			if m.cfg.AsGocql && i > 0 {
				m.detector.AddFallback()
			}
			m.dcs = append(m.dcs, &datacenter{name: name, detector: m.detector.DC(i)})
		}
		dc := m.dcs[i]
		if rings != nil {
			dc.rings = rings[i]
		}
		adopted = m.reconcileHostsLocked(dc, t, contact, known != nil) || adopted
	}
	if rack := m.cfg.LocalRack; rack != "" && known != nil && slices.Contains(known.racks(names[0]), rack) && !slices.Contains(t.racks(names[0]), rack) {
		m.cfg.Log.Warn("the local rack has no nodes left, so calls go to other racks", zap.String("rack", rack), zap.String("dc", names[0]))
	}
	if known == nil || !slices.EqualFunc(known.probes, t.probes, (*driver.Probe).Same) {
		m.useProbesLocked(t.probes)
	} else if rings != nil {
		m.useProbesLocked(m.probes)
	}
	m.publishLocked()
	return adopted
}

// reconcileHostsLocked makes the hosts of dc match t.
func (m *Manager) reconcileHostsLocked(dc *datacenter, t *topology, contact *driver.Conn, announce bool) (adopted bool) {
	absent := make(map[string]*Host, len(dc.hosts))
	for _, h := range dc.hosts {
		absent[h.Addr] = h
	}
	var hosts []*Host
	byNode := make([]*Host, len(t.nodes))
	filtered := make(map[string]bool)
	for i, n := range t.nodes {
		if n.filtered {
			filtered[n.addr] = true
		}
		if n.DC != dc.name || n.filtered {
			continue
		}
		if last := len(hosts) - 1; last >= 0 && hosts[last].Addr == n.addr { // several nodes behind one endpoint
			continue
		}
		h := absent[n.addr]
		delete(absent, n.addr)
		var conn *driver.Conn
		if contact != nil && contact.Addr == n.addr && contact.Local.DC == dc.name && (h == nil || !h.Usable()) {
			conn, adopted = contact, true
		}
		switch {
		case h == nil:
			h = m.addHostLocked(dc, n, conn)
			if announce {
				m.cfg.Log.Info("host added", zap.String("host", h.Addr), zap.String("dc", dc.name))
			}
		case conn != nil:
			m.adoptLocked(h, conn)
		}
		if !m.cfg.ContactsOnly {
			h.info.Store(n.info)
		}
		h.detector.SetInRack(dc == m.dcs[0] && m.cfg.LocalRack != "" && n.Rack == m.cfg.LocalRack)
		hosts, byNode[i] = append(hosts, h), h
	}

	for _, h := range dc.hosts {
		switch {
		case absent[h.Addr] == nil:
		case h.Usable() && !filtered[h.Addr]:
			// A node that has just started may not know all its peers. One that
			// has really left stops serving clients.
			hosts = append(hosts, h)
		default:
			h.stop()
			m.drainLocked(h.Conn())
			m.cfg.Log.Info("host removed", zap.String("host", h.Addr), zap.String("dc", dc.name))
		}
	}
	dc.setHostsLocked(hosts, byNode)
	return adopted
}
