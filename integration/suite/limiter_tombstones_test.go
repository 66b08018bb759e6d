package suite

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/flood"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/ttl"
)

// wantFindings checks that the audit gives exactly one finding for each phrase.
func wantFindings(t *testing.T, s *session.Session, phrases ...string) {
	t.Helper()
	findings, err := ttl.Audit(t.Context(), s)
	must(t, err)
	for _, phrase := range phrases {
		i := slices.IndexFunc(findings, func(f ttl.Finding) bool { return strings.Contains(f.String(), phrase) && f.Cure != "" })
		if i < 0 {
			t.Fatalf("no finding says %q among %q", phrase, findings)
		}
		findings = slices.Delete(findings, i, i+1)
	}
	if len(findings) > 0 {
		t.Errorf("unwanted findings: %q", findings)
	}
}

func TestTheTombstoneOutageAndItsCure(t *testing.T) {
	r, ctx := use(t, oneDC), t.Context()
	cfg := r.calmConfig(t)
	cfg.Keyspace = r.name("logins")
	must(t, r.CreateKeyspace(ctx, cfg.Keyspace, map[string]int{localDC: 3}))
	s := openThrottle(t, cfg)
	for _, statement := range []string{
		flood.CreateNaive,
		`CREATE TABLE readings (sensor int, day date, at timestamp, "V" double, tags set<text>, PRIMARY KEY ((sensor, day), at))
			WITH default_time_to_live = 86400 AND gc_grace_seconds = 10800 AND compaction = {'class': 'TimeWindowCompactionStrategy'}`,
		`CREATE TABLE tokens (id int PRIMARY KEY, v int) WITH default_time_to_live = 60 AND gc_grace_seconds = 0`,
		`CREATE TABLE seen (account int, id int, PRIMARY KEY (account, id)) WITH default_time_to_live = 60`,
		`CREATE TABLE views (page int, day int, n counter, PRIMARY KEY (page, day))`,
		`INSERT INTO readings (sensor, day, at, "V") VALUES (1, '2026-01-01', 0, 1)`,
		`INSERT INTO failed_logins (account, attempt, address) VALUES ('ada', 1, 'here') USING TTL 3600`,
	} {
		must(t, s.Query(statement).Exec(ctx))
	}
	before := []string{"failed_logins: It puts a TTL on many rows", "seen: It puts a TTL", "tokens: Its gc_grace_seconds is 0"}
	wantFindings(t, s, before...)

	must(t, flood.Naive(ctx, s, "mallory", 6000)) // this cluster fails a read at 5,000
	stats := s.Stats()
	for range 10 {
		wantError(t, s.Query(flood.CountNaive, "mallory").Exec(ctx), session.ErrTombstones, "READ_TOO_MANY_TOMBSTONES", flood.NaiveTable)
	}
	after := s.Stats()
	wantEqual(t, [2]uint64{after.Retries, after.Rebuilds}, [2]uint64{stats.Retries, stats.Rebuilds})
	wantEqual(t, after.Ejections, stats.Ejections)
	afterFlood := []string{"failed_logins: Its first rows lie under", flood.CountNaive + ": It reads too many tombstones: 10 calls failed", before[1], before[2]}
	wantFindings(t, s, afterFlood...)

	// One node traces what it coordinates, and the flood goes through the others.
	const limit, window = 5, 500 * time.Millisecond
	tracer := r.Nodes()[0]
	traceAll(t, tracer)
	cfg.ContactsOnly, cfg.Hosts = true, r.Hosts()[1:]
	flooded := limiter(t, open(t, cfg), "", limit, window)
	cfg.Hosts = r.Hosts()[:1]
	traced := open(t, cfg)
	for _, attempts := range []int{20_000, 200_000} {
		began := time.Now()
		allowed, err := flood.Limited(ctx, flooded, "mallory", attempts, time.Duration(attempts)*75*time.Microsecond)
		must(t, err)
		if windows := int(time.Since(began)/window) + 1; allowed > limit*windows || allowed < limit {
			t.Errorf("%d attempts were allowed in %d windows", allowed, windows)
		}
		rows, tombstones := tracedRead(t, s, limiter(t, traced, "", limit, window))
		if t.Logf("after %d attempts a read met %d rows and %d tombstones", attempts, rows, tombstones); rows > 1 || tombstones > 0 {
			t.Error("want the one writer's row in each partition, and no tombstone")
		}
	}
	wantFindings(t, s, afterFlood...) // and none of the limiter's table
}

func traceAll(t *testing.T, n *cluster.Node) {
	set := func(probability string) {
		_, err := n.Nodetool(context.WithoutCancel(t.Context()), "settraceprobability", probability)
		must(t, err)
	}
	set("1")
	t.Cleanup(func() { set("0") })
}

// tracedRead has l look at the flooded key, and returns the most that any replica
// met in any partition.
func tracedRead(t *testing.T, s *session.Session, l *ttl.Limiter) (rows, tombstones int) {
	ctx, began := t.Context(), time.Now().Truncate(time.Millisecond)
	_, err := l.Peek(ctx, "mallory")
	must(t, err)
	type trace struct {
		SessionID  [16]byte
		StartedAt  time.Time
		Parameters map[string]string
	}
	eventually(t, "the trace is written", func() bool {
		reports := 0
		traces, err := session.All[trace](ctx, s.Query(`SELECT session_id, started_at, parameters FROM system_traces.sessions`))
		must(t, err)
		for _, trace := range traces {
			if trace.StartedAt.Before(began) || !strings.Contains(trace.Parameters["query"], "WRITETIME(format)") {
				continue
			}
			events, err := session.All[string](ctx, s.Query(`SELECT activity FROM system_traces.events WHERE session_id = ?`, trace.SessionID))
			must(t, err)
			for _, event := range events {
				var live, dead int
				if _, err := fmt.Sscanf(event, "Read %d live rows and %d tombstone cells", &live, &dead); err == nil {
					reports, rows, tombstones = reports+1, max(rows, live), max(tombstones, dead)
				}
			}
		}
		return reports >= 4 // two partitions on two replicas
	})
	return rows, tombstones
}
