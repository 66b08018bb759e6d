package fake_test

import (
	"io"
	"log"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/leakcheck"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

const (
	readName = "SELECT name FROM users WHERE id = ?"
	timeout  = time.Second
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func oneNode() fake.Config { return fake.Config{DCs: []fake.DC{{Name: "dc1", Nodes: 1}}, Record: 8} }

func readStatement(handler func(*fake.Request) fake.Reply) fake.Statement {
	return fake.Statement{
		CQL: readName, Keyspace: "app", Table: "users", Handler: handler,
		Params: []fake.Column{fake.Col("id", fake.Int)}, PartitionKey: []int{0},
		Columns: []fake.Column{fake.Col("name", fake.Text)},
	}
}

func always(reply fake.Reply) func(*fake.Request) fake.Reply {
	return func(*fake.Request) fake.Reply { return reply }
}

// start returns a cluster with the keyspace "app", where readName gives "ada".
func start(t testing.TB, cfg fake.Config) *fake.Cluster {
	t.Helper()
	c, err := fake.New(cfg)
	must(t, err)
	t.Cleanup(c.Close)
	c.SetKeyspace("app", fake.NetworkTopology(map[string]int{"dc1": 3}))
	must(t, c.Script(readStatement(always(fake.Rows(fake.Row{"ada"})))))
	return c
}

func driver(c *fake.Cluster) *gocql.ClusterConfig {
	cfg := gocql.NewCluster(c.Nodes()[0].IP())
	cfg.Port, cfg.Dialer, cfg.Keyspace = c.Port(), c, "app"
	cfg.NumConns, cfg.Timeout, cfg.ConnectTimeout, cfg.WriteCoalesceWaitTime = 1, timeout, timeout, 0
	cfg.ReconnectInterval = time.Second
	cfg.Logger = log.New(io.Discard, "", 0)
	return cfg
}

func connect(t testing.TB, cfg *gocql.ClusterConfig) *gocql.Session {
	t.Helper()
	s, err := cfg.CreateSession()
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

// bubble runs test on the fake clock. The clock stops when the test returns,
// so it first lets the sleeps inside a closed gocql session run out.
func bubble(t *testing.T, test func(*testing.T)) {
	// The race detector can crash when two threads fire a bubble's timers at
	// once, and gocql fires one for each request.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) })
		test(t)
	})
}

// withSession runs test in a bubble, with gocql connected to a new cluster.
func withSession(t *testing.T, cfg fake.Config, test func(*testing.T, *fake.Cluster, *gocql.Session)) {
	bubble(t, func(t *testing.T) {
		c := start(t, cfg)
		s := connect(t, driver(c))
		synctest.Wait()
		test(t, c, s)
	})
}

func read(s *gocql.Session) error {
	var name string
	return s.Query(readName, 1).Scan(&name)
}
