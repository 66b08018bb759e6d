package simulator

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

var errAny = errors.New("a failure")

// scene is two faultless runs of 2,000 increments over 20 s, on two processes, for a test to spoil.
type scene struct {
	world            *world
	control, guarded *record
}

func newScene(faults int) scene {
	w := &world{length: 20 * time.Second, processes: 2, checkInterval: time.Second, faults: make([]fault, faults)}
	for i := range 2000 {
		w.calls = append(w.calls, call{at: time.Duration(i) * 10 * ms, op: increment})
	}
	newRecord := func() *record {
		r := &record{results: make([]result, len(w.calls)), applied: slices.Repeat([]int{1}, len(w.calls)), arrived: make([]bool, len(w.calls))}
		r.traffic.Requests, r.traffic.Sent = 2000, mib
		return r
	}
	return scene{w, newRecord(), newRecord()}
}

// fail has calls fail unapplied. Each takes a hundredth of a second.
func (r *record) fail(from, to int, err error) {
	for id := from; id < to; id++ {
		r.results[id].err, r.applied[id] = err, 0
	}
}

func TestTheRules(t *testing.T) {
	unknown := fmt.Errorf("%w: no answer", session.ErrOutcomeUnknown)
	tests := []struct {
		name   string
		faults int
		spoil  func(scene)
		want   []string
	}{
		{"equal runs", 0, func(scene) {}, nil},

		{"failures within the margin", 2, func(s scene) { s.control.fail(0, 5, errAny); s.guarded.fail(100, 127, errAny) }, nil},
		{"one failure more", 2, func(s scene) { s.control.fail(0, 5, errAny); s.guarded.fail(100, 128, errAny) }, []string{noHarm}},
		{"refusals with no outage", 1, func(s scene) { s.guarded.fail(100, 200, errRefused) }, []string{noHarm}},
		{"readiness rises after the control's outage", 1, func(s scene) { s.control.fail(100, 400, errAny); s.guarded.fail(100, 1200, errRefused) }, nil},
		{"it rises late", 1, func(s scene) { s.control.fail(100, 400, errAny); s.guarded.fail(100, 1300, errRefused) }, []string{noHarm, recovery}},
		{"readiness rises after an outage that no call met", 1, func(s scene) {
			s.control.outages = []span{{time.Second, time.Second + ms}}
			s.guarded.fail(100, 700, errRefused)
		}, nil},
		{"a second outage doubles the wait", 1, func(s scene) {
			s.control.outages = []span{{0, time.Second}, {3 * time.Second, 4 * time.Second}}
			s.guarded.fail(100, 1600, errRefused)
		}, nil},

		{"an ejection", 0, func(s scene) { s.guarded.alarms.ejections = 1 }, []string{noFalseAlarm}},
		{"a rebuild", 0, func(s scene) { s.guarded.alarms.rebuilds = 1 }, []string{noFalseAlarm}},
		{"a failover", 0, func(s scene) { s.guarded.alarms.failovers = 1 }, []string{noFalseAlarm}},
		{"an unready process", 0, func(s scene) { s.guarded.alarms.unready = 1 }, []string{noFalseAlarm}},
		{"a shed call", 0, func(s scene) { s.guarded.alarms.shed = 1 }, []string{noFalseAlarm}},
		{"a shed call in overload", 1, func(s scene) { s.world.faults[0].kind, s.guarded.alarms.shed = overCapacity, 1 }, nil},
		{"a failover in overload", 1, func(s scene) { s.world.faults[0].kind, s.guarded.alarms.failovers = overCapacity, 1 }, []string{noFalseAlarm}},
		{"a failover behind other clients", 1, func(s scene) { s.world.faults[0].kind, s.guarded.alarms.failovers = sharedQueue, 1 }, []string{noFalseAlarm}},
		{"a failover in overload and a fault", 2, func(s scene) { s.world.faults[1].kind, s.guarded.alarms.failovers = overCapacity, 1 }, nil},
		{"an ejection in a fault", 1, func(s scene) { s.guarded.alarms.ejections = 1 }, nil},
		{"requests at the limit", 0, func(s scene) { s.guarded.traffic.Requests = 2200 + 40*idleRequests }, nil},
		{"one request more", 0, func(s scene) { s.guarded.traffic.Requests = 2201 + 40*idleRequests }, []string{noFalseAlarm}},
		{"too many bytes", 0, func(s scene) { s.guarded.traffic.Received = mib / 2 }, []string{noFalseAlarm}},

		{"recovery in 2 s", 40, func(s scene) { s.control.fail(100, 400, errAny); s.guarded.fail(100, 601, errAny) }, nil},
		{"later recovery", 40, func(s scene) { s.control.fail(100, 400, errAny); s.guarded.fail(100, 602, errAny) }, []string{recovery}},

		{"an increment applied twice", 1, func(s scene) { s.guarded.applied[7] = 2 }, []string{truth}},
		{"a safe write applied twice", 1, func(s scene) { s.world.calls[7].op, s.guarded.applied[7] = write, 2 }, nil},
		{"a failed write that was applied", 1, func(s scene) { s.guarded.results[7].err = errAny }, []string{truth}},
		{"one of unknown outcome", 1, func(s scene) { s.guarded.results[7].err = unknown }, nil},
		{"a shed write", 1, func(s scene) { s.guarded.fail(7, 8, session.ErrTooManyCalls) }, nil},
		{"one that reached a node", 1, func(s scene) { s.guarded.fail(7, 8, session.ErrTooManyCalls); s.guarded.arrived[7] = true }, []string{truth}},
		{"a success that was not applied", 1, func(s scene) { s.guarded.applied[7] = 0 }, []string{truth}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			s := newScene(test.faults)
			test.spoil(s)
			wantViolations(t, compare(s.world, s.control, s.guarded).violations(), test.want...)
		})
	}
}

func wantViolations(t *testing.T, found []violation, want ...string) {
	t.Helper()
	if !slices.EqualFunc(found, want, func(v violation, kind string) bool { return v.Kind == kind }) {
		t.Errorf("the violations are %v, want %q", found, want)
	}
}
