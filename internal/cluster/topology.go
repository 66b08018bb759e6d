package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/driver"
	"github.com/cqlguard/cqlguard/internal/ring"
)

// maxRings bounds how many distinct replications get a ring in each datacenter.
const maxRings = 8

// topology is the cluster as one node described it.
type topology struct {
	cluster   string
	murmur3   bool
	nodes     []node   // in order of address
	skipped   []string // the peer rows that were of no use, and why
	keyspaces map[string]ring.Replication
	probes    []*driver.Probe
	schema    schemaStamp // of keyspaces and probes

	// These two are only for Config.AsGocql.
	contactDC string                   // that of the node which described it
	reached   map[string]driver.Target // by a node's advertised address, how it was reached as a contact point
}

type node struct {
	driver.Node
	addr     string
	name     string // of the contact point that addr was resolved from, if any
	info     *gocql.HostInfo
	filtered bool // it has its place in the ring, but is not to be used
}

func (m *Manager) knownTopology() *topology {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.topology
}

// readTopology asks conn. isContact says that conn goes to a contact point,
// which may be a balancer and not the node's own address.
func (m *Manager) readTopology(ctx context.Context, conn *driver.Conn, isContact bool) (*topology, error) {
	const roundTrips = 8 // each waits in the queue of an overloaded node
	ctx, cancel := context.WithTimeout(ctx, m.discoveryTimeout()+roundTrips*conn.FirstAnswer)
	defer cancel()
	t := &topology{cluster: conn.Local.Cluster, murmur3: conn.Local.Murmur3, contactDC: conn.Local.DC}

	if m.cfg.ContactsOnly {
		m.listContacts(ctx, t, conn)
	} else if err := m.listNodes(ctx, t, conn, isContact); err != nil {
		return nil, err
	}
	known := cmp.Or(m.knownTopology(), new(topology))
	if m.cfg.AsGocql && !m.cfg.ContactsOnly {
		m.keepContactAddresses(ctx, t, known, conn, isContact)
	}
	slices.SortStableFunc(t.nodes, func(a, b node) int { return cmp.Compare(a.addr, b.addr) })
	m.describeNodes(t, known, conn)

	if err := m.learnSchema(ctx, t, known, conn, isContact); err != nil {
		return nil, err
	}
	return t, nil
}

// listContacts takes every contact point for a node of conn's datacenter. Its
// reconnect loop finds out if it is not.
func (m *Manager) listContacts(ctx context.Context, t *topology, conn *driver.Conn) {
	dc := driver.Node{Node: ring.Node{DC: conn.Local.DC}}
	if dcs := m.Snapshot().DCs; m.poolsContacts() && len(dcs) > 0 {
		dc.DC = dcs[0].Name
	}
	t.nodes = append(t.nodes, node{Node: dc, addr: conn.Addr, name: conn.Name})
	for _, contact := range m.cfg.Contacts {
		targets, err := m.resolve(ctx, contact)
		if err != nil {
			t.skipped = append(t.skipped, contact.String()+" cannot be resolved")
		}
		for _, target := range targets {
			t.nodes = append(t.nodes, node{Node: dc, addr: target.Addr, name: target.Name})
		}
	}
}

func (m *Manager) listNodes(ctx context.Context, t *topology, conn *driver.Conn, isContact bool) error {
	local := conn.Local
	if !isContact {
		var err error
		if local, err = conn.ReadLocal(ctx); err != nil { // its tokens may have moved
			return err
		}
	}
	t.schema.version = local.Schema
	peers, err := conn.ReadPeers(ctx)
	if err != nil {
		return err
	}

	sharing := map[netip.Addr]int{local.IP: 1}
	for _, peer := range peers {
		sharing[peer.IP]++
	}
	addr := conn.Addr
	if isContact && local.IP.IsValid() {
		if reached, _ := netip.ParseAddrPort(conn.Addr); reached.Addr() == local.IP {
			local.Port = int(reached.Port())
		}
		addr = m.addressOf(local, sharing[local.IP] == 1)
	}
	t.nodes = append(t.nodes, node{Node: local, addr: addr})

	for _, peer := range peers {
		name := cmp.Or(peer.ID, peer.IP.String())
		switch {
		case !peer.IP.IsValid():
			t.skipped = append(t.skipped, name+" has no address")
		case peer.DC == "":
			t.skipped = append(t.skipped, name+" has no datacenter")
		case len(peer.Tokens) == 0:
			t.skipped = append(t.skipped, name+" has no tokens")
		case peer.ID != local.ID || peer.ID == "": // a moved node can list its own old address
			t.nodes = append(t.nodes, node{Node: peer, addr: m.addressOf(peer, sharing[peer.IP] == 1)})
		}
	}
	slices.Sort(t.skipped)
	return nil
}

// describeNodes gives each node its HostInfo, and asks the filter about it. A node that has
// not changed keeps the one that it had.
func (m *Manager) describeNodes(t, known *topology, conn *driver.Conn) {
	for i := range t.nodes {
		n := &t.nodes[i]
		// Only system.local has the first two, and the third changes often but is not shown.
		n.Cluster, n.Details.Partitioner, n.Schema = t.cluster, conn.Local.Details.Partitioner, ""
		j, found := slices.BinarySearchFunc(known.nodes, n.addr, func(old node, addr string) int { return cmp.Compare(old.addr, addr) })
		if found && known.nodes[j].name == n.name && known.nodes[j].SameAs(n.Node) {
			n.info = known.nodes[j].info
		} else {
			n.info = n.HostInfo(driver.Target{Addr: n.addr, Name: n.name})
		}
		n.filtered = !m.accepts(n.info)
	}
}

// addressOf is where to dial n. A port typed after its address beats the one
// that it reports, unless other nodes share that address.
func (m *Manager) addressOf(n driver.Node, alone bool) string {
	port := cmp.Or(n.Port, m.cfg.PeerPort)
	for _, contact := range m.cfg.Contacts {
		if alone && m.cfg.Translate == nil && contact.Port != 0 && contact.Host == n.IP.String() {
			port = contact.Port
		}
	}
	addr := m.cfg.Dialer.Translate(netip.AddrPortFrom(n.IP, uint16(port)))
	if m.cfg.Translate != nil {
		addr = cmp.Or(m.cfg.Translate(addr), addr)
	}
	return addr
}

func (t *topology) dcs() []string {
	found := make(map[string]bool)
	for _, n := range t.nodes {
		found[n.DC] = true
	}
	return slices.Sorted(maps.Keys(found))
}

// racks names those of a datacenter, whether or not their nodes are up.
func (t *topology) racks(dc string) []string {
	found := make(map[string]bool)
	for _, n := range t.nodes {
		if n.DC == dc && n.Rack != "" {
			found[n.Rack] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// chooseDCs checks the configuration against the cluster, and returns the
// datacenters to use, by preference.
func (t *topology) chooseDCs(cfg Config) ([]string, error) {
	found := t.dcs()
	local := cfg.LocalDC
	if local == "" && len(found) > 1 {
		return nil, fmt.Errorf("Config.LocalDC is empty, but the cluster has several datacenters: set it to one of %s", strings.Join(found, ", "))
	}
	used := append([]string{cmp.Or(local, found[0])}, cfg.Settings.Failover.DCs...)
	for i, dc := range used {
		setting := "Config.Failover.DCs names"
		if i == 0 {
			setting = "Config.LocalDC is"
		}
		replication := t.keyspaces[cfg.Keyspace]
		switch factor, known := replication.Factor(dc); {
		case !slices.Contains(found, dc):
			return nil, fmt.Errorf("%s %q, but the cluster's datacenters are %s: use one of those (case matters)", setting, dc, strings.Join(found, ", "))
		case i > 0 && dc == used[0]:
			return nil, fmt.Errorf("%s %q, which is the local datacenter: list only others", setting, dc)
		case known && factor == 0:
			return nil, fmt.Errorf("%s %q, where keyspace %q has no replicas: its replication is %v; choose another datacenter, or alter the keyspace",
				setting, dc, cfg.Keyspace, replication)
		}
	}
	if racks := t.racks(used[0]); cfg.LocalRack != "" && !slices.Contains(racks, cfg.LocalRack) {
		return nil, fmt.Errorf("Config.LocalRack is %q, but the racks of datacenter %s are %s: use one of those (case matters), or leave it empty",
			cfg.LocalRack, used[0], cmp.Or(strings.Join(racks, ", "), "not named"))
	}
	if cfg.ProbeTable != "" && len(t.probes) == 0 {
		return nil, fmt.Errorf("Config.ProbeTable is %q, but keyspace %q has no such table with a partition key of native types: create it, or leave the setting empty",
			cfg.ProbeTable, cfg.Keyspace)
	}
	return used, nil
}

// samePlacement reports whether rings built for t would do for other.
func (t *topology) samePlacement(other *topology) bool {
	sameNode := func(a, b node) bool {
		return a.addr == b.addr && a.filtered == b.filtered && a.DC == b.DC && a.Rack == b.Rack && slices.Equal(a.Tokens, b.Tokens)
	}
	sameReplication := func(a, b ring.Replication) bool { return a.String() == b.String() }
	return other != nil && slices.EqualFunc(t.nodes, other.nodes, sameNode) && maps.EqualFunc(t.keyspaces, other.keyspaces, sameReplication)
}

// rings returns a datacenter's ring for each keyspace, that of the session first.
func (t *topology) rings(dc, sessionKeyspace string) map[string]*ring.Ring {
	if !t.murmur3 {
		return nil
	}
	nodes := make([]ring.Node, len(t.nodes))
	for i, n := range t.nodes {
		nodes[i] = n.Node.Node
	}
	byKeyspace, byReplication := make(map[string]*ring.Ring), make(map[string]*ring.Ring)
	for _, keyspace := range append([]string{sessionKeyspace}, slices.Sorted(maps.Keys(t.keyspaces))...) {
		replication, ok := t.keyspaces[keyspace]
		if !ok || strings.HasPrefix(keyspace, "system_") && keyspace != sessionKeyspace {
			continue
		}
		r, ok := byReplication[replication.String()]
		if !ok && len(byReplication) < maxRings {
			r = ring.New(nodes, replication, dc)
			byReplication[replication.String()] = r
		}
		byKeyspace[keyspace] = r
	}
	return byKeyspace
}
