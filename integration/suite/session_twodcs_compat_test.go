package suite

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	upstream "github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/compat/gocql"
	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/proxy"
)

// gocqlConfig is gocql's defaults, with what the cluster demands of any client.
func (r *rig) gocqlConfig(t *testing.T) *gocql.ClusterConfig {
	files, cfg := r.Certificates(), gocql.NewCluster(r.Hosts(localDC)...)
	cfg.Keyspace, cfg.Logger = keyspace, log.New(t.Output(), "", log.Ltime|log.Lmicroseconds)
	cfg.Authenticator = gocql.PasswordAuthenticator{Username: cluster.User, Password: cluster.Password}
	cfg.SslOpts = &gocql.SslOptions{
		Config: &tls.Config{ServerName: clusterName}, EnableHostVerification: true,
		CaPath: files.CAFile, CertPath: files.ClientCertFile, KeyPath: files.ClientKeyFile,
	}
	return cfg
}

// localGocqlConfig is what a program that runs in one of several datacenters usually has.
func (r *rig) localGocqlConfig(t *testing.T) *gocql.ClusterConfig {
	cfg := r.gocqlConfig(t)
	cfg.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(gocql.DCAwareRoundRobinPolicy(localDC))
	cfg.Consistency, cfg.SerialConsistency = gocql.LocalQuorum, gocql.LocalSerial
	return cfg
}

func createSession(t *testing.T, cfg *gocql.ClusterConfig) *gocql.Session {
	t.Helper()
	s, err := cfg.CreateSession()
	must(t, err)
	t.Cleanup(s.Close)
	awaitAllUp(t, s.Guarded())
	return s
}

// coordinatingDC is empty if the call fails.
func coordinatingDC(q *gocql.Query) string {
	iter := q.Iter()
	if host := iter.Host(); iter.Close() == nil {
		return host.DataCenter()
	}
	return ""
}

func repeatableCalls(s *gocql.Session) func(context.Context, int, int) error {
	return func(_ context.Context, worker, round int) error {
		key := fmt.Sprintf("compat-%d-%d", worker, round%64)
		return errors.Join(s.Query(putKV, key, round).Exec(), s.Query(getKV, key).Exec())
	}
}

func TestOneImportChanged(t *testing.T) {
	t.Run("a page state of gocql's continues, compressed", gocqlsPageStateContinues)
	t.Run("a silent node fails no call", aSilentNodeFailsNoGocqlCall)
	t.Run("a dead remote DC leaves it ready", aDeadRemoteDCLeavesGuardedReady)
	t.Run("a keyspace that never has a local quorum raises no alarm", noLocalQuorumByDesignRaisesNoAlarm)
	t.Run("local DC refuses connections", func(t *testing.T) { gocqlCallsLeaveAndReturn(t, (*proxy.Proxy).Cut) })
	t.Run("local DC silent", func(t *testing.T) { gocqlCallsLeaveAndReturn(t, (*proxy.Proxy).BlackHole) })
}

func gocqlsPageStateContinues(t *testing.T) {
	r := use(t, twoSecureDCs)
	table, cfg := r.table(t, "k int, n int, v text, PRIMARY KEY (k, n)"), r.gocqlConfig(t)
	cfg.Compressor = gocql.SnappyCompressor{}
	s, value := createSession(t, cfg), strings.Repeat("compressible ", 1000)
	batch := s.NewBatch(gocql.UnloggedBatch)
	for n := range 5 {
		batch.Query(`INSERT INTO `+table+` (k, n, v) VALUES (0, ?, ?)`, n, value[:500*(n+1)])
	}
	must(t, s.ExecuteBatch(batch))

	plain := upstream.NewCluster(cfg.Hosts...)
	plain.Keyspace, plain.Authenticator, plain.SslOpts, plain.Logger = keyspace, cfg.Authenticator, cfg.SslOpts, cfg.Logger
	theirs, err := plain.CreateSession()
	must(t, err)
	defer theirs.Close()
	scan := `SELECT n, v FROM ` + table + ` WHERE k = ?`
	first := theirs.Query(scan, 0).PageSize(2).PageState(nil).Iter()
	state := first.PageState()
	must(t, first.Close())

	var rest []int
	for len(state) > 0 {
		page := s.Query(scan, 0).PageSize(2).PageState(state).Iter()
		state = page.PageState()
		for n, v := 0, ""; page.Scan(&n, &v); {
			rest = append(rest, n)
			wantEqual(t, v, value[:500*(n+1)])
		}
		must(t, page.Close())
	}
	if !slices.Equal(rest, []int{2, 3, 4}) {
		t.Errorf("gocql read rows 0 and 1, and the rest were %v", rest)
	}
}

func aSilentNodeFailsNoGocqlCall(t *testing.T) {
	r := use(t, twoSecureDCs)
	load := startLoad(t, repeatableCalls(createSession(t, r.gocqlConfig(t))))
	load.advance(t, 20)
	r.Nodes(localDC)[0].Proxy().BlackHole()
	load.advance(t, 60)
	load.wantNoFailure(t)
}

func aDeadRemoteDCLeavesGuardedReady(t *testing.T) {
	r := use(t, twoSecureDCs)
	s, remote := createSession(t, r.localGocqlConfig(t)), r.Nodes(remoteDC)[0]
	m, err := health.New(s.Guarded(), health.Config{})
	must(t, err)
	t.Cleanup(m.Close)
	eventually(t, "it is healthy", func() bool { return m.Verdict().State == health.Healthy })

	// The peers get no answer from a paused node either.
	must(t, remote.Pause())
	calls := repeatableCalls(s)
	load := startLoad(t, func(ctx context.Context, worker, round int) error {
		if v := m.Verdict(); v.State == health.Unhealthy {
			return fmt.Errorf("the verdict is %+v", v)
		}
		return calls(ctx, worker, round)
	})
	eventually(t, "the remote node is missed", func() bool { return hostState(s.Guarded(), remote) != "up" })
	load.advance(t, 150) // about 4 s, which is longer than a verdict takes to turn
	load.wantNoFailure(t)
	t.Logf("the verdict is %+v", m.Verdict())
}

func noLocalQuorumByDesignRaisesNoAlarm(t *testing.T) {
	r := use(t, twoSecureDCs)
	name := r.name("simple")
	must(t, r.Exec(t.Context(),
		`CREATE KEYSPACE `+name+` WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 2}`,
		`CREATE TABLE `+name+`.kv (k text PRIMARY KEY, v int)`))
	cfg := r.gocqlConfig(t)
	cfg.Keyspace = name
	s := createSession(t, cfg)
	calls := repeatableCalls(s)
	load := startLoad(t, func(ctx context.Context, worker, round int) error {
		errs := []error{calls(ctx, worker, round)}
		for _, dc := range s.Guarded().Stats().DCs {
			errs = append(errs, dc.Err)
		}
		return errors.Join(errs...)
	})
	time.Sleep(4 * time.Second)
	load.wantNoFailure(t)
}

func gocqlCallsLeaveAndReturn(t *testing.T, cutOff func(*proxy.Proxy)) {
	r := use(t, twoSecureDCs)
	counters, cfg := r.table(t, "k text PRIMARY KEY, n counter"), r.localGocqlConfig(t)
	s := createSession(t, cfg)
	cfg = r.localGocqlConfig(t)
	cfg.HostFilter, cfg.Timeout = gocql.DataCentreHostFilter(localDC), time.Second
	homebound := createSession(t, cfg)
	claim := func() *gocql.Query { return s.Query(putKV+` IF NOT EXISTS`, r.name("claim"), 1) }
	wantEqual(t, coordinatingDC(claim()), localDC)

	// Each increment has a row of its own, which shows how often it was applied.
	type bounds struct{ least, most int }
	var allowed sync.Map
	increments := startLoad(t, func(_ context.Context, worker, round int) error {
		key := fmt.Sprint(worker, "-", round)
		q := s.Query(`UPDATE `+counters+` SET n = n + 1 WHERE k = ?`, key)
		err := q.Exec()
		switch {
		case err == nil:
			allowed.Store(key, bounds{1, 1})
		case q.OutcomeUnknown():
			allowed.Store(key, bounds{0, 1})
		default:
			allowed.Store(key, bounds{0, 0})
		}
		return err
	})
	load := startLoad(t, repeatableCalls(s))
	increments.advance(t, 10)

	// Slow links have increments in flight when the fault comes.
	for _, n := range r.Nodes(localDC) {
		n.Proxy().Delay(100 * time.Millisecond)
	}
	increments.advance(t, 2)
	time.Sleep(150 * time.Millisecond)
	for _, n := range r.Nodes(localDC) {
		cutOff(n.Proxy())
	}
	began := time.Now()
	wantEqual(t, coordinatingDC(s.Query(getKV, "k")), remoteDC)
	t.Logf("served abroad after %v", time.Since(began))
	wantEqual(t, coordinatingDC(claim()), remoteDC)
	increments.advance(t, 10)
	load.advance(t, 10)
	wantError(t, homebound.Query(getKV, "k").Exec(), gocql.ErrNoConnections)

	r.heal(t)
	t.Logf("home after %v", eventually(t, "calls come home", func() bool { return coordinatingDC(s.Query(getKV, "k")) == localDC }))
	awaitAllUp(t, s.Guarded())
	wantEqual(t, coordinatingDC(claim()), localDC)
	eventually(t, "the filtered session serves", func() bool { return coordinatingDC(homebound.Query(getKV, "k")) == localDC })
	increments.advance(t, 10)
	increments.stop()
	load.wantNoFailure(t)

	counts := make(map[string]int)
	rows := s.Query(`SELECT k, n FROM ` + counters).Consistency(gocql.All).Iter()
	for key, n := "", 0; rows.Scan(&key, &n); {
		counts[key] = n
	}
	must(t, rows.Close())
	for key, value := range allowed.Range {
		if n, want := counts[key.(string)], value.(bounds); n < want.least || n > want.most {
			t.Errorf("increment %s was applied %d times, but its result allows %d to %d", key, n, want.least, want.most)
		}
	}
	t.Logf("%d increments succeeded, %d were applied, and these failed: %v", increments.succeeded.Load(), len(counts), increments.failures)
}
