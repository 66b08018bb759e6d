package simulator

import (
	"math"
	"reflect"
	"slices"
	"testing"
)

// pinnedSeeds are worlds in which a rule has misfired.
var pinnedSeeds = []uint64{
	1302,          // many processes log in together
	115, 487, 848, // large values on a healthy cluster
	607, 827, 860, // a table that nobody reads times out
	872, 922, // the hot partition times out
	234, 1295, // the network stalls for a few seconds
	2216, // a statement is always slow
}

func hasOverload(w *world) bool {
	return slices.ContainsFunc(w.faults, func(f fault) bool { return f.kind.isOverload() })
}

func TestPinnedSeedsGetNoAdditions(t *testing.T) {
	for _, seed := range pinnedSeeds {
		if w := newWorld(seed); hasOverload(w) || w.rackAware {
			t.Errorf("seed %d no longer has the world that it was pinned for:\n%v", seed, w)
		}
	}
}

func TestTheLoadExceedsTheCapacityAsDrawn(t *testing.T) {
	checked := 0
	for seed := range uint64(200) {
		w := newWorld(seed)
		i := slices.IndexFunc(w.faults, func(f fault) bool { return f.kind == overCapacity })
		if i < 0 || w.workload.burst > 0 {
			continue
		}
		f, calls := w.faults[i], 0.0
		for _, c := range w.calls {
			if c.at >= f.start && c.at < f.start+f.length {
				calls++
			}
		}
		statements, _ := w.workload.meanCost()
		perCall := statements * f.capacity.Each.Seconds()
		excess := calls * perCall / (float64(w.local.Nodes*f.capacity.Threads) * f.length.Seconds())
		if math.Abs(excess/f.excess-1) > 0.15 || perCall > 0.051 {
			t.Errorf("seed %d: %.1f times over capacity, at %.3f s a call, in %v", seed, excess, perCall, f)
		}
		checked++
	}
	if checked < 10 {
		t.Errorf("only %d worlds were over capacity", checked)
	}
}

func TestASeedGivesOneWorld(t *testing.T) {
	if !reflect.DeepEqual(newWorld(7), newWorld(7)) || reflect.DeepEqual(newWorld(7).calls, newWorld(8).calls) {
		t.Error("a world must depend on its seed, and on nothing else")
	}
}

func TestWorldsSpanTheRanges(t *testing.T) {
	const seeds = 1000
	var nodes, processes, value, faultless, overloaded int
	kinds := map[faultKind]bool{}
	for seed := range uint64(seeds) {
		w := newWorld(seed)
		nodes, processes, value = max(nodes, w.local.Nodes), max(processes, w.processes), max(value, w.workload.large.value)
		if len(w.faults) == 0 {
			faultless++
		}
		if hasOverload(w) {
			overloaded++
		}
		for _, f := range w.faults {
			kinds[f.kind] = true
		}
	}
	if nodes < 55 || processes < 70 || value < 8*mib || len(kinds) != int(faultKinds) || faultless < seeds/5 || faultless > seeds/3 {
		t.Errorf("up to %d nodes, %d processes and %s; %d kinds of fault; %d worlds with none", nodes, processes, byteSize(value), len(kinds), faultless)
	}
	if overloaded < seeds/6 || overloaded > seeds/4 {
		t.Errorf("%d worlds have overload, want about a fifth", overloaded)
	}
}
