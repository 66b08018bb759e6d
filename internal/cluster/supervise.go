package cluster

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
)

// staleOrphanTicks is how many ticks a request may stay unanswered before its reply is
// taken for lost: longer than Cassandra's own timeout for a read.
const staleOrphanTicks = 240

func (m *Manager) supervise() {
	// A timer and not a ticker, which after a pause would tick twice in a row.
	timer := time.NewTimer(detect.Tick)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			m.tick(time.Now())
			timer.Reset(detect.Tick)
		case <-m.ctx.Done():
			return
		}
	}
}

func (m *Manager) tick(now time.Time) {
	m.cfg.Budget.Tick()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ticks++
	m.closeDrained()
	if len(m.dcs) == 0 {
		return
	}

	changed := false
	for _, s := range m.dcs {
		changed = s.observe(now, &m.cfg) || changed
		for _, h := range s.hosts {
			h.reviewConn(s.roundTrip, m.ticks%staleOrphanTicks == 0)
			m.logEjection(s, h)
		}
	}
	changed = m.reviewFailover(now) || changed
	m.reviewRebuild(now)
	m.retryProbes()
	m.pingQuietest(m.dcs[m.failover.Active()])
	for i, s := range m.dcs {
		m.sendPings(s, i == m.failover.Active())
		m.sendHalfOpenProbes(now, s)
		m.sendProbe(s, m.probeInterval(i))
	}
	if changed {
		m.publish()
	}
}

func (m *Manager) closeDrained() {
	m.draining = slices.DeleteFunc(m.draining, func(conn *driver.Conn) bool {
		if conn.Running() > 0 {
			return false
		}
		m.tasks.Go(conn.Close)
		return true
	})
}

func (m *Manager) logEjection(s *datacenter, h *Host) {
	ejected, reason := h.detector.Ejected()
	if ejected == h.ejected {
		return
	}
	if h.ejected = ejected; ejected {
		m.counts.Ejections++
		m.cfg.Log.Warn("host ejected", zap.String("host", h.Addr), zap.String("dc", s.name), zap.String("reason", reason))
	} else {
		m.cfg.Log.Info("host is back", zap.String("host", h.Addr), zap.String("dc", s.name))
	}
}

// reviewFailover reports whether calls need a new view.
func (m *Manager) reviewFailover(now time.Time) bool {
	was := m.failover.Active()
	after := m.cfg.Settings.Failover.After
	// Proof from before the trouble began may be from before our own network went.
	freshness := 2 * int(detect.Steady)
	if lostFor := m.dcs[was].lostFor(); lostFor >= detect.Ticks(after) {
		freshness = min(freshness, lostFor)
	}
	conditions := make([]detect.DCStatus, len(m.dcs))
	for i, s := range m.dcs {
		conditions[i] = detect.DCStatus{
			Lost:          s.lostFor() >= s.lostAfter(after),
			ProbeOK:       !s.inDoubt() && s.quorum.ProbeOKWithin(freshness),
			ProbeRejected: i != was && s.quorum.ProbeRejected(), // where calls go, they speak for themselves
		}
	}
	m.failover.Step(now, conditions)

	active, haveStandby, newlyBarred := m.failover.Active(), false, false
	for i, s := range m.dcs {
		newlyBarred = newlyBarred || m.failover.NeedsRepair(i) && !s.needsRepair
		m.noteCondition(i, s, conditions[i].Lost || conditions[i].ProbeRejected)
		haveStandby = haveStandby || i != active && !s.inDoubt() && !s.lost && !s.needsRepair
	}
	wasLeaving := m.failoverImminent
	m.failoverImminent = haveStandby && detect.Ticks(after) < failFastAfterTicks && m.dcs[active].stalled()
	if active != was {
		m.counts.Failovers++
		m.cfg.Log.Warn("switched datacenter", zap.String("from", m.dcs[was].name), zap.String("to", m.dcs[active].name))
	}
	return active != was || m.failoverImminent != wasLeaving || newlyBarred
}

func (m *Manager) noteCondition(i int, s *datacenter, lost bool) {
	dc, failover := zap.String("dc", s.name), zap.Bool("failover", i > 0)
	switch {
	case lost == s.lost:
	case !lost:
		m.cfg.Log.Info("datacenter is reachable", dc, failover)
	case s.outageFor > 0:
		m.cfg.Log.Warn("datacenter is unreachable", dc, failover, zap.Error(m.whyDown(s)))
	default:
		m.cfg.Log.Warn("datacenter is unreachable", dc, failover, zap.Error(s.whyNoQuorum()))
	}
	barred := m.failover.NeedsRepair(i)
	if barred && !s.needsRepair {
		m.cfg.Log.Error("datacenter was away for longer than the hint window: repair it, then call Session.Repaired", dc)
	}
	s.lost, s.needsRepair = lost, barred
}

// probeInterval is how often the ith site is probed.
func (m *Manager) probeInterval(i int) detect.Interval {
	active := m.dcs[m.failover.Active()]
	switch {
	case m.dcs[i] == active && active.troubled():
		return detect.Urgent
	case m.dcs[i] != active && active.lostFor() >= int(detect.Urgent):
		return detect.Urgent // it may be needed in a moment
	case m.dcs[i] == active, i < m.failover.Active() && !m.dcs[i].lost:
		return detect.Steady
	default:
		return detect.Standby
	}
}
