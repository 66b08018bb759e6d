//go:build regions

// Package regions loses two datacenters of three, on a cluster too large for
// CI. `make regions` runs it.
package regions

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/traffic"
	"github.com/cqlguard/cqlguard/internal/leakcheck"
	"github.com/cqlguard/cqlguard/policy"
	"github.com/cqlguard/cqlguard/session"
)

const (
	nodesPerDC = 5
	put        = `INSERT INTO app.kv (k, v) VALUES (?, ?)`
	get        = `SELECT v FROM app.kv WHERE k = ?`
	seeds      = 20 // rows that every replica has from the start, with keys below 0

	// Fifteen JVMs may share two cores, so the rate is low and every wait is long.
	rate       = 5 // a second, of writes and again of reads
	deadline   = 30 * time.Second
	leaveAfter = 3 * time.Second
	stay       = 40 * time.Second // in each datacenter: long enough for gossip to notice the last loss

	// replication is how long a write is given to reach the other datacenters.
	// It is also the nodes' write timeout, past which they leave it to a hint.
	replication = 10 * time.Second
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

func TestTwoOfThreeDatacentersAreLost(t *testing.T) {
	dcs := []string{"ORD", "DFW", "SYD"}
	c := start(t, dcs)
	s, err := session.Open(t.Context(), session.Config{
		Hosts: c.Hosts(dcs[0]), LocalDC: dcs[0], Keyspace: "app", Timeout: deadline,
		TLS:      &tls.Config{RootCAs: c.Certificates().CA},
		Failover: policy.Failover{DCs: dcs[1:], After: leaveAfter},
		Logger:   zaptest.NewLogger(t, zaptest.Level(zap.InfoLevel)),
	})
	must(t, err)
	defer s.Close()
	for k := -seeds; k < 0; k++ {
		must(t, s.Query(put, k, k).Consistency(session.AllReplicas).Exec(t.Context()))
	}

	var acknowledged sync.Map // key to when
	writes := load(t, func(ctx context.Context, k int) error {
		err := s.Query(put, k, k).Exec(ctx)
		if err == nil {
			acknowledged.Store(k, time.Now())
		}
		return err
	})
	defer writes.Stop()
	reads := load(t, func(ctx context.Context, n int) error { return check(ctx, s.Query(get, -1-n%seeds), -1-n%seeds) })
	defer reads.Stop()

	var atRisk []traffic.Window
	for i, dc := range dcs {
		time.Sleep(stay)
		if active := s.ActiveDC(); active != dc {
			t.Fatalf("the session is in %s, want %s: %+v", active, dc, s.Stats().DCs)
		}
		if i+1 < len(dcs) {
			atRisk = append(atRisk, lose(t, c, s, dc, dcs[i+1]))
		}
	}
	writes.wantNoFailure(t, "writes")
	reads.wantNoFailure(t, "reads")

	var found, young, youngLost int
	for key, when := range acknowledged.Range {
		k, at := key.(int), when.(time.Time)
		risky := slices.ContainsFunc(atRisk, func(w traffic.Window) bool { return at.After(w.From) && at.Before(w.To) })
		if risky {
			young++
		}
		switch err := check(t.Context(), s.Query(get, k).InDC("SYD"), k); {
		case err == nil:
			found++
		case risky && errors.Is(err, session.ErrNotFound):
			youngLost++
		default:
			t.Errorf("write %d, acknowledged at %s: %v", k, at.Format(time.TimeOnly), err)
		}
	}
	t.Logf("read %d acknowledged writes from SYD; of the %d made within %v of a loss, %d had not replicated", found, young, replication, youngLost)
	if found+youngLost == young {
		t.Error("no write was old enough to be held to anything")
	}
}

func start(t *testing.T, dcs []string) *cluster.Cluster {
	options := cluster.Options{
		TLS:  &cluster.TLS{},
		YAML: map[string]string{"read_request_timeout": replication.String(), "write_request_timeout": replication.String()},
	}
	factors := map[string]int{}
	for _, dc := range dcs {
		options.DCs = append(options.DCs, cluster.DC{Name: dc, Nodes: nodesPerDC})
		factors[dc] = 3
	}
	c, err := cluster.Start(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	must(t, c.CreateKeyspace(t.Context(), "app", factors))
	must(t, c.Exec(t.Context(), `CREATE TABLE app.kv (k int PRIMARY KEY, v int)`))
	return c
}

// lose kills dc and waits for the session to move to next. It returns the time
// in which a write could be acknowledged and yet die with dc.
func lose(t *testing.T, c *cluster.Cluster, s *session.Session, dc, next string) traffic.Window {
	began := time.Now()
	var dying sync.WaitGroup
	for _, n := range c.Nodes(dc) {
		dying.Go(n.Kill)
		n.Proxy().Cut()
	}
	dying.Wait()
	dead := time.Now()
	for s.ActiveDC() != next {
		if time.Since(began) > deadline {
			t.Fatalf("%v after the loss of %s the session is in %s: %+v", deadline, dc, s.ActiveDC(), s.Stats().DCs)
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Logf("lost %s, and was in %s after %.2f s, with Failover.After at %v", dc, next, time.Since(began).Seconds(), leaveAfter)
	return traffic.Window{From: began.Add(-replication), To: dead}
}

func check(ctx context.Context, q session.Query, want int) error {
	got, err := session.One[int](ctx, q)
	if err == nil && got != want {
		return fmt.Errorf("read %d, want %d", got, want)
	}
	return err
}

// stream is steady traffic in the background.
type stream struct {
	*traffic.Generator
	began time.Time
}

func load(t *testing.T, call func(context.Context, int) error) stream {
	began := time.Now()
	generator, err := traffic.Start(t.Context(), traffic.Load{Rate: rate, Deadline: deadline}, call)
	must(t, err)
	return stream{generator, began}
}

// wantNoFailure stops the stream. The calls that this cuts short began long after
// the last loss, since stay is longer than deadline.
func (s stream) wantNoFailure(t *testing.T, name string) {
	s.Stop()
	calls := s.Calls()
	all := calls.Summary(traffic.Window{From: s.began, To: time.Now()})
	t.Logf("%d %s, %d failed: p50 %v, p99 %v", all.Calls, name, all.Failed, all.P50, all.P99)
	if all.Calls == 0 || all.Failed > 0 {
		t.Errorf("want %s, and none to fail; the last error: %v", name, all.LastErr)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
