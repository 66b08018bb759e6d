package gocql_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	upstream "github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/compat/gocql"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

func TestTheChoiceOfDatacenter(t *testing.T) {
	onlyIn := func(r *configRig, dc string) {
		r.cluster.SetKeyspace("app", fake.NetworkTopology(map[string]int{dc: 3}))
	}
	for name, tc := range map[string]struct {
		policy   gocql.HostSelectionPolicy
		change   func(*configRig)
		want, is string // the datacenter, and the one line that is logged
	}{
		"named":        {policy: gocql.DCAwareRoundRobinPolicy("DFW"), want: "DFW"},
		"wrapped":      {policy: gocql.SingleHostReadyPolicy(gocql.TokenAwareHostPolicy(gocql.DCAwareRoundRobinPolicy("LON"), gocql.ShuffleReplicas())), want: "LON"},
		"first listed": {want: "ORD", is: "no datacenter is named"},
		"first that answers": {
			change: func(r *configRig) {
				testutil.Must(r, r.cluster.Alias("127.0.9.9:9042", nil))
				r.cfg.Hosts[0] = "127.0.9.9"
			},
			want: "LON", is: "dc=LON",
		},
		"first with replicas": {policy: gocql.RoundRobinHostPolicy(), change: func(r *configRig) { onlyIn(r, "DFW") }, want: "DFW", is: "dc=DFW"},
		"left by a filter":    {change: func(r *configRig) { r.cfg.HostFilter = gocql.DataCentreHostFilter("DFW") }, want: "DFW"},
		"misspelt":            {policy: gocql.DCAwareRoundRobinPolicy("lon"), want: "LON", is: "named=lon dc=LON"},
		"unknown":             {policy: gocql.DCAwareRoundRobinPolicy("x"), change: func(r *configRig) { onlyIn(r, "ORD") }, want: "ORD", is: "named=x dc=ORD"},
		"misspelt rack":       {policy: gocql.RackAwareRoundRobinPolicy("DFW", "z"), want: "DFW", is: "named=z dc=DFW racks=[rack1]"},
		"named, without replicas": {
			policy: gocql.DCAwareRoundRobinPolicy("DFW"), change: func(r *configRig) { onlyIn(r, "ORD") }, want: "DFW", is: "holds no replicas",
		},
	} {
		configRun(t, name, testutil.DCs("DFW", "LON", "ORD"), func(r *configRig) {
			r.cfg.Hosts, r.cfg.PoolConfig.HostSelectionPolicy = []string{"127.0.3.1", "127.0.2.1", "127.0.1.1"}, tc.policy
			r.cluster.Nodes("ORD")[0].Latency(2 * time.Millisecond)
			if tc.change != nil {
				tc.change(r)
			}
			s := r.open()
			time.Sleep(10 * time.Second)
			r.wantDC(s, tc.want)
			r.wantText(r.log.all(), tc.is)
			if lines := r.log.all(); len(lines) != min(len(tc.is), 1) {
				r.Errorf("logged: %q", lines)
			}
		})
	}
}

type policyOfTheProgram struct{ gocql.HostSelectionPolicy }

func TestHostPolicies(t *testing.T) {
	configRun(t, "rack", fake.Config{DCs: []fake.DC{{Name: "ORD", Nodes: 3, Racks: 3}}}, func(r *configRig) {
		r.cfg.PoolConfig.HostSelectionPolicy = gocql.RackAwareRoundRobinPolicy("ORD", "rack2")
		testutil.Equal(r, "racks", r.coordinators(r.open(), (*gocql.HostInfo).Rack), "rack2")
	})
	configRun(t, "custom", testutil.DCs("ORD"), func(r *configRig) {
		r.cfg.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(policyOfTheProgram{gocql.RoundRobinHostPolicy()})
		_, err := r.connect()
		r.wantText(err, "policyOfTheProgram", "DCAwareRoundRobinPolicy")
	})
	configRun(t, "ready", testutil.DCs("ORD"), func(r *configRig) {
		policy := gocql.SingleHostReadyPolicy(gocql.RoundRobinHostPolicy())
		r.cfg.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(policy)
		testutil.Equal(r, "ready before", policy.Ready(), false)
		r.open()
		testutil.Equal(r, "ready after", policy.Ready(), true)
	})
}

func TestHostFilters(t *testing.T) {
	configRun(t, "a white list", testutil.DCs("ORD"), func(r *configRig) {
		r.cfg.Hosts, r.cfg.HostFilter = r.cfg.Hosts[:1], gocql.WhiteListHostFilter("127.0.1.1", "127.0.1.3", "127.0.1.5")
		s := r.open()
		r.wantIPs(s, "127.0.1.1 127.0.1.3")
		for range 2 {
			_, err := r.cluster.AddNode("ORD")
			testutil.Must(r, err)
		}
		time.Sleep(20 * time.Second)
		r.wantIPs(s, "127.0.1.1 127.0.1.3 127.0.1.5")
		testutil.Equal(r, "dials to the others", r.cluster.Dials()["127.0.1.2:9042"]+r.cluster.Dials()["127.0.1.4:9042"], 0)
	})
	configRun(t, "one that changes its mind", testutil.DCs("ORD"), func(r *configRig) {
		var banned atomic.Bool
		node := r.cluster.Nodes()[1]
		r.cfg.HostFilter = gocql.HostFilterFunc(func(h *gocql.HostInfo) bool { return !banned.Load() || h.HostID() != node.HostID() })
		s := r.open()
		banned.Store(true)
		time.Sleep(10 * time.Second)
		r.wantIPs(s, "127.0.1.1 127.0.1.3")
		testutil.Equal(r, "its connections", node.Counts().Open, 0)
		banned.Store(false)
		time.Sleep(20 * time.Second)
		r.wantIPs(s, "127.0.1.1 127.0.1.2 127.0.1.3")
	})
	configRun(t, "without discovery", testutil.DCs("ORD", "DFW"), func(r *configRig) {
		r.cfg.Hosts, r.cfg.DisableInitialHostLookup = []string{"127.0.2.1", "127.0.1.2"}, true
		r.wantIPs(r.open(), "127.0.1.2 127.0.2.1")
		r.cfg.HostFilter = gocql.DataCentreHostFilter("ORD")
		r.wantIPs(r.open(), "127.0.1.2")
	})
	configRun(t, "sees what gocql shows", fake.Config{DCs: []fake.DC{{Name: "ORD", Nodes: 3, Racks: 2}}}, func(r *configRig) {
		describe := func(h *gocql.HostInfo) string {
			return strings.Join(append([]string{h.ConnectAddressAndPort(), h.DataCenter(), h.Rack(), h.HostID(), h.Version().String(), h.State().String()}, h.Tokens()...), ",")
		}
		var shown configLines
		r.cfg.HostFilter = gocql.HostFilterFunc(func(h *gocql.HostInfo) bool {
			_, _ = shown.Write([]byte(describe(h)))
			return true
		})
		s := r.open()
		ours := shown.all()
		testutil.Equal(r, "the hosts of iterators", r.coordinators(s, describe), strings.Join(ours, " "))
		_, err := r.connectUpstream(upstream.RoundRobinHostPolicy())
		testutil.Must(r, err)
		r.wantText(ours, shown.all()[len(ours):]...)
	})
}
