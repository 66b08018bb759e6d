// Package suite tests cqlguard against real Cassandra, with real faults.
//
// A machine has room for one cluster, and starting it is slow. So tests run one
// at a time and share it until one asks for another shape. Go runs them in the
// order of their files' names: name a file to sort beside those of its shape.
package suite

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/farm"
	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/session"
)

const (
	keyspace = "app" // every shape has it, with the table kv
	localDC  = "ORD"
	remoteDC = "DFW"
	// clusterName is in the certificates, and in no real DNS.
	clusterName = "cassandra.test"

	putKV = `INSERT INTO kv (k, v) VALUES (?, ?)`
	getKV = `SELECT v FROM kv WHERE k = ?`

	// waitTimeout bounds the waits for which nothing quicker is promised.
	waitTimeout = 30 * time.Second
)

// A shape is a kind of cluster. Its keyspace has up to three replicas in each DC.
type shape struct{ cluster.Options }

var (
	oneDC = &shape{cluster.Options{
		DCs:    []cluster.DC{{Name: localDC, Nodes: 3}},
		VNodes: 8,
		YAML: map[string]string{
			"tombstone_failure_threshold": "5000",
			// Otherwise a killed node forgets writes that it has acknowledged.
			"commitlog_sync": "batch", "commitlog_sync_period": "0ms",
		},
	}}
	twoSecureDCs = &shape{cluster.Options{
		DCs:  []cluster.DC{{Name: localDC, Nodes: 2}, {Name: remoteDC, Nodes: 1}},
		Auth: true,
		TLS:  &cluster.TLS{DNSName: clusterName, RequireClientCert: true},
	}}
)

// A rig is a running cluster.
type rig struct {
	*cluster.Cluster
	shape *shape
	size  int // nodes at the start
	names int // given out so far
}

var running *rig

func TestMain(m *testing.M) {
	farm.ServeIfWorker()
	code := m.Run()
	if err := errors.Join(stopCluster(), goleak.Find()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func stopCluster() error {
	if running == nil {
		return nil
	}
	defer func() { running = nil }()
	return running.Close()
}

// use returns a cluster of the given shape with no fault in it. A test need not
// undo its faults. One that adds a node costs the next test a new cluster.
func use(t testing.TB, s *shape) *rig {
	t.Helper()
	if running != nil && running.shape == s && len(running.Nodes()) == running.size {
		for _, n := range running.Nodes() {
			n.Proxy().ResetConnections()
		}
		if err := running.Restore(t.Context()); err != nil {
			t.Fatal(errors.Join(err, stopCluster()))
		}
		return running
	}

	must(t, stopCluster())
	c, err := cluster.Start(t.Context(), s.Options)
	must(t, err)
	factors := map[string]int{}
	for _, dc := range s.DCs {
		factors[dc.Name] = min(3, dc.Nodes)
	}
	if err = c.CreateKeyspace(t.Context(), keyspace, factors); err == nil {
		err = c.Exec(t.Context(), `CREATE TABLE `+keyspace+`.kv (k text PRIMARY KEY, v int)`)
	}
	if err != nil {
		t.Fatal(errors.Join(err, c.Close()))
	}
	running = &rig{Cluster: c, shape: s, size: len(c.Nodes())}
	return running
}

// name returns a name that nothing in the cluster has yet.
func (r *rig) name(prefix string) string {
	r.names++
	return fmt.Sprintf("%s_%d", prefix, r.names)
}

// table creates a table in the keyspace, and returns its name.
func (r *rig) table(t testing.TB, columns string) string {
	t.Helper()
	name := r.name("t")
	must(t, r.Exec(t.Context(), fmt.Sprintf(`CREATE TABLE %s.%s (%s)`, keyspace, name, columns)))
	return name
}

// config reaches the local DC with default settings, and logs to the test.
func (r *rig) config(t testing.TB) session.Config {
	cfg := session.Config{
		Hosts: r.Hosts(localDC), LocalDC: localDC, Keyspace: keyspace,
		Logger: zaptest.NewLogger(t, zaptest.Level(zap.InfoLevel)),
	}
	if r.shape.Auth {
		cfg.Username, cfg.Password = cluster.User, cluster.Password
	}
	if certificates := r.Certificates(); certificates != nil {
		cfg.TLS = &tls.Config{
			ServerName: r.shape.TLS.DNSName, RootCAs: certificates.CA, Certificates: []tls.Certificate{certificates.Client},
		}
	}
	return cfg
}

// calmConfig is config for tests that are not about time: on a busy machine, a
// slow reply must not fail a call or send it twice.
func (r *rig) calmConfig(t testing.TB) session.Config {
	cfg := r.config(t)
	cfg.Timeout, cfg.Hedge.Off = waitTimeout, true
	return cfg
}

// each applies a fault to every node's proxy.
func (r *rig) each(fault func(*proxy.Proxy)) {
	for _, n := range r.Nodes() {
		fault(n.Proxy())
	}
}

func (r *rig) heal(t *testing.T) {
	t.Helper()
	for _, n := range r.Nodes() {
		must(t, n.Proxy().Heal())
	}
}

// total adds up one count over all the proxies.
func (r *rig) total(count func(proxy.Stats) int) (sum int) {
	for _, n := range r.Nodes() {
		sum += count(n.Proxy().Stats())
	}
	return sum
}

func accepted(s proxy.Stats) int    { return s.Accepted }
func executes(s proxy.Stats) int    { return s.Executes }
func openSockets(s proxy.Stats) int { return s.Open }

// open returns a session that has all its hosts up, and closes with the test.
func open(t testing.TB, cfg session.Config) *session.Session {
	t.Helper()
	s := openOnly(t, cfg)
	awaitAllUp(t, s)
	return s
}

// openOnly is open without the wait for every host.
func openOnly(t testing.TB, cfg session.Config) *session.Session {
	t.Helper()
	s, err := session.Open(t.Context(), cfg)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

// openError returns the error of an Open that must fail.
func openError(t *testing.T, cfg session.Config) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	s, err := session.Open(ctx, cfg)
	if err == nil {
		s.Close()
		t.Fatal("Open succeeded")
	}
	if ctx.Err() != nil {
		t.Errorf("Open failed only when its context ended: %v", err)
	}
	return err
}

func awaitAllUp(t testing.TB, s *session.Session) {
	t.Helper()
	eventually(t, "every host is up", func() bool {
		hosts := s.Stats().Hosts
		return len(hosts) > 0 && !slices.ContainsFunc(hosts, func(h session.HostStats) bool { return h.State != "up" })
	})
}

// eventually waits until holds returns true, and returns how long that took.
func eventually(t testing.TB, what string, holds func() bool) time.Duration {
	t.Helper()
	began := time.Now()
	for !holds() {
		if time.Since(began) > waitTimeout {
			t.Fatalf("waited %v in vain until %s", waitTimeout, what)
		}
		time.Sleep(10 * time.Millisecond)
	}
	return time.Since(began)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError checks that err matches target, unless that is nil, and holds each phrase.
func wantError(t *testing.T, err, target error, phrases ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		t.Fatalf("got error %v, want %v with %q", err, target, phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("the error lacks %q: %v", phrase, err)
		}
	}
}

// A load is steady traffic in the background.
type load struct {
	stop      func() // waits for the calls in flight
	succeeded atomic.Int64

	mu       sync.Mutex
	failures []error
	slowest  time.Duration
}

// startLoad repeats call from a few workers, until stop or the end of the test.
func startLoad(t *testing.T, call func(ctx context.Context, worker, round int) error) *load {
	// Light, because a node that starts beside it needs the cores.
	const workers, pause = 2, 50 * time.Millisecond
	var group sync.WaitGroup
	stopping, stop := context.WithCancel(t.Context())
	l := &load{stop: func() { stop(); group.Wait() }}
	t.Cleanup(l.stop)
	for worker := range workers {
		group.Go(func() {
			for round := 0; stopping.Err() == nil; round++ {
				began := time.Now()
				err := call(t.Context(), worker, round)
				l.record(err, time.Since(began))
				time.Sleep(pause)
			}
		})
	}
	return l
}

func (l *load) record(err error, took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.slowest = max(l.slowest, took)
	if err != nil {
		l.failures = append(l.failures, err)
	} else {
		l.succeeded.Add(1)
	}
}

// advance waits until n more rounds have succeeded.
func (l *load) advance(t *testing.T, n int64) {
	t.Helper()
	goal := l.succeeded.Load() + n
	eventually(t, "the load makes progress", func() bool { return l.succeeded.Load() >= goal })
}

// wantNoFailure stops the load, and checks that every round succeeded.
func (l *load) wantNoFailure(t *testing.T) {
	t.Helper()
	l.stop()
	t.Logf("%d rounds succeeded, the slowest in %v", l.succeeded.Load(), l.slowest)
	if n := len(l.failures); n > 0 {
		t.Errorf("%d rounds failed, starting with:\n%v", n, errors.Join(l.failures[:min(n, 5)]...))
	}
}

// writeThenRead is a load of idempotent calls that must each see the last write.
func writeThenRead(s *session.Session) func(context.Context, int, int) error {
	return func(ctx context.Context, worker, round int) error {
		key := fmt.Sprintf("load-%d-%d", worker, round%64)
		if err := s.Query(putKV, key, round).Exec(ctx); err != nil {
			return err
		}
		got, err := session.One[int](ctx, s.Query(getKV, key))
		if err == nil && got != round {
			return fmt.Errorf("read %d after writing %d", got, round)
		}
		return err
	}
}
