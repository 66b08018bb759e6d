// Package cluster keeps a session's connections: it finds the nodes, holds one
// connection to each, and rebuilds what has died. On each tick it gives package
// detect a sample of what the connections saw, and acts on what that decides.
//
// A call chooses its host from an immutable [Snapshot], which takes no lock. One
// mutex guards all other state. A call takes it only to check or await a schema
// change, and it is never held while waiting for the network. Functions that
// need it have names that end in Locked. Log lines go through a [LogQueue], so
// the user's hooks and sinks never run under it.
//
// Its goroutines are the supervisor, which ticks; a reconnect loop for each host;
// the refresh loop, which rereads the topology; the catalog loop, which rereads
// tables after a schema change; the bootstrap loop, which runs during a rebuild; the
// log queue's writer; and short-lived dials, pings and probes. All end in Close.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gocql/gocql"
	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/address"
	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
)

// stragglerWait is how long AwaitReady waits for the rest once one host is up.
const stragglerWait = 250 * time.Millisecond

// Config is checked and complete.
type Config struct {
	Dialer       *driver.Dialer
	Contacts     []address.Contact
	ContactPort  int // for contacts that have none
	PeerPort     int // for nodes that report none
	Lookup       func(ctx context.Context, name string) ([]string, error)
	Translate    func(advertised string) string // may be nil
	ContactsOnly bool

	// AsGocql connects wherever gocql would, and uses every datacenter: see as_gocql.go.
	AsGocql bool
	Filter  gocql.HostFilter // which nodes may be hosts; may be nil

	LocalDC    string
	LocalRack  string // may be empty
	Keyspace   string // whose replicas decide whether a datacenter has a quorum
	ProbeTable string
	Timeout    time.Duration // of a call

	Settings detect.Settings
	Budget   *detect.Budget
	// Lateness is the least that calls have lately taken. It is zero unless all
	// are late and answers keep coming.
	Lateness func(now time.Time) time.Duration

	// Log is used under the lock, so it must write to LogQueue, as must the Dialer's.
	Log      *zap.Logger
	LogQueue *LogQueue
}

// Manager is safe for concurrent use.
type Manager struct {
	cfg      Config
	ctx      context.Context
	cancel   context.CancelFunc
	tasks    sync.WaitGroup
	snapshot atomic.Pointer[Snapshot]
	schema   schemaTracker
	trouble  atomic.Pointer[chan struct{}]
	metadata metadataCache
	refresh  chan struct{} // has room for one signal
	closed   chan struct{}

	mu            sync.Mutex    // guards the rest, and every datacenter and Host
	dcs           []*datacenter // by preference; empty until the first discovery
	detector      *detect.Datacenters
	topology      *topology
	probes        []*driver.Probe // the first is in use
	probesRetried bool            // their refusal has been logged
	warnedNoProbe bool            // that failover has no probe
	schemaVersion string
	rebuild       *rebuild
	bootstrapErr  error       // why the contact points last failed
	spares        []spareDial // between a race of the contact points and the discovery that follows
	draining      []*driver.Conn
	counts        Counts
	ticks         int
}

// Start begins to connect, and returns at once.
func Start(cfg Config) *Manager {
	m := &Manager{cfg: cfg, refresh: make(chan struct{}, 1), closed: make(chan struct{})}
	m.detector = detect.NewDatacenters(cfg.Settings.Failover, cfg.Timeout)
	if cfg.AsGocql {
		m.detector = detect.NewFallback(cfg.Settings.Failover, cfg.Timeout)
	}
	m.schema = newSchemaTracker(cfg.Dialer.Keyspace())
	m.renewTrouble()
	m.metadata.reading = make(chan struct{}, 1)
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.snapshot.Store(&Snapshot{changed: make(chan struct{})})

	go cfg.LogQueue.run() // not among the tasks, because it outlasts them in Close

	m.mu.Lock()
	defer m.mu.Unlock()
	m.beginRebuildLocked(time.Now(), "")
	m.tasks.Go(m.supervise)
	m.tasks.Go(m.refreshLoop)
	m.tasks.Go(m.catalogLoop)
	return m
}

// AwaitReady waits until calls can be served, or until every way to connect
// has failed once.
func (m *Manager) AwaitReady(ctx context.Context) error {
	defer m.flushLog(ctx)
	var enough <-chan time.Time
	for {
		snapshot := m.Snapshot()
		some, settled, err := m.progress()
		switch {
		case some && settled:
			return nil
		case some && enough == nil:
			enough = time.After(stragglerWait)
		case err != nil:
			return err
		}
		select {
		case <-snapshot.Changed():
		case <-enough:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// flushLog lets a program that exits soon after Open see what went wrong on the way.
func (m *Manager) flushLog(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, flushAtOpen)
	defer cancel()
	m.cfg.LogQueue.flush(ctx)
}

// progress reports whether some host is connected, and whether every local one
// has been dialled once. err is set once nothing is left to try.
func (m *Manager) progress() (some, settled bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.dcs) == 0 {
		return false, false, m.bootstrapErr
	}
	settled = true
	trying := false
	for i, dc := range m.dcs {
		for _, h := range dc.hosts {
			if m.cfg.AsGocql && dc != m.activeLocked() && h.Conn().Alive() {
				// A program may give its first call less time than the fallback takes.
				trying = trying || h.Usable()
				continue
			}
			some = some || h.Conn().Alive()
			if !h.Conn().Alive() && h.dialErr == nil {
				trying, settled = true, settled && i > 0
			}
		}
	}
	if some || trying {
		return some, settled, nil
	}
	return false, true, m.whyDownLocked(m.dcs[0])
}

// activeLocked is the datacenter that calls go to. There is none before the first discovery.
func (m *Manager) activeLocked() *datacenter { return m.dcs[m.detector.Active()] }

func (m *Manager) whyUnreachableLocked(dc *datacenter) error {
	if dc.detector.InOutage() {
		return m.whyDownLocked(dc)
	}
	return dc.whyNoQuorumLocked()
}

// whyDownLocked explains a datacenter with no usable host.
func (m *Manager) whyDownLocked(dc *datacenter) error {
	const shown = 3
	var errs []error
	neverConnected := true
	for _, h := range dc.hosts {
		neverConnected = neverConnected && h.Conn() == nil
		if h.dialErr != nil && len(errs) < shown {
			errs = append(errs, h.dialErr)
		}
	}
	err := joinErrors(errs)
	switch {
	case err == nil:
		return fmt.Errorf("no node of datacenter %s answers", dc.name)
	case neverConnected && dc == m.dcs[0] && !m.cfg.ContactsOnly && !driver.IsMisconfigured(err):
		return fmt.Errorf("no node of datacenter %s can be reached at the address it advertises (%w): "+
			"behind NAT or forwarded ports, set Config.Translate or Config.ContactsOnly", dc.name, err)
	default:
		return fmt.Errorf("no node of datacenter %s can be reached: %w", dc.name, err)
	}
}

// joinErrors is errors.Join on one line. A mistake in the configuration is told
// once, though every node reports it.
func joinErrors(errs []error) (joined error) {
	for _, err := range errs {
		cause := errors.Unwrap(err) // without the node's address
		if joined != nil && driver.IsMisconfigured(cause) && strings.Contains(joined.Error(), cause.Error()) {
			continue
		}
		if joined != nil {
			err = fmt.Errorf("%w; %w", joined, err)
		}
		joined = err
	}
	return joined
}

// Repaired allows the use of a datacenter that was away for longer than the hint window.
func (m *Manager) Repaired(name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, dc := range m.dcs {
		if dc.name == name {
			m.detector.Repaired(time.Now(), i)
			dc.logged.NeedsRepair = false
			m.publishLocked()
			return nil
		}
	}
	return m.Snapshot().UnknownDC(name)
}

// Closed is closed when Close has finished.
func (m *Manager) Closed() <-chan struct{} { return m.closed }

// Close fails the attempts in flight, and waits for every goroutine, except one
// that the user's logger will not let go: see [LogQueue.close]. Call it once.
func (m *Manager) Close() {
	defer close(m.closed)
	m.cancel()
	m.tasks.Wait()
	m.metadata.reading <- struct{}{} // waits for a read, and lets no other begin

	m.mu.Lock()
	for _, dc := range m.dcs {
		for _, h := range dc.hosts {
			m.drainLocked(h.Conn())
		}
	}
	conns := m.draining
	m.draining = nil
	m.mu.Unlock()
	for _, conn := range conns {
		conn.Close()
	}
	m.cfg.LogQueue.close()
}

// drainLocked lets conn finish its attempts. Their deadlines bound how long that takes.
func (m *Manager) drainLocked(conn *driver.Conn) {
	if conn != nil {
		conn.Drain()
		m.draining = append(m.draining, conn)
	}
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// ErrNotConnected stands until the first discovery has succeeded or failed.
var ErrNotConnected = errors.New("the session has not connected yet")
