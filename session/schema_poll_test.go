package session_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
)

// watchSchemaReads counts the reads of system_schema, and notes when the table "aaa" is probed.
// Busy nodes refuse those reads.
func watchSchemaReads(c *fake.Cluster) (reads *atomic.Int64, probed, busy *atomic.Bool) {
	reads, probed, busy = new(atomic.Int64), new(atomic.Bool), new(atomic.Bool)
	for _, n := range c.Nodes() {
		n.InterceptAll(func(r *fake.Request) (fake.Reply, bool) {
			if strings.Contains(r.CQL, "aaa") {
				probed.Store(true)
			}
			if !strings.Contains(r.CQL, "system_schema") {
				return fake.Reply{}, false
			}
			reads.Add(1)
			return fake.ServerError("busy"), busy.Load()
		})
	}
	return reads, probed, busy
}

// replaceTable acts as another client, and leaves "aaa" as the only table to probe.
func replaceTable(t *testing.T, c *fake.Cluster) {
	must(t, c.SetTable(fake.Table{Keyspace: "app", Name: "aaa", PartitionKey: []fake.Column{idColumn}}))
	c.DropTable("app", "users")
}

func TestAnIdleSessionReadsTheSchemaOnlyWhenItChanges(t *testing.T) {
	for _, contactsOnly := range []bool{false, true} {
		bubble(t, func(t *testing.T) {
			c := startCluster(t, dcs("ORD"))
			reads, probed, busy := watchSchemaReads(c)
			cfg := configFor(c)
			cfg.ContactsOnly = contactsOnly
			open(t, cfg)
			time.Sleep(10 * time.Second)
			reads.Store(0)
			time.Sleep(time.Minute)
			equal(t, "reads in an idle minute", reads.Load(), 0)

			busy.Store(true)
			replaceTable(t, c)
			time.Sleep(10 * time.Second)
			busy.Store(false)
			time.Sleep(10 * time.Second)
			equal(t, "the new table is probed, though the first read failed", probed.Load(), true)
		})
	}
}

func TestAChangeIsSeenUnderAConstantSchemaVersion(t *testing.T) {
	for ours, within := range map[bool]time.Duration{true: 10 * time.Second, false: 5 * time.Minute} {
		bubble(t, func(t *testing.T) {
			c := startCluster(t, dcs("ORD"))
			constant := func(r *fake.HostRow) { r.SchemaVersion = "00000000-0000-4000-8000-000000000001" }
			for _, n := range c.Nodes() {
				n.EditLocalRow(constant)
				n.EditPeerRow(constant)
			}
			scriptAlter(t, c)
			_, probed, _ := watchSchemaReads(c)
			s := open(t, configFor(c))
			time.Sleep(20 * time.Second)
			if replaceTable(t, c); ours {
				must(t, s.Query(alterUsers).Exec(t.Context()))
			}
			time.Sleep(within)
			equal(t, "the new table is probed", probed.Load(), true)
		})
	}
}
