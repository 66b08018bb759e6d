package fake

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/gocql/gocql"
)

// Config describes a cluster. The zero value is three nodes in "dc1" on the
// in-memory network, with no TLS, passwords or keyspaces.
type Config struct {
	Name        string // default "fake"
	DCs         []DC   // default: "dc1" with three nodes
	Partitioner string // default: the class name of Murmur3Partitioner
	VNodes      int    // random tokens per node; default 16
	Seed        uint64 // decides tokens and host ids

	TCP  bool        // listen on loopback addresses instead of in memory
	Port int         // shared by all nodes; default 9042 in memory, a free one on TCP
	TLS  *tls.Config // nil means plain text

	Passwords     map[string]string // by user name; empty means no authentication
	Authenticator string            // class announced; default PasswordAuthenticator's

	NoPeersV2 bool // system.peers_v2 does not exist, as before Cassandra 4.0
	Record    int  // how many of the latest requests [Cluster.Requests] keeps

	// By default a node has no limits and needs no other node.
	Capacity Capacity // of each node, for everything but logins
	Logins   Capacity // of each node; Cassandra's default is 4 threads at some 100 ms each
	Quorums  *Quorums

	// Describe, if set, is asked each time about a statement that has no script,
	// with its text as sent. Nil leaves the statement to the cluster.
	Describe func(cql, keyspace string) *Statement
	// OnUnknown is told of each statement that is refused for want of a script.
	OnUnknown func(cql string)
}

// DC describes a data center. Node N of the Dth DC is at 127.0.D.N, both
// counted from 1.
type DC struct {
	Name   string
	Nodes  int
	Racks  int        // nodes take turns in "rack1", "rack2" and so on; default 1
	Tokens [][]string // by node; nodes without an entry get random tokens

	RoundTrip time.Duration // from the clients; it delays each dial and each reply
}

const (
	defaultPort   = 9042
	maxOctet      = 254
	freePortTries = 10
)

var errClosed = errors.New("fake: the cluster is closed")

// Cluster is a set of fake nodes and the network between them and a client.
type Cluster struct {
	cfg        Config
	goroutines sync.WaitGroup
	done       chan struct{} // closed by Close
	recorder   recorder
	network    network

	mu            sync.RWMutex // guards the rest, and each node's identity and sockets
	random        *rand.Rand
	nodes         []*Node // in order of creation, removed ones included
	passwords     map[string]string
	scripts       map[string]*Statement // by folded text
	keyspaces     map[string]*keyspace
	schemaVersion gocql.UUID
	placements    map[placementKey]placement // a cache
	scoped        []*scopedFault             // replaced, never changed
}

// New starts a cluster. Close it when done.
func New(cfg Config) (*Cluster, error) {
	cfg.Name = cmp.Or(cfg.Name, "fake")
	cfg.Partitioner = cmp.Or(cfg.Partitioner, "org.apache.cassandra.dht.Murmur3Partitioner")
	cfg.Authenticator = cmp.Or(cfg.Authenticator, "org.apache.cassandra.auth.PasswordAuthenticator")
	cfg.VNodes = cmp.Or(cfg.VNodes, 16)
	if !cfg.TCP {
		cfg.Port = cmp.Or(cfg.Port, defaultPort)
	}
	if cfg.DCs = slices.Clone(cfg.DCs); len(cfg.DCs) == 0 {
		cfg.DCs = []DC{{Name: "dc1", Nodes: 3}}
	}
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	for try := 1; ; try++ {
		c, err := start(cfg)
		// A port that is free on the first address may be taken on another.
		if cfg.Port != 0 || try == freePortTries || !errors.Is(err, syscall.EADDRINUSE) {
			return c, err
		}
	}
}

func (cfg Config) validate() error {
	if cfg.VNodes < 0 || cfg.Record < 0 || cfg.Port < 0 || cfg.Port > 65535 || len(cfg.DCs) > maxOctet {
		return fmt.Errorf("fake: VNodes and Record must not be negative, Port must be 0 to 65535, and DCs at most %d", maxOctet)
	}
	seen := map[string]bool{}
	for _, dc := range cfg.DCs {
		if dc.Name == "" || seen[dc.Name] || dc.Nodes < 1 || dc.Nodes > maxOctet || dc.Racks < 0 {
			return fmt.Errorf("fake: DC %q needs a name of its own, 1 to %d nodes, and Racks of 0 or more", dc.Name, maxOctet)
		}
		seen[dc.Name] = true
	}
	return nil
}

func start(cfg Config) (*Cluster, error) {
	c := &Cluster{
		cfg:        cfg,
		done:       make(chan struct{}),
		recorder:   recorder{limit: cfg.Record},
		network:    newNetwork(),
		random:     rand.New(rand.NewPCG(cfg.Seed, 0)),
		passwords:  maps.Clone(cfg.Passwords),
		scripts:    map[string]*Statement{},
		keyspaces:  systemKeyspaces(),
		placements: map[placementKey]placement{},
	}
	c.schemaVersion = c.newUUIDLocked()
	for _, dc := range cfg.DCs {
		for range dc.Nodes {
			if _, err := c.AddNode(dc.Name); err != nil {
				c.Close()
				return nil, err
			}
		}
	}
	return c, nil
}

// Close stops every node and waits for the cluster's goroutines, and so for
// handlers that are running. It can be called more than once.
func (c *Cluster) Close() {
	c.mu.Lock()
	if !c.closed() {
		close(c.done)
	}
	for _, n := range c.nodes {
		n.stopLocked()
	}
	c.mu.Unlock()
	c.goroutines.Wait()
}

func (c *Cluster) closed() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// Port returns the port on which every node listens.
func (c *Cluster) Port() int { return c.cfg.Port }

// Nodes returns the members of the named DCs, or of all DCs if none is named,
// in order of creation. Stopped nodes are members; removed ones are not.
func (c *Cluster) Nodes(dcs ...string) []*Node {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *Node) bool {
		return n.removed || len(dcs) > 0 && !slices.Contains(dcs, n.dc)
	})
}

// Addrs returns the "ip:port" of each node that [Cluster.Nodes] returns.
func (c *Cluster) Addrs(dcs ...string) []string {
	var addrs []string
	for _, n := range c.Nodes(dcs...) {
		addrs = append(addrs, n.Addr())
	}
	return addrs
}

// AddNode starts a node at the next address of one of the configured DCs.
// It pushes no event: see [Node.Announce].
func (c *Cluster) AddNode(dcName string) (*Node, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	d := slices.IndexFunc(c.cfg.DCs, func(dc DC) bool { return dc.Name == dcName })
	if d < 0 {
		return nil, fmt.Errorf("fake: DC %q is not in Config.DCs", dcName)
	}
	dc, index := c.cfg.DCs[d], 0
	for _, n := range c.nodes {
		if n.dc == dcName {
			index++
		}
	}
	ip := netip.AddrFrom4([4]byte{127, 0, byte(d + 1), byte(index + 1)})
	if index >= maxOctet || c.nodeAtLocked(ip) != nil {
		return nil, fmt.Errorf("fake: DC %q has no free address for node %d", dcName, index+1)
	}
	n := &Node{
		cluster:   c,
		dc:        dcName,
		rack:      fmt.Sprint("rack", index%max(dc.Racks, 1)+1),
		roundTrip: dc.RoundTrip,
		ip:        ip,
		hostID:    c.newUUIDLocked(),
		conns:     map[*conn]struct{}{},
		prepared:  map[statementID]*parsed{},
	}
	n.faults.Store(&faults{changed: make(chan struct{})})
	n.requests.setCapacity(c.cfg.Capacity)
	n.logins.setCapacity(c.cfg.Logins)
	if index < len(dc.Tokens) {
		n.tokens = slices.Clone(dc.Tokens[index])
	} else {
		for range c.cfg.VNodes {
			n.tokens = append(n.tokens, fmt.Sprint(int64(c.random.Uint64())))
		}
	}
	if err := n.startLocked(); err != nil {
		return nil, err
	}
	c.nodes = append(c.nodes, n)
	clear(c.placements)
	return n, nil
}

// SetPasswords replaces the accepted passwords, by user name. Connections
// that have logged in stay open. An empty map turns authentication off.
func (c *Cluster) SetPasswords(passwords map[string]string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.passwords = maps.Clone(passwords)
}

func (c *Cluster) nodeAtLocked(ip netip.Addr) *Node {
	for _, n := range c.nodes {
		if n.ip == ip && !n.removed {
			return n
		}
	}
	return nil
}

func (c *Cluster) newUUIDLocked() (id gocql.UUID) {
	for i := range id {
		id[i] = byte(c.random.Uint32())
	}
	id[6] = id[6]&0x0f | 0x40 // version 4
	id[8] = id[8]&0x3f | 0x80 // RFC 4122 variant
	return id
}

func (c *Cluster) tcpAddr(ip netip.Addr) *net.TCPAddr {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, uint16(c.cfg.Port)))
}
