package suite

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/flood"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/ttl"
)

// trips counts a session's calls from now on.
func trips(s *session.Session) (reads, writes *atomic.Int64) {
	reads, writes = new(atomic.Int64), new(atomic.Int64)
	s.Observe(func(_ context.Context, call session.Call) {
		if call.Operation != "SELECT" {
			writes.Add(1)
		} else if call.Table == throttle {
			reads.Add(1)
		}
	})
	return reads, writes
}

func BenchmarkLockedKey(b *testing.B) {
	r := use(b, oneDC)
	s, other := openThrottle(b, r.calmConfig(b)), open(b, r.calmConfig(b))
	reads, writes := trips(s)
	for b.Loop() {
		reads.Store(0)
		writes.Store(0)
		name, began := r.name("locked"), time.Now()
		l := limiter(b, s, name, 5, time.Hour)
		allowed, err := flood.Limited(b.Context(), l, "k", 200_000, 0)
		must(b, err)
		b.ReportMetric(time.Since(began).Seconds(), "s/flood")
		b.ReportMetric(float64(allowed), "allowed")
		b.ReportMetric(float64(reads.Load()), "reads")
		b.ReportMetric(float64(writes.Load()), "writes")

		time.Sleep(time.Second)
		allow(b, l, "k") // so that the lock has just been remembered
		must(b, limiter(b, other, name, 5, time.Hour).Reset(b.Context(), "k"))
		b.ReportMetric(eventually(b, "the reset is seen", func() bool { return allow(b, l, "k").Allowed }).Seconds(), "s/reset")
	}
}

func BenchmarkDistinctKeys(b *testing.B) {
	r := use(b, oneDC)
	s := openThrottle(b, r.calmConfig(b))
	reads, writes := trips(s)
	for b.Loop() {
		const keys = 500
		l := limiter(b, s, r.name("distinct"), 1, time.Hour)
		for _, outcome := range []string{"allowed", "denied"} {
			began := time.Now()
			for key := range keys {
				if d := allow(b, l, strconv.Itoa(key)); d.Allowed != (outcome == "allowed") {
					b.Fatalf("want it %s: %+v", outcome, d)
				}
			}
			b.ReportMetric(float64(reads.Swap(0)+writes.Swap(0))/keys, "trips/"+outcome)
			b.ReportMetric(time.Since(began).Seconds()*1000/keys, "ms/"+outcome)
		}
	}
}

// BenchmarkHotCounter has a session stand for each process. Its peer only inserts
// rows, and does not pay for counting them.
func BenchmarkHotCounter(b *testing.B) {
	const processes, goroutines, rounds, events = 4, 32, 3, 8000
	r := use(b, oneDC)
	insert := fmt.Sprintf(`INSERT INTO %s (k, id) VALUES (?, ?) USING TTL 3600`, r.table(b, `k text, id int, PRIMARY KEY (k, id)`))
	var sessions []*session.Session
	var counters []*ttl.Counter
	for name := r.name("hot"); len(sessions) < processes; {
		s := openThrottle(b, r.calmConfig(b))
		sessions, counters = append(sessions, s), append(counters, counter(b, s, name))
	}
	run := func(record func(ctx context.Context, process, i int) error) time.Duration {
		began := time.Now()
		must(b, flood.Spread(b.Context(), processes, processes, func(ctx context.Context, process int) error {
			return flood.Spread(ctx, goroutines, events/processes, func(ctx context.Context, i int) error { return record(ctx, process, i) })
		}))
		return time.Since(began)
	}
	for b.Loop() {
		var ours, theirs time.Duration
		for round := range rounds + 1 {
			key := r.name("key")
			adding := run(func(ctx context.Context, process, _ int) error {
				_, err := counters[process].Add(ctx, key, 1)
				return err
			})
			wantCount(b, counters[0], key, events)
			inserting := run(func(ctx context.Context, process, i int) error {
				return sessions[process].Query(insert, key, i*processes+process).Exec(ctx)
			})
			if round > 0 { // the first warms the servers up
				ours, theirs = ours+adding, theirs+inserting
			}
		}
		b.ReportMetric(rounds*events/ours.Seconds(), "adds/s")
		b.ReportMetric(rounds*events/theirs.Seconds(), "rows/s")
		b.ReportMetric(theirs.Seconds()/ours.Seconds(), "times")
	}
}

// BenchmarkKeyWithManyWriters times Add on keys that so many process starts have left a row
// in. The keys take turns, so that noise falls on all alike.
func BenchmarkKeyWithManyWriters(b *testing.B) {
	const rounds, warmUp = 200, 50
	r, ctx := use(b, oneDC), b.Context()
	s := open(b, r.calmConfig(b))
	for b.Loop() {
		table, sizes := r.name("starts"), []int{1, 100, 250, 500, 1000, 10_000}
		must(b, ttl.CreateTable(ctx, s, table))
		c, err := ttl.NewCounter(s, ttl.CounterConfig{Table: table, Window: month})
		must(b, err)
		_, err = c.Add(ctx, "k", 1)
		must(b, err)
		row := onlyRow(b, s, table)
		for _, rows := range sizes {
			row.Key = []byte(strconv.Itoa(rows))
			must(b, flood.Spread(ctx, 32, rows-1, func(ctx context.Context, i int) error { return row.copyAs(s, table, i, month).Exec(ctx) }))
		}
		took := map[int][]time.Duration{}
		for round := range warmUp + rounds {
			for _, i := range rand.Perm(len(sizes)) {
				rows, began := sizes[i], time.Now()
				total, err := c.Add(ctx, strconv.Itoa(rows), 1)
				took[rows] = append(took[rows], time.Since(began))
				if must(b, err); total != int64(rows+round) {
					b.Fatalf("the total is %d, want %d", total, rows+round)
				}
			}
		}
		for rows, times := range took {
			b.ReportMetric(slices.Sorted(slices.Values(times[warmUp:]))[rounds/2].Seconds()*1000, fmt.Sprintf("ms/%d-rows", rows))
		}
	}
}

// BenchmarkDiskEmpties shortens the waits that Cassandra lets it. A node looks for expired
// files once a minute, but not in its first five, so this also prompts it to.
func BenchmarkDiskEmpties(b *testing.B) {
	r, ctx := use(b, oneDC), b.Context()
	s := open(b, r.calmConfig(b))
	space := regexp.MustCompile(`Space used \(total\): (\d+)`)
	for b.Loop() {
		table := r.name("expiring")
		must(b, ttl.CreateTable(ctx, s, table))
		compaction, err := session.One[map[string]string](ctx,
			s.Query(`SELECT compaction FROM system_schema.tables WHERE keyspace_name = ? AND table_name = ?`, keyspace, table))
		must(b, err)
		compaction["tombstone_compaction_interval"] = "1"
		var options []string
		for option, value := range compaction {
			options = append(options, fmt.Sprintf("'%s': '%s'", option, value))
		}
		must(b, r.Exec(ctx, fmt.Sprintf(`ALTER TABLE %s.%s WITH gc_grace_seconds = 5 AND compaction = {%s}`, keyspace, table, strings.Join(options, ", "))))
		c, err := ttl.NewCounter(s, ttl.CounterConfig{Table: table, Window: 20 * time.Second})
		must(b, err)
		must(b, flood.Spread(ctx, 32, 20_000, func(ctx context.Context, i int) error {
			_, err := c.Add(ctx, strconv.Itoa(i), 1)
			return err
		}))
		written := time.Now()

		onEach := func(args ...string) (bytes int) {
			for _, n := range r.Nodes() {
				output, err := n.Nodetool(ctx, args...)
				must(b, err)
				if match := space.FindStringSubmatch(output); match != nil {
					used, _ := strconv.Atoi(match[1])
					bytes += used
				}
			}
			return bytes
		}
		onEach("flush", keyspace, table) // as a busy node does by itself
		used := onEach("tablestats", keyspace+"."+table)
		if b.ReportMetric(float64(used)/1024, "KiB-at-first"); used == 0 {
			b.Fatal("nothing reached the disk")
		}
		for ; used > 0; used = onEach("tablestats", keyspace+"."+table) {
			if time.Sleep(10 * time.Second); time.Since(written) > 8*time.Minute {
				b.Fatalf("%d bytes are still on disk", used)
			}
			onEach("enableautocompaction", keyspace, table)
		}
		b.ReportMetric(time.Since(written).Seconds(), "s-to-empty")
	}
}
