package simulator

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
)

const (
	overloadShare = 0.2 // of worlds

	// refillEvery is how often the other clients' requests arrive.
	refillEvery = 5 * ms
)

func (k faultKind) isOverload() bool { return k == overCapacity || k == sharedQueue }

// drawOverload adds a stretch in which every local node has a queue. The standby DC
// keeps its capacity, so that a session is tempted to move there.
func (w *world) drawOverload(d dice) {
	f := fault{kind: oneOf(d, overCapacity, overCapacity, sharedQueue), target: "the local DC", start: d.moment(0, w.length/2)}
	if d.chance(0.1) {
		f.start = 0 // before any call has taught the client what is usual
	}
	f.length = min(d.duration(2*time.Second, 12*time.Second), w.length-f.start)
	if f.kind == sharedQueue {
		f.delay = d.duration(20*ms, 800*ms)
	} else {
		w.exceedCapacity(d, &f)
	}
	w.faults = append(w.faults, f)
}

// exceedCapacity lowers the nodes' capacity below the load. Under a light load that would
// take nodes on which one call outlasts its deadline, which is no overload: no client could
// be served. So the time of a call is drawn, and the load rises as far as it must.
func (w *world) exceedCapacity(d dice, f *fault) {
	l, nodes := &w.workload, float64(w.local.Nodes)
	statements, bytes := l.meanCost()
	f.excess = d.scale(1.1, 6)
	ratePerThread := f.excess * nodes / d.duration(5*ms, 50*ms).Seconds()
	f.rate = max(l.rate, ratePerThread)
	threads := math.Floor(f.rate / ratePerThread)
	each := f.excess * nodes * threads / (f.rate * statements)
	f.capacity = fake.Capacity{Threads: int(threads), Each: time.Duration(each * float64(time.Second)), PerMiB: w.capacity.PerMiB}

	surge := *l
	surge.rate, surge.burst, surge.large = f.rate-l.rate, 0, largeCalls{}
	for _, c := range surge.drawCalls(d, f.length) {
		c.at += f.start
		w.calls = append(w.calls, c)
	}
	slices.SortStableFunc(w.calls, func(a, b call) int { return cmp.Compare(a.at, b.at) })

	// The links keep their headroom, so that only the nodes are short.
	more := int(2 * surge.rate * bytes)
	w.link.Up, w.link.Down = w.link.Up+more, w.link.Down+more
}

func (w *world) hasOnlyOverload() bool { return len(w.faults) == 1 && w.faults[0].kind.isOverload() }

// looksLikeSilence is for a queue that appears at once and outlasts Failover.After. Until
// the first answer comes, no client can tell that from the loss of the datacenter.
func (f *fault) looksLikeSilence() bool { return f.kind == sharedQueue && f.delay >= 450*ms }

func (in *injector) lowerCapacity(c fake.Capacity) (undo func()) {
	set := func(c fake.Capacity) {
		for _, n := range in.cluster.Nodes(localDC) {
			n.SetCapacity(c)
		}
	}
	set(c)
	return func() { set(in.world.capacity) }
}

// keepQueue plays clients that never back off, and take whatever capacity is left.
func (in *injector) keepQueue(ctx context.Context, wait time.Duration) (undo func()) {
	ctx, stop := context.WithCancel(ctx)
	nodes := in.cluster.Nodes(localDC)
	in.tasks.Go(func() {
		for more := true; more; more = sleep(ctx, refillEvery) {
			for _, n := range nodes {
				n.FillBacklog(wait)
			}
		}
	})
	return stop
}
