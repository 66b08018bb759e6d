package health

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/session"
)

// staleAfter is the age at which a ready verdict is no longer trusted. By then the
// siblings also count this process as frozen.
const staleAfter = 2 * time.Duration(frozenTicks) * tick

// Monitor keeps a verdict on one session, and on the siblings in its group. It is
// safe for concurrent use.
type Monitor struct {
	cfg      Config
	session  *session.Session
	recorder *recorder
	snapshot atomic.Pointer[snapshot]

	ctx  context.Context // ends with Close
	stop context.CancelFunc
	done chan struct{}

	// These belong to the monitor's goroutine.
	group         *group // nil if the process stands alone
	notified      Verdict
	warnedNoProbe bool // whether the lack of a table to probe has been logged

	// mu guards the fields below. It is never held for I/O, or while the user's code runs:
	// the logger, OnChange, or the Error method of an error from the session.
	mu        sync.Mutex
	evaluator *evaluator
	stats     session.Stats // written only by the monitor's goroutine, which may read it without mu
	siblings  []member
	groupErr  error
	events    events
}

// snapshot is the immutable state that the handlers read without a lock.
type snapshot struct {
	verdict Verdict
	restart string // why a restart would help, if it would
	at      time.Time
	final   bool // the monitor is closed
}

// New starts to watch s. The verdict is [Starting] until s has reached a quorum,
// which for an open session takes a quarter of a second.
func New(s *session.Session, cfg Config) (*Monitor, error) {
	if s == nil {
		return nil, errors.New("health: the session is nil: pass the one from session.Open")
	}
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("health: %w", err)
	}
	m := &Monitor{cfg: cfg, session: s, recorder: newRecorder(), done: make(chan struct{})}
	m.evaluator = newEvaluator(&m.cfg)
	if cfg.Group != "" {
		if m.group, err = joinGroup(cfg.Group, m.evaluator.status()); err != nil {
			return nil, fmt.Errorf("health: Config.Group is %q: name a local directory that this process can write to: %w", cfg.Group, err)
		}
	}
	m.ctx, m.stop = context.WithCancel(context.Background())
	m.evaluate()
	go m.run(s.Observe(m.recorder.record))
	return m, nil
}

// Verdict is the present answer for this process and its group.
func (m *Monitor) Verdict() Verdict {
	snap := m.snapshot.Load()
	if !snap.final && snap.verdict.Ready() && time.Since(snap.at) > staleAfter {
		return Verdict{Unhealthy, reasonFrozen}
	}
	return snap.verdict
}

// Check returns nil if the verdict is ready, and otherwise an error that gives the
// reason. It runs no query and never waits.
func (m *Monitor) Check(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if v := m.Verdict(); !v.Ready() {
		return errors.New("health: " + v.String())
	}
	return nil
}

// Drain begins a graceful shutdown, and cannot be undone. Keep serving until the
// balancer has noticed. While a sibling is ready, the group stays ready for
// [Config.Grace], so that recycling one process does not take the server out.
func (m *Monitor) Drain() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.evaluator.drain()
	m.updateVerdictLocked()
}

// Close leaves the group and stops the monitor and its agents. The verdict is
// [Draining] from then on, and the session stays open. It may be called again.
func (m *Monitor) Close() {
	m.stop()
	<-m.done
}

func (m *Monitor) run(stopObserving func()) {
	defer close(m.done)
	for {
		m.notify()
		// A time.Ticker would fire twice in quick succession after a pause.
		select {
		case <-time.After(tick):
			m.evaluate()
		case <-m.ctx.Done():
			stopObserving()
			m.shutDown()
			m.notify()
			return
		}
	}
}

// evaluate runs one tick: it reads the session, exchanges status with the group, and
// updates the verdict.
func (m *Monitor) evaluate() {
	stats := m.session.Stats()
	dc := activeDC(&stats)
	keyspace, _, _ := strings.Cut(dc.ProbeTable, ".")
	m.recorder.scope.Store(&scope{dc.Name, keyspace})
	if dc.Name != "" && dc.ProbeTable == "" && !m.warnedNoProbe {
		m.warnedNoProbe = true
		m.cfg.Logger.Warn("there is no table to probe, so an idle process cannot see a loss of quorum: set the session's Config.Keyspace or Config.ProbeTable")
	}

	self := m.step(stats)

	var siblings []member
	var groupErr error
	if m.group != nil {
		publishErr := m.group.publish(self)
		siblings, groupErr = m.group.siblings()
		groupErr = errors.Join(publishErr, groupErr)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	m.siblings, m.groupErr = siblings, groupErr
	m.updateVerdictLocked()
}

// step feeds the session's state and calls to the evaluator, and returns this process's status.
func (m *Monitor) step(stats session.Stats) memberStatus {
	changes := sessionChanges(&m.stats, &stats)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.evaluator.step(&stats, m.recorder.drain())
	m.evaluator.compare(m.siblings)
	for _, change := range changes {
		m.events.add(change)
	}
	m.stats = stats
	return m.evaluator.status()
}

func (m *Monitor) shutDown() {
	if m.group != nil {
		m.group.leave()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.siblings = nil
	m.evaluator.drain()
	m.updateVerdictLocked()
}

// updateVerdictLocked publishes a new snapshot.
func (m *Monitor) updateVerdictLocked() {
	next := &snapshot{
		verdict: combine(m.evaluator.status(), m.siblings, m.cfg.StayInRotation), restart: m.evaluator.whyRestart(),
		at: time.Now(), final: m.ctx.Err() != nil,
	}
	if m.groupErr != nil && next.verdict.State == Healthy {
		next.verdict = Verdict{Degraded, reasonGroup}
	}
	if last := m.snapshot.Swap(next); last == nil || last.verdict != next.verdict {
		m.events.add("now " + next.verdict.String())
	}
}

// notify reports a changed verdict to the logger and to OnChange. Both are user code, so
// m.mu must not be held.
func (m *Monitor) notify() {
	v := m.snapshot.Load().verdict
	if v == m.notified {
		return
	}
	m.notified = v
	level := zap.InfoLevel
	if v.State == Degraded || v.State == Unhealthy {
		level = zap.WarnLevel
	}
	fields := []zap.Field{zap.String("state", string(v.State)), zap.String("reason", v.Reason)}
	if statement := m.report().FailingStatement(); statement != "" && level == zap.WarnLevel {
		fields = append(fields, zap.String("statement", statement))
	}
	m.cfg.Logger.Log(level, "health changed", fields...)
	if m.cfg.OnChange != nil {
		m.cfg.OnChange(v)
	}
}
