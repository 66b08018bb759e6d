package fake

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// maxDialedAddrs bounds the addresses that Dials tells apart.
const maxDialedAddrs = 1 << 16

// network is the client's side of the cluster: names, routes and sockets.
type network struct {
	sockets  atomic.Int64
	lastPort atomic.Uint32

	// Guarded by Cluster.mu.
	names   map[string][]string
	aliases map[netip.AddrPort]*Node
	dials   map[string]int
}

func newNetwork() network {
	return network{names: map[string][]string{}, aliases: map[netip.AddrPort]*Node{}, dials: map[string]int{}}
}

// SetName makes [Cluster.LookupHost] resolve name to ips, or fail if there are none.
func (c *Cluster) SetName(name string, ips ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.network.names[name] = slices.Clone(ips)
}

// LookupHost resolves IP addresses to themselves, and names as set by
// [Cluster.SetName]. It never asks a real resolver.
func (c *Cluster) LookupHost(ctx context.Context, name string) ([]string, error) {
	if err := ctx.Err(); err != nil {
		return nil, &net.DNSError{Err: err.Error(), UnwrapErr: err, Name: name}
	}
	if _, err := netip.ParseAddr(name); err == nil {
		return []string{name}, nil
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	if ips := c.network.names[name]; len(ips) > 0 {
		return slices.Clone(ips), nil
	}
	return nil, &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
}

// Alias makes [Cluster.DialContext] forward "ip:port" to a node, as a
// forwarded port does. A nil node makes it refuse that address, even if a
// node is there.
func (c *Cluster) Alias(addr string, to *Node) error {
	from, err := netip.ParseAddrPort(addr)
	if err != nil {
		return &net.AddrError{Err: "an alias must be ip:port", Addr: addr}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.network.aliases[from] = to
	return nil
}

// Dials returns how often [Cluster.DialContext] was called with each address,
// whatever came of it.
func (c *Cluster) Dials() map[string]int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return maps.Clone(c.network.dials)
}

// OpenSockets returns how many of the connections from [Cluster.DialContext]
// the client has yet to close.
func (c *Cluster) OpenSockets() int { return int(c.network.sockets.Load()) }

// DialContext connects to a node, in memory or over TCP as configured, and
// so makes the cluster a gocql.Dialer. An address with no running node is
// refused with ECONNREFUSED, and no packet is sent to it.
func (c *Cluster) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	return c.dial(ctx, nil, network, addr)
}

// dial takes a nil client for a connection that crosses no link.
func (c *Cluster) dial(ctx context.Context, from *Client, network, addr string) (net.Conn, error) {
	c.mu.Lock()
	if dials := c.network.dials; len(dials) < maxDialedAddrs || dials[addr] > 0 {
		dials[addr]++
	}
	c.mu.Unlock()

	target, err := c.resolve(ctx, addr)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	remote := net.TCPAddrFromAddrPort(target)
	socket, err := c.connect(ctx, from, target)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: remote, Err: err}
	}
	c.network.sockets.Add(1)
	return &clientSocket{Conn: socket, remote: remote, open: &c.network.sockets}, nil
}

func (c *Cluster) resolve(ctx context.Context, addr string) (netip.AddrPort, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return netip.AddrPort{}, err
	}
	ips, err := c.LookupHost(ctx, host)
	if err != nil {
		return netip.AddrPort{}, err
	}
	return netip.ParseAddrPort(net.JoinHostPort(ips[0], port))
}

func (c *Cluster) connect(ctx context.Context, from *Client, target netip.AddrPort) (net.Conn, error) {
	if roundTrip := c.roundTripTo(target); roundTrip > 0 {
		select {
		case <-time.After(roundTrip):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	for {
		socket, changed, err := c.tryConnect(ctx, from, target)
		if changed == nil {
			return socket, err
		}
		select {
		case <-changed:
		case <-c.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (c *Cluster) roundTripTo(target netip.AddrPort) time.Duration {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if n := c.routeLocked(target); n != nil {
		return n.roundTrip
	}
	return 0
}

func (c *Cluster) routeLocked(target netip.AddrPort) *Node {
	n, aliased := c.network.aliases[target]
	if !aliased && int(target.Port()) == c.cfg.Port {
		return c.nodeAtLocked(target.Addr())
	}
	return n
}

// tryConnect returns a channel in place of a result if the dial hangs. It is closed when that may have changed.
func (c *Cluster) tryConnect(ctx context.Context, from *Client, target netip.AddrPort) (net.Conn, <-chan struct{}, error) {
	refused := os.NewSyscallError("connect", syscall.ECONNREFUSED)
	c.mu.Lock()
	n := c.routeLocked(target)
	if n == nil || c.closed() {
		c.mu.Unlock()
		return nil, nil, refused
	}
	addr := c.tcpAddr(n.ip)
	if f := n.faults.Load(); f.blackHole {
		c.mu.Unlock()
		return nil, f.changed, nil
	}
	if from.isCutOffLocked(n) {
		defer c.mu.Unlock()
		return nil, from.restored, nil
	}
	if n.running && c.cfg.TCP {
		c.mu.Unlock()
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr.String())
		return socket, nil, err
	}
	defer c.mu.Unlock()
	if !n.running {
		return nil, nil, refused
	}
	const firstPort, ports = 32768, 28000
	local := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: firstPort + int(c.network.lastPort.Add(1)%ports)}
	client, server := from.newPipe(local, addr)
	n.serveLocked(server, from)
	return client, nil, nil
}

// clientSocket counts itself out when closed, and hides any forwarding.
type clientSocket struct {
	net.Conn
	remote  *net.TCPAddr
	open    *atomic.Int64
	closing sync.Once
}

func (s *clientSocket) RemoteAddr() net.Addr { return s.remote }

func (s *clientSocket) Close() error {
	s.closing.Do(func() { s.open.Add(-1) })
	return s.Conn.Close()
}
