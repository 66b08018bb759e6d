// Package cluster runs real Apache Cassandra nodes for tests, from their Maven
// jars, on Linux loopback addresses.
//
// Node N of the Dth datacenter has three addresses:
//
//	127.0.D.N:9042        what clients are told to use: a fault proxy
//	127.0.(100+D).N:9042  the node itself
//	127.0.D.N:7000        gossip, which no proxy touches
//
// The addresses are fixed, so a machine runs one cluster at a time. Nodes and
// their data go when the program that started them ends, however it ends. The
// jars stay, in the cqlguard folder of [os.UserCacheDir].
package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// Cluster is a set of running nodes. It is safe for concurrent use.
type Cluster struct {
	options      Options
	workspace    *workspace
	java, jars   string
	certificates *Certificates
	login        string // the role that the harness itself uses
	progressMu   sync.Mutex
	close        func() error

	mu     sync.Mutex // guards the fields below and each node's changing state
	nodes  []*Node
	closed bool
}

var errClosed = errors.New("the cluster is closed")

// Start starts a cluster and returns once every node can read at ALL. ctx
// bounds the start only: the cluster runs until Close.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	c := &Cluster{login: builtInRole}
	c.close = sync.OnceValue(c.tearDown)
	if err := c.start(ctx, options); err != nil {
		return nil, errors.Join(fmt.Errorf("cluster: %w", err), c.Close())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, options Options) (err error) {
	if c.options, err = options.resolved(); err != nil {
		return err
	}
	if c.java, err = findJava(ctx, c.options.Version); err != nil {
		return err
	}
	if c.workspace, err = claimWorkspace(); err != nil {
		return err
	}
	if err := c.fetchJars(ctx); err != nil {
		return err
	}
	if err := os.WriteFile(c.path(logConfigFile), []byte(logConfig), 0o644); err != nil {
		return err
	}
	if c.options.TLS != nil {
		if c.certificates, err = newCertificates(c.workspace.dir); err != nil {
			return err
		}
	}
	for _, dc := range c.options.DCs {
		for range dc.Nodes {
			if _, err := c.register(dc.Name); err != nil {
				return err
			}
		}
	}

	began, nodes := time.Now(), c.Nodes()
	defer c.step("starting Cassandra %s: %v", c.options.Version, nodes)()
	if err := c.StartNodes(ctx, nodes...); err != nil {
		return err
	}
	if c.options.Auth {
		if err := c.createRoles(ctx); err != nil {
			return err
		}
	}
	c.report("ready after %.1f s", time.Since(began).Seconds())
	return nil
}

// register gives a DC its next node, with a proxy but no process yet.
func (c *Cluster) register(dc string) (*Node, error) {
	index := slices.IndexFunc(c.options.DCs, func(d DC) bool { return d.Name == dc })
	if index < 0 {
		return nil, fmt.Errorf("no DC %q: the cluster has %v", dc, c.options.DCs)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errClosed
	}
	n := &Node{cluster: c, dc: dc, dcNumber: index + 1, number: 1}
	for _, other := range c.nodes {
		if other.dc == dc {
			n.number++
		}
		if other.runningLocked() {
			n.seeds = append(n.seeds, other.gossipIP())
		}
	}
	founders := c.options.DCs[index].Nodes
	n.joins = n.number > founders
	switch {
	case n.number > maxIndex:
		return nil, fmt.Errorf("DC %s is full at %d nodes", dc, maxIndex)
	case n.joins && len(n.seeds) == 0:
		return nil, errors.New("no node is running for a new one to join: start one first")
	case !n.joins:
		n.seeds = []string{"127.0.1.1"}
		if c.options.VNodes == 0 {
			n.token = evenToken(n.dcNumber, n.number, founders)
		}
	}
	if err := n.serveAtLocked(n.gossipIP()); err != nil {
		return nil, err
	}
	c.nodes = append(c.nodes, n)
	return n, nil
}

// StartNodes starts those of nodes that are down, side by side, with the data
// they had. It returns once all running nodes can read from each other.
func (c *Cluster) StartNodes(ctx context.Context, nodes ...*Node) error {
	for _, n := range nodes {
		if err := n.launch(ctx); err != nil {
			return fmt.Errorf("start %s: %w", n, err)
		}
	}
	return c.awaitReady(ctx)
}

// AddNode joins a node to one of the cluster's DCs, at random tokens, and
// returns once it has streamed its share of the data and serves clients.
func (c *Cluster) AddNode(ctx context.Context, dc string) (*Node, error) {
	n, err := c.register(dc)
	if err != nil {
		return nil, fmt.Errorf("add a node: %w", err)
	}
	defer c.step("adding %s", n)()
	if err := n.Start(ctx); err != nil {
		n.Kill()
		return nil, err
	}
	return n, nil
}

// Restore undoes every fault, so that tests can share a cluster: it heals the
// proxies, resumes paused nodes, starts dead ones and waits until every node can
// read at ALL.
func (c *Cluster) Restore(ctx context.Context) error {
	nodes := c.Nodes()
	for _, n := range nodes {
		if err := n.Proxy().Heal(); err != nil {
			return err
		}
	}
	return c.StartNodes(ctx, nodes...)
}

// Nodes returns the nodes of the named DCs, or all if none is named, dead ones
// included, in the order they were first started.
func (c *Cluster) Nodes(dcs ...string) []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *Node) bool {
		return len(dcs) > 0 && !slices.Contains(dcs, n.dc)
	})
}

// Hosts returns the IP of each of Nodes(dcs...), for use as contact points.
func (c *Cluster) Hosts(dcs ...string) []string {
	var hosts []string
	for _, n := range c.Nodes(dcs...) {
		hosts = append(hosts, n.IP())
	}
	return hosts
}

// KeyspaceURL returns the way to a keyspace through the fault proxies, in the DC of the first node.
func (c *Cluster) KeyspaceURL(keyspace string) string {
	dc := c.Nodes()[0].DC()
	return fmt.Sprintf("cassandra://%s/%s?dc=%s", strings.Join(c.Hosts(dc), ","), keyspace, dc)
}

// Version returns the release of Cassandra that the nodes run.
func (c *Cluster) Version() string { return c.options.Version }

// Certificates returns the client's side of Options.TLS, or nil without it.
func (c *Cluster) Certificates() *Certificates { return c.certificates }

// Close kills the nodes and removes their data. It may be called more than once.
func (c *Cluster) Close() error { return c.close() }

func (c *Cluster) tearDown() error {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	var stopping sync.WaitGroup
	for _, n := range c.Nodes() {
		stopping.Go(func() {
			n.Proxy().Close()
			n.Kill()
		})
	}
	stopping.Wait()
	if c.workspace == nil {
		return nil
	}
	return c.workspace.release()
}

// running returns the nodes that are neither stopped nor paused on purpose.
func (c *Cluster) running() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *Node) bool { return !n.runningLocked() })
}

func (c *Cluster) path(name string) string { return filepath.Join(c.workspace.dir, name) }
