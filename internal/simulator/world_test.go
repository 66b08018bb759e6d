package simulator

import (
	"reflect"
	"testing"
)

func TestASeedGivesOneWorld(t *testing.T) {
	if !reflect.DeepEqual(newWorld(7), newWorld(7)) || reflect.DeepEqual(newWorld(7).calls, newWorld(8).calls) {
		t.Error("a world must depend on its seed, and on nothing else")
	}
}

func TestWorldsSpanTheRanges(t *testing.T) {
	const seeds = 1000
	var nodes, processes, value, faultless int
	kinds := map[faultKind]bool{}
	for seed := range uint64(seeds) {
		w := newWorld(seed)
		nodes, processes, value = max(nodes, w.local.Nodes), max(processes, w.processes), max(value, w.workload.large.value)
		if len(w.faults) == 0 {
			faultless++
		}
		for _, f := range w.faults {
			kinds[f.kind] = true
		}
	}
	if nodes < 55 || processes < 70 || value < 8*mib || len(kinds) != int(faultKinds) || faultless < seeds/4 || faultless > seeds*2/5 {
		t.Errorf("up to %d nodes, %d processes and %s; %d kinds of fault; %d worlds with none", nodes, processes, byteSize(value), len(kinds), faultless)
	}
}
