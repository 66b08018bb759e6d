package proxy_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cqlguard/cqlguard/integration/internal/proxy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	waitTimeout = 10 * time.Second       // for what must happen
	quiet       = 100 * time.Millisecond // for what must not

	startup, options proxy.Opcode = 0x01, 0x05
)

// node echoes what it receives. An echoed request has the stream id and the
// shape of a reply, which is all that the proxy looks at.
type node struct {
	net.Listener
	received, open atomic.Int64
}

func (n *node) Write(data []byte) (int, error) {
	n.received.Add(int64(len(data)))
	return len(data), nil
}

func start(t *testing.T) (*proxy.Proxy, *node) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	n := &node{Listener: listener}
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := n.Accept()
			if err != nil {
				return
			}
			n.open.Add(1)
			serving.Go(func() {
				defer n.open.Add(-1)
				defer conn.Close()
				_, _ = io.Copy(conn, io.TeeReader(conn, n))
			})
		}
	})
	// Outgoing connections come from 127.0.0.1, so none can take this port during a Cut.
	p, err := proxy.Start("127.0.0.2:0", n.Addr().String())
	must(t, err)
	t.Cleanup(func() {
		p.Close()
		n.Close()
		serving.Wait()
	})
	return p, n
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw %s", what)
		}
	}
}

func request(stream uint16, op proxy.Opcode, text string) []byte {
	frame := binary.BigEndian.AppendUint16([]byte{4, 0}, stream)
	frame = binary.BigEndian.AppendUint32(append(frame, byte(op)), uint32(4+len(text)))
	return append(binary.BigEndian.AppendUint32(frame, uint32(len(text))), text...)
}

type client struct {
	net.Conn
	t *testing.T
}

func dial(t *testing.T, p *proxy.Proxy) client {
	t.Helper()
	conn, err := net.Dial("tcp", p.Addr())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return client{conn, t}
}

// connect returns a client whose connection is known to reach the node.
func connect(t *testing.T, p *proxy.Proxy) client {
	t.Helper()
	c := dial(t, p)
	c.expect(c.send(request(0, startup, "")))
	return c
}

func (c client) send(data []byte) []byte {
	c.t.Helper()
	_, err := c.Write(data)
	must(c.t, err)
	return data
}

func (c client) expect(want []byte) {
	c.t.Helper()
	must(c.t, c.SetReadDeadline(time.Now().Add(waitTimeout)))
	got := make([]byte, len(want))
	_, err := io.ReadFull(c, got)
	must(c.t, err)
	if !bytes.Equal(got, want) {
		c.t.Fatalf("got %.60q, want %.60q", got, want)
	}
}

func (c client) expectError(want error, within time.Duration) {
	c.t.Helper()
	must(c.t, c.SetReadDeadline(time.Now().Add(within)))
	if _, err := c.Read(make([]byte, 1)); !errors.Is(err, want) {
		c.t.Fatalf("read gave %v, want %v", err, want)
	}
}

func (c client) expectSilence() { c.t.Helper(); c.expectError(os.ErrDeadlineExceeded, quiet) }
func (c client) expectReset()   { c.t.Helper(); c.expectError(syscall.ECONNRESET, waitTimeout) }

func TestForwardsAndCounts(t *testing.T) {
	p, n := start(t)
	c := connect(t, p)
	for i, op := range []proxy.Opcode{proxy.Query, proxy.Prepare, proxy.Execute, proxy.Batch} {
		for range i + 1 {
			c.expect(c.send(request(1, op, string(make([]byte, 40_000)))))
		}
	}
	want := proxy.Stats{Accepted: 1, Open: 1, Queries: 1, Prepares: 2, Executes: 3, Batches: 4}
	if got := p.Stats(); got != want || got.Requests() != 10 {
		t.Errorf("got %+v, want %+v", got, want)
	}
	c.Close()
	eventually(t, "both sides closed", func() bool { return p.Stats().Open == 0 && n.open.Load() == 0 })
}

func TestOtherProtocolsPassUntouched(t *testing.T) {
	p, _ := start(t)
	p.DropReplies(proxy.EveryNth(1))
	c := dial(t, p)
	c.expect(c.send([]byte{0x16, 3, 1})) // how TLS begins
	c.expect(c.send(request(1, proxy.Execute, "looks like a frame")))
}

func TestBlackHoleHoldsTrafficUntilHeal(t *testing.T) {
	p, n := start(t)
	old := connect(t, p)
	before := n.received.Load()
	p.BlackHole()
	fresh := dial(t, p)
	held := request(1, proxy.Query, "held")
	for _, c := range []client{old, fresh} {
		c.send(held)
		c.expectSilence()
	}
	if n.received.Load() != before {
		t.Error("a request reached the node")
	}
	must(t, p.Heal())
	old.expect(held)
	fresh.expect(held)
}

func TestBlackHoleDeliversLateWhatAClosedClientSent(t *testing.T) {
	p, n := start(t)
	c := connect(t, p)
	before := n.received.Load()
	p.BlackHole()
	late := c.send(request(1, proxy.Execute, "late"))
	c.Close()
	dial(t, p).Close()
	eventually(t, "the clients' sockets freed", func() bool { s := p.Stats(); return s.Accepted == 2 && s.Open == 0 })
	must(t, p.Heal())
	eventually(t, "the late request", func() bool { return n.received.Load() == before+int64(len(late)) })
	eventually(t, "the node's socket freed", func() bool { return n.open.Load() == 0 })
}

func TestHealNewConnectionsLeavesOldOnesSilent(t *testing.T) {
	p, _ := start(t)
	old := connect(t, p)
	p.BlackHole()
	unanswered := dial(t, p)
	old.send(request(1, proxy.Query, "lost"))
	eventually(t, "both accepted", func() bool { return p.Stats().Open == 2 })
	must(t, p.HealNewConnections())
	connect(t, p)
	must(t, p.Heal())
	for _, c := range []client{old, unanswered} {
		c.send(request(2, proxy.Query, "lost too"))
		c.expectSilence()
		c.Close()
	}
	eventually(t, "the dead sockets freed", func() bool { return p.Stats().Open == 1 })
}

func TestDelayIsPipelined(t *testing.T) {
	// One after another, these replies would outlast the client's timeout.
	const delay, requests = 200 * time.Millisecond, 500
	p, _ := start(t)
	c := connect(t, p)
	p.Delay(delay)
	began := time.Now()
	var all []byte
	for i := range uint16(requests) {
		all = append(all, c.send(request(i, proxy.Execute, ""))...)
	}
	c.expect(all)
	if took := time.Since(began); took < delay {
		t.Errorf("the replies came after %v, want %v or more", took, delay)
	}
}

func TestDelayHoldsRepliesOnlyAndEndsOnHeal(t *testing.T) {
	p, n := start(t)
	p.Delay(time.Hour)
	c := dial(t, p)
	sent := c.send(request(1, proxy.Execute, ""))
	eventually(t, "the request", func() bool { return n.received.Load() > 0 })
	c.expectSilence()
	must(t, p.Heal())
	c.expect(sent)
}

func TestCutResetsAndRefuses(t *testing.T) {
	p, _ := start(t)
	c := connect(t, p)
	p.Cut()
	c.expectReset()
	if _, err := net.Dial("tcp", p.Addr()); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Fatalf("dial gave %v, want a refusal", err)
	}
	must(t, p.Heal())
	connect(t, p)
}

func TestResetConnectionsActsOnce(t *testing.T) {
	p, _ := start(t)
	c := connect(t, p)
	p.ResetConnections()
	c.expectReset()
	connect(t, p)
}

func TestDropRepliesLosesOnlyTheChosenReplies(t *testing.T) {
	p, n := start(t)
	p.DropReplies(proxy.EveryNth(2, proxy.Execute))
	c := dial(t, p)
	frames := [][]byte{
		request(1, proxy.Execute, "first"),
		request(2, proxy.Query, "not counted"),
		request(3, proxy.Execute, "lost"),
		request(4, proxy.Execute, "third"),
	}
	all := slices.Concat(frames...)
	for piece := range slices.Chunk(all, 5) {
		c.send(piece)
	}
	c.expect(slices.Concat(frames[0], frames[1], frames[3]))
	if got, dropped := n.received.Load(), p.Stats().DroppedReplies; got != int64(len(all)) || dropped != 1 {
		t.Errorf("the node got %d of %d bytes and %d replies were dropped, want all and 1", got, len(all), dropped)
	}
	must(t, p.Heal())
	c.expect(c.send(request(3, proxy.Execute, "the stream works again")))
}

func TestDropRepliesSparesHandshakes(t *testing.T) {
	p, _ := start(t)
	p.DropReplies(func(proxy.Request) bool { return true })
	c := connect(t, p)
	c.expect(c.send(request(1, options, "")))
	c.expect(c.send(request(1, proxy.Query, `USE "app"`)))
	c.send(request(1, proxy.Query, "SELECT 1"))
	c.expectSilence()
}

func TestDeadNodeResetsClients(t *testing.T) {
	p, n := start(t)
	n.Close()
	conn, err := net.Dial("tcp", p.Addr())
	if errors.Is(err, syscall.ECONNRESET) {
		return // the reset overtook the dial
	}
	must(t, err)
	defer conn.Close()
	client{conn, t}.expectReset()
}

func TestClosedProxyStaysClosed(t *testing.T) {
	p, _ := start(t)
	c := connect(t, p)
	p.BlackHole()
	p.Close()
	c.expectReset()
	if err := p.Heal(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Heal gave %v, want net.ErrClosed", err)
	}
}

func TestStartTakesOnlyIPAddresses(t *testing.T) {
	for _, addrs := range [][2]string{{"127.0.0.1", "127.0.0.1:1"}, {"127.0.0.1:0", "localhost:1"}} {
		if p, err := proxy.Start(addrs[0], addrs[1]); err == nil {
			p.Close()
			t.Errorf("Start accepted %q", addrs)
		}
	}
}

func TestOverloadAnswersInTheNodesPlace(t *testing.T) {
	p, n := start(t)
	c := connect(t, p)
	received := n.received.Load()

	p.Overload()
	c.send(request(0x0102, proxy.Execute, "statement"))
	c.expect([]byte("\x84\x00\x01\x02\x00" + "\x00\x00\x00\x28" + "\x00\x00\x10\x01" + "\x00\x22overloaded (injected by the proxy)"))
	for _, spared := range [][]byte{request(1, options, ""), request(2, proxy.Query, "USE app")} {
		c.expect(c.send(spared))
		received += int64(len(spared))
	}
	if got := n.received.Load(); got != received {
		t.Errorf("the node received %d bytes, want %d", got, received)
	}

	must(t, p.Heal())
	c.expect(c.send(request(3, proxy.Execute, "statement")))
}

func TestWatchOutlastsHeal(t *testing.T) {
	p, _ := start(t)
	var seen atomic.Int64
	p.Watch(func(r proxy.Request) {
		if bytes.HasSuffix(r.Body, []byte("mine")) {
			seen.Add(1)
		}
	})
	must(t, p.Heal())
	c := connect(t, p)
	c.expect(c.send(request(1, proxy.Execute, "mine")))
	c.expect(c.send(request(2, proxy.Execute, "theirs")))
	p.Watch(nil)
	c.expect(c.send(request(3, proxy.Execute, "mine")))
	if got := seen.Load(); got != 1 {
		t.Errorf("saw %d requests, want 1", got)
	}
}

func TestOtherRepliesOvertakeADelayedOne(t *testing.T) {
	const delay = 200 * time.Millisecond
	p, _ := start(t)
	c := connect(t, p)
	slow := func(r proxy.Request) bool { return bytes.HasSuffix(r.Body, []byte("slow")) }

	p.DelayReplies(slow, time.Hour) // which Close must not wait for
	c.send(request(1, proxy.Execute, "slow"))
	c.expect(c.send(request(2, proxy.Execute, "quick")))

	p.DelayReplies(slow, delay)
	began := time.Now()
	c.expect(c.send(request(3, proxy.Execute, "slow")))
	if took := time.Since(began); took < delay {
		t.Errorf("the reply came after %v, want %v or more", took, delay)
	}
}

func TestThrottledProxiesShareTheirBandwidth(t *testing.T) {
	const size, speed = 100_000, 1_000_000
	link := proxy.NewBandwidth(speed)
	var clients []client
	for range 4 {
		p, _ := start(t)
		clients = append(clients, connect(t, p))
		p.Throttle(link)
	}
	large, began := request(1, proxy.Execute, string(make([]byte, size))), time.Now()
	for _, c := range clients {
		c.send(large)
	}
	for _, c := range clients {
		c.expect(large)
	}
	if took, least := time.Since(began), 4*size*time.Second/speed; took < least {
		t.Errorf("the replies came after %v, want %v or more", took, least)
	}
	if got, want := link.Carried(), 2*4*len(large); got != want {
		t.Errorf("the link carried %d bytes, want %d", got, want)
	}
}
