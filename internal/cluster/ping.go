package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
)

// sendPingsLocked tells silent hosts from slow statements, finds a peer to compare a
// bad host with, and now and then looks for a schema change.
func (m *Manager) sendPingsLocked(dc *datacenter, active bool) {
	period := pingEvery
	if !active {
		period *= standbyPings
	}
	// A large datacenter is asked a few hosts at a time.
	peerPings := 0
	if detect.WantPeerPings(dc.detectors) {
		peerPings = peerPingsPerTick
	}
	for i := range dc.hosts {
		h := dc.hosts[(m.ticks+i)%len(dc.hosts)]
		switch {
		case !h.Conn().Alive():
		// Where no call waits, the reconnect loop's dials are enough to find a long silence over.
		case h.detector.WantsPing() && dc.callQueue == 0 && (active || !h.connSuspect), h.roundTrip == 0 && !h.queue.pingUnderWay():
			m.pingLocked(dc, h, nil)
		case m.ticks%period == 0 && h == dc.hosts[m.ticks/period%len(dc.hosts)]:
			m.pingLocked(dc, h, nil)
		case peerPings > 0 && !h.queue.pingUnderWay():
			peerPings--
			m.pingLocked(dc, h, nil)
		}
	}
}

// pingQuietestLocked finds the hosts that fall silent while no call would show it.
func (m *Manager) pingQuietestLocked(dc *datacenter) {
	if m.ticks%quietPingGap != 0 || len(dc.hosts) == 0 {
		return
	}
	h := slices.MaxFunc(dc.hosts, func(a, b *Host) int { return cmp.Compare(a.detector.QuietFor(), b.detector.QuietFor()) })
	if h.detector.QuietFor() >= pingEvery && !h.queue.pingUnderWay() {
		m.pingLocked(dc, h, nil)
	}
}

// pingLocked calls then, if it is not nil, under the lock.
func (m *Manager) pingLocked(dc *datacenter, h *Host, then func(ok bool, took time.Duration)) {
	type pong struct {
		schema string
		err    error
	}
	conn, sentAt := h.Conn(), time.Now()
	h.queue.pingSent(sentAt)
	inBackground(m, func(ctx context.Context) (p pong) {
		p.schema, p.err = conn.Ping(ctx)
		return p
	}, func(p pong, took time.Duration) {
		answered := p.err == nil || driver.IsServerError(p.err)
		h.queue.pingEnded(sentAt, took, answered)
		if answered {
			if took-h.queue.fastest >= detect.Tick {
				dc.pingQueuedAt = time.Now()
			}
			if h.roundTrip == 0 || !conn.TransferredSince(time.Now().Add(-took)) {
				h.roundTrip = took
				dc.updateRoundTripLocked()
			}
			m.recordSchemaLocked(h, p.schema)
		}
		if then != nil {
			then(p.err == nil, took)
		}
	})
}
