package cluster

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cqlguard/cqlguard/internal/driver"
)

const (
	definitionsTimeout = 4 * time.Second

	// Values that do not fit cause at most maxRechecks pings in a recheckPeriod, and
	// maxRechecksAlike for any one mistake, so that it leaves pings for the others.
	recheckPeriod    = time.Second
	maxRechecks      = 8
	maxRechecksAlike = 2
)

// schemaTracker keeps the catalog up to date.
type schemaTracker struct {
	catalog   *driver.Catalog
	wantsRead chan struct{} // has room for one signal

	ownChanges atomic.Uint64 // schema statements that this session has run

	// reading is held by whoever updates the catalog, so that an older read never
	// replaces a newer one. It also guards rechecks.
	reading  chan struct{}
	rechecks recheckBudget
}

func newSchemaTracker(keyspace string) schemaTracker {
	wantsRead := make(chan struct{}, 1)
	return schemaTracker{catalog: driver.NewCatalog(keyspace, wantsRead), wantsRead: wantsRead, reading: make(chan struct{}, 1)}
}

// exclusively runs read in its turn, unless ctx ends first.
func (t *schemaTracker) exclusively(ctx context.Context, read func()) {
	select {
	case t.reading <- struct{}{}:
		defer func() { <-t.reading }()
		read()
	case <-ctx.Done():
	}
}

type recheckBudget struct {
	since    time.Time
	mistakes []string // one for each ping in this period
}

func (b *recheckBudget) take(now time.Time, mistake string) bool {
	if now.Sub(b.since) >= recheckPeriod {
		b.since, b.mistakes = now, nil
	}
	alike := 0
	for _, earlier := range b.mistakes {
		if earlier == mistake {
			alike++
		}
	}
	if alike == maxRechecksAlike || len(b.mistakes) == maxRechecks {
		return false
	}
	b.mistakes = append(b.mistakes, mistake)
	return true
}

// Catalog is what requests are prepared by.
func (m *Manager) Catalog() *driver.Catalog { return m.schema.catalog }

// catalogLoop reads the tables that statements use, at first and after each schema
// change. After a failure, the next routine ping asks for another try.
func (m *Manager) catalogLoop() {
	for {
		select {
		case <-m.schema.wantsRead:
		case <-m.ctx.Done():
			return
		}
		m.schema.exclusively(m.ctx, func() {
			m.mu.Lock()
			version := m.schemaVersion
			h := m.hostWithSchemaLocked(version)
			m.mu.Unlock()
			if h != nil && len(m.Catalog().Unread(version)) > 0 {
				m.updateCatalog(m.ctx, h)
			}
		})
	}
}

// updateCatalog asks h for its schema version, and then for the tables that may have
// changed. The caller holds schemaTracker.reading.
func (m *Manager) updateCatalog(ctx context.Context, h *Host) {
	if version, err := ping(ctx, h); err == nil {
		m.noteVersion(h, version)
		m.readDefinitions(ctx, h, version)
	}
}

// readDefinitions reads from h, which has the given version, unless that is an old one.
func (m *Manager) readDefinitions(ctx context.Context, h *Host, version string) {
	m.mu.Lock()
	latest, behind := version == m.schemaVersion, m.hostsBehindLocked()
	m.mu.Unlock()
	if !latest {
		return
	}
	for _, keyspace := range m.Catalog().Unread(version) {
		ctx, cancel := context.WithTimeout(ctx, definitionsTimeout)
		tables, err := h.Conn().ReadDefinitions(ctx, keyspace)
		cancel()
		if err != nil {
			return
		}
		m.Catalog().Update(keyspace, version, tables, behind)
	}
}

// RecheckSchema is for a request whose values did not fit the types that h prepared,
// and which cannot wait for the next routine ping to learn of another client's
// change. It reports whether r will now be prepared anew.
//
// Calls take turns, so those that meet one change together share one check.
func (m *Manager) RecheckSchema(ctx context.Context, h *Host, r *driver.Request, bindErr error) (revised bool) {
	if r.Revise() {
		return true
	}
	m.schema.exclusively(ctx, func() {
		if revised = r.Revise(); revised || !m.schema.rechecks.take(time.Now(), bindErr.Error()) {
			return
		}
		m.updateCatalog(ctx, h)
		if revised = r.Revise(); !revised && m.Catalog().MayHaveLagged(r) {
			m.Catalog().CaughtUp(r, m.askHostsBehind(ctx))
			revised = r.Revise()
		}
	})
	return revised
}

// askHostsBehind pings the hosts that are not known to have the latest schema, and
// returns those that still are not.
func (m *Manager) askHostsBehind(ctx context.Context) []string {
	versions := make(map[*Host]string)
	m.mu.Lock()
	want := m.schemaVersion
	for _, dc := range m.dcs {
		for _, h := range dc.hosts {
			versions[h] = h.schema
		}
	}
	m.mu.Unlock()
	_ = m.checkHosts(ctx, want, versions) // it records those that agree

	m.mu.Lock()
	defer m.mu.Unlock()
	return m.hostsBehindLocked()
}
