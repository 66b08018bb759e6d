package fleet

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/decide"
	"github.com/cqlguard/cqlguard/internal/driver"
)

// sweepEvery is how many ticks a request may stay unanswered before its reply is
// taken for lost: longer than Cassandra's own timeout for a read.
const sweepEvery = 240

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
	if len(f.sites) == 0 {
		return
	}

	changed := false
	for _, s := range f.sites {
		changed = s.observe(now, &f.cfg) || changed
		for _, h := range s.hosts {
			h.reviewConn(s.roundTrip, f.ticks%sweepEvery == 0)
			f.noteStanding(s, h)
		}
	}
	changed = f.reviewFailover(now) || changed
	f.reviewRebuild(now)
	f.retryProbes()
	f.pingQuietest(f.sites[f.failover.Active()])
	for i, s := range f.sites {
		f.sendPings(s, i == f.failover.Active())
		f.sendTrials(now, s)
		f.sendProbe(s, f.pace(i))
	}
	if changed {
		f.publish()
	}
}

func (f *Fleet) closeDrained() {
	f.retired = slices.DeleteFunc(f.retired, func(conn *driver.Conn) bool {
		if conn.Running() > 0 {
			return false
		}
		f.tasks.Go(conn.Close)
		return true
	})
}

func (f *Fleet) noteStanding(s *site, h *Host) {
	ejected, reason := h.judge.Ejected()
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
	if lostFor := f.sites[was].lostFor(); lostFor >= decide.Ticks(after) {
		freshness = min(freshness, lostFor)
	}
	conditions := make([]decide.Condition, len(f.sites))
	for i, s := range f.sites {
		conditions[i] = decide.Condition{
			Lost:     s.lostFor() >= s.lostAfter(after),
			Proven:   !s.inDoubt() && s.quorum.ProvenWithin(freshness),
			Refusing: i != was && s.quorum.Refusing(), // where calls go, they speak for themselves
		}
	}
	f.failover.Step(now, conditions)

	active, refuge, newlyBarred := f.failover.Active(), false, false
	for i, s := range f.sites {
		newlyBarred = newlyBarred || f.failover.NeedsRepair(i) && !s.barred
		f.noteCondition(i, s, conditions[i].Lost || conditions[i].Refusing)
		refuge = refuge || i != active && !s.inDoubt() && !s.lost && !s.barred
	}
	wasLeaving := f.leaving
	f.leaving = refuge && decide.Ticks(after) < establishedAfter && f.sites[active].stalled()
	if active != was {
		f.counts.Failovers++
		f.cfg.Log.Warn("switched data centre", zap.String("from", f.sites[was].name), zap.String("to", f.sites[active].name))
	}
	return active != was || f.leaving != wasLeaving || newlyBarred
}

func (f *Fleet) noteCondition(i int, s *site, lost bool) {
	dc, failover := zap.String("dc", s.name), zap.Bool("failover", i > 0)
	switch {
	case lost == s.lost:
	case !lost:
		f.cfg.Log.Info("data centre is reachable", dc, failover)
	case s.outageFor > 0:
		f.cfg.Log.Warn("data centre is unreachable", dc, failover, zap.Error(f.whyDown(s)))
	default:
		f.cfg.Log.Warn("data centre is unreachable", dc, failover, zap.Error(s.whyNoQuorum()))
	}
	barred := f.failover.NeedsRepair(i)
	if barred && !s.barred {
		f.cfg.Log.Error("data centre was away for longer than the hint window: repair it, then call Session.Repaired", dc)
	}
	s.lost, s.barred = lost, barred
}

// pace is how often the ith site is probed.
func (f *Fleet) pace(i int) decide.Pace {
	active := f.sites[f.failover.Active()]
	switch {
	case f.sites[i] == active && active.troubled():
		return decide.Urgent
	case f.sites[i] != active && active.lostFor() >= int(decide.Urgent):
		return decide.Urgent // it may be needed in a moment
	case f.sites[i] == active, i < f.failover.Active() && !f.sites[i].lost:
		return decide.Steady
	default:
		return decide.Standby
	}
}
