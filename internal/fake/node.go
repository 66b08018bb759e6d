package fake

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gocql/gocql"
)

// Node is one member of a [Cluster]. Stopping, starting, moving or removing
// it pushes no event, as when gossip is slow: see [Node.Announce].
type Node struct {
	cluster   *Cluster
	dc, rack  string
	tokens    []string
	roundTrip time.Duration
	counters  counters
	faults    atomic.Pointer[faults]

	requests, logins workQueue
	cachedRecords    atomic.Pointer[cachedRecords]

	// Guarded by cluster.mu.
	ip       netip.Addr
	hostID   gocql.UUID
	running  bool
	removed  bool
	listener net.Listener // on TCP, while running
	conns    map[*conn]struct{}

	mu       sync.RWMutex // guards prepared and orders changes to faults
	prepared map[statementID]*parsed
}

// DC returns the name of the node's data center.
func (n *Node) DC() string { return n.dc }

// Rack returns the name of the node's rack.
func (n *Node) Rack() string { return n.rack }

// Tokens returns the node's tokens.
func (n *Node) Tokens() []string { return slices.Clone(n.tokens) }

// IP returns the node's present address, without the port.
func (n *Node) IP() string { return n.address().String() }

// Addr returns the node's present "ip:port".
func (n *Node) Addr() string { return n.cluster.tcpAddr(n.address()).String() }

func (n *Node) address() netip.Addr {
	n.cluster.mu.RLock()
	defer n.cluster.mu.RUnlock()
	return n.ip
}

// HostID returns the node's present host id.
func (n *Node) HostID() string {
	n.cluster.mu.RLock()
	defer n.cluster.mu.RUnlock()
	return n.hostID.String()
}

// Stop resets the node's connections, refuses new ones and forgets its
// prepared statements. Its peers still list it.
func (n *Node) Stop() {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	n.stopLocked()
}

// Start undoes [Node.Stop]. It does nothing to a running node.
func (n *Node) Start() error {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	return n.startLocked()
}

// Remove stops the node for good and takes it out of its peers' tables.
func (n *Node) Remove() {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	n.stopLocked()
	n.removed = true
	clear(n.cluster.placements)
}

// Move gives the node another loopback address. A running node restarts
// there; a stopped one stays stopped.
func (n *Node) Move(ip string) error { return n.move(ip, false) }

// Replace is [Node.Move] with a new host id. The address may be the old one.
func (n *Node) Replace(ip string) error { return n.move(ip, true) }

func (n *Node) move(to string, newHostID bool) error {
	ip, err := netip.ParseAddr(to)
	if err != nil || !ip.IsLoopback() {
		return fmt.Errorf("fake: %q is not a loopback IP address such as 127.0.9.1", to)
	}
	c := n.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	if other := c.nodeAtLocked(ip); other != nil && other != n {
		return fmt.Errorf("fake: another node is at %s", ip)
	}
	wasRunning := n.running
	n.stopLocked()
	n.ip = ip
	if newHostID {
		n.hostID = c.newUUIDLocked()
	}
	if !wasRunning {
		return nil
	}
	return n.startLocked()
}

func (n *Node) startLocked() error {
	c := n.cluster
	switch {
	case c.closed():
		return errClosed
	case n.removed:
		return errors.New("fake: a removed node cannot start; use AddNode")
	case n.running:
		return nil
	}
	if c.cfg.TCP {
		listener, err := net.ListenTCP("tcp", c.tcpAddr(n.ip))
		if err != nil {
			return fmt.Errorf("fake: %w", err)
		}
		if c.cfg.Port == 0 {
			c.cfg.Port = listener.Addr().(*net.TCPAddr).Port
		}
		n.listener = listener
		c.goroutines.Go(func() { n.acceptFrom(listener) })
	}
	n.running = true
	n.change(func(f *faults) { f.stopped = false })
	return nil
}

func (n *Node) stopLocked() {
	n.running = false
	n.change(func(f *faults) { f.stopped = true })
	n.requests.clear()
	n.logins.clear()
	if n.listener != nil {
		n.listener.Close()
		n.listener = nil
	}
	n.resetConnectionsLocked()
	n.ForgetPrepared()
}

func (n *Node) resetConnectionsLocked() {
	for c := range n.conns {
		c.reset()
	}
	clear(n.conns)
}

func (n *Node) acceptFrom(listener net.Listener) {
	for {
		socket, err := listener.Accept()
		if err != nil {
			return
		}
		n.cluster.mu.Lock()
		if n.listener == listener {
			n.serveLocked(socket, nil)
		} else {
			socket.Close()
		}
		n.cluster.mu.Unlock()
	}
}

func (n *Node) serveLocked(socket net.Conn, from *Client) {
	c := newConn(n, socket, from)
	n.conns[c] = struct{}{}
	n.counters.accepted.Add(1)
	n.cluster.goroutines.Go(func() {
		c.serve()
		n.cluster.mu.Lock()
		defer n.cluster.mu.Unlock()
		delete(n.conns, c)
	})
}
