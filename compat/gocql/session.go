package gocql

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/cqlguard/cqlguard/internal/bridge"
	"github.com/cqlguard/cqlguard/session"
)

const defaultPrefetch = 0.25

// Session is a connection to a cluster. It is safe for concurrent use.
type Session struct {
	cfg     ClusterConfig
	guarded *session.Session
	link    bridge.Link
	closed  atomic.Bool
	calls   sync.Pool

	loggedSpeculation atomic.Bool

	mu       sync.RWMutex
	defaults defaults
}

// defaults is what a new query takes from its session, and the session's setters can change.
type defaults struct {
	consistency Consistency
	pageSize    int
	shared      *rareOptions
}

func (d *defaults) ownRare() *rareOptions {
	d.shared = d.shared.clone()
	return d.shared
}

// Guarded returns the session underneath, for packages health, ttl and lra, and for porting
// one query at a time. It has this session's consistency levels and timeout, and writes and
// reads values as gocql does. Closing either closes both.
func (s *Session) Guarded() *session.Session { return s.guarded }

// SetConsistency sets the level of the queries and batches that are made from now on.
func (s *Session) SetConsistency(cons Consistency) {
	s.changeDefaults(func(d *defaults) { d.consistency = cons })
}

// SetPageSize sets the page size of the queries that are made from now on. Zero turns paging off.
func (s *Session) SetPageSize(n int) { s.changeDefaults(func(d *defaults) { d.pageSize = n }) }

// SetPrefetch is [Query.Prefetch] for the queries that are made from now on.
func (s *Session) SetPrefetch(p float64) {
	s.changeDefaults(func(d *defaults) { d.ownRare().prefetch = p })
}

// SetTrace has the queries and batches that are made from now on traced.
func (s *Session) SetTrace(trace Tracer) {
	s.changeDefaults(func(d *defaults) { d.ownRare().tracer = trace })
}

func (s *Session) changeDefaults(change func(*defaults)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.defaults)
}

func (s *Session) currentDefaults() defaults {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.defaults
}

// AwaitSchemaAgreement waits until the nodes have one version of the schema, for up to
// ClusterConfig.MaxWaitSchemaAgreement.
func (s *Session) AwaitSchemaAgreement(ctx context.Context) error {
	if _, err := s.anyHost(); err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, s.cfg.MaxWaitSchemaAgreement)
	defer cancel()
	switch err := s.guarded.AwaitSchemaAgreement(bounded); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case s.Closed():
		return ErrSessionClosed
	default:
		return errors.New(err.Error()) // the deadline that passed is not the caller's
	}
}

// Close refuses new queries, and gives those in flight up to ClusterConfig.Timeout to finish.
// It may be called again.
func (s *Session) Close() {
	if s.closed.Store(true); s.guarded != nil {
		s.guarded.Close()
	}
}

// Closed reports whether Close has been called. A session never closes by itself.
func (s *Session) Closed() bool { return s.closed.Load() }
