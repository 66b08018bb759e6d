package suite

import (
	"context"
	"errors"
	"net"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/integration/internal/soak"
	"github.com/cqlguard/cqlguard/session"
)

const (
	defaultTimeout = 2 * time.Second
	// lateness is how far a busy machine may push a call past its deadline.
	lateness = time.Second
)

// wantPromptRecovery checks, straight after a heal, that a call succeeds within 1 s.
func wantPromptRecovery(t *testing.T, s *session.Session) {
	t.Helper()
	took := eventually(t, "a call succeeds", func() bool { return s.Query(putKV, "healed", 1).Exec(t.Context()) == nil })
	t.Logf("a call succeeded %v after the heal", took)
	if took > time.Second {
		t.Errorf("recovery took %v, want at most 1 s", took)
	}
}

func isOutage(err error) bool {
	return errors.Is(err, session.ErrNoHostAvailable) || errors.Is(err, session.ErrOperationTimedOut)
}

func hostState(s *session.Session, n *cluster.Node) string {
	hosts := s.Stats().Hosts
	if i := slices.IndexFunc(hosts, func(h session.HostStats) bool { return h.Addr == n.Addr() }); i >= 0 {
		return string(hosts[i].State)
	}
	return "unknown"
}

// awaitShare waits until a node serves a fair part of a running load: more than
// probes account for, and more than half of an even share.
func (r *rig) awaitShare(t *testing.T, l *load, n *cluster.Node) {
	t.Helper()
	eventually(t, n.String()+" gets its share of the calls", func() bool {
		own, all := n.Proxy().Stats().Executes, r.total(executes)
		l.advance(t, 40)
		own, all = n.Proxy().Stats().Executes-own, r.total(executes)-all
		return 2*own*len(r.Nodes()) > all
	})
}

func TestClientAddressDiesWhileGossipLives(t *testing.T) {
	for name, fault := range map[string]func(*proxy.Proxy){"black hole": (*proxy.Proxy).BlackHole, "cut": (*proxy.Proxy).Cut} {
		t.Run(name, func(t *testing.T) {
			r := use(t, oneDC)
			s, victim := open(t, r.config(t)), r.Nodes()[0]
			load := startLoad(t, writeThenRead(s))
			load.advance(t, 50)
			dialsToOthers := func() int { return r.total(accepted) - victim.Proxy().Stats().Accepted }
			before := dialsToOthers()

			fault(victim.Proxy())
			t.Logf("out of rotation after %v", eventually(t, "the node is out", func() bool {
				state := hostState(s, victim)
				return state == "ejected" || state == "down"
			}))
			load.advance(t, 100)
			must(t, s.Query(putKV, "gossip", 1).Consistency(session.AllReplicas).Exec(t.Context()))

			must(t, victim.Proxy().HealNewConnections())
			r.awaitShare(t, load, victim)
			load.wantNoFailure(t)
			wantEqual(t, dialsToOthers(), before)
			wantEqual(t, s.Stats().Rebuilds, 0)
		})
	}
}

func TestTotalOutage(t *testing.T) {
	for name, fault := range map[string]func(*proxy.Proxy){"black hole": (*proxy.Proxy).BlackHole, "cut": (*proxy.Proxy).Cut} {
		t.Run(name, func(t *testing.T) {
			r := use(t, oneDC)
			single := r.config(t)
			single.Hosts, single.ContactsOnly = single.Hosts[:1], true
			s, oneNode := open(t, r.config(t)), open(t, single)
			load := startLoad(t, writeThenRead(s))
			load.advance(t, 50)

			r.each(fault)
			time.Sleep(soak.Pick(4*time.Second, 90*time.Second))
			wantError(t, s.Query(putKV, "outage", 1).Exec(t.Context()), session.ErrNoHostAvailable)
			for _, n := range r.Nodes() {
				must(t, n.Proxy().HealNewConnections()) // the old sockets stay dead
			}
			wantPromptRecovery(t, s)
			wantPromptRecovery(t, oneNode)

			load.advance(t, 50)
			load.stop()
			if i := slices.IndexFunc(load.failures, func(err error) bool { return !isOutage(err) }); i >= 0 {
				t.Errorf("a failure is not typed as an outage: %v", load.failures[i])
			}
			if load.slowest > defaultTimeout+lateness {
				t.Errorf("a call took %v, past its deadline of %v", load.slowest, defaultTimeout)
			}
			t.Logf("%d calls failed, the slowest in %v; %d rebuilds", len(load.failures), load.slowest, s.Stats().Rebuilds)
		})
	}
}

// recordingDialer notes every address that is dialled.
type recordingDialer struct {
	mu    sync.Mutex
	addrs []string
}

func (d *recordingDialer) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	d.mu.Lock()
	d.addrs = append(d.addrs, addr)
	d.mu.Unlock()
	return new(net.Dialer).DialContext(ctx, network, addr)
}

// take returns the addresses dialled since it was last called.
func (d *recordingDialer) take() (addrs []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	addrs, d.addrs = d.addrs, nil
	return addrs
}

func liveHeap() uint64 {
	runtime.GC()
	runtime.GC() // the second empties sync.Pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func TestRepeatedOutagesLeakNothing(t *testing.T) {
	const callers, heapSlack, dialsPerSecond = 500, 1 << 20, 100
	r := use(t, oneDC)
	cfg, dialer := r.config(t), new(recordingDialer)
	cfg.Dialer, cfg.Logger = dialer, nil // the test keeps what is logged
	s := open(t, cfg)
	faults := []func(*proxy.Proxy){(*proxy.Proxy).Cut, (*proxy.Proxy).BlackHole}
	outage := func(round int) {
		began, rebuilds := time.Now(), s.Stats().Rebuilds
		dialer.take()
		r.each(faults[round%len(faults)])
		var group sync.WaitGroup
		for i := range callers {
			group.Go(func() {
				if err := s.Query(putKV, "storm", i).Timeout(1500 * time.Millisecond).Exec(t.Context()); !isOutage(err) {
					t.Errorf("a call in an outage returned %v", err)
				}
			})
		}
		group.Wait()
		if dials, took := len(dialer.take()), time.Since(began); float64(dials) > dialsPerSecond*took.Seconds() {
			t.Errorf("%d callers caused %d dials in %v", callers, dials, took)
		}
		r.heal(t)
		eventually(t, "a call succeeds", func() bool { return s.Query(putKV, "storm", 0).Exec(t.Context()) == nil })
		// A host that is last back time after time stays ejected for up to a minute.
		eventually(t, "every host answers", func() bool {
			return !slices.ContainsFunc(s.Stats().Hosts, func(h session.HostStats) bool { return h.State != "up" && h.State != "ejected" })
		})
		if n := s.Stats().Rebuilds - rebuilds; n > 1 {
			t.Errorf("one outage caused %d rebuilds", n)
		}
	}

	goroutines, sockets := runtime.NumGoroutine(), r.total(openSockets)
	settle := func() {
		eventually(t, "sockets are as at the start", func() bool { return r.total(openSockets) <= sockets })
		eventually(t, "goroutines are as at the start", func() bool { return runtime.NumGoroutine() <= goroutines })
	}
	// The runtime never frees its record of a goroutine, so one outage comes first.
	outage(1)
	settle()
	heap := liveHeap()
	for round := range soak.Pick(4, 50) {
		outage(round)
	}
	settle()
	after := liveHeap()
	t.Logf("goroutines %d to %d, sockets %d to %d, heap %d to %d KiB, %d rebuilds, %d ejections",
		goroutines, runtime.NumGoroutine(), sockets, r.total(openSockets), heap>>10, after>>10, s.Stats().Rebuilds, s.Stats().Ejections)
	if after > heap+heapSlack {
		t.Errorf("the heap grew by %d KiB", (after-heap)>>10)
	}
}

func TestCloseWhileEveryNodeIsSilent(t *testing.T) {
	r := use(t, oneDC)
	cfg, dialer := r.config(t), new(recordingDialer)
	cfg.Dialer = dialer
	s := open(t, cfg)
	r.each((*proxy.Proxy).BlackHole)
	dialer.take()
	inFlight := make(chan error, 1)
	go func() { inFlight <- s.Query(getKV, "k").Timeout(time.Hour).Exec(t.Context()) }()
	eventually(t, "the session is reconnecting", func() bool { return len(dialer.take()) > 0 })

	began := time.Now()
	var closers sync.WaitGroup
	closers.Go(s.Close)
	closers.Go(s.Close)
	closers.Wait()
	if took := time.Since(began); took > defaultTimeout+lateness {
		t.Errorf("Close took %v", took)
	}
	if err := <-inFlight; !errors.Is(err, session.ErrClosed) && !isOutage(err) {
		t.Errorf("the call in flight returned %v", err)
	}

	dialer.take()
	r.heal(t)
	wantError(t, s.Query(getKV, "k").Exec(t.Context()), session.ErrClosed)
	eventually(t, "every socket is closed", func() bool { return r.total(openSockets) == 0 })
	time.Sleep(500 * time.Millisecond) // longer than the gap between dials in an outage
	wantEqual(t, dialer.take(), nil)
}
