package simulator

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
)

type faultKind int

const (
	// These strike nodes, and up to stopped they make them useless as replicas.
	silent faultKind = iota
	blackHole
	paused
	crashed
	stopped // cleanly, so that its peers know at once
	slow
	lossy
	socketsReset
	socketsKilled

	cutOff    // some processes lose the route to some nodes
	lateStart // some processes do not run until the fault begins
	scoped    // some requests are slow or fail, on any node

	// These are overload. They have no weight, since drawOverload alone draws them.
	overCapacity // the local nodes can serve less than the load
	sharedQueue  // other clients keep a queue on them
	faultKinds
)

var faultWeights = [faultKinds]float64{
	silent: 5, blackHole: 6, paused: 6, crashed: 6, stopped: 6, slow: 7, lossy: 4, socketsReset: 10, socketsKilled: 4,
	cutOff: 7, lateStart: 10, scoped: 36,
}

func (k faultKind) takesNodesDown() bool { return k <= stopped }
func (k faultKind) isInstant() bool {
	return k == socketsReset || k == socketsKilled || k == lateStart
}

// fault is one thing that goes wrong. Each kind uses only some of the fields.
type fault struct {
	kind          faultKind
	start, length time.Duration // a length of 0 lasts to the end
	target        string        // says in words what the next three select

	nodes     []int // indexes into the cluster's nodes, of which the local ones come first
	processes []int
	scope     fake.Scope

	effect fake.Effect
	delay  time.Duration
	every  int // one reply in so many is lost

	capacity fake.Capacity // of each node, while it is over capacity
	rate     float64       // calls a second in that time
	excess   float64       // rate, as a multiple of what the nodes can serve
}

func (w *world) drawFault(d dice) fault {
	f := fault{kind: faultKind(d.weighted(faultWeights[:])), start: d.moment(0, w.length/2)}
	if f.kind != lateStart && d.chance(0.1) {
		f.start = 0 // before any call has taught the client what is usual
	}
	if d.chance(0.65) {
		f.length = d.duration(oneOf(d, 200*ms, 3*time.Second, 3*time.Second), 12*time.Second)
	}
	switch f.kind {
	case scoped:
		w.drawScope(d, &f)
	case lateStart:
		f.processes = d.Perm(w.processes)[:oneOf(d, d.size(1, w.processes), w.processes)]
		f.target = fmt.Sprintf("%d of the processes", len(f.processes))
	case cutOff:
		w.drawNodes(d, &f, []float64{1, 1, 1, 6, 0})
		f.processes = d.Perm(w.processes)[:oneOf(d, 1, 1, w.processes)]
		f.target = fmt.Sprintf("%d of the processes, from %s", len(f.processes), f.target)
	case socketsReset, socketsKilled:
		w.drawNodes(d, &f, []float64{2, 1, 1, 6, 0})
	default:
		w.drawNodes(d, &f, []float64{8, 5, 3, 3, 1})
		f.delay, f.every = d.duration(20*ms, 3*time.Second), d.size(2, 50)
	}
	return f
}

// drawNodes takes the weights of one node, several, a rack, the local DC and the standby DC.
func (w *world) drawNodes(d dice, f *fault, weights []float64) {
	local := w.local.Nodes
	span := func(from, to, step int) (nodes []int) {
		for i := from; i < to; i += step {
			nodes = append(nodes, i)
		}
		return nodes
	}
	switch extent := d.weighted(weights); {
	case extent == 1:
		f.nodes = d.Perm(local)[:d.size(2, max(2, local/3))]
		slices.Sort(f.nodes)
		f.target = fmt.Sprint("nodes ", addresses(f.nodes))
	case extent == 2 && w.local.Racks > 1:
		rack := d.IntN(w.local.Racks)
		f.nodes, f.target = span(rack, local, w.local.Racks), fmt.Sprint("rack", rack+1)
	case extent == 3:
		f.nodes, f.target = span(0, local, 1), "the local DC"
	case extent == 4 && w.standby.Nodes > 0:
		f.nodes, f.target = span(local, local+w.standby.Nodes, 1), "the standby DC"
	default:
		f.nodes = []int{d.IntN(local)}
		f.target = "node " + addresses(f.nodes)[0]
	}
}

func addresses(localNodes []int) (ips []string) {
	for _, i := range localNodes {
		ips = append(ips, fmt.Sprint("127.0.1.", i+1))
	}
	return ips
}

func (w *world) drawScope(d dice, f *fault) {
	partitions := 0.5 // with no skew, hardly a call would meet the fault
	if w.workload.hotShare > 0 {
		partitions = 6
	}
	switch d.weighted([]float64{2, partitions, 5, 2}) {
	case 0:
		c := call{op: read, table: w.workload.tables[0]}
		if len(w.calls) > 0 {
			c = oneOf(d, w.calls...)
		}
		f.scope.Statement = statementFor(c.op, c.table)
		f.target = fmt.Sprintf("statement %q", f.scope.Statement)
	case 1:
		f.scope.Tokens, f.target = fake.Partition(binary.BigEndian.AppendUint32(nil, hotKey)), "the hot partition"
	case 2:
		tables, kind := w.workload.tables, "table "
		unused := slices.DeleteFunc(slices.Clone(dataTables), func(t string) bool { return slices.Contains(tables, t) })
		if len(unused) > 0 && d.chance(0.65) {
			tables, kind = unused, "unused table "
		}
		f.scope.Table = oneOf(d, tables...)
		f.target = kind + f.scope.Table
	default:
		share := d.scale(0.01, 0.4)
		first := d.between(-1, 1-2*share)
		f.scope.Tokens = &fake.TokenRange{First: int64(first * math.MaxInt64), Last: int64((first + 2*share) * math.MaxInt64)}
		f.target = fmt.Sprintf("%.0f%% of the ring", 100*share)
	}
	if w.standby.Nodes > 0 && d.chance(0.6) {
		f.scope.DC = localDC
		f.target += " in the local DC"
	}
	switch f.effect = oneOf(d, fake.Slow, fake.Slow, fake.TimesOut, fake.TimesOut, fake.Fails, fake.Sheds); {
	case f.effect == fake.Slow:
		f.delay = d.duration(100*ms, 3*time.Second)
	case f.effect == fake.TimesOut && d.chance(0.5):
		f.delay = d.duration(10*ms, time.Second) // as from a service that throttles, or a cluster with short timeouts
	}
}

func (f fault) String() string {
	what := [faultKinds]string{
		silent: "silent", blackHole: "black hole", paused: "paused", crashed: "crashed", stopped: "stopped",
		slow: fmt.Sprint("slow by ", f.delay), lossy: fmt.Sprintf("loses 1 reply in %d", f.every),
		socketsReset: "sockets reset", socketsKilled: "sockets killed silently", cutOff: "cut off", lateStart: "late start",
		overCapacity: fmt.Sprintf("%.1f times over capacity (%.0f calls a second, %d threads at %v)", f.excess, f.rate, f.capacity.Threads, f.capacity.Each.Round(time.Microsecond)),
		sharedQueue:  fmt.Sprint("other clients keep a queue of ", f.delay),
		scoped:       [...]string{fake.Slow: "slow", fake.TimesOut: "times out", fake.Fails: "fails", fake.Sheds: "overloaded"}[f.effect],
	}[f.kind]
	if f.kind == scoped && f.delay > 0 {
		what += fmt.Sprintf(" (%v)", f.delay)
	}
	switch {
	case f.kind.isInstant():
		return fmt.Sprintf("%s: %s at %v", f.target, what, f.start)
	case f.length == 0:
		return fmt.Sprintf("%s: %s from %v to the end", f.target, what, f.start)
	}
	return fmt.Sprintf("%s: %s from %v to %v", f.target, what, f.start, f.start+f.length)
}
