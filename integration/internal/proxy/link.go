package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

// queueLength bounds the messages held in each direction. Past it the sender
// meets TCP back-pressure.
const queueLength = 2048

// link is one client connection and its counterpart to the node.
type link struct {
	proxy  *Proxy
	client *net.TCPConn

	// forwarding ends when nothing more may pass. The client's socket can
	// outlive it: that is a connection which is open and dead.
	forwarding     context.Context
	stopForwarding context.CancelFunc

	doomed sync.Map // stream ids whose next reply is to be lost
	held   sync.Map // stream ids whose next reply is to be held, each with its *hold

	goroutines sync.WaitGroup
	replying   sync.Mutex // held while a message goes to the client, so that frames stay whole
}

type message struct {
	data    []byte
	replyAt time.Time // zero for a request
	refusal bool      // the proxy's own answer, which takes its request's place in the queue
}

func newLink(p *Proxy, client *net.TCPConn) *link {
	l := &link{proxy: p, client: client}
	l.forwarding, l.stopForwarding = context.WithCancel(context.Background())
	return l
}

func (l *link) reset() {
	l.stopForwarding()
	_ = l.client.SetLinger(0) // fails only if the socket is closed already
	l.client.Close()
}

// run returns when both sockets are closed and the link's goroutines are gone.
func (l *link) run() {
	defer l.goroutines.Wait()

	// The client is read even while nothing passes, so that its requests are
	// counted and its socket is freed when it gives up.
	requests := make(chan message, queueLength)
	dial, abortDial := context.WithCancel(l.forwarding)
	l.goroutines.Go(func() {
		defer abortDial()
		l.receive(l.client, requests, l.inspectRequest)
		l.client.Close()
		l.proxy.counters.open.Add(-1)
	})

	if !l.proxy.admit(dial, time.Time{}) {
		l.stopForwarding()
		return
	}
	socket, err := new(net.Dialer).DialContext(l.forwarding, "tcp", l.proxy.target)
	if err != nil {
		if l.forwarding.Err() == nil {
			l.reset()
		}
		return
	}
	context.AfterFunc(l.forwarding, func() { socket.Close() })
	node := socket
	if config := l.proxy.faults.Load().nodeTLS; config != nil {
		node = tls.Client(socket, config)
	}

	replies := make(chan message, queueLength)
	l.goroutines.Go(func() { l.receive(node, replies, l.inspectReply) })
	l.goroutines.Go(func() {
		if l.deliver(replies, l.client) {
			l.client.Close()
		}
	})
	l.deliver(requests, node)
	l.stopForwarding()
}

// receive queues what src sends, until src ends. inspect turns what was read
// into a message, or drops it.
func (l *link) receive(src net.Conn, queue chan<- message, inspect func([]byte, bool) (message, bool)) {
	defer close(queue)
	frames := splitter{in: bufio.NewReaderSize(src, 16<<10)}
	for {
		data, isFrame, err := frames.next()
		if err != nil {
			return
		}
		if m, keep := inspect(data, isFrame); keep {
			select {
			case queue <- m:
			case <-l.forwarding.Done():
			}
		}
	}
}

// deliver writes the queue to dst as the faults allow. It reports true when the
// sender has closed and dst may learn of it, false if forwarding stopped first.
func (l *link) deliver(queue <-chan message, dst net.Conn) bool {
	for {
		select {
		case m, more := <-queue:
			if !l.proxy.admit(l.forwarding, m.replyAt) {
				return false
			}
			if !more {
				return true
			}
			to := dst
			if m.refusal {
				to = l.client
			}
			l.write(to, m.data)
		case <-l.forwarding.Done():
			return false
		}
	}
}

// write sends one message as fast as the bandwidth allows. It reports no error,
// because the socket's reader notices when that breaks.
func (l *link) write(dst net.Conn, data []byte) {
	toClient := dst == l.client
	if toClient {
		l.replying.Lock()
		defer l.replying.Unlock()
	}
	bandwidth := l.proxy.faults.Load().bandwidth
	if bandwidth == nil {
		_, _ = dst.Write(data)
		return
	}
	way := &bandwidth.up
	if toClient {
		way = &bandwidth.down
	}
	for packet := range slices.Chunk(data, packetSize) {
		if !way.carry(l.forwarding, len(packet)) {
			return
		}
		if _, err := dst.Write(packet); err != nil {
			return
		}
	}
}

func (l *link) inspectRequest(data []byte, isFrame bool) (message, bool) {
	f := frame(data)
	if !isFrame || !f.carriesStatement() {
		return message{data: data}, true
	}
	request := Request{f.opcode(), f[headerSize:]}
	defer l.proxy.count(request)
	switch faults := l.proxy.faults.Load(); {
	case f.selectsKeyspace():
	case faults.overload:
		return message{data: f.overloaded(), refusal: true}, true
	case faults.dropReply != nil && faults.dropReply(request):
		l.doomed.Store(f.stream(), struct{}{})
	case faults.hold != nil && faults.hold.match(request):
		l.held.Store(f.stream(), faults.hold)
	}
	return message{data: data}, true
}

func (l *link) inspectReply(data []byte, isFrame bool) (message, bool) {
	if isFrame {
		if _, doomed := l.doomed.LoadAndDelete(frame(data).stream()); doomed {
			l.proxy.counters.dropped.Add(1)
			return message{}, false
		}
		if h, held := l.held.LoadAndDelete(frame(data).stream()); held {
			l.goroutines.Go(func() { l.deliverLate(data, h.(*hold)) })
			return message{}, false
		}
	}
	return message{data: data, replyAt: time.Now()}, true
}

// deliverLate keeps a held reply out of the queue, where it would delay those behind it.
func (l *link) deliverLate(reply frame, h *hold) {
	if h.timeOut {
		reply = reply.timedOut()
	}
	if traffic.Sleep(l.forwarding, h.delay) == nil && l.proxy.admit(l.forwarding, time.Time{}) {
		l.write(l.client, reply)
	}
}
