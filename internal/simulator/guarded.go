package simulator

import (
	"context"
	"sync"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/session"
)

// guarded is a process with cqlguard's defaults and a health monitor.
type guarded struct {
	session *session.Session
	monitor *health.Monitor

	mu       sync.Mutex
	wasReady bool
	unready  string // why it first stopped being ready
}

// startGuarded opens the session lazily, as the manual advises for a process behind a balancer.
func startGuarded(_ context.Context, env environment) (process, error) {
	cfg := session.Config{Hosts: env.contacts, LocalDC: localDC, LocalRack: env.rack, Keyspace: keyspace, Lazy: true, Dialer: env.network, Logger: env.log}
	if env.world.hasPasswords() {
		cfg.Username, cfg.Password = user, password
	}
	if env.world.standby.Nodes > 0 {
		cfg.Failover.DCs = []string{standbyDC}
	}
	s, err := session.Open(context.Background(), cfg)
	if err != nil {
		return nil, err
	}
	g := &guarded{session: s}
	if g.monitor, err = health.New(s, health.Config{Logger: env.log, OnChange: g.noteVerdict}); err != nil {
		s.Close()
		return nil, err
	}
	return g, nil
}

func (g *guarded) noteVerdict(v health.Verdict) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.wasReady && !v.Ready() && g.unready == "" {
		g.unready = v.String()
	}
	g.wasReady = g.wasReady || v.Ready()
}

func (g *guarded) ready() bool { return g.monitor.Verdict().Ready() }

func (g *guarded) do(ctx context.Context, q query) error {
	if q.batch != nil {
		kind, entries := session.UnloggedBatch, make([]session.Query, len(q.batch))
		if q.logged {
			kind = session.LoggedBatch
		}
		for i, values := range q.batch {
			entries[i] = g.session.Query(q.cql, values...)
		}
		return g.session.Batch(kind, entries...).Exec(ctx)
	}
	if q.pageSize == 0 {
		return g.session.Query(q.cql, q.values...).Exec(ctx)
	}
	rows, err := g.session.Query(q.cql, q.values...).PageSize(q.pageSize).Rows(ctx)
	if err != nil {
		return err
	}
	for more := true; more; {
		more = rows.Next()
	}
	return rows.Close()
}

func (g *guarded) addAlarms(a *alarms) {
	stats := g.session.Stats()
	a.ejections += int(stats.Ejections)
	a.rebuilds += int(stats.Rebuilds)
	a.failovers += int(stats.Failovers)
	a.shed += int(stats.Shed)
	a.hedges += int(stats.Hedges)
	a.retries += int(stats.Retries)
	g.mu.Lock()
	defer g.mu.Unlock()
	reason := g.unready
	if !g.wasReady {
		reason = "never ready"
	}
	if reason != "" {
		a.unready, a.unreadyReason = a.unready+1, reason
	}
}

func (g *guarded) close() {
	g.monitor.Close()
	g.session.Close()
}
