package cluster

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
)

// A rebuild replaces the session's connections, and finds the cluster anew from
// its contact points. There is one at a time, however many calls fail, and calls
// keep the old connections until there are new ones.
type rebuild struct {
	since  time.Time
	reason string // empty for the first connection
	dc     int
	stop   context.CancelFunc
}

func (m *Manager) beginRebuildLocked(now time.Time, reason string) {
	ctx, stop := context.WithCancel(m.ctx)
	m.rebuild = &rebuild{since: now, reason: reason, dc: m.detector.Active(), stop: stop}
	if reason != "" {
		m.cfg.Log.Warn("rebuilding the session", zap.String("reason", reason))
	}
	m.tasks.Go(func() { m.bootstrapLoop(ctx) })
}

// stepRebuildLocked starts or ends a rebuild, once per tick.
func (m *Manager) stepRebuildLocked(now time.Time) {
	dc := m.activeLocked()
	if m.rebuild != nil {
		if !slices.ContainsFunc(dc.hosts, (*Host).Usable) {
			notify(m.refresh) // another datacenter may know where the nodes have gone
		}
		m.endRebuildIfOverLocked(now, dc)
		return
	}
	reason := dc.detector.StartRebuild()
	if reason == detect.NoReply {
		// These connections answer pings, so nothing else would replace them.
		for _, h := range dc.hosts {
			h.mustReplace = true
		}
	}
	if reason != "" {
		m.beginRebuildLocked(now, string(reason))
	}
}

func (m *Manager) endRebuildIfOverLocked(now time.Time, dc *datacenter) {
	r := m.rebuild
	var fresh, recovered bool
	for _, h := range dc.hosts {
		if h.Usable() {
			fresh = fresh || !h.Conn().Opened.Before(r.since.Add(-detect.Tick))
			recovered = recovered || !h.mustReplace
		}
	}
	took := zap.Duration("took", now.Sub(r.since))
	switch {
	case r.dc != m.detector.Active():
	case fresh && r.reason == "":
		m.cfg.Log.Info("connected", zap.String("dc", dc.name), zap.Int("hosts", len(dc.hosts)), took)
	case fresh:
		m.counts.Rebuilds++
		m.cfg.Log.Info("session rebuilt", zap.String("reason", r.reason), took)
		notify(m.refresh)
	case recovered:
		m.cfg.Log.Info("rebuild called off: the old connections answer again", took)
	default:
		return
	}
	r.stop()
	m.rebuild, m.bootstrapErr = nil, nil
}

// bootstrapLoop asks the contact points where the nodes are, until ctx ends. The
// reconnect loops dial the last known addresses meanwhile.
func (m *Manager) bootstrapLoop(ctx context.Context) {
	defer m.dropSpares()
	redialer := &redialer{
		tasks:  &m.tasks,
		dial:   m.dialContacts,
		failed: m.bootstrapFailed,
		wanted: func() bool { return true },
		urgent: func() bool { return true },
		paused: m.someHostAnswers,
		beforeLogin: func(ctx context.Context) bool { // the hosts, if there are any, go first
			return m.Snapshot().Active == nil || Sleep(ctx, 2*loginJitter)
		},
	}
	for first := true; ctx.Err() == nil; first = false {
		conn := redialer.run(ctx)
		if conn == nil {
			return
		}
		err := m.pollContactPoint(ctx, conn)
		// Only the winner of the race has failed, so the others get a second race before Open gives up.
		if err != nil && ctx.Err() == nil && (!first || driver.IsMisconfigured(err)) {
			m.bootstrapFailed(err)
		}
		if driver.IsMisconfigured(err) {
			Sleep(ctx, slowDialInterval)
		}
		Sleep(ctx, jitter(urgentDialInterval))
	}
}

// someHostAnswers reports whether the active datacenter is still where it was. The
// contact points would then lead only to the same nodes, under another name.
func (m *Manager) someHostAnswers() bool {
	active := m.Snapshot().Active
	return active != nil && slices.ContainsFunc(active.Hosts, func(h *Host) bool {
		return h.redialer.loggingIn() || h.Usable() && !h.wantsConn()
	})
}

// pollContactPoint rereads the topology through a contact point until that connection is
// adopted or fails. A contact point in another datacenter never is adopted,
// and is the first to learn where the local nodes have gone.
func (m *Manager) pollContactPoint(ctx context.Context, conn *driver.Conn) error {
	for {
		adopted, err := m.discover(ctx, conn, true)
		m.dropSpares()
		if adopted {
			return nil
		}
		if err != nil || !Sleep(ctx, refreshGap) {
			conn.Close()
			return err
		}
	}
}

func (m *Manager) bootstrapFailed(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bootstrapErr == nil || driver.IsMisconfigured(err) != driver.IsMisconfigured(m.bootstrapErr) {
		m.cfg.Log.Warn("cannot connect through the contact points", zap.Error(err))
	}
	m.bootstrapErr = err
	if len(m.dcs) == 0 {
		m.publishLocked()
	}
}
