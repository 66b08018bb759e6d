package fleet

import (
	"context"
	"fmt"
	"slices"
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
func (f *Fleet) Schema() uint64 { return f.schema.Load() }

// noteSchema counts each change once, though every host reports it.
func (f *Fleet) noteSchema(h *Host, version string) {
	if version == "" {
		return
	}
	if h.schema != "" && h.schema != version {
		f.lagged = f.lagged || version == f.schemaVersion
		f.schemaChanged(version)
	}
	h.schema = version
}

func (f *Fleet) schemaChanged(version string) {
	if version != f.schemaVersion {
		f.schemaVersion = version
		f.schema.Add(1)
		notify(f.refresh)
	}
}

// RecheckSchema is Schema after asking h, for a call that cannot wait for the
// next routine ping to learn of another client's change.
//
// A host that was slow to take the last change may have prepared statements for the
// schema before it, so that change is counted once more, now that it matters.
func (f *Fleet) RecheckSchema(ctx context.Context, h *Host) uint64 {
	if version, err := ping(ctx, h); err == nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.noteSchema(h, version)
		if f.lagged {
			f.lagged = false
			f.schema.Add(1)
		}
	}
	return f.Schema()
}

// AwaitAgreement waits until every usable host has the schema of the coordinator
// that has just changed it, and for a while for the nodes that are not dialled.
func (f *Fleet) AwaitAgreement(ctx context.Context, coordinator *Host) error {
	patience := gossipWait
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/2)
	}
	var want string
	for start := time.Now(); ; {
		version, err := ping(ctx, coordinator)
		switch {
		case err == nil:
			want = version // another client's change may have followed
			f.mu.Lock()
			f.schemaChanged(version)
			f.mu.Unlock()
		case want == "" && !coordinator.Usable():
			return err // the change may have died with it
		}
		if err == nil || want != "" {
			err = f.checkHosts(ctx, want)
		}
		if err == nil && coordinator.Usable() && time.Since(start) < patience {
			err = f.checkUndialled(ctx, coordinator, want)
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

func (f *Fleet) checkHosts(ctx context.Context, want string) error {
	for _, dc := range f.Snapshot().DCs {
		for _, h := range dc.Hosts {
			if !h.Usable() {
				continue
			}
			version, err := ping(ctx, h)
			if err != nil {
				return err
			}
			if version != want {
				return fmt.Errorf("%s has another schema", h.Addr)
			}
		}
	}
	return nil
}

func (f *Fleet) checkUndialled(ctx context.Context, coordinator *Host, want string) error {
	ctx, cancel := context.WithTimeout(ctx, agreementPing)
	defer cancel()
	peers, err := coordinator.Conn().ReadPeers(ctx)
	if err != nil {
		return err
	}
	view := f.Snapshot()
	lags := func(n driver.Node) bool {
		return n.DC != "" && (f.cfg.ContactsOnly || view.DC(n.DC) == nil) && n.Schema != "" && n.Schema != want
	}
	if i := slices.IndexFunc(peers, lags); i >= 0 {
		return fmt.Errorf("%v in datacenter %s has another schema", peers[i].IP, peers[i].DC)
	}
	return nil
}
