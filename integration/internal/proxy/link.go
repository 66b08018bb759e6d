package proxy

import (
	"bufio"
	"context"
	"net"
	"sync"
	"time"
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
	var goroutines sync.WaitGroup
	defer goroutines.Wait()

	// The client is read even while nothing passes, so that its requests are
	// counted and its socket is freed when it gives up.
	requests := make(chan message, queueLength)
	dial, abortDial := context.WithCancel(l.forwarding)
	goroutines.Go(func() {
		defer abortDial()
		l.receive(l.client, requests, l.inspectRequest)
		l.client.Close()
		l.proxy.counters.open.Add(-1)
	})

	if !l.proxy.admit(dial, time.Time{}) {
		l.stopForwarding()
		return
	}
	node, err := new(net.Dialer).DialContext(l.forwarding, "tcp", l.proxy.target)
	if err != nil {
		if l.forwarding.Err() == nil {
			l.reset()
		}
		return
	}
	context.AfterFunc(l.forwarding, func() { node.Close() })

	replies := make(chan message, queueLength)
	goroutines.Go(func() { l.receive(node, replies, l.inspectReply) })
	goroutines.Go(func() {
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
				to = l.client // a Write is never split by another, so frames stay whole
			}
			_, _ = to.Write(m.data) // the socket's reader notices when it breaks
		case <-l.forwarding.Done():
			return false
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
	}
	return message{data: data}, true
}

func (l *link) inspectReply(data []byte, isFrame bool) (message, bool) {
	if isFrame {
		if _, doomed := l.doomed.LoadAndDelete(frame(data).stream()); doomed {
			l.proxy.counters.dropped.Add(1)
			return message{}, false
		}
	}
	return message{data: data, replyAt: time.Now()}, true
}
