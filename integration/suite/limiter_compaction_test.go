package suite

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/ttl"
)

const (
	month = 30 * 24 * time.Hour
	// handful is the most SSTables that a read may merge, once compaction has caught up.
	handful = 3
)

// openOneReplica returns a session on a new keyspace in which a trace describes one replica.
func openOneReplica(t testing.TB, r *rig, prefix string, warned func(context.Context, session.Warning)) *session.Session {
	cfg := r.calmConfig(t)
	cfg.Keyspace, cfg.OnWarning = r.name(prefix), warned
	must(t, r.CreateKeyspace(t.Context(), cfg.Keyspace, map[string]int{localDC: 1}))
	return open(t, cfg)
}

// countRow is the row that one Add left, for a test to copy.
type countRow struct {
	Scope             string
	Key, Counts       []byte
	Period            int64
	Generation, Since int64
}

func onlyRow(t testing.TB, s *session.Session, table string) countRow {
	row, err := session.One[countRow](t.Context(), s.Query(`SELECT scope, key, counts, period, generation, since FROM `+table))
	must(t, err)
	return row
}

// copyAs writes the row as another process would. Real writers' ids are odd, and this one's is even.
func (c countRow) copyAs(s *session.Session, table string, process int, lifetime time.Duration) session.Query {
	return s.Query(`UPDATE `+table+` USING TTL ? SET format = 1, generation = ?, since = ?, counts = ? WHERE scope = ? AND key = ? AND period = ? AND writer = ?`,
		int(lifetime.Seconds()), c.Generation, c.Since, c.Counts, c.Scope, c.Key, c.Period, int64(2*process))
}

// traceRead returns the SSTables that a read of the row's partition merges, and the tombstones that it meets.
func (c countRow) traceRead(t *testing.T, s *session.Session, table string) (sstables, tombstones int) {
	t.Helper()
	eventually(t, "the replica's trace is written", func() bool {
		var id gocql.UUID
		read := s.Query(`SELECT counts FROM `+table+` WHERE scope = ? AND key = ? AND period = ?`, c.Scope, c.Key, c.Period)
		must(t, read.Trace(func(traced gocql.UUID) { id = traced }).Exec(t.Context()))
		trace, err := s.ReadTrace(t.Context(), id)
		must(t, err)
		sstables, tombstones = 0, -1
		for _, event := range trace.Events {
			var n, live int
			if _, err := fmt.Sscanf(event.Activity, "Merged data from memtables and %d sstables", &n); err == nil {
				sstables = n
			} else if _, err := fmt.Sscanf(event.Activity, "Read %d live rows and %d tombstone cells", &live, &n); err == nil {
				tombstones = n
			}
		}
		return tombstones >= 0
	})
	return sstables, tombstones
}

// Written timestamps stand in for weeks, and a short flush period for a busy node's flushes.
func TestLongWindowsStayCheapToRead(t *testing.T) {
	const released, current, timeWindows = throttle, "current", 40
	r, ctx := use(t, oneDC), t.Context()
	warnings := make(chan string, 100)
	s := openOneReplica(t, r, "months", func(_ context.Context, w session.Warning) {
		select {
		case warnings <- w.Message:
		default:
		}
	})
	must(t, ttl.CreateTable(ctx, s, current))
	for len(warnings) > 0 {
		if w := <-warnings; strings.Contains(w, "Guardrail") {
			t.Errorf("creating the table drew a warning: %s", w)
		}
	}
	dump, err := os.ReadFile("testdata/format1.cql")
	must(t, err)
	create, _, _ := strings.Cut(string(dump), "\n\n")
	must(t, s.Query(create).Exec(ctx))
	must(t, ttl.CreateTable(ctx, s, released)) // which leaves it as it is

	findings, err := ttl.Audit(ctx, s)
	must(t, err)
	if len(findings) != 1 || findings[0].Table != s.Keyspace()+"."+released {
		t.Fatalf("want one finding, of the released table: %q", findings)
	}
	alter := regexp.MustCompile(`ALTER TABLE .*;`).FindString(findings[0].Cure)

	counters, long, short := map[string]*ttl.Counter{}, map[string]countRow{}, map[string]countRow{}
	for _, table := range []string{released, current} {
		counters[table], err = ttl.NewCounter(s, ttl.CounterConfig{Table: table, Window: month})
		must(t, err)
		_, err = counters[table].Add(ctx, "k", 1)
		must(t, err)
		row := onlyRow(t, s, table)
		long[table] = row
		row.Scope = "counter/100000/"
		short[table] = row
		must(t, s.Query(`ALTER TABLE `+table+` WITH memtable_flush_period_in_ms = 50 AND gc_grace_seconds = 1`).Exec(ctx))
	}
	// Flushes fall where they will, so this goes on until enough files hold the key.
	writes, began := 0, time.Now().Add(-12*month)
	write := func(table string, row countRow, lifetime time.Duration) {
		must(t, row.copyAs(s, table, writes, lifetime).Timestamp(began.Add(time.Duration(writes)*6*time.Hour)).Exec(ctx))
	}
	before := 0
	for ; before < timeWindows; writes++ {
		if writes == 10*timeWindows {
			t.Fatalf("%d time windows left only %d SSTables", writes, before)
		}
		for table := range counters {
			write(table, long[table], month)
			write(table, short[table], time.Second)
		}
		before, _ = long[released].traceRead(t, s, released)
	}
	_, expiredBefore := short[released].traceRead(t, s, released)
	t.Logf("%s: after %d time windows a read merges %d SSTables, and %d expired cells are left", released, writes, before, expiredBefore)
	wantCount(t, counters[released], "k", int64(1+writes))

	must(t, s.Query(alter).Exec(ctx))
	for table, c := range counters {
		total := int64(1 + writes)
		var sstables, expired int
		eventually(t, table+" is compacted, and rid of what has expired", func() bool {
			total++
			got, err := c.Add(ctx, "k", 1) // each flush has the node look for work
			must(t, err)
			wantEqual(t, got, total)
			sstables, _ = long[table].traceRead(t, s, table)
			_, expired = short[table].traceRead(t, s, table)
			return sstables <= handful && expired == 0
		})
		t.Logf("%s: under levelled compaction a read merges %d SSTables, and %d expired cells are left", table, sstables, expired)
		wantCount(t, c, "k", total)
		must(t, s.Query(`ALTER TABLE `+table+` WITH memtable_flush_period_in_ms = 0 AND gc_grace_seconds = 10800`).Exec(ctx))
	}
	wantFindings(t, s)
}
