package fake

import (
	"sync/atomic"
	"time"
)

// faults is an immutable snapshot of what is wrong with a node.
type faults struct {
	latency    time.Duration
	silent     bool
	blackHole  bool
	paused     bool
	notReading bool
	loss       *replyLoss
	intercept  func(*Request) (Reply, bool)
	seesSystem bool // intercept is also asked about system queries
	editPeer   func(*HostRow)
	editLocal  func(*HostRow)

	// What the node's peers can know of it.
	stopped       bool
	downSince     time.Time
	announcedDown bool

	changed chan struct{} // closed when the snapshot is replaced
}

func (f *faults) dropsFrames() bool { return f.silent || f.blackHole }

func (f *faults) isDown() bool { return f.stopped || f.paused || f.dropsFrames() }

type replyLoss struct {
	every int64
	seen  atomic.Int64
}

func (l *replyLoss) losesNext() bool {
	return l != nil && l.every > 0 && l.seen.Add(1)%l.every == 0
}

func (n *Node) change(edit func(*faults)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	old := n.faults.Load()
	next := *old
	edit(&next)
	if next.isDown() && !old.isDown() {
		next.downSince, next.announcedDown = time.Now(), false
	}
	next.changed = make(chan struct{})
	n.faults.Store(&next)
	close(old.changed)
}

// set gives one fault a value and returns the function that zeroes it.
func set[T any](n *Node, value T, field func(*faults) *T) (undo func()) {
	n.change(func(f *faults) { *field(f) = value })
	return func() {
		var zero T
		n.change(func(f *faults) { *field(f) = zero })
	}
}

// waitWhile blocks while a fault lasts. It reports false if done closed first.
func (n *Node) waitWhile(lasts func(*faults) bool, done <-chan struct{}) bool {
	for f := n.faults.Load(); lasts(f); f = n.faults.Load() {
		select {
		case <-f.changed:
		case <-done:
			return false
		}
	}
	return true
}

// Heal undoes every fault that came with an undo function.
func (n *Node) Heal() {
	n.change(func(f *faults) {
		*f = faults{stopped: f.stopped, downSince: f.downSince, announcedDown: f.announcedDown}
	})
}

// lag is how long a frame that the node sends now takes to reach its client.
func (n *Node) lag() time.Duration { return n.roundTrip + n.faults.Load().latency }

// Latency delays every frame that the node sends by d. Requests still run on
// arrival, and do not wait for one another.
func (n *Node) Latency(d time.Duration) (undo func()) {
	return set(n, d, func(f *faults) *time.Duration { return &f.latency })
}

// Silence makes the node accept connections, read everything and drop it.
// No handler runs. Delayed replies that fall due meanwhile are dropped too.
func (n *Node) Silence() (undo func()) {
	return set(n, true, func(f *faults) *bool { return &f.silent })
}

// BlackHole is [Node.Silence], and calls of [Cluster.DialContext] hang as well
// until their context or the fault ends.
func (n *Node) BlackHole() (undo func()) {
	return set(n, true, func(f *faults) *bool { return &f.blackHole })
}

// Pause holds requests and replies until resume is called. The requests then
// run in order, even those whose client has gone.
func (n *Node) Pause() (resume func()) {
	return set(n, true, func(f *faults) *bool { return &f.paused })
}

// StopReading leaves the node's sockets unread, so that a client's writes
// block once the buffers are full: after some 100 KiB in memory.
func (n *Node) StopReading() (undo func()) {
	return set(n, true, func(f *faults) *bool { return &f.notReading })
}

// LoseEveryNthReply runs every nth scripted request but drops its reply.
// Probes and system queries are neither counted nor lost.
func (n *Node) LoseEveryNthReply(nth int) (undo func()) {
	return set(n, &replyLoss{every: int64(nth)}, func(f *faults) **replyLoss { return &f.loss })
}

// Intercept shows scripted requests and probes to hook before any handler.
// If hook returns true its reply is sent and no handler runs, in a batch for
// none of the statements. It replaces any earlier hook, and like a handler it
// must not block.
func (n *Node) Intercept(hook func(*Request) (Reply, bool)) (undo func()) {
	return n.intercept(hook, false)
}

// InterceptAll is [Node.Intercept] for system queries too.
func (n *Node) InterceptAll(hook func(*Request) (Reply, bool)) (undo func()) {
	return n.intercept(hook, true)
}

func (n *Node) intercept(hook func(*Request) (Reply, bool), seesSystem bool) (undo func()) {
	n.change(func(f *faults) { f.intercept, f.seesSystem = hook, seesSystem })
	return func() { n.change(func(f *faults) { f.intercept = nil }) }
}

// EditPeerRow changes how other nodes list this one, each time they are asked.
func (n *Node) EditPeerRow(edit func(*HostRow)) (undo func()) {
	return set(n, edit, func(f *faults) *func(*HostRow) { return &f.editPeer })
}

// EditLocalRow changes how the node describes itself in system.local.
func (n *Node) EditLocalRow(edit func(*HostRow)) (undo func()) {
	return set(n, edit, func(f *faults) *func(*HostRow) { return &f.editLocal })
}

// KillConnectionsSilently leaves the present connections open and silent for
// ever, as when a firewall forgets them. New connections work.
func (n *Node) KillConnectionsSilently() {
	n.cluster.mu.RLock()
	defer n.cluster.mu.RUnlock()
	for c := range n.conns {
		c.killed.Store(true)
	}
}

// ResetConnections resets the present connections. New connections work.
func (n *Node) ResetConnections() {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	n.resetConnectionsLocked()
}

// ForgetPrepared empties the node's cache of prepared statements.
func (n *Node) ForgetPrepared() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.prepared)
}
