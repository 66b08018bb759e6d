package cluster

// This file has what Config.AsGocql changes in discovery. A program that came from gocql
// must connect wherever it did before, so what the session would refuse is only logged.

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/gocql/gocql"
	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/driver"
)

const (
	// contactLead is how far a contact point starts ahead of the next, when the winner decides
	// the datacenter. Processes with one list then choose alike, unless its first is far away.
	contactLead = 50 * time.Millisecond
	// advertisedWait is the least time that a contact point gets to answer at its own address too.
	advertisedWait = 500 * time.Millisecond
	// minGocqlDiscovery is for lookups and reads of the topology, which gocql's ConnectTimeout does not bound.
	minGocqlDiscovery = 11 * time.Second
)

var errFiltered = errors.New("the HostFilter accepts none of the nodes: check it against their datacenters and the addresses that they advertise")

func (m *Manager) accepts(host *gocql.HostInfo) bool {
	return m.cfg.Filter == nil || m.cfg.Filter.Accept(host)
}

// poolsContacts reports whether the contact points count as one datacenter wherever they are,
// as they do in gocql without discovery. A filter must not be told the wrong one.
func (m *Manager) poolsContacts() bool {
	return m.cfg.AsGocql && m.cfg.ContactsOnly && m.cfg.Filter == nil
}

// discoveryTimeout bounds a lookup, or a read of the topology. Only the first of those can fail the session.
func (m *Manager) discoveryTimeout() time.Duration {
	if m.cfg.AsGocql && m.Snapshot().Active == nil {
		return max(m.cfg.Dialer.Timeout(), minGocqlDiscovery)
	}
	return m.cfg.Dialer.Timeout()
}

// handicap is how long the ith contact point waits before it joins the race.
func (m *Manager) handicap(i int) time.Duration {
	if !m.cfg.AsGocql || m.cfg.LocalDC != "" || m.Snapshot().Active != nil {
		return 0
	}
	return time.Duration(min(i, contactsPerRound)) * contactLead
}

// keepContactAddresses goes on dialling a contact point as it was typed, if its node cannot be
// reached at the address that it advertises. gocql does, which is why it works through a
// container's forwarded port. t.nodes begins with conn's own.
func (m *Manager) keepContactAddresses(ctx context.Context, t, known *topology, conn *driver.Conn, isContact bool) {
	t.reached = make(map[string]driver.Target)
	maps.Copy(t.reached, known.reached)
	if own := t.nodes[0]; isContact {
		delete(t.reached, own.addr)
		advertised := driver.Target{Addr: own.addr, Info: own.HostInfo(driver.Target{Addr: own.addr})}
		ctx, cancel := context.WithTimeout(ctx, advertisedWait+4*conn.FirstAnswer)
		defer cancel()
		if own.addr == conn.Addr || m.isOnlyRoute(t, conn) || m.accepts(advertised.Info) && !m.cfg.Dialer.Answers(ctx, advertised) {
			t.reached[own.addr] = driver.Target{Addr: conn.Addr, Name: conn.Name}
		}
	}
	inUse := make(map[string]bool)
	for i := range t.nodes {
		n := &t.nodes[i]
		for advertised, target := range t.reached {
			if n.addr == advertised || n.addr == target.Addr {
				n.addr, n.name, inUse[advertised] = target.Addr, target.Name, true
				break
			}
		}
	}
	maps.DeleteFunc(t.reached, func(advertised string, _ driver.Target) bool { return !inUse[advertised] })
}

// isOnlyRoute reports whether the contact point leads to a cluster of one node, and may be used
// as it is. No balancer can then confuse the nodes, while the advertised address of a container
// or of a tunnel's far end may be another database's here.
func (m *Manager) isOnlyRoute(t *topology, contact *driver.Conn) bool {
	typed, err := netip.ParseAddrPort(contact.Addr)
	return len(t.nodes) == 1 && err == nil && m.cfg.Dialer.Translate(typed) == contact.Addr && m.accepts(contact.Info())
}

// holdsReplicas is true unless the keyspace is known to have none in dc.
func (t *topology) holdsReplicas(dc, keyspace string) bool {
	factor, known := t.keyspaces[keyspace].Factor(dc)
	return !known || factor > 0
}

// worthProbing is false where LOCAL_QUORUM fails with every node up. gocql's default is another
// level, so its programs run well there, and the probe would report an outage for ever.
func (t *topology) worthProbing(cfg Config, dc string) bool {
	if cfg.ContactsOnly { // the nodes cannot be counted
		return t.holdsReplicas(dc, cfg.Keyspace)
	}
	local := 0
	for _, n := range t.nodes {
		if n.DC == dc {
			local++
		}
	}
	return t.keyspaces[cfg.Keyspace].AllowsLocalQuorum(dc, local, len(t.nodes))
}

// everyDC appends to used each other datacenter that has a node to use. The first of all is
// the local one: that which is named, or else that of the earliest contact point with replicas.
func (t *topology) everyDC(cfg Config, used []string) ([]string, error) {
	var fresh []string
	for _, n := range t.nodes {
		if !n.filtered && !slices.Contains(used, n.DC) && !slices.Contains(fresh, n.DC) {
			fresh = append(fresh, n.DC)
		}
	}
	if len(used)+len(fresh) == 0 {
		return nil, errFiltered
	}
	if len(fresh) < 2 {
		return append(used, fresh...), nil
	}

	listed := func(dc string) int {
		for i, contact := range cfg.Contacts {
			if slices.ContainsFunc(t.nodes, func(n node) bool { return n.DC == dc && n.IP.String() == contact.Host }) {
				return i
			}
		}
		return len(cfg.Contacts)
	}
	slices.SortFunc(fresh, func(a, b string) int {
		return cmp.Or(
			trueFirst(a == cfg.LocalDC, b == cfg.LocalDC),
			trueFirst(strings.EqualFold(a, cfg.LocalDC), strings.EqualFold(b, cfg.LocalDC)),
			trueFirst(t.holdsReplicas(a, cfg.Keyspace), t.holdsReplicas(b, cfg.Keyspace)),
			trueFirst(a == t.contactDC, b == t.contactDC),
			cmp.Compare(listed(a), listed(b)),
			cmp.Compare(a, b),
		)
	})
	return append(used, fresh...), nil
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

// explainChoice logs what everyDC decided for the user, and what in their policy has no effect.
func (t *topology) explainChoice(cfg Config, used []string) {
	local := used[0]
	chosen, all := zap.String("dc", local), zap.Strings("datacenters", used)
	switch {
	case cfg.LocalDC != "" && cfg.LocalDC != local:
		cfg.Log.Warn("the host policy names a datacenter that has no node to use, so calls go to another: correct the name (its case matters)",
			zap.String("named", cfg.LocalDC), chosen, all)
	case cfg.LocalDC == "" && len(used) > 1:
		cfg.Log.Warn("no datacenter is named, so calls go to that of the first contact point that answers and holds replicas: to choose one, set PoolConfig.HostSelectionPolicy to DCAwareRoundRobinPolicy",
			chosen, all)
	}
	if !t.holdsReplicas(local, cfg.Keyspace) {
		cfg.Log.Warn("the local datacenter holds no replicas of the keyspace, so LOCAL_ levels fail for it: choose another, or alter the keyspace",
			chosen, zap.String("keyspace", cfg.Keyspace))
	}
	if racks := t.racks(local); cfg.LocalRack != "" && !slices.Contains(racks, cfg.LocalRack) {
		cfg.Log.Warn("the host policy names a rack that has no node, so calls go to every rack: correct the name (its case matters)",
			zap.String("named", cfg.LocalRack), chosen, zap.Strings("racks", racks))
	}
}
