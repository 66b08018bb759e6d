package cluster

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gocql/gocql"
	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
)

const (
	// shortLife is how long a connection must last not to count as a failed dial.
	shortLife = 250 * time.Millisecond
	// lastChance is how long a silent connection gets to answer too, once its node has
	// answered on a new socket. After a pause of the node it does, which saves a login.
	lastChance = 3 * detect.Tick
	// firstLoginLead is how far the first login after an outage goes ahead of the others.
	firstLoginLead = 250 * time.Millisecond
	// loginJitter keeps sessions from all giving that lead to the nearest node.
	loginJitter = 25 * time.Millisecond
	// falseAlarmMemory is how long a needless login puts off the next.
	falseAlarmMemory = 30 * time.Second
)

// Host is one address of the cluster. What is known of its health outlives its connections.
type Host struct {
	Addr string

	detector            *detect.HostDetector
	conn                atomic.Pointer[driver.Conn]
	info                atomic.Pointer[gocql.HostInfo]
	needsReconnect      atomic.Bool   // conn works, or may, but should be replaced
	handshakeProgressed atomic.Bool   // a handshake has advanced since the last tick
	caughtUp            atomic.Bool   // conn was suspect, and has since answered every request
	redial              chan struct{} // has room for one signal
	redialer            *redialer
	spare               atomic.Pointer[dialAttempt] // stands in for the first dial
	stop                context.CancelFunc

	// Guarded by Manager.mu.
	dialErr     error // why the last dial failed; nil since one succeeded
	mustReplace bool  // conn is to be replaced whatever it does next
	connSuspect bool  // conn has been silent, and may have lost requests
	ejected     bool  // as of the last tick
	roundTrip   time.Duration
	queue       queueGauge
	schema      string
	connAtTick  *driver.Conn
}

// Conn is the host's connection: nil before the first, and perhaps broken.
func (h *Host) Conn() *driver.Conn { return h.conn.Load() }

// Rank implements detect.Candidate.
func (h *Host) Rank(turn uint64) detect.Rank { return h.withConn(h.detector.Rank(turn)) }

// RankFor is Rank for a call of the given kind.
func (h *Host) RankFor(kind detect.Kind, turn uint64) detect.Rank {
	return h.withConn(h.detector.RankFor(kind, turn))
}

// withConn worsens the detector's rank by the present state of the connection.
func (h *Host) withConn(rank detect.Rank) detect.Rank {
	conn := h.Conn()
	if !conn.Alive() {
		return detect.Unreachable
	}
	if conn.Busy() {
		return max(rank, detect.Busy)
	}
	return rank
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
func (m *Manager) addHostLocked(dc *datacenter, n node, conn *driver.Conn) *Host {
	ctx, stop := context.WithCancel(m.ctx)
	h := &Host{Addr: n.addr, detector: detect.NewHostDetector(m.cfg.Settings.Breaker), redial: make(chan struct{}, 1), stop: stop}
	h.info.Store(n.info)
	if conn != nil {
		m.adoptLocked(h, conn)
	} else {
		h.spare.Store(m.takeSpareLocked(n.addr))
	}
	h.redialer = &redialer{
		tasks: &m.tasks,
		dial: func(ctx context.Context, supervisor driver.Supervisor) (*driver.Conn, error) {
			return m.dialHost(ctx, dc, h, supervisor)
		},
		failed:     func(err error) { m.dialFailed(dc, h, err) },
		wanted:     h.wantsConn,
		urgent:     dc.urgent.Load,
		progressed: func() { h.handshakeProgressed.Store(true) },
		beforeLogin: func(ctx context.Context) bool {
			m.awaitLoginTurn(ctx, dc)
			return h.stillWantsConn(ctx, lastChance)
		},
	}
	m.tasks.Go(func() { m.reconnectLoop(ctx, h) })
	return h
}

func (h *Host) wantsConn() bool { return !h.Conn().Alive() || h.needsReconnect.Load() }

// stillWantsConn gives an open connection the time to answer after all.
func (h *Host) stillWantsConn(ctx context.Context, wait time.Duration) bool {
	if conn := h.Conn(); conn.Alive() {
		select {
		case <-time.After(wait):
		case <-conn.Broken():
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil && h.wantsConn()
}

// awaitLoginTurn lets one login go first while dc has no usable host. A session needs only
// one to serve, so when many reconnect together, no node has to let all of them in first.
func (m *Manager) awaitLoginTurn(ctx context.Context, dc *datacenter) {
	Sleep(ctx, rand.N(loginJitter))
	for ctx.Err() == nil {
		m.mu.Lock()
		changed, wait := m.Snapshot().Changed(), firstLoginLead-time.Since(dc.firstLoginAt)
		serving := slices.ContainsFunc(dc.hosts, (*Host).Usable)
		if !serving && wait <= 0 {
			dc.firstLoginAt = time.Now()
		}
		m.mu.Unlock()
		if serving || wait <= 0 {
			return
		}
		select {
		case <-changed:
		case <-time.After(wait):
			return
		case <-ctx.Done():
		}
	}
}

// reconnectLoop holds a working connection to h until ctx ends. A replacement is up
// before the old connection is let go.
//
// A busy node is silent at times, and a login adds to its load. So each login that
// proves needless makes the next replacement wait longer.
func (m *Manager) reconnectLoop(ctx context.Context, h *Host) {
	defer func() {
		if spare := h.spare.Swap(nil); spare != nil {
			spare.abandon()
		}
	}()
	var (
		patience   time.Duration
		falseAlarm time.Time
	)
	for ctx.Err() == nil {
		if !h.wantsConn() {
			select {
			case <-h.Conn().Broken():
			case <-h.redial:
			case <-ctx.Done():
			}
			continue
		}
		if old := h.Conn(); old != nil && !Sleep(ctx, shortLife-time.Since(old.Opened)) {
			return
		}
		if time.Since(falseAlarm) > falseAlarmMemory {
			patience = 0
		}
		if patience > 0 && !h.stillWantsConn(ctx, jitter(patience)) {
			continue
		}
		h.caughtUp.Store(false)
		logins := h.redialer.logins.Load()
		if conn := h.redialer.run(ctx); conn != nil {
			m.offer(ctx, h, conn)
		}
		if h.caughtUp.Load() && h.redialer.logins.Load() > logins {
			patience, falseAlarm = min(max(2*patience, stalledAfter), slowDialInterval), time.Now()
		}
	}
}

// offer gives h a new connection, if it still wants one.
func (m *Manager) offer(ctx context.Context, h *Host, conn *driver.Conn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() != nil || !h.wantsConn() {
		h.dialErr = nil
		m.drainLocked(conn)
		return
	}
	m.adoptLocked(h, conn)
	m.publishLocked()
}

// wrongDCError says that a host's address now leads to another datacenter.
type wrongDCError struct{ addr, found, wanted string }

func (e wrongDCError) Error() string {
	return fmt.Sprintf("%s is in datacenter %q, not %q", e.addr, e.found, e.wanted)
}

// dialHost also checks who answers, because addresses are reused.
func (m *Manager) dialHost(ctx context.Context, dc *datacenter, h *Host, supervisor driver.Supervisor) (conn *driver.Conn, err error) {
	if spare := h.spare.Swap(nil); spare != nil {
		conn, err = spare.takeOver(ctx, supervisor)
	} else {
		conn, err = m.cfg.Dialer.Dial(ctx, driver.Target{Addr: h.Addr, Info: h.Info()}, supervisor)
	}
	if conn, err = m.sameCluster(conn, err); err == nil && conn.Local.DC != dc.name && !m.poolsContacts() {
		conn.Close()
		return nil, driver.Misconfigured(wrongDCError{h.Addr, conn.Local.DC, dc.name})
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
	if m.cfg.ContactsOnly { // the topology then knows only its address
		h.info.Store(conn.Info())
	}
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
		if !stale {
			h.caughtUp.Store(true)
		}
		notify(h.redial)
	}
}

// Info describes the host as gocql would. It is never nil, and is replaced when the node changes.
func (h *Host) Info() *gocql.HostInfo { return h.info.Load() }
