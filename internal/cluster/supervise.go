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
	m.closeDrainedLocked()
	if len(m.dcs) == 0 {
		return
	}

	samples := make([]detect.DCSample, len(m.dcs))
	for i, s := range m.dcs {
		samples[i] = s.takeSample(now)
		s.urgent.Store(samples[i].Usable == 0)
		for _, h := range s.hosts {
			h.reviewConn(s.roundTrip, m.ticks%staleOrphanTicks == 0)
			m.logEjectionLocked(s, h)
		}
	}
	wasActive := m.activeLocked()
	changed := m.detector.Tick(now, samples)
	for i, s := range m.dcs {
		m.logHealthLocked(s, i > 0)
	}
	if m.activeLocked() != wasActive {
		m.counts.Failovers++
		m.cfg.Log.Warn("switched datacenter", zap.String("from", wasActive.name), zap.String("to", m.activeLocked().name))
	}
	m.reviewRebuildLocked(now)
	m.retryProbesLocked()
	m.pingQuietestLocked(m.activeLocked())
	for i, s := range m.dcs {
		m.sendPingsLocked(s, s == m.activeLocked())
		m.sendHalfOpenProbesLocked(now, s)
		if key, due := m.detector.StartProbe(i); due {
			m.sendProbeLocked(s, key)
		}
	}
	if changed {
		m.publishLocked()
	}
}

func (m *Manager) closeDrainedLocked() {
	m.draining = slices.DeleteFunc(m.draining, func(conn *driver.Conn) bool {
		if conn.Running() > 0 {
			return false
		}
		m.tasks.Go(conn.Close)
		return true
	})
}

func (m *Manager) logEjectionLocked(s *datacenter, h *Host) {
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

// logHealthLocked logs what has changed in a datacenter since the last tick.
func (m *Manager) logHealthLocked(s *datacenter, isFailoverDC bool) {
	health := s.detector.Health()
	name, failover := zap.String("dc", s.name), zap.Bool("failover", isFailoverDC)
	switch {
	case health.Unreachable == s.logged.Unreachable:
	case health.Unreachable:
		m.cfg.Log.Warn("datacenter is unreachable", name, failover, zap.Error(m.whyUnreachableLocked(s)))
	default:
		m.cfg.Log.Info("datacenter is reachable", name, failover)
	}
	if health.NeedsRepair && !s.logged.NeedsRepair {
		m.cfg.Log.Error("datacenter was away for longer than the hint window: repair it, then call Session.Repaired", name)
	}
	s.logged = health
}
