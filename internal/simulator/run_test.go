//go:build unix

package simulator

import (
	"context"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// smallWorld has three nodes and two processes, and makes 20 increments a second.
func smallWorld(faults ...fault) *world {
	w := &world{
		length: 8 * time.Second, local: fake.DC{Name: localDC, Nodes: 3, RoundTrip: ms}, vnodes: 4,
		processes: 2, checkInterval: time.Second, faults: faults,
	}
	for i := range 160 {
		w.calls = append(w.calls, call{at: time.Duration(i) * 50 * ms, op: increment, table: counterTable, key: i, route: i})
	}
	return w
}

// flawed is plain gocql with its calls or its readiness changed.
type flawed struct {
	process
	call    func(ctx context.Context, p process, q query) error
	unready bool
}

func (f flawed) ready() bool                           { return !f.unready }
func (f flawed) do(ctx context.Context, q query) error { return f.call(ctx, f.process, q) }

func (f flawed) start(ctx context.Context, env environment) (_ process, err error) {
	f.process, err = startControl(ctx, env)
	return f, err
}

func TestTheControlIsNoWorseThanItself(t *testing.T) {
	v := simulate(t, smallWorld(), startControl, newWatchdog(), true)
	wantViolations(t, v.Violations)
	if v.ControlSuffers || !strings.Contains(v.Replay, "in rotation") {
		t.Errorf("the control suffers, or the replay has no timeline:\n%s\n%s", v.Figures, v.Replay)
	}
}

func TestAClientThatRepeatsIncrementsIsCaught(t *testing.T) {
	twice := flawed{call: func(ctx context.Context, p process, q query) error {
		_ = p.do(ctx, q)
		return p.do(ctx, q)
	}}
	wantViolations(t, simulate(t, smallWorld(), twice.start, newWatchdog(), false).Violations, truth)
}

func TestAClientThatIsNeverReadyIsCaught(t *testing.T) {
	wantViolations(t, simulate(t, smallWorld(), flawed{unready: true}.start, newWatchdog(), false).Violations, noHarm, recovery)
}

func TestAClientThatShedsWhatItHasSentIsCaught(t *testing.T) {
	liar := flawed{call: func(ctx context.Context, p process, q query) error {
		if p.do(ctx, q) != nil {
			return session.ErrTooManyCalls
		}
		return nil
	}}
	// The nodes refuse these writes, so none is applied.
	w := smallWorld(fault{kind: scoped, scope: fake.Scope{Table: counterTable}, effect: fake.Sheds, start: 4 * time.Second})
	wantViolations(t, simulate(t, w, liar.start, newWatchdog(), false).Violations, truth)
}

func TestOverloadQueuesCallsUntilItEnds(t *testing.T) {
	for name, test := range map[string]struct {
		fault       fault
		least, most time.Duration // of the slowest call
	}{
		// Each node gets 13 or 14 calls in the 2 s, and needs 250 ms for each.
		"over capacity": {fault{kind: overCapacity, capacity: fake.Capacity{Threads: 1, Each: 250 * ms}}, time.Second, deadline},
		// A call that must first be prepared waits twice.
		"shared queue": {fault{kind: sharedQueue, delay: 300 * ms}, 300 * ms, 620 * ms},
	} {
		test.fault.start, test.fault.length = 2*time.Second, 2*time.Second
		w := smallWorld(test.fault)
		w.capacity = fake.Capacity{Threads: 4, Each: ms}
		r, err := runInBubble(t, w, startControl, newWatchdog(), false)
		if err != nil {
			t.Fatal(err)
		}
		during, after := r.tally(w, span{3 * time.Second, 4 * time.Second}), r.tally(w, span{5 * time.Second, w.length})
		if during.slowest < test.least || during.slowest > test.most || after.slowest > 20*ms || after.failed > 0 {
			t.Errorf("%s: %+v during the overload, and %+v after it", name, during, after)
		}
	}
}

func TestBothClientsStayInTheirRack(t *testing.T) {
	// The one process runs in the first rack, so it never meets the delay of another.
	w := smallWorld(fault{kind: slow, nodes: []int{1}, delay: 100 * ms})
	w.local.Racks, w.processes, w.rackAware = 3, 1, true
	for name, start := range map[string]starter{"the control": startControl, "cqlguard": startGuarded} {
		r, err := runInBubble(t, w, start, newWatchdog(), false)
		if err != nil {
			t.Fatal(err)
		}
		// gocql prepares a statement on any node, to learn its routing key, so the start is left out.
		if all := r.tally(w, span{w.length / 2, w.length}); all.calls == 0 || all.failed > 0 || all.slowest >= 100*ms {
			t.Errorf("%s: %+v", name, all)
		}
	}
}

func TestAWriteThatAFaultHeldBackCountsAsApplied(t *testing.T) {
	// Plain gocql never says that an outcome is unknown.
	w := smallWorld(fault{kind: paused, nodes: []int{0, 1, 2}, start: 4 * time.Second})
	v := simulate(t, w, startControl, newWatchdog(), false)
	wantViolations(t, v.Violations, truth)
	if !v.ControlSuffers || !strings.Contains(v.Figures, "outage:    4.00 s to 8.00 s") {
		t.Errorf("the control does not suffer, or there is no outage:\n%s", v.Figures)
	}
}

func TestABusyLoopIsAViolation(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var released atomic.Bool
	spinning := flawed{call: func(context.Context, process, query) error {
		for !released.Load() {
			continue
		}
		return nil
	}}
	dog, done := &watchdog{cpuLimit: 500 * ms}, make(chan struct{})
	go func() {
		defer close(done)
		if _, err := runInBubble(t, smallWorld(), spinning.start, dog, false); err != nil {
			t.Error(err)
		}
	}()
	found := dog.watch(done)
	released.Store(true)
	<-done
	if found == nil || found.Kind != busyLoop || !strings.Contains(found.Detail, "TestABusyLoopIsAViolation") {
		t.Errorf("the watchdog found %v, want a busy loop with its stack", found)
	}
}
