package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/child"
	"github.com/cqlguard/cqlguard/integration/internal/proxy"
)

const (
	cqlPort    = "9042"
	gossipPort = "7000"
)

// Node is one Cassandra process and the proxy in front of it.
type Node struct {
	cluster          *Cluster
	dc               string
	dcNumber, number int
	seeds            []string
	token            string // empty for random tokens
	joins            bool   // added to a running cluster
	proxy            atomic.Pointer[proxy.Proxy]

	// Guarded by cluster.mu.
	process *child.Process // nil before the first start
	state   state
}

// state is what was last asked of a node. A node that crashed is still running.
type state int

const (
	down state = iota
	running
	paused
)

// String returns a name such as "ORD-2".
func (n *Node) String() string { return n.dc + "-" + strconv.Itoa(n.number) }

// DC returns the name of the node's datacenter.
func (n *Node) DC() string { return n.dc }

// Proxy returns the fault proxy at Addr.
func (n *Node) Proxy() *proxy.Proxy { return n.proxy.Load() }

// Addr returns the "ip:port" that the node advertises to clients.
func (n *Node) Addr() string { return n.Proxy().Addr() }

// IP returns the host part of Addr.
func (n *Node) IP() string {
	ip, _, _ := net.SplitHostPort(n.Addr()) // a listener's address always splits
	return ip
}

// DirectAddr returns the "ip:port" of the node itself, behind the proxy.
func (n *Node) DirectAddr() string { return net.JoinHostPort(n.directIP(), cqlPort) }

func (n *Node) gossipIP() string { return fmt.Sprintf("127.0.%d.%d", n.dcNumber, n.number) }
func (n *Node) directIP() string { return fmt.Sprintf("127.0.%d.%d", 100+n.dcNumber, n.number) }
func (n *Node) jmxPort() string  { return strconv.Itoa(17000 + 100*n.dcNumber + n.number) }

func (n *Node) path(name string) string { return n.cluster.path(filepath.Join(n.String(), name)) }

// Start is [Cluster.StartNodes] for this node.
func (n *Node) Start(ctx context.Context) error { return n.cluster.StartNodes(ctx, n) }

// Kill ends the node with SIGKILL and waits until it is gone. Peers take many
// seconds to notice, and the node loses its last moments of writes.
func (n *Node) Kill() {
	if p := n.markDown(); p != nil {
		p.Kill()
	}
}

// Stop ends the node with SIGTERM and waits until it is gone. The node flushes
// its data and tells its peers, which mark it DOWN at once. If ctx ends first,
// the node is killed.
func (n *Node) Stop(ctx context.Context) error {
	p := n.markDown()
	if p == nil {
		return nil
	}
	// These fail only if the process has exited. SIGCONT is for a paused one.
	_ = p.Signal(syscall.SIGTERM)
	_ = p.Signal(syscall.SIGCONT)
	select {
	case <-p.Exited():
		return nil
	case <-ctx.Done():
		p.Kill()
		return fmt.Errorf("stop %s: %w", n, ctx.Err())
	}
}

// Restart is Stop followed by Start.
func (n *Node) Restart(ctx context.Context) error {
	if err := n.Stop(ctx); err != nil {
		return err
	}
	return n.Start(ctx)
}

// Pause freezes the node with SIGSTOP, like an endless garbage collection. Its
// sockets stay open, and gossip stops too.
func (n *Node) Pause() error { return n.signal(syscall.SIGSTOP, paused) }

// Resume undoes Pause, without waiting for peers to notice.
func (n *Node) Resume() error { return n.signal(syscall.SIGCONT, running) }

// Move gives a node that is down a new client address, with a new Proxy. The
// node advertises it from its next start, and the old one refuses connections.
// Its gossip address and host id stay.
func (n *Node) Move(ip string) error {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	switch {
	case n.cluster.closed:
		return errClosed
	case n.state != down:
		return fmt.Errorf("move %s: stop or kill it first", n)
	case ip == n.IP():
		return nil
	}
	return n.serveAtLocked(ip)
}

// Nodetool runs nodetool against the node and returns its output. A call takes
// a second or two.
func (n *Node) Nodetool(ctx context.Context, args ...string) (string, error) {
	c := n.cluster
	command := append(c.javaFlags(), "-Xmx128M",
		"-Duser.home="+c.workspace.dir, // where it keeps a history
		"org.apache.cassandra.tools.NodeTool", "-h", "127.0.0.1", "-p", n.jmxPort())
	output, err := run(ctx, c.java, append(command, args...)...)
	if err != nil {
		return output, fmt.Errorf("nodetool %v on %s: %w", args, n, err)
	}
	return output, nil
}

// Log returns what the node has logged over all its starts: warnings, errors,
// and peers going UP and DOWN.
func (n *Node) Log() (string, error) {
	log, err := os.ReadFile(n.path("log"))
	return string(log), err
}

func (n *Node) runningLocked() bool { return n.state == running }

func (n *Node) markDown() *child.Process {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	n.state = down
	return n.process
}

func (n *Node) signal(signal syscall.Signal, next state) error {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	if n.state == down {
		return fmt.Errorf("%s is down: start it first", n)
	}
	if err := n.process.Signal(signal); err != nil {
		return fmt.Errorf("signal %s: %w", n, err)
	}
	n.state = next
	return nil
}

func (n *Node) serveAtLocked(ip string) error {
	p, err := proxy.Start(net.JoinHostPort(ip, cqlPort), n.DirectAddr())
	if err != nil {
		return explainTaken(err)
	}
	if old := n.proxy.Swap(p); old != nil {
		old.Close()
	}
	return nil
}

// launch makes sure that the node has a process, and that it is not paused.
func (n *Node) launch(ctx context.Context) error {
	c := n.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errClosed
	}
	if n.process != nil && n.process.Alive() {
		if n.state == down {
			return errors.New("it is still stopping: wait for Stop to return")
		}
		n.state = running
		return n.process.Signal(syscall.SIGCONT)
	}
	if err := n.awaitFreePorts(ctx); err != nil {
		return err
	}
	if err := n.writeConfig(); err != nil {
		return err
	}
	args, err := n.javaArgs()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(n.path("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(c.java, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = n.path(""), log, log
	p, err := child.Spawn(cmd)
	if err != nil {
		return err
	}
	n.process, n.state = p, running
	return nil
}

// awaitFreePorts keeps the node from joining or passing for a stranger's. It
// waits a little, since the nodes of a program just killed take a moment to go.
func (n *Node) awaitFreePorts(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	return poll(ctx, func() error {
		for _, addr := range []string{n.DirectAddr(), net.JoinHostPort(n.gossipIP(), gossipPort), net.JoinHostPort("127.0.0.1", n.jmxPort())} {
			listener, err := net.Listen("tcp", addr)
			if err != nil {
				return explainTaken(err)
			}
			listener.Close()
		}
		return nil
	})
}

func explainTaken(err error) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%w (%w)", ErrBusy, err)
	}
	return err
}

// crashed returns an error if the node's process ended without being asked to.
func (n *Node) crashed() error {
	n.cluster.mu.Lock()
	p, state := n.process, n.state
	n.cluster.mu.Unlock()
	if state == down || p.Alive() {
		return nil
	}
	log, err := n.Log()
	return errors.Join(fmt.Errorf("%s ended by itself (%s); its log ends:\n%s", n, fmt.Sprint(p.Wait()), lastLines(log)), err)
}
