package gocql_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/compat/gocql"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

func loneNode() fake.Config { return fake.Config{DCs: []fake.DC{{Name: "ORD", Nodes: 1}}} }

func TestALoneNodeIsUsedAtTheAddressThatWasTyped(t *testing.T) {
	const forwarded = "127.0.9.1:19042"
	for name, atAdvertised := range map[string]func(*fake.Node){
		"another database is at the one that it advertises": func(*fake.Node) {},
		"that one leads nowhere":                            func(n *fake.Node) { n.BlackHole() },
	} {
		configRun(t, name, loneNode(), func(r *configRig) {
			// Both clusters have the default name, and a node at the same address.
			other := testutil.Cluster(r.T, loneNode())
			atAdvertised(other.Nodes()[0])
			testutil.Must(r, r.cluster.Alias(forwarded, r.cluster.Nodes()[0]))
			r.cfg.Hosts, r.cfg.Dialer = []string{forwarded}, tunnel{forwarded, r.cluster, other}

			began := time.Now()
			s := r.open()
			testutil.Equal(r, "the time to connect", time.Since(began), 0)
			time.Sleep(20 * time.Second)
			r.wantIPs(s, "127.0.9.1")
			testutil.Equal(r, "connections to the other database", other.Counts().Accepted, 0)
		})
	}
}

// tunnel reaches far at one address, and near at all others.
type tunnel struct {
	addr      string
	far, near *fake.Cluster
}

func (d tunnel) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	if addr == d.addr {
		return d.far.DialContext(ctx, network, addr)
	}
	return d.near.DialContext(ctx, network, addr)
}

func TestEveryAddressOfANameIsTried(t *testing.T) {
	configRun(t, "one of 200 is alive", testutil.DCs("ORD"), func(r *configRig) {
		ips := []string{"127.0.1.1"}
		for i := range 199 {
			ips = append(ips, fmt.Sprint("127.0.9.", i+1))
		}
		r.cluster.SetName("db.test", ips...)
		r.cfg.Hosts = []string{"db.test"}
		for range 3 {
			r.open()
		}
	})
}

func TestAHealthyClusterRaisesNoAlarm(t *testing.T) {
	refuse := func(r *configRig, reply fake.Reply, refused func(*fake.Request) bool) {
		for _, n := range r.cluster.Nodes() {
			n.Intercept(func(q *fake.Request) (fake.Reply, bool) { return reply, refused(q) })
		}
	}
	noLocalQuorum := func(r *configRig) {
		refuse(r, fake.Unavailable(2, 1), func(q *fake.Request) bool { return q.Consistency == gocql.LocalQuorum })
	}
	for name, c := range map[string]struct {
		layout fake.Config
		setUp  func(*configRig)
	}{
		"no keyspace": {testutil.DCs("ORD", "DFW"), func(r *configRig) { r.cfg.Keyspace = "" }},
		"a keyspace with no tables": {testutil.DCs("ORD", "DFW"), func(r *configRig) {
			r.cluster.SetKeyspace("empty", fake.Simple(1))
			r.cfg.Keyspace = "empty"
		}},
		"no rights on the tables that are probed": {testutil.DCs("ORD", "DFW"), func(r *configRig) {
			for _, table := range []string{"a", "b", "c"} {
				testutil.Must(r, r.cluster.SetTable(fake.Table{Keyspace: "app", Name: table, PartitionKey: []fake.Column{fake.Col("id", fake.Int)}}))
			}
			refuse(r, fake.Unauthorized("no SELECT permission"), func(q *fake.Request) bool {
				return q.CQL != testutil.ReadName && !strings.Contains(q.CQL, "system")
			})
		}},
		"three replicas on one node, at ONE": {loneNode(), func(r *configRig) {
			r.cfg.Consistency = gocql.One
			noLocalQuorum(r)
		}},
		"SimpleStrategy over two datacenters": {testutil.DCs("ORD", "DFW"), func(r *configRig) {
			r.cluster.SetKeyspace("app", fake.Simple(3))
			noLocalQuorum(r)
		}},
	} {
		configRun(t, name, c.layout, func(r *configRig) {
			r.cfg.PoolConfig.HostSelectionPolicy = gocql.DCAwareRoundRobinPolicy("ORD")
			c.setUp(r)
			s := r.open()
			for id := range 15 { // long enough for refused tables to be tried again
				time.Sleep(5 * time.Second)
				testutil.Must(r, errors.Join(s.Guarded().Stats().Err, s.Query(testutil.ReadName, id).Exec()))
			}
			testutil.Equal(r, "the log", fmt.Sprint(r.log.all()), "[]")
		})
	}
}
