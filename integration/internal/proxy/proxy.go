// Package proxy is a TCP proxy that injects faults between CQL clients and one
// Cassandra node. Only client traffic passes through it, so the node stays UP
// in gossip whatever its clients see.
//
// Faults add up and last until Heal. All methods are safe for concurrent use.
package proxy

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy forwards connections from one loopback address to another.
type Proxy struct {
	addr, target string
	faults       atomic.Pointer[faults]
	counters     counters
	watcher      atomic.Pointer[func(Request)]
	goroutines   sync.WaitGroup

	mu       sync.Mutex   // guards the fields below and writes to faults
	listener net.Listener // nil while cut
	links    map[*link]struct{}
	closed   bool
}

// faults is an immutable snapshot of the faults in force.
type faults struct {
	blackHole bool
	overload  bool
	delay     time.Duration
	dropReply func(Request) bool
	hold      *hold
	bandwidth *Bandwidth
	nodeTLS   *tls.Config
	replaced  chan struct{} // closed when a newer snapshot takes over
}

// hold keeps back the replies to some requests, while others overtake them.
type hold struct {
	match   func(Request) bool
	delay   time.Duration
	timeOut bool
}

// Start forwards listen to target until Close. Both are a loopback "ip:port";
// port 0 in listen picks a free one. While nothing listens on target, clients
// are reset as soon as they connect.
func Start(listen, target string) (*Proxy, error) {
	for _, addr := range []string{listen, target} {
		if parsed, err := netip.ParseAddrPort(addr); err != nil || !parsed.Addr().IsLoopback() {
			return nil, fmt.Errorf("proxy: %q is not a loopback ip:port such as 127.0.0.1:9042", addr)
		}
	}
	p := &Proxy{addr: listen, target: target, links: map[*link]struct{}{}}
	p.faults.Store(&faults{replaced: make(chan struct{})})
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.listenLocked(); err != nil {
		return nil, err
	}
	p.addr = p.listener.Addr().String()
	return p, nil
}

// Addr returns the "ip:port" that clients connect to.
func (p *Proxy) Addr() string { return p.addr }

// BlackHole accepts connections but passes nothing either way, not even a
// close. Heal delivers what was held; HealNewConnections never does.
func (p *Proxy) BlackHole() {
	p.change(func(f *faults) { f.blackHole = true })
}

// Delay holds each reply until d after the node sent it. Replies wait side by
// side, so latency grows by d and throughput stays.
func (p *Proxy) Delay(d time.Duration) {
	p.change(func(f *faults) { f.delay = d })
}

// DropReplies loses the reply to each request for which match returns true.
// The request still reaches the node, and the connection stays usable.
//
// match is called concurrently, for Query, Prepare, Execute and Batch only.
// Handshakes, heartbeats and uncompressed USE statements always get their
// reply, and so does everything sent over TLS or a protocol later than v4.
func (p *Proxy) DropReplies(match func(Request) bool) {
	p.change(func(f *faults) { f.dropReply = match })
}

// DelayReplies holds the reply to each request for which match returns true
// until d after the node sent it. Other replies overtake it, as they do a slow
// statement's. match is as for DropReplies, and replaces that of TimeOut.
func (p *Proxy) DelayReplies(match func(Request) bool, d time.Duration) {
	p.change(func(f *faults) { f.hold = &hold{match: match, delay: d} })
}

// TimeOut is DelayReplies, except that rows turn into a read timeout and an
// acknowledgement into a write timeout: what a coordinator says when one replica
// of a quorum of two has answered. The node has run the statement all the same.
// Compressed replies are only delayed.
func (p *Proxy) TimeOut(match func(Request) bool, d time.Duration) {
	p.change(func(f *faults) { f.hold = &hold{match: match, delay: d, timeOut: true} })
}

// Throttle sends all traffic across b. The proxy goes on reading what a client
// sends, so it hides the progress of a request as large buffers do.
func (p *Proxy) Throttle(b *Bandwidth) {
	p.change(func(f *faults) { f.bandwidth = b })
}

// OriginateTLS makes new connections speak TLS to the node, until Heal. Clients
// of a node that demands TLS can then speak plain CQL, which the faults that
// pick requests must be able to read.
func (p *Proxy) OriginateTLS(config *tls.Config) {
	p.change(func(f *faults) { f.nodeTLS = config })
}

// Overload answers every statement with an Overloaded error, as a node does that
// sheds load. The node never sees them, and Delay does not hold the errors.
// What DropReplies spares is spared here too.
func (p *Proxy) Overload() {
	p.change(func(f *faults) { f.overload = true })
}

// Cut resets every connection and refuses new ones.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil {
		p.listener.Close()
		p.listener = nil
	}
	p.resetLocked()
}

// ResetConnections resets the connections that are open now. Clients may
// reconnect at once.
func (p *Proxy) ResetConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.resetLocked()
}

// Heal ends every fault, and held connections resume. It fails only if the
// proxy is closed or another program took its address during a Cut.
func (p *Proxy) Heal() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.healLocked()
}

// HealNewConnections is Heal for connections made from now on. The existing
// ones stay open and silent for ever, as after a NAT loses its state.
func (p *Proxy) HealNewConnections() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.stopForwarding()
	}
	return p.healLocked()
}

// Close resets every connection, frees the address and waits for the proxy's
// goroutines. It may be called more than once.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.Cut()
	p.goroutines.Wait()
}

func (p *Proxy) change(edit func(*faults)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	next := *p.faults.Load()
	edit(&next)
	p.publishLocked(next)
}

func (p *Proxy) publishLocked(next faults) {
	next.replaced = make(chan struct{})
	close(p.faults.Swap(&next).replaced)
}

func (p *Proxy) healLocked() error {
	if p.closed {
		return fmt.Errorf("proxy: heal %s: %w", p.addr, net.ErrClosed)
	}
	p.publishLocked(faults{})
	if p.listener != nil {
		return nil
	}
	return p.listenLocked()
}

func (p *Proxy) resetLocked() {
	for l := range p.links {
		l.reset()
	}
}

func (p *Proxy) listenLocked() error {
	listener, err := net.Listen("tcp", p.addr)
	if err != nil {
		return fmt.Errorf("proxy: %w", err)
	}
	p.listener = listener
	p.goroutines.Go(func() { p.accept(listener) })
	return nil
}

func (p *Proxy) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		p.mu.Lock()
		current := p.listener == listener
		if err == nil {
			l := newLink(p, conn.(*net.TCPConn))
			if current {
				p.serveLocked(l)
			} else {
				l.reset()
			}
		}
		p.mu.Unlock()
		if !current {
			return
		}
		if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors: let some close
		}
	}
}

func (p *Proxy) serveLocked(l *link) {
	p.links[l] = struct{}{}
	p.counters.accepted.Add(1)
	p.counters.open.Add(1)
	p.goroutines.Go(func() {
		l.run()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.links, l)
	})
}

// admit blocks while the faults hold traffic back, and reports false if ctx
// ends first. replyAt is when the node sent a reply, and zero for anything else.
func (p *Proxy) admit(ctx context.Context, replyAt time.Time) bool {
	for {
		// The order matters: HealNewConnections ends ctx and then lifts the
		// faults, so whoever sees them lifted also sees ctx ended.
		f := p.faults.Load()
		if ctx.Err() != nil {
			return false
		}
		var due <-chan time.Time
		if !f.blackHole {
			if f.delay <= 0 || time.Since(replyAt) >= f.delay {
				return true
			}
			due = time.After(f.delay - time.Since(replyAt))
		}
		select {
		case <-due:
		case <-f.replaced:
		case <-ctx.Done():
		}
	}
}
