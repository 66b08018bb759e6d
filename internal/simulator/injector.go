package simulator

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
)

// announceUpAfter is how long a node serves before its peers tell their clients.
const announceUpAfter = time.Second

// injector applies a world's faults to a cluster, and plays the part of gossip.
type injector struct {
	world   *world
	cluster *fake.Cluster
	clients []*fake.Client
	journal *journal
	tasks   sync.WaitGroup

	mu          sync.Mutex
	nodes       []*faultyNode
	outages     []span // the last is open while inOutage
	inOutage    bool
	unreachable map[[2]int]int // by process and node, the cuts between them
	running     []bool         // by process
}

type faultyNode struct {
	*fake.Node
	active        [faultKinds]int // faults of one kind can overlap
	undo          [faultKinds]func()
	down          int
	epoch         int // counts changes between up and down
	announcedDown bool
}

func newInjector(w *world, c *fake.Cluster, clients []*fake.Client, j *journal) *injector {
	in := &injector{world: w, cluster: c, clients: clients, journal: j, unreachable: map[[2]int]int{}}
	for _, n := range c.Nodes() {
		in.nodes = append(in.nodes, &faultyNode{Node: n})
	}
	for p := range clients {
		in.running = append(in.running, w.startOf(p) < 0)
	}
	return in
}

// startOf returns when a process starts, or a negative time if it runs from the beginning.
func (w *world) startOf(process int) time.Duration {
	start := time.Duration(-1)
	for _, f := range w.faults {
		if f.kind == lateStart && slices.Contains(f.processes, process) {
			start = max(start, f.start)
		}
	}
	return start
}

// start schedules the faults. Those that remain are undone when ctx ends.
func (in *injector) start(ctx context.Context) {
	in.change(func() {})
	for _, f := range in.world.faults {
		in.tasks.Go(func() {
			if !sleep(ctx, f.start) {
				return
			}
			in.journal.add("fault begins: %v", f)
			var undo func()
			in.change(func() { undo = in.applyLocked(ctx, f) })
			if f.kind.isInstant() {
				return
			}
			if sleep(ctx, cmp.Or(f.length, time.Hour)) {
				in.journal.add("fault ends: %v", f)
			}
			in.change(undo)
		})
	}
}

// change makes a change, and notes whether it begins or ends an outage.
func (in *injector) change(edit func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	edit()
	now, was := in.journal.now(), in.inOutage
	switch in.inOutage = !in.someProcessReachesLocked() || in.shareWithoutQuorumLocked() > 0.5; {
	case in.inOutage && !was:
		in.outages = append(in.outages, span{now, math.MaxInt64})
	case was && !in.inOutage:
		in.outages[len(in.outages)-1].to = now
	}
}

func (in *injector) someProcessReachesLocked() bool {
	for p, running := range in.running {
		for n := range in.world.local.Nodes {
			if running && in.nodes[n].down == 0 && in.unreachable[[2]int{p, n}] == 0 {
				return true
			}
		}
	}
	return false
}

func (in *injector) shareWithoutQuorumLocked() float64 {
	const sampleBits = 7
	down := map[*fake.Node]int{}
	for _, n := range in.nodes {
		down[n.Node] = min(n.down, 1)
	}
	lost := 0
	for i := range int64(1 << sampleBits) {
		missing := 0
		for _, replica := range in.cluster.Replicas(keyspace, localDC, i<<(64-sampleBits)) {
			missing += down[replica]
		}
		if missing > 1 {
			lost++
		}
	}
	return float64(lost) / (1 << sampleBits)
}

func (in *injector) applyLocked(ctx context.Context, f fault) (undo func()) {
	var undos []func()
	switch f.kind {
	case scoped:
		return in.cluster.Inject(f.scope, f.effect, f.delay)
	case overCapacity:
		return in.lowerCapacity(f.capacity)
	case sharedQueue:
		return in.keepQueue(ctx, f.delay)
	case lateStart:
		for _, p := range f.processes {
			in.running[p] = in.world.startOf(p) <= f.start || in.running[p]
		}
	case cutOff:
		for _, p := range f.processes {
			undos = append(undos, in.cutOffLocked(p, f.nodes))
		}
	default:
		for _, i := range f.nodes {
			undos = append(undos, in.strikeLocked(ctx, in.nodes[i], f))
		}
	}
	return func() {
		for _, undo := range undos {
			undo()
		}
	}
}

func (in *injector) cutOffLocked(process int, indexes []int) (undo func()) {
	var nodes []*fake.Node
	for _, i := range indexes {
		nodes = append(nodes, in.nodes[i].Node)
		in.unreachable[[2]int{process, i}]++
	}
	restore := in.clients[process].CutOff(nodes...)
	return func() {
		restore()
		for _, i := range indexes {
			in.unreachable[[2]int{process, i}]--
		}
	}
}

func (in *injector) strikeLocked(ctx context.Context, n *faultyNode, f fault) (undo func()) {
	kind := f.kind
	switch kind {
	case silent:
		n.undo[kind] = n.Silence()
	case blackHole:
		n.undo[kind] = n.BlackHole()
	case paused:
		n.undo[kind] = n.Pause()
	case crashed, stopped:
		kind = stopped
		n.Stop()
		n.undo[kind] = func() { _ = n.Start() } // fails only on a closed cluster
	case slow:
		n.undo[kind] = n.Latency(f.delay)
	case lossy:
		n.undo[kind] = n.LoseEveryNthReply(f.every)
	case socketsReset:
		n.ResetConnections()
	case socketsKilled:
		n.KillConnectionsSilently()
	}
	n.active[kind]++
	if kind.takesNodesDown() {
		noticedAfter := in.world.gossip
		if f.kind == stopped {
			noticedAfter = 0
		}
		in.countDownLocked(ctx, n, +1, noticedAfter)
	}
	return func() {
		if n.active[kind]--; n.active[kind] == 0 {
			n.undo[kind]()
		}
		if kind.takesNodesDown() {
			in.countDownLocked(ctx, n, -1, announceUpAfter)
		}
	}
}

// countDownLocked has the peers announce a node that goes down or comes up, if it stays so for a while.
func (in *injector) countDownLocked(ctx context.Context, n *faultyNode, change int, noticedAfter time.Duration) {
	wasDown := n.down > 0
	n.down += change
	isDown := n.down > 0
	if isDown == wasDown {
		return
	}
	n.epoch++
	epoch := n.epoch
	in.tasks.Go(func() {
		if !sleep(ctx, noticedAfter) {
			return
		}
		in.mu.Lock()
		defer in.mu.Unlock()
		if n.epoch != epoch || n.announcedDown == isDown {
			return
		}
		if n.announcedDown = isDown; isDown {
			n.Announce(fake.Down)
		} else {
			n.Announce(fake.Up)
		}
	})
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
