package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/decide"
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
func (f *Fleet) refreshLoop() {
	for sleep(f.ctx, refreshGap) {
		select {
		case <-f.refresh:
		case <-time.After(jitter(f.refreshPeriod())):
		case <-f.ctx.Done():
			return
		}
		conn := f.bestConn()
		if conn == nil {
			continue
		}
		// A host that does not answer is reported as such, not here.
		if _, err := f.discover(f.ctx, conn, false); driver.IsServerError(err) || driver.IsMisconfigured(err) {
			f.cfg.Log.Warn("cannot refresh the topology", zap.String("host", conn.Addr), zap.Error(err))
		}
	}
}

func (f *Fleet) refreshPeriod() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.topology == nil {
		return refreshEvery
	}
	tokens := 0
	for _, m := range f.topology.nodes {
		tokens += len(m.Tokens)
	}
	period := refreshEvery
	if home := f.dcs[0]; home.status.usable < len(home.hosts) {
		period = degradedRefreshInterval
	}
	return period * time.Duration(min(1+tokens/tokensPerPeriod, maxPeriods))
}

// bestConn is a connection that answers, in the most preferred datacenter that has one.
func (f *Fleet) bestConn() *driver.Conn {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.dcs {
		if h, rank := decide.Choose(nil, s.hosts, nil, uint64(f.ticks)); rank < decide.Silent {
			return h.Conn()
		}
	}
	return nil
}

// discover reads the topology through conn and acts on it. A contact point's
// connection is adopted if its node needs one.
func (f *Fleet) discover(ctx context.Context, conn *driver.Conn, isContact bool) (adopted bool, err error) {
	t, err := f.readTopology(ctx, conn, isContact)
	if err != nil {
		return false, fmt.Errorf("%s: %w", conn.Addr, err)
	}

	var names []string
	for _, dc := range f.Snapshot().DCs {
		names = append(names, dc.Name)
	}
	if names == nil {
		if names, err = t.chooseDCs(f.cfg); err != nil {
			return false, driver.Misconfigured(err)
		}
	}
	// Large rings take a while to build, so not under the lock.
	known := f.knownTopology()
	var rings []map[string]*ring.Ring
	if !t.samePlacement(known) {
		for _, name := range names {
			rings = append(rings, t.rings(name, f.cfg.Keyspace))
		}
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if ctx.Err() != nil || f.topology != known { // another discovery got there first
		return false, nil
	}
	var contact *driver.Conn
	if isContact {
		contact = conn
	}
	return f.apply(t, names, rings, contact), nil
}

// apply installs t. rings is nil if the placement is as before.
func (f *Fleet) apply(t *topology, names []string, rings []map[string]*ring.Ring, contact *driver.Conn) (adopted bool) {
	known := f.topology
	f.topology = t
	if len(t.skipped) > 0 && (known == nil || !slices.Equal(known.skipped, t.skipped)) {
		f.cfg.Log.Warn("skipped peers", zap.Strings("peers", t.skipped))
	}
	for i, name := range names {
		if known == nil {
			f.dcs = append(f.dcs, newDatacenter(name))
		}
		s := f.dcs[i]
		if rings != nil {
			s.rings = rings[i]
		}
		adopted = f.reconcileHosts(s, t, contact, known != nil) || adopted
	}
	if known == nil || !slices.EqualFunc(known.probes, t.probes, (*driver.Probe).Same) {
		f.useProbes(t.probes)
	} else if rings != nil {
		f.useProbes(f.probes)
	}
	f.publish()
	return adopted
}

// reconcileHosts makes the hosts of s match t.
func (f *Fleet) reconcileHosts(s *datacenter, t *topology, contact *driver.Conn, announce bool) (adopted bool) {
	absent := make(map[string]*Host, len(s.hosts))
	for _, h := range s.hosts {
		absent[h.Addr] = h
	}
	var hosts []*Host
	byNode := make([]*Host, len(t.nodes))
	for i, m := range t.nodes {
		if m.DC != s.name {
			continue
		}
		if n := len(hosts); n > 0 && hosts[n-1].Addr == m.addr { // several nodes behind one endpoint
			continue
		}
		h := absent[m.addr]
		delete(absent, m.addr)
		var conn *driver.Conn
		if contact != nil && contact.Addr == m.addr && contact.Local.DC == s.name && (h == nil || !h.Usable()) {
			conn, adopted = contact, true
		}
		switch {
		case h == nil:
			h = f.addHost(s, m.addr, conn)
			if announce {
				f.cfg.Log.Info("host added", zap.String("host", h.Addr), zap.String("dc", s.name))
			}
		case conn != nil:
			f.adopt(h, conn)
		}
		hosts, byNode[i] = append(hosts, h), h
	}

	for _, h := range s.hosts {
		switch {
		case absent[h.Addr] == nil:
		case h.Usable():
			// A node that has just started may not know all its peers. One that
			// has really left stops serving clients.
			hosts = append(hosts, h)
		default:
			h.stop()
			f.drain(h.Conn())
			f.cfg.Log.Info("host removed", zap.String("host", h.Addr), zap.String("dc", s.name))
		}
	}
	s.setHosts(hosts, byNode)
	return adopted
}
