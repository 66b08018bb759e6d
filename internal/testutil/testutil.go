// Package testutil gives the tests of the public packages a fake clock, a fake
// cluster and a session on it.
package testutil

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// The statements that every cluster knows.
const (
	ReadName  = "SELECT name FROM users WHERE id = ?"
	WriteName = "INSERT INTO users (id, name) VALUES (?, ?)"
	Increment = "UPDATE hits SET n = n + ? WHERE id = ?"
)

// Bubble runs test on the fake clock. The clock stops when the test returns,
// so it first lets the sleeps inside a closed gocql session run out.
func Bubble(t *testing.T, test func(*testing.T)) {
	// The race detector can crash when two threads fire a bubble's timers at once.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) })
		test(t)
	})
}

// DCs describes datacenters of three nodes each.
func DCs(names ...string) fake.Config {
	cfg := fake.Config{Record: 64}
	for _, name := range names {
		cfg.DCs = append(cfg.DCs, fake.DC{Name: name, Nodes: 3})
	}
	return cfg
}

// Cluster returns a cluster with the keyspace "app" at RF 3 in every datacenter,
// where ReadName gives "ada".
func Cluster(t testing.TB, cfg fake.Config) *fake.Cluster {
	t.Helper()
	c, err := fake.New(cfg)
	Must(t, err)
	t.Cleanup(c.Close)
	factors := make(map[string]int)
	for _, node := range c.Nodes() {
		factors[node.DC()] = 3
	}
	c.SetKeyspace("app", fake.NetworkTopology(factors))
	id, name := fake.Col("id", fake.Int), fake.Col("name", fake.Text)
	ada := fake.Rows(fake.Row{"ada"})
	Must(t, c.SetTable(fake.Table{Keyspace: "app", Name: "users", PartitionKey: []fake.Column{id}, Regular: []fake.Column{name}}))
	Must(t, c.Script(
		fake.Statement{
			CQL: ReadName, Keyspace: "app", Table: "users", Params: []fake.Column{id}, PartitionKey: []int{0},
			Columns: []fake.Column{name}, Handler: func(*fake.Request) fake.Reply { return ada },
		},
		fake.Statement{CQL: WriteName, Keyspace: "app", Table: "users", Params: []fake.Column{id, name}, PartitionKey: []int{0}},
		fake.Statement{CQL: Increment, Keyspace: "app", Table: "hits", Params: []fake.Column{fake.Col("n", fake.Counter), id}, PartitionKey: []int{1}},
	))
	return c
}

// Config reaches c through the nodes of its first datacenter.
func Config(c *fake.Cluster) session.Config {
	dc := c.Nodes()[0].DC()
	return session.Config{Hosts: c.Addrs(dc), LocalDC: dc, Keyspace: "app", Dialer: c, Resolver: c}
}

// Open returns a session that closes with the test.
func Open(t testing.TB, cfg session.Config) *session.Session {
	t.Helper()
	s, err := session.Open(t.Context(), cfg)
	Must(t, err)
	t.Cleanup(s.Close)
	return s
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test, which goes on, unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}
