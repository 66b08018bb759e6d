package fake

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync/atomic"
)

// Client is the network as one client process sees it. Use it as that process's
// dialer. It has no effect on a cluster with [Config.TCP].
type Client struct {
	cluster *Cluster
	link    *Link

	dials, requests, sent, received atomic.Int64

	// Guarded by cluster.mu.
	cuts     []*cut
	stalled  map[*pipeEnd]*Node // also those that the node has closed meanwhile
	restored chan struct{}      // closed, and replaced, when a cut ends
}

// cut is a loss of the route to some nodes, or to all if it names none.
type cut struct{ nodes []*Node }

// Traffic is what a [Client] has put on the network, and drawn from it.
type Traffic struct {
	Dials          int
	Requests       int // frames of any kind that reached a node, pings and handshakes included
	Sent, Received int // bytes
}

// NewClient returns a client whose connections cross link. A nil link has no limit.
func (c *Cluster) NewClient(link *Link) *Client {
	if link == nil {
		link = NewLink(LinkConfig{})
	}
	return &Client{cluster: c, link: link, stalled: map[*pipeEnd]*Node{}, restored: make(chan struct{})}
}

// DialContext is [Cluster.DialContext] across the client's link.
func (cl *Client) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	cl.dials.Add(1)
	return cl.cluster.dial(ctx, cl, network, addr)
}

// Traffic returns the client's counters.
func (cl *Client) Traffic() Traffic {
	return Traffic{int(cl.dials.Load()), int(cl.requests.Load()), int(cl.sent.Load()), int(cl.received.Load())}
}

// CutOff drops every packet between the client and the given nodes, or all nodes
// if none is given. Dials hang. As TCP sends lost packets again, whatever was
// written meanwhile arrives after undo, even from a socket that has been closed.
func (cl *Client) CutOff(nodes ...*Node) (undo func()) {
	own := &cut{slices.Clone(nodes)}
	cl.changeCuts(func() { cl.cuts = append(cl.cuts, own) })
	return func() {
		cl.changeCuts(func() {
			cl.cuts = slices.DeleteFunc(cl.cuts, func(c *cut) bool { return c == own })
			close(cl.restored)
			cl.restored = make(chan struct{})
		})
	}
}

func (cl *Client) changeCuts(change func()) {
	c := cl.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	for _, n := range c.nodes {
		for conn := range n.conns {
			if conn.client == cl {
				cl.stalled[conn.socket.(*pipeEnd)] = n
			}
		}
	}
	maps.DeleteFunc(cl.stalled, func(socket *pipeEnd, n *Node) bool {
		cutOff := cl.isCutOffLocked(n)
		socket.stall(cutOff)
		return !cutOff
	})
}

func (cl *Client) isCutOffLocked(n *Node) bool {
	return cl != nil && slices.ContainsFunc(cl.cuts, func(c *cut) bool { return len(c.nodes) == 0 || slices.Contains(c.nodes, n) })
}

func (cl *Client) newPipe(clientAddr, serverAddr *net.TCPAddr) (client, server *pipeEnd) {
	if cl == nil {
		return newPipe(newStream(), newStream(), clientAddr, serverAddr)
	}
	link := cl.link
	return newPipe(link.up.newStream(link.buffer, &cl.sent), link.down.newStream(link.buffer, &cl.received), clientAddr, serverAddr)
}
