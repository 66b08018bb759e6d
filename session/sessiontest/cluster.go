// Package sessiontest gives tests a real [session.Session] with no Cassandra
// behind it. A [Cluster] lives in memory, starts in milliseconds, answers from a
// script and records what was run. It stores no rows.
//
// Values and rows cross the real protocol, typed by the schema, so a value or a
// struct that would not fit in production does not fit here. A statement with no
// script, or one that names a missing table or column, fails the test.
//
// To test what only Cassandra can judge, [Live] gives a keyspace on a real cluster.
package sessiontest

import (
	"cmp"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/policy"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/session/sessiontest/internal/catalog"
)

const (
	dc              = "dc1"
	defaultKeyspace = "test"
	// probeTable keeps the session's own reads out of the script and the record.
	probeTable = "sessiontest_probe"
	// recoveryLimit is many times what a session needs to notice that an outage is over.
	recoveryLimit = 10 * time.Second
)

// Cluster stands in for Cassandra until its test ends. It is safe for concurrent use.
type Cluster struct {
	t        testing.TB
	fake     *fake.Cluster
	keyspace string
	session  *session.Session

	handling sync.Mutex // held while a function given to Handle runs

	mu      sync.Mutex
	catalog *catalog.Catalog
	scripts map[string]*script // by canonical text
	calls   []Call
	dropped bool // some calls did not fit in the record
	outages int
}

// New starts a cluster with a schema: CREATE TABLE and CREATE TYPE statements,
// with semicolons between them. USE is followed, and any other CREATE is ignored.
// The session's keyspace is the first that the schema names, or else "test".
func New(t testing.TB, schema string) *Cluster {
	t.Helper()
	c := &Cluster{
		t: t, keyspace: cmp.Or(catalog.FirstKeyspace(schema), defaultKeyspace),
		catalog: catalog.New(), scripts: make(map[string]*script),
	}
	var err error
	if c.fake, err = fake.New(fake.Config{DCs: []fake.DC{{Name: dc, Nodes: 1}}, Describe: c.describe}); err != nil {
		t.Fatalf("sessiontest: %v", err)
	}
	t.Cleanup(c.fake.Close)
	if err := errors.Join(c.load("CREATE TABLE "+probeTable+" (id int PRIMARY KEY)", c.keyspace), c.load(schema, c.keyspace)); err != nil {
		t.Fatalf("sessiontest: the schema: %v", err)
	}
	if c.session, err = session.Open(t.Context(), c.Config()); err != nil {
		t.Fatalf("sessiontest: %v", err)
	}
	t.Cleanup(c.session.Close)
	return c
}

func (c *Cluster) load(schema, keyspace string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	tables, err := c.catalog.Load(schema, keyspace)
	for _, table := range tables {
		c.fake.SetKeyspace(table.Keyspace, fake.NetworkTopology(map[string]int{dc: 1}))
		err = cmp.Or(err, c.fake.SetTable(table))
	}
	return err
}

// Session returns a session on c, which closes when the test ends.
func (c *Cluster) Session() *session.Session { return c.session }

// Config is that of [Cluster.Session], for code that opens its own. It turns off
// retries and hedges, so that each call takes one reply, and sees the one scripted.
func (c *Cluster) Config() session.Config {
	return session.Config{
		Hosts: c.fake.Addrs(), LocalDC: dc, Keyspace: c.keyspace, ProbeTable: c.keyspace + "." + probeTable,
		Dialer: c.fake, Resolver: c.fake,
		Retry: policy.Retry{Attempts: 1}, Hedge: policy.Hedge{Off: true},
	}
}

// Outage has the cluster turn every statement away until end is called. Calls fail
// at once with [session.ErrNoHostAvailable], need no script and are not recorded.
// The session's quorum probe fails too, so a health monitor notices in its own time.
//
// end returns once [Cluster.Session] is well again.
func (c *Cluster) Outage() (end func()) {
	c.countOutages(1)
	return sync.OnceFunc(func() {
		if c.countOutages(-1) == 0 {
			c.awaitRecovery()
		}
	})
}

func (c *Cluster) countOutages(change int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outages += change
	down := c.outages > 0
	c.fake.Nodes()[0].Intercept(func(*fake.Request) (fake.Reply, bool) { return turnedAway(), down })
	return c.outages
}

func (c *Cluster) awaitRecovery() {
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		switch err := c.session.Stats().Err; {
		case err == nil, errors.Is(err, session.ErrClosed):
			return
		case time.Since(began) > recoveryLimit:
			c.t.Errorf("sessiontest: the session did not recover from the outage: %v", err)
			return
		}
	}
}
