package detect

import (
	"math"
	"time"
)

const (
	// queuesPerProbe is in how many queues a probe may wait: the coordinator's, a
	// replica's, and the coordinator's again if it has to be prepared.
	queuesPerProbe = 3

	// DeepQueue is the wait from which a queue explains any failure of a probe but
	// Unavailable. Coordinators soon time out on replicas that are so far behind.
	DeepQueue = time.Second
)

// backlog tells an overloaded datacenter from one that has lost its quorum. Probes go
// unanswered in both, but only in the first do the replicas keep answering while a ping,
// which needs no other node, waits too. Leaving it would take the overload along.
type backlog struct {
	queue        time.Duration
	shallowTicks int  // since the queue was last deep, or kept a late probe from being sent again
	unavailable  bool // a coordinator has said so, since the ring last had a quorum all round
	provenTicks  int  // for which replicas have been known to be missing
}

func newBacklog() backlog { return backlog{shallowTicks: math.MaxInt32} }

// tick takes a sample, and whether some key has too few replicas that answer at all.
func (b *backlog) tick(s DCSample, replicasDown bool) {
	b.queue = s.Queue
	b.shallowTicks = (min(b.shallowTicks, math.MaxInt32-1) + 1) * count(s.Queue < DeepQueue && !s.CallsQueue)
	b.provenTicks = (b.provenTicks + 1) * count(replicasDown || b.unavailable)
}

// unexplained is how many ticks of a failure the queue does not account for.
func (b *backlog) unexplained(ticks int) int {
	beyondQueue := min(ticks, b.shallowTicks) - int(queuesPerProbe*b.queue/Tick)
	return max(beyondQueue, min(ticks, b.provenTicks))
}
