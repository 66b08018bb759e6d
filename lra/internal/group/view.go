package group

import (
	"strings"

	"github.com/cqlguard/cqlguard/lra/internal/store"
)

// protocol2 ends the id of a member that stamps its requests against replay, and answers pings.
const protocol2 = "-2"

// IsOlder reports whether m runs a version that does neither.
func IsOlder(m store.Member) bool { return !strings.HasSuffix(m.ID, protocol2) }

// View is the group as a member last read it. It is never changed.
type View struct {
	Peers    []store.Member // that are alive
	HasOlder bool           // of any that has a row
}

// View may be called at any time.
func (m *Member) View() *View { return m.view.Load() }

// ID names this member for as long as it runs, and no other ever.
func (m *Member) ID() string { return m.id }

// StandAside leaves this member's shards to its peers, or ends that.
func (m *Member) StandAside(aside bool) { m.standsAside.Store(aside) }

// Takeovers counts the shards that this member has taken after an earlier owner.
func (m *Member) Takeovers() uint64 { return m.takeovers.Load() }
