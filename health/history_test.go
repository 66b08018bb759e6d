package health

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

// workload is random calls by ten statements on five tables, while the probe passes.
type workload struct {
	rate, burst float64 // calls a second, and how many begin together
	ranges      uint64
	hotShare    float64       // of calls that go to partition 1
	hang        time.Duration // how long a failure takes
	fails       func(call session.Call, statement int, chance float64) bool
}

const faultBegins = 2 * time.Minute

// fall returns how long after the fault began the process turned unready, if it did.
func (w workload) fall(t *testing.T, seed uint64, lasts time.Duration) (after time.Duration, fell bool) {
	cfg, err := Config{}.withDefaults()
	testutil.Must(t, err)
	e, r, random := newEvaluator(&cfg), newRecorder(), rand.New(rand.NewPCG(seed, 0))
	stats := &session.Stats{DCs: []session.DCStats{{Active: true, ProbeTable: "t", ProvenAt: r.started}}}
	ending := make(map[int][]session.Call) // by tick
	next := faultBegins - min(faultBegins, time.Duration(1000/w.rate*float64(time.Second)))
	for now := next.Truncate(tick); now < faultBegins+lasts+10*time.Second; now += tick {
		for ; next <= now; next += time.Duration(random.ExpFloat64() * w.burst / w.rate * float64(time.Second)) {
			for range int(w.burst) {
				statement := random.IntN(10)
				call := session.Call{Statement: fmt.Sprint(statement), Table: fmt.Sprint(statement / 2), Partition: 1, Began: r.started.Add(next)}
				if random.Float64() >= w.hotShare {
					call.Partition = random.Uint64()
				}
				call.TokenRange = 1 + call.Partition%w.ranges
				if next >= faultBegins && next < faultBegins+lasts && w.fails(call, statement, random.Float64()) {
					call.Err, call.Took = session.ErrOperationTimedOut, w.hang
				}
				ending[ticks(next+call.Took)] = append(ending[ticks(next+call.Took)], call)
			}
		}
		for _, call := range ending[ticks(now)] {
			r.record(t.Context(), call)
		}
		if e.step(stats, r.drain()); !e.verdict.Ready() {
			return now - faultBegins, true
		}
	}
	return 0, false
}

func TestConfinedFailuresBringNoFall(t *testing.T) {
	for name, w := range map[string]workload{
		"nine statements of ten": {fails: func(_ session.Call, s int, _ float64) bool { return s > 0 }},
		"a throttled table":      {fails: func(_ session.Call, s int, chance float64) bool { return s < 2 && chance < 0.9 }},
		"a hot partition":        {hotShare: 0.9, fails: func(c session.Call, _ int, _ float64) bool { return c.Partition == 1 }},
		"a throttled partition":  {hotShare: 0.9, fails: func(c session.Call, _ int, chance float64) bool { return c.Partition == 1 && chance < 0.7 }},
		"most of the ring":       {fails: func(c session.Call, _ int, _ float64) bool { return c.TokenRange%5 < 3 }},
		"three faults at once": {hotShare: 0.3, fails: func(c session.Call, s int, _ float64) bool {
			return c.Partition == 1 || s < 2 || c.TokenRange%5 == 0
		}},
	} {
		for seed := range uint64(16) {
			w.rate, w.burst = []float64{1, 5, 40, 200}[seed%4], []float64{1, 1, 20}[seed%3]
			w.ranges, w.hang = []uint64{48, 960}[seed/4%2], time.Duration(seed/8%2)*2*time.Second
			if after, fell := w.fall(t, seed, 5*time.Second+time.Duration(300/w.rate)*time.Second); fell {
				t.Errorf("%s, seed %d: unready after %v in %+v", name, seed, after, w)
			}
		}
	}
}

func TestFailuresThatNoPartExplainsBringTheFall(t *testing.T) {
	for _, test := range []struct {
		share, rate, hotShare float64
		ranges                uint64
		within                time.Duration // or 0 if it must stay ready
	}{
		{1, 100, 0, 960, 4 * time.Second},
		{1, 100, 0.9, 48, 6 * time.Second},
		{1, 1, 0, 48, 70 * time.Second},
		{0.9, 100, 0, 48, 8 * time.Second},
		{0.4, 100, 0, 48, 6 * time.Second},
		{0.4, 100, 0.5, 48, 15 * time.Second},
		{0.4, 100, 0, 960, 20 * time.Second},
		{0.1, 100, 0, 48, 0},
	} {
		w := workload{rate: test.rate, burst: 1, ranges: test.ranges, hotShare: test.hotShare}
		w.fails = func(_ session.Call, _ int, chance float64) bool { return chance < test.share }
		for seed := range uint64(4) {
			after, fell := w.fall(t, seed, cmp.Or(test.within, 20*time.Second))
			if t.Logf("%+v: %v", test, after); fell != (test.within > 0) || after > test.within {
				t.Errorf("%+v, seed %d: fell is %t, after %v", test, seed, fell, after)
			}
		}
	}
}

func TestTheReservoirIsFairToCallsThatEndLate(t *testing.T) {
	r := newRecorder()
	for _, err := range []error{session.ErrNoHostAvailable, nil} {
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				for range 1000 {
					r.record(t.Context(), session.Call{Err: err})
				}
			})
		}
		callers.Wait()
	}
	outcomes, failed := r.drain().outcomes, 0
	for _, o := range outcomes {
		if o.failed {
			failed++
		}
	}
	if len(outcomes) != reservoirSize || failed < reservoirSize/4 || failed > 3*reservoirSize/4 {
		t.Errorf("%d of the %d calls kept are failures, want about half of %d", failed, len(outcomes), reservoirSize)
	}
	testutil.Equal(t, "the calls kept for the next tick", len(r.drain().outcomes), 0)
}
