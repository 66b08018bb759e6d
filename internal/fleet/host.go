package fleet

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/decide"
	"github.com/cqlguard/cqlguard/internal/driver"
)

// shortLife is how long a connection must last not to count as a failed dial.
const shortLife = 250 * time.Millisecond

// Host is one address of the cluster. Its standing outlives its connections.
type Host struct {
	Addr string

	judge   *decide.Host
	conn    atomic.Pointer[driver.Conn]
	stale   atomic.Bool   // conn works, or may, but should be replaced
	greeted atomic.Bool   // a handshake has advanced since the last tick
	redial  chan struct{} // has room for one signal
	stop    context.CancelFunc

	// Guarded by Fleet.mu.
	dialErr   error // why the last dial failed; nil since one succeeded
	worn      bool  // conn is to be replaced whatever it does next
	doubted   bool  // conn has been silent, and may have lost requests
	ejected   bool  // as of the last tick
	pings     int   // under way
	roundTrip time.Duration
	schema    string
}

// Conn is the host's connection: nil before the first, and perhaps broken.
func (h *Host) Conn() *driver.Conn { return h.conn.Load() }

// Rank implements decide.Candidate.
func (h *Host) Rank(turn uint64) decide.Rank {
	if !h.Conn().Alive() {
		return decide.Unreachable
	}
	return h.judge.Rank(turn)
}

// Unanswered implements decide.Candidate, for a host that has been connected.
// An abandoned request counts double, so that a host which loses replies does
// not tie with one that is merely busy.
func (h *Host) Unanswered() int {
	conn := h.Conn()
	return conn.Running() + 2*conn.Orphans()
}

// Usable reports whether the host can be expected to answer.
func (h *Host) Usable() bool { return h.Rank(0) < decide.Silent }

// addHost starts a keeper. conn is a connection to the host, or nil.
func (f *Fleet) addHost(s *site, addr string, conn *driver.Conn) *Host {
	ctx, stop := context.WithCancel(f.ctx)
	h := &Host{Addr: addr, judge: decide.NewHost(f.cfg.Settings.Breaker), redial: make(chan struct{}, 1), stop: stop}
	if conn != nil {
		f.adopt(h, conn)
	}
	f.tasks.Go(func() { f.keep(ctx, s, h) })
	return h
}

// keep holds a working connection to h until ctx ends. A replacement is up
// before the old connection is let go.
func (f *Fleet) keep(ctx context.Context, s *site, h *Host) {
	redialer := redialer{
		dial:   func(ctx context.Context, heard func()) (*driver.Conn, error) { return f.dialHost(ctx, s, h, heard) },
		failed: func(err error) { f.dialFailed(s, h, err) },
		wanted: func() bool { return !h.Conn().Alive() || h.stale.Load() },
		urgent: func() bool { return s.urgent.Load() },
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
			f.mu.Lock()
			if ctx.Err() == nil {
				f.adopt(h, conn)
				f.publish()
			} else {
				f.retire(conn)
			}
			f.mu.Unlock()
		}
	}
}

// dialHost also checks who answers, because addresses are reused.
func (f *Fleet) dialHost(ctx context.Context, s *site, h *Host, heard func()) (*driver.Conn, error) {
	conn, err := f.dialMember(ctx, driver.Target{Addr: h.Addr}, func() {
		h.greeted.Store(true)
		heard()
	})
	if err == nil && conn.Local.DC != s.name {
		conn.Close()
		return nil, driver.Misconfigured(fmt.Errorf("%s is in data centre %q, not %q", h.Addr, conn.Local.DC, s.name))
	}
	return conn, err
}

func (f *Fleet) dialFailed(s *site, h *Host, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	first := h.dialErr == nil || driver.IsMisconfigured(err) != driver.IsMisconfigured(h.dialErr)
	h.dialErr = err
	if first {
		f.cfg.Log.Warn("cannot connect to host", zap.String("host", h.Addr), zap.String("dc", s.name), zap.Error(err))
		f.publish()
	}
}

func (f *Fleet) adopt(h *Host, conn *driver.Conn) {
	h.judge.Reconnected()
	f.retire(h.conn.Swap(conn))
	h.dialErr, h.worn, h.doubted, h.roundTrip = nil, false, false, 0
	h.stale.Store(false)
	nudge(h.redial) // the keeper may be watching the old connection
	f.noteSchema(h, conn.Local.Schema)
}

// reviewConn decides whether the keeper should replace a connection that is open.
func (h *Host) reviewConn(roundTrip time.Duration, sweep bool) {
	conn := h.Conn()
	if !conn.Alive() {
		return
	}
	// A pause ends with every request answered. A black hole does not, and
	// the requests it swallowed would count against the host for ever.
	h.doubted = h.judge.WantsRedial(roundTrip) || h.doubted && conn.Orphans() > 0
	h.worn = h.worn || sweep && conn.Sweep()
	if stale := h.worn || h.doubted; h.stale.Swap(stale) != stale {
		nudge(h.redial)
	}
}
