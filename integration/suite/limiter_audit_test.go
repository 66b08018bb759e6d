package suite

import (
	"os"
	"testing"

	"github.com/cqlguard/cqlguard/lra"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/ttl"
)

func TestTheAuditPassesOurOwnTables(t *testing.T) {
	r, ctx := use(t, oneDC), t.Context()
	s := openOneReplica(t, r, "ours", nil)
	ids, err := os.ReadFile("../../examples/migrate/ids.cql")
	must(t, err)
	must(t, s.ExecScript(ctx, string(ids)))
	must(t, ttl.CreateTable(ctx, s, throttle))
	must(t, lra.CreateTables(ctx, s))
	allow(t, limiter(t, s, "", 5, month), "k")
	embed(t, s, lra.Config{Group: "audited"})
	eventually(t, "a member has written its heartbeat", func() bool {
		members, err := session.One[int](ctx, s.Query(`SELECT count(*) FROM lra_members`))
		must(t, err)
		return members > 0
	})
	wantFindings(t, s)
}

func TestTheAuditAdvisesNoPeriodWhereThereIsOne(t *testing.T) {
	r, ctx := use(t, oneDC), t.Context()
	s := openOneReplica(t, r, "periods", nil)
	must(t, s.ExecScript(ctx, `
		CREATE TABLE totals (day date, at timestamp, n int, PRIMARY KEY (day, at)) WITH default_time_to_live = 86400;
		CREATE TABLE jobs (queue int, hour int, n int, v int, PRIMARY KEY ((queue, hour), n)) WITH default_time_to_live = 86400`))
	deletes := make([]session.Query, 1500)
	for n := range deletes {
		deletes[n] = s.Query(`DELETE FROM jobs WHERE queue = 0 AND hour = 0 AND n = ?`, n)
	}
	must(t, s.Batch(session.UnloggedBatch, deletes...).Exec(ctx))
	// Only a coordinator that is the replica passes the warning on.
	eventually(t, "a read draws a tombstone warning", func() bool {
		must(t, s.Query(`SELECT v FROM jobs WHERE queue = ? AND hour = ?`, 0, 0).Exec(ctx))
		return len(s.Stats().Tombstones) > 0
	})
	wantFindings(t, s, "skip old periods", "jobs: It puts a TTL on many rows of a partition under SizeTieredCompactionStrategy, which keeps expired periods")
}
