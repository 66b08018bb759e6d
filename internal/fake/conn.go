package fake

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

const (
	readBufferSize      = 32 << 10
	smallReadBufferSize = 2 << 10  // for clients, of which there may be hundreds
	maxFrameBody        = 16 << 20 // Cassandra's default limit
	maxStreams          = 1 << 15
)

// conn is a node's side of one connection. One goroutine reads requests and
// answers them in order, and another writes the outbox. A third exists only
// while requests are held by a pause.
type conn struct {
	node     *Node
	socket   net.Conn
	client   *Client // nil unless it was dialed through one
	outbox   *outbox
	killed   atomic.Bool
	events   atomic.Uint32 // the eventType bits registered for
	wasReset chan struct{} // closed when the node drops the connection
	resetter sync.Once

	keyspace atomic.Pointer[string]

	// Owned by whichever goroutine is answering.
	phase   phase
	scratch []byte

	mu   sync.Mutex
	held []call // the head stays until answered, so later calls queue behind it
}

func newConn(n *Node, socket net.Conn, from *Client) *conn {
	c := &conn{node: n, socket: socket, client: from, outbox: newOutbox(), wasReset: make(chan struct{})}
	c.keyspace.Store(new(string))
	return c
}

func (c *conn) reset() {
	c.resetter.Do(func() { close(c.wasReset) })
	switch socket := c.socket.(type) {
	case *pipeEnd:
		socket.reset()
	case *net.TCPConn:
		_ = socket.SetLinger(0) // fails only if the socket is closed already
		socket.Close()
	}
	c.outbox.close()
}

func (c *conn) dropsFrames(f *faults) bool { return f.dropsFrames() || c.killed.Load() }

func isPaused(f *faults) bool     { return f.paused }
func isNotReading(f *faults) bool { return f.notReading }

// serve returns once the connection has ended and no request is held.
func (c *conn) serve() {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer c.outbox.close()
	defer c.socket.Close()

	transport, ok := c.secure(gatedSocket{c.socket, c})
	if !ok {
		c.reset()
		return
	}
	helpers.Go(func() {
		c.writeOutbox(transport)
		c.socket.Close()
		c.outbox.close()
	})
	size := readBufferSize
	if c.client != nil {
		size = smallReadBufferSize
	}
	c.readFrames(bufio.NewReaderSize(transport, size), &helpers)
}

// secure performs the TLS handshake, if the cluster has TLS.
func (c *conn) secure(socket net.Conn) (net.Conn, bool) {
	config := c.node.cluster.cfg.TLS
	if config == nil {
		return socket, true
	}
	if c.dropsFrames(c.node.faults.Load()) {
		_, _ = io.Copy(io.Discard, socket) // a handshake cannot survive lost bytes
		return nil, false
	}
	secured := tls.Server(socket, config)
	return secured, c.node.waitWhile(isPaused, c.wasReset) && secured.Handshake() == nil
}

func (c *conn) readFrames(r io.Reader, helpers *sync.WaitGroup) {
	header := make([]byte, headerSize)
	for c.outbox.waitForRoom() {
		if _, err := io.ReadFull(r, header); err != nil {
			return
		}
		stream, size := binary.BigEndian.Uint16(header[2:]), binary.BigEndian.Uint32(header[5:])
		if header[0] != protocolVersion {
			c.refuse(r, 0, fmt.Sprintf("Invalid or unsupported protocol version (%d); "+
				"the lowest supported version is 4 and the greatest is 4", header[0]&^responseBit))
			return
		}
		if size > maxFrameBody {
			c.refuse(r, stream, fmt.Sprintf("Request is too big: length %d exceeds maximum allowed length %d", size, maxFrameBody))
			return
		}
		body := make([]byte, size) // not reused, so that handlers may keep their Request
		if _, err := io.ReadFull(r, body); err != nil {
			return
		}
		call := c.decode(opcode(header[4]), header[1], body)
		call.stream, call.size = stream, len(body)
		if c.client != nil {
			c.client.requests.Add(1)
		}
		if f := c.node.faults.Load(); !c.dropsFrames(f) && !c.hold(call, f.paused, helpers) {
			c.answer(call)
		}
	}
}

// refuse sends a protocol error and reads on until the writer has hung up.
func (c *conn) refuse(r io.Reader, stream uint16, message string) {
	latency := c.node.lag()
	c.outbox.put(protocolError(message).appendFrame(nil, stream, &Request{}), latency)
	c.outbox.hangUp(latency)
	_, _ = io.Copy(io.Discard, r)
}

// hold queues the call if the node is paused or earlier calls are still held.
func (c *conn) hold(call call, paused bool, helpers *sync.WaitGroup) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.held) == 0 {
		if !paused {
			return false
		}
		helpers.Go(c.answerHeld)
	}
	if len(c.held) < maxStreams { // only a client that reuses stream ids sends more
		c.held = append(c.held, call)
	}
	return true
}

func (c *conn) answerHeld() {
	for more := true; more && c.node.waitWhile(isPaused, c.wasReset); {
		select {
		case <-c.wasReset:
			return
		default:
		}
		c.mu.Lock()
		next := c.held[0]
		c.mu.Unlock()

		c.answer(next)

		c.mu.Lock()
		c.held[0] = call{}
		c.held = c.held[1:]
		more = len(c.held) > 0
		c.mu.Unlock()
	}
}

func (c *conn) writeOutbox(w io.Writer) {
	var frames []byte
	for {
		var last bool
		frames, last = c.outbox.take(frames)
		if len(frames) > 0 && !c.node.waitWhile(isPaused, c.outbox.closed) {
			return
		}
		if c.dropsFrames(c.node.faults.Load()) && !c.outbox.isClosed() {
			continue
		}
		if _, err := w.Write(frames); err != nil || last {
			return
		}
	}
}

// gatedSocket stalls reads for as long as the node has stopped reading.
type gatedSocket struct {
	net.Conn
	owner *conn
}

func (g gatedSocket) Read(b []byte) (int, error) {
	// The gate comes second, to catch a read that began before the fault.
	n, err := g.Conn.Read(b)
	if err == nil && !g.owner.node.waitWhile(isNotReading, g.owner.wasReset) {
		return 0, net.ErrClosed
	}
	return n, err
}
