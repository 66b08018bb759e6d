package cluster

import (
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
)

const (
	// queueMemory is for how long a ping that has ended speaks for its host's queue.
	queueMemory = 2 * time.Second
	// queuePingGap is the least time between the pings that measure one host's queue.
	queuePingGap = 500 * time.Millisecond
	// maxQueuePatience bounds how much of a queue counts towards the silence that is
	// allowed of a host. A long queue delays answers, but they still keep coming.
	maxQueuePatience = 500 * time.Millisecond
)

// queueGauge measures how long requests wait in one node, by how much longer than its
// fastest ping the latest has taken. Manager.mu guards it.
type queueGauge struct {
	fastest     time.Duration
	latest      time.Duration
	sentAt      []time.Time // of the pings under way, oldest first
	endedAt     time.Time
	respondedAt time.Time // when the node last answered anything
	askedAt     time.Time // when it was last sent a call or a ping
	servedUpTo  time.Time // when the newest request that it has answered was sent
}

func (g *queueGauge) responded(now, answeredUpTo time.Time) {
	if g.respondedAt = now; answeredUpTo.After(g.servedUpTo) {
		g.servedUpTo = answeredUpTo
	}
}

func (g *queueGauge) pingSent(now time.Time) { g.sentAt, g.askedAt = append(g.sentAt, now), now }

func (g *queueGauge) pingEnded(sentAt time.Time, took time.Duration, answered bool) {
	if answered && (g.fastest == 0 || took < g.fastest) {
		g.fastest = took
	}
	if answered || g.respondedAt.After(sentAt) {
		g.latest, g.endedAt = took, sentAt.Add(took)
	}
	if i := slices.IndexFunc(g.sentAt, sentAt.Equal); i >= 0 {
		g.sentAt = slices.Delete(g.sentAt, i, i+1)
	}
}

func (g *queueGauge) pingUnderWay() bool { return len(g.sentAt) > 0 }

// wantsPing reports whether another ping would tell something. One that is under way is
// enough, unless the node has answered since and then gone quiet: only what is asked after
// its last answer can show that it is silent.
func (g *queueGauge) wantsPing(now time.Time) bool {
	if !g.pingUnderWay() {
		return now.Sub(g.endedAt) >= queuePingGap
	}
	return g.respondedAt.After(g.sentAt[len(g.sentAt)-1]) && now.Sub(g.respondedAt) >= queuePingGap
}

// wait counts an unanswered ping only up to the node's last answer, since silence is no queue.
// A queue is served in order, so a ping that a later request has overtaken was lost, not queued.
func (g *queueGauge) wait(now time.Time) (wait time.Duration) {
	if now.Sub(g.endedAt) < queueMemory {
		wait = g.latest
	}
	if g.pingUnderWay() {
		wait = max(wait, g.respondedAt.Sub(g.sentAt[0]))
	}
	return max(min(wait, g.respondedAt.Sub(g.servedUpTo))-g.fastest, 0)
}

// queueLocked is the second longest wait among the usable hosts, because a quorum can
// do without the slowest. In a datacenter of one host, it is that one's. Calls
// measure it too, as long as they are answered.
func (dc *datacenter) queueLocked(now time.Time) time.Duration {
	var longest, second time.Duration
	for _, h := range dc.hosts {
		if h.Usable() {
			wait := h.queue.wait(now)
			longest, second = max(longest, wait), max(second, min(longest, wait))
		}
	}
	if len(dc.hosts) == 1 {
		second = longest
	}
	if now.Sub(dc.callQueueAt) < queueMemory { // pings need that long to take over
		return max(second, dc.lastCallQueue)
	}
	return second
}

// gaugeCallQueueLocked takes late calls for a queue, if a ping has lately waited too.
func (m *Manager) gaugeCallQueueLocked(now time.Time, dc *datacenter) {
	dc.callQueue = 0
	if dc == m.activeLocked() && now.Sub(dc.pingQueuedAt) < 3*queueMemory {
		dc.callQueue = max(m.cfg.Lateness(now)-dc.fastestRoundTrip, 0).Truncate(detect.Tick)
	}
	if dc.callQueue > 0 {
		dc.lastCallQueue, dc.callQueueAt = dc.callQueue, now
	}
}

// pingUnaskedLocked keeps requests flowing to hosts with a queue. A pause in the requests
// comes back later as a pause in the answers, which would be taken for silence.
func (m *Manager) pingUnaskedLocked(now time.Time, dc *datacenter) {
	for _, h := range dc.hosts {
		if h.Conn().Alive() && now.Sub(h.queue.askedAt) >= queuePingGap {
			m.pingLocked(dc, h, nil)
		}
	}
}

// measureQueuesLocked pings the replicas of a key whose probe is late.
func (m *Manager) measureQueuesLocked(dc *datacenter, key uint8) {
	i := slices.IndexFunc(dc.keys, func(k detect.Key) bool { return k.N == key })
	if i < 0 {
		return
	}
	replicas := dc.keys[i].Replicas // none if the ring is not known
	now := time.Now()
	for _, h := range dc.hosts {
		if h.Usable() && h.queue.wantsPing(now) && (len(replicas) == 0 || slices.Contains(replicas, h.detector)) {
			m.pingLocked(dc, h, nil)
		}
	}
}
