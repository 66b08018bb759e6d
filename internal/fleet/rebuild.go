package fleet

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/decide"
	"github.com/cqlguard/cqlguard/internal/driver"
)

// rebuildAfter is how many ticks every host must be silent before a rebuild.
const rebuildAfter = 12

// A rebuild replaces the session's connections, and finds the cluster anew from
// its contact points. There is one at a time, however many calls fail, and calls
// keep the old connections until there are new ones.
type rebuild struct {
	since  time.Time
	reason string // empty for the first connection
	dc     int
	stop   context.CancelFunc
}

func (f *Fleet) beginRebuild(now time.Time, reason string) {
	ctx, stop := context.WithCancel(f.ctx)
	f.rebuild = &rebuild{since: now, reason: reason, dc: f.failover.Active(), stop: stop}
	if reason != "" {
		f.cfg.Log.Warn("rebuilding the session", zap.String("reason", reason))
	}
	f.tasks.Go(func() { f.bootstrapLoop(ctx) })
}

// reviewRebuild starts or ends a rebuild, once per tick.
func (f *Fleet) reviewRebuild(now time.Time) {
	s := f.dcs[f.failover.Active()]
	if f.rebuild != nil {
		f.endRebuildIfOver(now, s)
		return
	}
	connected := slices.ContainsFunc(s.hosts, func(h *Host) bool { return h.Conn().Alive() })
	switch {
	case !connected:
		f.beginRebuild(now, "no host available: every connection is closed")
	case s.outageFor >= rebuildAfter:
		f.beginRebuild(now, "no host available: every host is silent")
	case s.noReplyTicks >= 2*decide.Ticks(f.cfg.Timeout) && !s.rebuiltForNoReply && slices.ContainsFunc(s.hosts, (*Host).hasOrphans):
		// Twice the timeout, so that a slow cluster gets to answer late.
		s.rebuiltForNoReply = true
		for _, h := range s.hosts {
			h.mustReplace = true
		}
		f.beginRebuild(now, "operations time out: hosts answer pings, but no statement")
	}
}

func (h *Host) hasOrphans() bool { return h.Conn().Alive() && h.Conn().Orphans() > 0 }

func (f *Fleet) endRebuildIfOver(now time.Time, s *datacenter) {
	r := f.rebuild
	var fresh, recovered bool
	for _, h := range s.hosts {
		if h.Usable() {
			fresh = fresh || !h.Conn().Opened.Before(r.since.Add(-decide.Tick))
			recovered = recovered || !h.mustReplace
		}
	}
	took := zap.Duration("took", now.Sub(r.since))
	switch {
	case r.dc != f.failover.Active():
	case fresh && r.reason == "":
		f.cfg.Log.Info("connected", zap.String("dc", s.name), zap.Int("hosts", len(s.hosts)), took)
	case fresh:
		f.counts.Rebuilds++
		f.cfg.Log.Info("session rebuilt", zap.String("reason", r.reason), took)
		notify(f.refresh)
	case recovered:
		f.cfg.Log.Info("rebuild called off: the old connections answer again", took)
	default:
		return
	}
	r.stop()
	f.rebuild, f.bootstrapErr = nil, nil
}

// bootstrapLoop asks the contact points where the nodes are, until ctx ends. The keepers
// dial the last known addresses meanwhile.
func (f *Fleet) bootstrapLoop(ctx context.Context) {
	redialer := redialer{
		dial:   f.dialContacts,
		failed: f.bootstrapFailed,
		wanted: func() bool { return true },
		urgent: func() bool { return true },
	}
	for ctx.Err() == nil {
		conn := redialer.run(ctx)
		if conn == nil {
			return
		}
		err := f.pollContactPoint(ctx, conn)
		if err != nil && ctx.Err() == nil {
			f.bootstrapFailed(err)
		}
		if driver.IsMisconfigured(err) {
			sleep(ctx, slowDialInterval)
		}
		sleep(ctx, jitter(urgentDialInterval))
	}
}

// pollContactPoint rereads the topology through a contact point until that connection is
// adopted or fails. A contact point in another datacenter never is adopted,
// and is the first to learn where the local nodes have gone.
func (f *Fleet) pollContactPoint(ctx context.Context, conn *driver.Conn) error {
	for {
		adopted, err := f.discover(ctx, conn, true)
		if adopted {
			return nil
		}
		if err != nil || !sleep(ctx, refreshGap) {
			conn.Close()
			return err
		}
	}
}

func (f *Fleet) bootstrapFailed(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.bootstrapErr == nil || driver.IsMisconfigured(err) != driver.IsMisconfigured(f.bootstrapErr) {
		f.cfg.Log.Warn("cannot connect through the contact points", zap.Error(err))
	}
	f.bootstrapErr = err
	if len(f.dcs) == 0 {
		f.publish()
	}
}
