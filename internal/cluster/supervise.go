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

	linkBusy := m.Snapshot().LinkBusy(now)
	samples := make([]detect.DCSample, len(m.dcs))
	for i, dc := range m.dcs {
		m.gaugeCallQueueLocked(now, dc)
		samples[i] = dc.takeSampleLocked(now, linkBusy)
		dc.urgent.Store(samples[i].Usable == 0)
		patience := dc.patienceLocked(now)
		for _, h := range dc.hosts {
			// Behind a deep queue an old request is not lost, and a new connection would add to the load.
			h.checkConnLocked(max(dc.roundTrip, dc.callQueue, patience), m.ticks%staleOrphanTicks == 0 && h.queue.wait(now) < detect.DeepQueue)
			if conn := h.Conn(); conn != nil && m.mayFailOver() {
				conn.WatchWrites(dc.detector.Writes())
			}
			m.logEjectionLocked(dc, h)
		}
	}
	wasActive := m.activeLocked()
	changed := m.detector.Tick(now, samples)
	for i, dc := range m.dcs {
		m.logHealthLocked(dc, i > 0)
	}
	if m.activeLocked() != wasActive {
		m.counts.Failovers++
		m.cfg.Log.Warn("switched datacenter", zap.String("from", wasActive.name), zap.String("to", m.activeLocked().name))
	}
	m.stepRebuildLocked(now)
	m.retryProbesLocked()
	m.probeSuspectTableLocked()
	for i, dc := range m.dcs {
		// Calls that are answered, however late, tell what pings and probes would. Many
		// processes that each sent more of them would take much of what the cluster can do.
		if dc.callQueue > 0 && m.ticks%(2*pingEvery) != 0 {
			m.pingUnaskedLocked(now, dc)
			continue
		}
		if dc == m.activeLocked() && dc.callQueue == 0 {
			m.pingQuietestLocked(dc)
		}
		m.sendPingsLocked(dc, dc == m.activeLocked())
		m.sendHalfOpenProbesLocked(now, dc)
		late := dc.detector.ProbePending()
		if key, due := m.detector.StartProbe(i); due {
			if late && dc.callQueue == 0 {
				m.measureQueuesLocked(dc, key)
			}
			m.sendProbeLocked(dc, key)
		}
	}
	if changed {
		m.publishLocked()
	}
	m.announceTroubleLocked()
}

func (m *Manager) mayFailOver() bool { return len(m.cfg.Settings.Failover.DCs) > 0 }

func (m *Manager) closeDrainedLocked() {
	m.draining = slices.DeleteFunc(m.draining, func(conn *driver.Conn) bool {
		if conn.Running() > 0 {
			return false
		}
		m.tasks.Go(conn.Close)
		return true
	})
}

func (m *Manager) logEjectionLocked(dc *datacenter, h *Host) {
	ejected, reason := h.detector.Ejected()
	if ejected == h.ejected {
		return
	}
	if h.ejected = ejected; ejected {
		m.counts.Ejections++
		m.cfg.Log.Warn("host ejected", zap.String("host", h.Addr), zap.String("dc", dc.name), zap.String("reason", reason))
	} else {
		m.cfg.Log.Info("host is back", zap.String("host", h.Addr), zap.String("dc", dc.name))
	}
}

// logHealthLocked logs what has changed in a datacenter since the last tick.
func (m *Manager) logHealthLocked(dc *datacenter, isFailoverDC bool) {
	health := dc.detector.Health()
	name, role := zap.String("dc", dc.name), zap.String("role", "local")
	if isFailoverDC {
		role = zap.String("role", "failover")
	}
	switch {
	case health.Unreachable == dc.logged.Unreachable:
	case health.Unreachable:
		m.cfg.Log.Warn("datacenter is unreachable", name, role, zap.Error(m.whyUnreachableLocked(dc)))
	default:
		m.cfg.Log.Info("datacenter is reachable", name, role)
	}
	if health.NeedsRepair && !dc.logged.NeedsRepair {
		m.cfg.Log.Error("datacenter was away for longer than the hint window: repair it, then call Session.Repaired", name)
	}
	dc.logged = health
}
