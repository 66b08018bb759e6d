package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/doctor"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

type silentResolver struct{}

func (silentResolver) LookupHost(ctx context.Context, _ string) ([]string, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func oneDC(nodes, racks int) fake.Config {
	return fake.Config{DCs: []fake.DC{{Name: "ORD", Nodes: nodes, Racks: racks}}, Quorums: new(fake.Quorums)}
}

func randomlyPartitioned() fake.Config {
	cfg := oneDC(3, 3)
	cfg.Partitioner = "org.apache.cassandra.dht.RandomPartitioner"
	return cfg
}

func (w *world) replicate(ord int) {
	w.SetKeyspace("app", fake.NetworkTopology(map[string]int{"ORD": ord}))
}

func (w *world) answerProbes(reply fake.Reply) {
	for _, n := range w.Nodes() {
		n.Intercept(func(r *fake.Request) (fake.Reply, bool) { return reply, r.Kind == fake.Probe })
	}
}

// describeAs has one node give a cluster's name and a version of its own.
func (w *world) describeAs(node *fake.Node, cluster, version string) {
	columns := []fake.Column{fake.Col("tokens", fake.Set(fake.Text)), fake.Col("rpc_address", fake.Inet), fake.Col("host_id", fake.UUID)}
	for _, name := range []string{"data_center", "rack", "partitioner", "cluster_name", "release_version"} {
		columns = append(columns, fake.Col(name, fake.Text))
	}
	w.script(fake.Statement{CQL: "SELECT * FROM system.local WHERE key='local'", Columns: columns, Handler: func(r *fake.Request) fake.Reply {
		n := r.Node
		row := fake.Row{n.Tokens(), n.IP(), n.HostID(), n.DC(), n.Rack(), "Murmur3Partitioner"}
		if n == node {
			return fake.Rows(append(row, cluster, version))
		}
		return fake.Rows(append(row, "fake", "5.0.0"))
	}})
}

func TestDoctor(t *testing.T) {
	three, twoDCs := oneDC(3, 3), testutil.DCs("ORD", "DFW")
	secured := oneDC(3, 1)
	secured.Passwords = map[string]string{"app": secret}
	// Six nodes in ring order, so that a key's replicas are three neighbours.
	ring := oneDC(6, 1)
	for i := range int64(6) {
		ring.DCs[0].Tokens = append(ring.DCs[0].Tokens, []string{fmt.Sprint((i - 3) * 3e18)})
	}
	blackHole := func(nodes []*fake.Node) {
		for _, n := range nodes {
			n.BlackHole()
		}
	}

	for _, tc := range []struct {
		name     string
		cluster  fake.Config
		url      string
		stage    func(*world)
		findings []string // severity, check and subjects of each
		quorum   string   // of each datacenter, with the nodes that it can lose
	}{
		{name: "healthy", cluster: three, quorum: "holds 1"},
		{name: "five replicas", cluster: oneDC(5, 5), stage: func(w *world) { w.replicate(5) }, quorum: "holds 2"},
		{name: "one node for development", cluster: oneDC(1, 1), stage: func(w *world) { w.SetKeyspace("app", fake.Simple(1)) },
			findings: []string{"note replication app in ORD"}, quorum: "holds 0"},
		{name: "one node with three replicas", cluster: oneDC(1, 1), findings: []string{"fault quorum app in ORD"}, quorum: "missing"},
		{name: "two replicas", cluster: three, stage: func(w *world) { w.replicate(2) }, findings: []string{"warning replication app in ORD"}, quorum: "holds 0"},
		{name: "more replicas than nodes", cluster: three, stage: func(w *world) { w.replicate(4) }, findings: []string{"warning replication app in ORD"}, quorum: "holds 0"},
		{name: "two racks", cluster: oneDC(3, 2), findings: []string{"warning racks ORD/rack1"}, quorum: "holds 1"},
		{name: "no keyspace in the URL", cluster: three, url: "cassandra://127.0.1.1", findings: []string{"note keyspace the URL"}},
		{name: "missing keyspace", cluster: three, url: "cassandra://127.0.1.1/App", findings: []string{"fault keyspace App"}},
		{name: "no dc", cluster: twoDCs, url: "cassandra://127.0.1.1/app",
			findings: []string{"fault settings the URL", "note tombstones app"}, quorum: "not checked, not checked"},
		{name: "wrong rack", cluster: three, url: appURL + "&rack=a", findings: []string{"fault settings the URL", "note tombstones app"}, quorum: "holds 1"},
		{name: "settings that conflict", cluster: three, url: appURL + "&rack=rack1&discover=false", findings: []string{"fault settings the URL"}, quorum: "holds 1"},
		{name: "an endpoint in another datacenter", cluster: twoDCs, url: "cassandra://127.0.1.1,127.0.2.1/app?dc=ORD&discover=false",
			findings: []string{"fault settings 127.0.2.1:9042"}, quorum: "not checked, holds 1"},
		{name: "an unused datacenter is firewalled", cluster: twoDCs, stage: func(w *world) { blackHole(w.Nodes("DFW")) }, quorum: "not checked, holds 1"},
		{name: "the failover datacenter is firewalled", cluster: twoDCs, url: appURL + "&failover=DFW", stage: func(w *world) { blackHole(w.Nodes("DFW")) },
			findings: []string{"fault reach 127.0.2.1:9042 127.0.2.2:9042 127.0.2.3:9042", "fault quorum app in DFW"}, quorum: "missing, holds 1"},
		{name: "the failover datacenter has no replicas", cluster: twoDCs, url: appURL + "&failover=DFW", stage: func(w *world) { w.replicate(3) },
			findings: []string{"fault replication app in DFW", "note tombstones app"}, quorum: "missing, holds 1"},
		{name: "one node is down", cluster: three, stage: func(w *world) { w.Nodes()[2].Stop() },
			findings: []string{"fault reach 127.0.1.3:9042", "warning quorum app in ORD"}, quorum: "holds 0"},
		{name: "two nodes that share no key are down", cluster: ring, stage: func(w *world) { w.Nodes()[1].Stop(); w.Nodes()[4].Stop() },
			findings: []string{"fault reach 127.0.1.2:9042 127.0.1.5:9042", "warning quorum app in ORD"}, quorum: "holds 0"},
		{name: "two nodes that share keys are silent", cluster: ring, stage: func(w *world) { w.Nodes()[1].BlackHole(); w.Nodes()[3].BlackHole() },
			findings: []string{"fault reach 127.0.1.2:9042 127.0.1.4:9042", "fault quorum app in ORD"}, quorum: "missing"},
		{name: "the nodes cannot reach each other", cluster: three, stage: func(w *world) { w.answerProbes(fake.Unavailable(2, 1)) },
			findings: []string{"fault quorum app in ORD"}, quorum: "missing"},
		{name: "one node is cut off from its peers", cluster: three, findings: []string{"warning quorum 127.0.1.1:9042"}, quorum: "holds 1",
			stage: func(w *world) {
				w.Nodes()[0].Intercept(func(r *fake.Request) (fake.Reply, bool) { return fake.Unavailable(2, 1), r.Kind == fake.Probe })
			}},
		{name: "the role may read no table", cluster: three, stage: func(w *world) { w.answerProbes(fake.Unauthorized("no SELECT permission")) },
			findings: []string{"note quorum app in ORD"}, quorum: "holds 1"},
		{name: "everything is silent", cluster: three, stage: func(w *world) { blackHole(w.Nodes()) }, findings: []string{"fault reach 127.0.1.1:9042"}},
		{name: "DNS is silent", cluster: three, url: "cassandra://db/app", stage: func(w *world) { w.resolver = silentResolver{} }, findings: []string{"fault dns db:9042"}},
		{name: "a stale contact point", cluster: three, url: "cassandra://127.0.1.9,db/app", stage: func(w *world) { w.SetName("db", "127.0.1.2") },
			findings: []string{"warning reach 127.0.1.9:9042"}, quorum: "holds 1"},
		{name: "behind one endpoint", cluster: three, url: "cassandra://127.0.9.1:19042/app?discover=false", quorum: "holds 1",
			stage: func(w *world) {
				testutil.Must(w.t, w.Alias("127.0.9.1:19042", w.Nodes()[0]))
				for _, addr := range w.Addrs() {
					testutil.Must(w.t, w.Alias(addr, nil))
				}
			}},
		{name: "a node is joining", cluster: oneDC(4, 1), findings: []string{"note membership 127.0.1.4"}, quorum: "holds 1",
			stage: func(w *world) { w.Nodes()[3].EditPeerRow(func(r *fake.HostRow) { r.Tokens = nil }) }},
		{name: "wrong password", cluster: secured, url: "cassandra://app:" + secret + "x@127.0.1.1,127.0.1.2/app", findings: []string{"fault login 127.0.1.1:9042 127.0.1.2:9042"}},
		{name: "logins never end", cluster: secured, url: secretURL, findings: []string{"fault login 127.0.1.1:9042"},
			stage: func(w *world) { w.Nodes()[0].SetLogins(fake.Capacity{Threads: 1, Each: time.Minute}) }},
		{name: "roles have one replica", cluster: secured, url: secretURL, stage: func(w *world) { w.SetKeyspace("system_auth", fake.Simple(1)) },
			findings: []string{"warning replication system_auth"}, quorum: "holds 1"},
		{name: "a clock is behind", cluster: three, stage: func(w *world) { w.skewClock(w.Nodes()[1], -2*time.Second) },
			findings: []string{"warning clock 127.0.1.2:9042"}, quorum: "holds 1"},
		{name: "a slow node", cluster: three, stage: func(w *world) { w.Nodes()[1].Latency(700 * time.Millisecond) },
			findings: []string{"warning latency 127.0.1.2:9042"}, quorum: "holds 1"},
		{name: "a schema differs", cluster: three, findings: []string{"warning schema 127.0.1.1:9042"}, quorum: "holds 1",
			stage: func(w *world) {
				w.Nodes()[0].EditLocalRow(func(r *fake.HostRow) { r.SchemaVersion = "ffffffff-0000-4000-8000-000000000000" })
			}},
		{name: "versions differ", cluster: three, stage: func(w *world) { w.describeAs(w.Nodes()[1], "fake", "4.1.10") },
			findings: []string{"note version the cluster"}, quorum: "holds 1"},
		{name: "another cluster's node has a member's address", cluster: three, stage: func(w *world) { w.describeAs(w.Nodes()[2], "staging", "4.1.10") },
			findings: []string{"fault membership 127.0.1.3:9042", "warning quorum app in ORD"}, quorum: "holds 0"},
		{name: "an unknown partitioner", cluster: randomlyPartitioned(), findings: []string{"note replication app in ORD"}, quorum: "holds"},
		{name: "a table defeats hints", cluster: three, stage: func(w *world) { w.setGrace(0) }, findings: []string{"warning tombstones app.users"}, quorum: "holds 1"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			inWorld(t, tc.cluster, func(w *world) {
				if tc.url != "" {
					w.url = tc.url
				}
				if tc.stage != nil {
					tc.stage(w)
				}
				code := 0
				if strings.Contains(strings.Join(tc.findings, " "), "fault ") {
					code = 1
				}
				began := time.Now()
				out, _ := w.run(code, "doctor", "--json")
				if took := time.Since(began); took > 14*time.Second {
					w.t.Errorf("it took %v", took)
				}
				var report doctor.Report
				testutil.Must(w.t, json.Unmarshal([]byte(out), &report))
				if findings, quorum := summarize(report); !slices.Equal(findings, tc.findings) || quorum != tc.quorum {
					w.t.Errorf("got %q and quorum %q, want %q and %q:\n%+v", findings, quorum, tc.findings, tc.quorum, report.Findings)
				}
				testutil.Equal(w.t, "sockets left open", w.OpenSockets(), 0)
			})
		})
	}
}

func summarize(r doctor.Report) (findings []string, quorum string) {
	for _, f := range r.Findings {
		findings = append(findings, fmt.Sprint(f.Severity, " ", f.Check, " ", strings.Join(f.Subjects, " ")))
	}
	if r.Keyspace == nil {
		return findings, ""
	}
	var dcs []string
	for _, dc := range r.Keyspace.DCs {
		if dc.CanLose != nil {
			dc.Quorum += fmt.Sprint(" ", *dc.CanLose)
		}
		dcs = append(dcs, dc.Quorum)
	}
	return findings, strings.Join(dcs, ", ")
}

func TestDoctorPrintsForPeople(t *testing.T) {
	cfg := oneDC(3, 3)
	cfg.Name = "main\x1b[2J"
	inWorld(t, cfg, func(w *world) {
		w.Nodes()[2].Stop()
		out, _ := w.run(1, "doctor")
		w.want(out, `Cluster main\x1b[2J`, "127.0.1.3:9042 | ORD | rack3 | unreachable", "rack2: 1 on 1 node", "| holds | 0 more nodes",
			"FAULT reach: 127.0.1.3:9042", "connection refused", "What to do: Run nodetool status", "1 fault, 1 warning, 0 notes.")
	})
}

func TestDoctorMakesUpNoReplicasForAnUnknownPartitioner(t *testing.T) {
	inWorld(t, randomlyPartitioned(), func(w *world) {
		w.SetKeyspace("app", fake.Simple(3))
		out, _ := w.run(0, "doctor")
		w.want(out, "ORD | local | 3 | rack1: 1 node, rack2: 1 node, rack3: 1 node | holds |")
	})
}
