package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/internal/driver"
)

const (
	agreementPoll = 50 * time.Millisecond
	agreementPing = time.Second
	// gossipWait bounds the wait for nodes that the session does not dial. Their
	// versions come second hand, and a dead one cannot be told from a slow one.
	gossipWait = 5 * time.Second
)

// recordSchemaLocked takes the version from a routine ping or a new connection, and
// has the catalog read if it is out of date.
func (m *Manager) recordSchemaLocked(h *Host, version string) {
	m.noteVersionLocked(h, version)
	if len(m.Catalog().Unread(m.schemaVersion)) > 0 {
		notify(m.schema.wantsRead)
	}
}

// noteVersion is for a caller that goes on to read the catalog itself. If it asked for
// a read too, one that keeps failing would be repeated with no pause.
func (m *Manager) noteVersion(h *Host, version string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.noteVersionLocked(h, version)
}

// noteVersionLocked notices each change once, though every host reports it. Versions
// have no order, so the latest is the last that a host moved to, for as long as one has it.
func (m *Manager) noteVersionLocked(h *Host, version string) {
	if version == "" {
		return
	}
	moved := h.schema != "" && h.schema != version
	h.schema = version
	switch {
	case m.schemaVersion == "":
		m.schemaVersion = version
	case version != m.schemaVersion && (moved || m.hostWithSchemaLocked(m.schemaVersion) == nil):
		m.schemaChangedLocked(version)
	}
}

func (m *Manager) schemaChangedLocked(version string) {
	if version != m.schemaVersion {
		m.schemaVersion = version
		m.Catalog().SchemaChanged(version, m.hostsBehindLocked())
		notify(m.refresh)
	}
}

// hostWithSchemaLocked returns the nearest usable host that has the version, or nil.
func (m *Manager) hostWithSchemaLocked(version string) *Host {
	for _, dc := range m.dcs {
		for _, h := range dc.hosts {
			if h.schema == version && h.Usable() {
				return h
			}
		}
	}
	return nil
}

// hostsBehindLocked returns the hosts that were last seen with another schema than the latest.
func (m *Manager) hostsBehindLocked() (addrs []string) {
	for _, dc := range m.dcs {
		for _, h := range dc.hosts {
			if h.schema != "" && h.schema != m.schemaVersion {
				addrs = append(addrs, h.Addr)
			}
		}
	}
	return addrs
}

// AwaitAgreement waits until every usable host has the schema of the coordinator
// that has just changed it, and for a while for the nodes that are not dialled.
func (m *Manager) AwaitAgreement(ctx context.Context, coordinator *Host) error {
	defer m.schema.ownChanges.Add(1)
	undialledWait := gossipWait
	if deadline, ok := ctx.Deadline(); ok {
		undialledWait = min(undialledWait, time.Until(deadline)/2)
	}
	var want string
	versions := make(map[*Host]string)
	for start := time.Now(); ; {
		version, err := ping(ctx, coordinator)
		switch {
		case err == nil:
			want, versions[coordinator] = version, version // another client's change may have followed
			m.mu.Lock()
			coordinator.schema = version
			m.schemaChangedLocked(version)
			m.mu.Unlock()
		case want == "" && !coordinator.Usable():
			return err // the change may have died with it
		}
		if err == nil || want != "" {
			err = m.checkHosts(ctx, want, versions)
		}
		if err == nil && coordinator.Usable() && time.Since(start) < undialledWait {
			err = m.checkUndialled(ctx, coordinator, want)
		}
		if err == nil {
			// The caller's next statement must be prepared for the new schema.
			m.schema.exclusively(ctx, func() { m.readDefinitions(ctx, coordinator, want) })
			return nil
		}
		if !Sleep(ctx, agreementPoll) {
			return err
		}
	}
}

func ping(ctx context.Context, h *Host) (version string, err error) {
	ctx, cancel := context.WithTimeout(ctx, agreementPing)
	defer cancel()
	if version, err = h.Conn().Ping(ctx); err != nil {
		return "", fmt.Errorf("%s: %w", h.Addr, err)
	}
	return version, nil
}

// checkHosts asks every usable host that is not yet known to have the wanted
// version. It asks them all at once, so it takes one round trip however many there are.
func (m *Manager) checkHosts(ctx context.Context, want string, versions map[*Host]string) error {
	var hosts []*Host
	for _, dc := range m.Snapshot().DCs {
		for _, h := range dc.Hosts {
			if h.Usable() && versions[h] != want {
				hosts = append(hosts, h)
			}
		}
	}
	var pings sync.WaitGroup
	errs := make([]error, len(hosts))
	for i, h := range hosts {
		pings.Go(func() {
			var version string
			if version, errs[i] = ping(ctx, h); errs[i] == nil && version != want {
				errs[i] = fmt.Errorf("%s has another schema", h.Addr)
			}
		})
	}
	pings.Wait()
	for i, h := range hosts {
		if errs[i] == nil {
			versions[h] = want
			m.noteVersion(h, want)
		}
	}
	return cmp.Or(errs...)
}

func (m *Manager) checkUndialled(ctx context.Context, coordinator *Host, want string) error {
	ctx, cancel := context.WithTimeout(ctx, agreementPing)
	defer cancel()
	peers, err := coordinator.Conn().ReadPeers(ctx)
	if err != nil {
		return err
	}
	snapshot := m.Snapshot()
	lags := func(n driver.Node) bool {
		return n.DC != "" && (m.cfg.ContactsOnly || m.cfg.Filter != nil || snapshot.DC(n.DC) == nil) && n.Schema != "" && n.Schema != want
	}
	if i := slices.IndexFunc(peers, lags); i >= 0 {
		return fmt.Errorf("%v in datacenter %s has another schema", peers[i].IP, peers[i].DC)
	}
	return nil
}
