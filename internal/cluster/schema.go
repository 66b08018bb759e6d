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

// Schema counts the schema changes seen.
func (m *Manager) Schema() uint64 { return m.schema.Load() }

// recordSchemaLocked counts each change once, though every host reports it.
func (m *Manager) recordSchemaLocked(h *Host, version string) {
	if version == "" {
		return
	}
	if h.schema != "" && h.schema != version {
		m.lagged = m.lagged || version == m.schemaVersion
		m.schemaChangedLocked(version)
	}
	h.schema = version
}

func (m *Manager) schemaChangedLocked(version string) {
	if version != m.schemaVersion {
		m.schemaVersion = version
		m.schema.Add(1)
		notify(m.refresh)
	}
}

// RecheckSchema is Schema after asking h, for a call that cannot wait for the
// next routine ping to learn of another client's change.
//
// A host that was slow to take the last change may have prepared statements for the
// schema before it, so that change is counted once more, now that it matters.
func (m *Manager) RecheckSchema(ctx context.Context, h *Host) uint64 {
	if version, err := ping(ctx, h); err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.recordSchemaLocked(h, version)
		if m.lagged {
			m.lagged = false
			m.schema.Add(1)
		}
	}
	return m.Schema()
}

// AwaitAgreement waits until every usable host has the schema of the coordinator
// that has just changed it, and for a while for the nodes that are not dialled.
func (m *Manager) AwaitAgreement(ctx context.Context, coordinator *Host) error {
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
		if err == nil || !sleep(ctx, agreementPoll) {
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
		return n.DC != "" && (m.cfg.ContactsOnly || snapshot.DC(n.DC) == nil) && n.Schema != "" && n.Schema != want
	}
	if i := slices.IndexFunc(peers, lags); i >= 0 {
		return fmt.Errorf("%v in datacenter %s has another schema", peers[i].IP, peers[i].DC)
	}
	return nil
}
