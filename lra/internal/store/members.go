package store

import (
	"context"

	"github.com/cqlguard/cqlguard/session"
)

// Member is what a running coordinator tells its peers. It guides who takes which
// shard and where requests go, and no outcome depends on it.
type Member struct {
	ID, URL string
	Beat    int64   // a heartbeat counter, which grows while the member is alive
	Resting bool    // it is not eligible for shards; named after its column
	Epochs  []int64 // by shard; 0 for one that it does not serve
}

// Epoch returns the epoch under which m serves a shard, or 0.
func (m Member) Epoch(shard int) int64 {
	if shard >= len(m.Epochs) {
		return 0
	}
	return m.Epochs[shard]
}

// Publish writes a member's row, which lasts half a minute.
func (g *Group) Publish(ctx context.Context, m Member) error {
	const insert = "INSERT INTO lra_members (group_name, id, format, url, beat, resting, epochs) VALUES (?, ?, ?, ?, ?, ?, ?) USING TTL 30"
	return g.quorum(g.session.Query(insert, g.name, m.ID, format, m.URL, m.Beat, m.Resting, m.Epochs)).Exec(neverShed(ctx))
}

// Withdraw removes a member's row.
func (g *Group) Withdraw(ctx context.Context, id string) error {
	return g.quorum(g.session.Query("DELETE FROM lra_members WHERE group_name = ? AND id = ?", g.name, id)).Exec(neverShed(ctx))
}

// Members returns every row, those of members that died lately included.
func (g *Group) Members(ctx context.Context) ([]Member, error) {
	const query = "SELECT id, url, beat, resting, epochs FROM lra_members WHERE group_name = ?"
	return session.All[Member](neverShed(ctx), g.quorum(g.session.Query(query, g.name)).PageSize(100))
}
