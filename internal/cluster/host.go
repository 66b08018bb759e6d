package cluster

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
)

// shortLife is how long a connection must last not to count as a failed dial.
const shortLife = 250 * time.Millisecond

// Host is one address of the cluster. What is known of its health outlives its connections.
type Host struct {
	Addr string

	detector            *detect.HostDetector
	conn                atomic.Pointer[driver.Conn]
	needsReconnect      atomic.Bool   // conn works, or may, but should be replaced
	handshakeProgressed atomic.Bool   // a handshake has advanced since the last tick
	redial              chan struct{} // has room for one signal
	stop                context.CancelFunc

	// Guarded by Manager.mu.
	dialErr     error // why the last dial failed; nil since one succeeded
	mustReplace bool  // conn is to be replaced whatever it does next
	connSuspect bool  // conn has been silent, and may have lost requests
	ejected     bool  // as of the last tick
	pings       int   // under way
	roundTrip   time.Duration
	schema      string
}

// Conn is the host's connection: nil before the first, and perhaps broken.
func (h *Host) Conn() *driver.Conn { return h.conn.Load() }

// Rank implements detect.Candidate.
func (h *Host) Rank(turn uint64) detect.Rank {
	if !h.Conn().Alive() {
		return detect.Unreachable
	}
	return h.detector.Rank(turn)
}

// Unanswered implements detect.Candidate, for a host that has been connected.
// An abandoned request counts double, so that a host which loses replies does
// not tie with one that is merely busy.
func (h *Host) Unanswered() int {
	conn := h.Conn()
	return conn.Running() + 2*conn.Orphans()
}

// Usable reports whether the host can be expected to answer.
func (h *Host) Usable() bool { return h.Rank(0) < detect.Silent }

// addHostLocked starts a reconnect loop. conn is a connection to the host, or nil.
func (m *Manager) addHostLocked(dc *datacenter, addr string, conn *driver.Conn) *Host {
	ctx, stop := context.WithCancel(m.ctx)
	h := &Host{Addr: addr, detector: detect.NewHostDetector(m.cfg.Settings.Breaker), redial: make(chan struct{}, 1), stop: stop}
	if conn != nil {
		m.adoptLocked(h, conn)
	}
	m.tasks.Go(func() { m.reconnectLoop(ctx, dc, h) })
	return h
}

// reconnectLoop holds a working connection to h until ctx ends. A replacement is up
// before the old connection is let go.
func (m *Manager) reconnectLoop(ctx context.Context, dc *datacenter, h *Host) {
	redialer := redialer{
		dial: func(ctx context.Context, onProgress func()) (*driver.Conn, error) {
			return m.dialHost(ctx, dc, h, onProgress)
		},
		failed: func(err error) { m.dialFailed(dc, h, err) },
		wanted: func() bool { return !h.Conn().Alive() || h.needsReconnect.Load() },
		urgent: func() bool { return dc.urgent.Load() },
	}
	for ctx.Err() == nil {
		if !redialer.wanted() {
			select {
			case <-h.Conn().Broken():
			case <-h.redial:
			case <-ctx.Done():
			}
			continue
		}
		if old := h.Conn(); old != nil && !sleep(ctx, shortLife-time.Since(old.Opened)) {
			return
		}
		if conn := redialer.run(ctx); conn != nil {
			m.mu.Lock()
			if ctx.Err() == nil {
				m.adoptLocked(h, conn)
				m.publishLocked()
			} else {
				m.drainLocked(conn)
			}
			m.mu.Unlock()
		}
	}
}

// dialHost also checks who answers, because addresses are reused.
func (m *Manager) dialHost(ctx context.Context, dc *datacenter, h *Host, onProgress func()) (*driver.Conn, error) {
	conn, err := m.dialNode(ctx, driver.Target{Addr: h.Addr}, func() {
		h.handshakeProgressed.Store(true)
		onProgress()
	})
	if err == nil && conn.Local.DC != dc.name {
		conn.Close()
		return nil, driver.Misconfigured(fmt.Errorf("%s is in datacenter %q, not %q", h.Addr, conn.Local.DC, dc.name))
	}
	return conn, err
}

func (m *Manager) dialFailed(dc *datacenter, h *Host, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	first := h.dialErr == nil || driver.IsMisconfigured(err) != driver.IsMisconfigured(h.dialErr)
	h.dialErr = err
	if first {
		m.cfg.Log.Warn("cannot connect to host", zap.String("host", h.Addr), zap.String("dc", dc.name), zap.Error(err))
		m.publishLocked()
	}
}

func (m *Manager) adoptLocked(h *Host, conn *driver.Conn) {
	h.detector.Reconnected()
	m.drainLocked(h.conn.Swap(conn))
	h.dialErr, h.mustReplace, h.connSuspect, h.roundTrip = nil, false, false, 0
	h.needsReconnect.Store(false)
	notify(h.redial) // the reconnect loop may be watching the old connection
	m.recordSchemaLocked(h, conn.Local.Schema)
}

// checkConnLocked decides whether an open connection should be replaced.
func (h *Host) checkConnLocked(roundTrip time.Duration, checkOrphans bool) {
	conn := h.Conn()
	if !conn.Alive() {
		return
	}
	// A pause ends with every request answered. A black hole does not, and
	// the requests it swallowed would count against the host for ever.
	h.connSuspect = h.detector.WantsRedial(roundTrip) || h.connSuspect && conn.Orphans() > 0
	h.mustReplace = h.mustReplace || checkOrphans && conn.HasStaleOrphans()
	if stale := h.mustReplace || h.connSuspect; h.needsReconnect.Swap(stale) != stale {
		notify(h.redial)
	}
}
