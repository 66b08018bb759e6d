package fleet

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/decide"
	"github.com/cqlguard/cqlguard/internal/driver"
)

// staleOrphanTicks is how many ticks a request may stay unanswered before its reply is
// taken for lost: longer than Cassandra's own timeout for a read.
const staleOrphanTicks = 240

func (f *Fleet) supervise() {
	// A timer and not a ticker, which after a pause would tick twice in a row.
	timer := time.NewTimer(decide.Tick)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			f.tick(time.Now())
			timer.Reset(decide.Tick)
		case <-f.ctx.Done():
			return
		}
	}
}

func (f *Fleet) tick(now time.Time) {
	f.cfg.Budget.Tick()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ticks++
	f.closeDrained()
	if len(f.dcs) == 0 {
		return
	}

	changed := false
	for _, s := range f.dcs {
		changed = s.observe(now, &f.cfg) || changed
		for _, h := range s.hosts {
			h.reviewConn(s.roundTrip, f.ticks%staleOrphanTicks == 0)
			f.logEjection(s, h)
		}
	}
	changed = f.reviewFailover(now) || changed
	f.reviewRebuild(now)
	f.retryProbes()
	f.pingQuietest(f.dcs[f.failover.Active()])
	for i, s := range f.dcs {
		f.sendPings(s, i == f.failover.Active())
		f.sendHalfOpenProbes(now, s)
		f.sendProbe(s, f.probeInterval(i))
	}
	if changed {
		f.publish()
	}
}

func (f *Fleet) closeDrained() {
	f.draining = slices.DeleteFunc(f.draining, func(conn *driver.Conn) bool {
		if conn.Running() > 0 {
			return false
		}
		f.tasks.Go(conn.Close)
		return true
	})
}

func (f *Fleet) logEjection(s *datacenter, h *Host) {
	ejected, reason := h.detector.Ejected()
	if ejected == h.ejected {
		return
	}
	if h.ejected = ejected; ejected {
		f.counts.Ejections++
		f.cfg.Log.Warn("host ejected", zap.String("host", h.Addr), zap.String("dc", s.name), zap.String("reason", reason))
	} else {
		f.cfg.Log.Info("host is back", zap.String("host", h.Addr), zap.String("dc", s.name))
	}
}

// reviewFailover reports whether calls need a new view.
func (f *Fleet) reviewFailover(now time.Time) bool {
	was := f.failover.Active()
	after := f.cfg.Settings.Failover.After
	// Proof from before the trouble began may be from before our own network went.
	freshness := 2 * int(decide.Steady)
	if lostFor := f.dcs[was].lostFor(); lostFor >= decide.Ticks(after) {
		freshness = min(freshness, lostFor)
	}
	conditions := make([]decide.DCStatus, len(f.dcs))
	for i, s := range f.dcs {
		conditions[i] = decide.DCStatus{
			Lost:          s.lostFor() >= s.lostAfter(after),
			ProbeOK:       !s.inDoubt() && s.quorum.ProbeOKWithin(freshness),
			ProbeRejected: i != was && s.quorum.ProbeRejected(), // where calls go, they speak for themselves
		}
	}
	f.failover.Step(now, conditions)

	active, haveStandby, newlyBarred := f.failover.Active(), false, false
	for i, s := range f.dcs {
		newlyBarred = newlyBarred || f.failover.NeedsRepair(i) && !s.needsRepair
		f.noteCondition(i, s, conditions[i].Lost || conditions[i].ProbeRejected)
		haveStandby = haveStandby || i != active && !s.inDoubt() && !s.lost && !s.needsRepair
	}
	wasLeaving := f.failoverImminent
	f.failoverImminent = haveStandby && decide.Ticks(after) < failFastAfterTicks && f.dcs[active].stalled()
	if active != was {
		f.counts.Failovers++
		f.cfg.Log.Warn("switched datacenter", zap.String("from", f.dcs[was].name), zap.String("to", f.dcs[active].name))
	}
	return active != was || f.failoverImminent != wasLeaving || newlyBarred
}

func (f *Fleet) noteCondition(i int, s *datacenter, lost bool) {
	dc, failover := zap.String("dc", s.name), zap.Bool("failover", i > 0)
	switch {
	case lost == s.lost:
	case !lost:
		f.cfg.Log.Info("datacenter is reachable", dc, failover)
	case s.outageFor > 0:
		f.cfg.Log.Warn("datacenter is unreachable", dc, failover, zap.Error(f.whyDown(s)))
	default:
		f.cfg.Log.Warn("datacenter is unreachable", dc, failover, zap.Error(s.whyNoQuorum()))
	}
	barred := f.failover.NeedsRepair(i)
	if barred && !s.needsRepair {
		f.cfg.Log.Error("datacenter was away for longer than the hint window: repair it, then call Session.Repaired", dc)
	}
	s.lost, s.needsRepair = lost, barred
}

// probeInterval is how often the ith site is probed.
func (f *Fleet) probeInterval(i int) decide.Interval {
	active := f.dcs[f.failover.Active()]
	switch {
	case f.dcs[i] == active && active.troubled():
		return decide.Urgent
	case f.dcs[i] != active && active.lostFor() >= int(decide.Urgent):
		return decide.Urgent // it may be needed in a moment
	case f.dcs[i] == active, i < f.failover.Active() && !f.dcs[i].lost:
		return decide.Steady
	default:
		return decide.Standby
	}
}
