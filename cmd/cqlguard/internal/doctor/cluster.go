package doctor

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"github.com/cqlguard/cqlguard/internal/driver"
	"github.com/cqlguard/cqlguard/internal/ring"
)

// The values of Datacenter.Use.
const (
	useLocal    = "local"
	useFailover = "failover"
	useNone     = "unused"
)

// cluster is as one node described it.
type cluster struct {
	name      string
	murmur3   bool
	members   []member
	joining   []string // peers that have no tokens or no address yet, and that a session skips
	dcs       []string
	keyspaces map[string]ring.Replication

	localDC  string // empty if the URL does not settle it
	failover []string
}

type member struct {
	driver.Node
	addr string // where a session dials it
}

func (s *survey) readCluster(ctx context.Context, conn *driver.Conn) (*cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	peers, err := conn.ReadPeers(ctx)
	if err != nil {
		return nil, err
	}
	local := conn.Local
	c := &cluster{name: local.Cluster, murmur3: local.Murmur3, failover: s.cfg.Failover.DCs}
	if c.keyspaces, err = conn.ReadKeyspaces(ctx); err != nil {
		return nil, err
	}

	sharing := map[netip.Addr]int{local.IP: 1}
	for _, peer := range peers {
		sharing[peer.IP]++
	}
	self := member{local, conn.Addr}
	if local.IP.IsValid() {
		if reached, _ := netip.ParseAddrPort(conn.Addr); reached.Addr() == local.IP {
			local.Port = int(reached.Port())
		}
		self.addr = s.addressOf(local, sharing[local.IP] == 1)
	}
	c.members = append(c.members, self)
	for _, peer := range peers {
		switch {
		case !peer.IP.IsValid() || peer.DC == "" || len(peer.Tokens) == 0:
			c.joining = append(c.joining, cmp.Or(peer.Details.Peer, peer.ID))
		case peer.ID != local.ID || peer.ID == "": // a moved node can list its own old address
			c.members = append(c.members, member{peer, s.addressOf(peer, sharing[peer.IP] == 1)})
		}
	}
	slices.SortFunc(c.members, func(a, b member) int { return cmp.Or(cmp.Compare(a.DC, b.DC), a.IP.Compare(b.IP)) })
	for _, m := range c.members {
		c.dcs = append(c.dcs, m.DC)
	}
	c.dcs = slices.Compact(c.dcs)

	switch {
	case slices.Contains(c.dcs, s.cfg.LocalDC):
		c.localDC = s.cfg.LocalDC
	case s.cfg.LocalDC == "" && (len(c.dcs) == 1 || s.cfg.ContactsOnly):
		c.localDC = local.DC
	}
	return c, nil
}

// addressOf follows the session: a port that the URL gives for a node's address beats the one
// that the node reports, unless other nodes share that address.
func (s *survey) addressOf(n driver.Node, alone bool) string {
	port := cmp.Or(n.Port, s.cfg.Port)
	for _, contact := range s.contacts {
		if port = cmp.Or(port, contact.Port); alone && contact.Port != 0 && contact.Host == n.IP.String() {
			port = contact.Port
		}
	}
	return netip.AddrPortFrom(n.IP, uint16(cmp.Or(port, defaultPort))).String()
}

func (c *cluster) use(dc string) string {
	switch {
	case dc == c.localDC:
		return useLocal
	case slices.Contains(c.failover, dc):
		return useFailover
	default:
		return useNone
	}
}

// dials reports whether the application needs the nodes of dc. While the URL does not say
// which is local, any may be.
func (c *cluster) dials(dc string) bool { return c.localDC == "" || c.use(dc) != useNone }
