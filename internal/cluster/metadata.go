package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
)

const (
	// metadataTimeout bounds a call of KeyspaceMetadata, however many hosts it tries.
	metadataTimeout = 30 * time.Second
	// metadataPause follows a read that failed, since each may cost every host a login.
	metadataPause = time.Second
)

// metadataCache holds what gocql has read at one version of the schema. It has only
// keyspaces that exist, so a caller's names cannot make it grow.
type metadataCache struct {
	// reading is held by whoever reads, so that calls which meet one change share a read.
	reading  chan struct{}
	failure  error // of the last read; guarded by reading
	failedAt time.Time

	// Guarded by Manager.mu.
	version   string
	keyspaces map[string]*gocql.KeyspaceMetadata
}

// KeyspaceMetadata is gocql's, with gocql's errors. It asks no node until the schema
// changes, which a routine ping shows. Callers share the result.
func (m *Manager) KeyspaceMetadata(keyspace string) (*gocql.KeyspaceMetadata, error) {
	if metadata := m.cachedMetadata(keyspace, ""); metadata != nil {
		return metadata, nil
	}
	ctx, cancel := context.WithTimeout(m.ctx, metadataTimeout)
	defer cancel()
	metadata, err := m.readMetadataInTurn(ctx, keyspace)
	switch {
	case err != nil && m.ctx.Err() != nil:
		return nil, gocql.ErrSessionClosed
	case errors.Is(err, context.DeadlineExceeded):
		return nil, gocql.ErrTimeoutNoResponse
	}
	return metadata, err
}

// cachedMetadata takes an empty version for the latest.
func (m *Manager) cachedMetadata(keyspace, version string) *gocql.KeyspaceMetadata {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.metadata.version != cmp.Or(version, m.schemaVersion) || m.ctx.Err() != nil {
		return nil
	}
	return m.metadata.keyspaces[keyspace]
}

func (m *Manager) cacheMetadata(keyspace, version string, metadata *gocql.KeyspaceMetadata) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.metadata.version != version || m.metadata.keyspaces == nil {
		m.metadata.version, m.metadata.keyspaces = version, make(map[string]*gocql.KeyspaceMetadata)
	}
	m.metadata.keyspaces[keyspace] = metadata
}

func (m *Manager) readMetadataInTurn(ctx context.Context, keyspace string) (*gocql.KeyspaceMetadata, error) {
	cache := &m.metadata
	select {
	case cache.reading <- struct{}{}:
		defer func() { <-cache.reading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if metadata := m.cachedMetadata(keyspace, ""); metadata != nil {
		return metadata, nil
	}
	if time.Since(cache.failedAt) < metadataPause {
		return nil, cache.failure
	}
	err := gocql.ErrNoConnections
	for _, h := range m.hostsLatestSchemaFirst() {
		if !h.Usable() {
			continue
		}
		var metadata *gocql.KeyspaceMetadata
		if metadata, err = m.readMetadata(ctx, h, keyspace); err == nil || errors.Is(err, gocql.ErrKeyspaceDoesNotExist) {
			return metadata, err
		}
		if ctx.Err() != nil || driver.IsMisconfigured(err) {
			break
		}
	}
	cache.failure, cache.failedAt = err, time.Now()
	return nil, err
}

// hostsLatestSchemaFirst otherwise keeps the datacenters' order of preference.
func (m *Manager) hostsLatestSchemaFirst() []*Host {
	m.mu.Lock()
	defer m.mu.Unlock()
	var latest, behind []*Host
	for _, dc := range m.dcs {
		for _, h := range dc.hosts {
			if h.schema == m.schemaVersion {
				latest = append(latest, h)
			} else {
				behind = append(behind, h)
			}
		}
	}
	return slices.Concat(latest, behind)
}

func (m *Manager) readMetadata(ctx context.Context, h *Host, keyspace string) (*gocql.KeyspaceMetadata, error) {
	ctx, stop := whileUsable(ctx, h)
	defer stop()
	// The version comes first, so that a change during the read makes it out of date.
	version, err := ping(ctx, h)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	m.noteVersion(h, version)
	if metadata := m.cachedMetadata(keyspace, version); metadata != nil {
		return metadata, nil
	}
	// A program may poll for a keyspace, and that must not cost a login each time.
	keyspaces, err := h.Conn().ReadKeyspaces(ctx)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	if _, exists := keyspaces[keyspace]; !exists {
		return nil, gocql.ErrKeyspaceDoesNotExist
	}
	metadata, err := h.Conn().ReadKeyspaceMetadata(ctx, keyspace)
	if err == nil {
		m.cacheMetadata(keyspace, version, metadata)
	}
	return metadata, err
}

// whileUsable returns a context that ends when h falls silent.
func whileUsable(ctx context.Context, h *Host) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for Sleep(ctx, detect.Tick) {
			if !h.Usable() {
				cancel(fmt.Errorf("%s: %w", h.Addr, gocql.ErrTimeoutNoResponse))
			}
		}
	}()
	return ctx, func() {
		cancel(nil)
		<-stopped
	}
}
