package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/internal/driver"
)

// schemaMaxAge is for servers that report the same version whatever changes.
const schemaMaxAge = 5 * time.Minute

// schemaStamp says which schema a topology's keyspaces and probes come from. It is
// taken before they are read, so a change in between causes another read.
type schemaStamp struct {
	version    string
	ownChanges uint64
	at         time.Time // zero if the read failed
}

func (s schemaStamp) stillHolds(now schemaStamp) bool {
	return s.version == now.version && s.ownChanges == now.ownChanges && now.at.Sub(s.at) < schemaMaxAge
}

// learnSchema gives t its keyspaces and probes, which are those of known unless they may have changed.
func (m *Manager) learnSchema(ctx context.Context, t, known *topology, conn *driver.Conn, isContact bool) (err error) {
	t.schema.ownChanges, t.schema.at = m.schema.ownChanges.Load(), time.Now()
	if isContact {
		t.schema.version = conn.Local.Schema
	} else if m.cfg.ContactsOnly { // otherwise it came with the node's own row
		if t.schema.version, err = conn.Ping(ctx); err != nil {
			return err
		}
	}
	if !isContact && known.schema.stillHolds(t.schema) {
		t.schema, t.keyspaces, t.probes = known.schema, known.keyspaces, slices.Clone(known.probes)
		return nil
	}

	// A server that keeps its schema to itself costs only routing and probes.
	// One that is too busy to show it leaves them as they were, until the next refresh.
	if t.keyspaces, err = conn.ReadKeyspaces(ctx); driver.IsServerError(err) {
		t.keyspaces, t.schema = known.keyspaces, schemaStamp{}
	} else if err != nil {
		return err
	}
	if m.cfg.Keyspace != "" {
		if t.probes, err = conn.ReadProbes(ctx, m.cfg.Keyspace); driver.IsServerError(err) {
			t.probes, t.schema = slices.Clone(known.probes), schemaStamp{}
		} else if err != nil {
			return err
		}
	}
	if m.cfg.ProbeTable != "" {
		t.probes = slices.DeleteFunc(t.probes, func(p *driver.Probe) bool { return p.Table != m.cfg.ProbeTable })
	}
	return nil
}
