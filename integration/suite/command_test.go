package suite

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/proxy"
)

func (r *rig) plainURL(keyspace string) string {
	return "cassandra://" + strings.Join(r.Hosts(), ",") + "/" + keyspace
}

func saveScript(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "schema.cql")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestCommandExecAndAudit(t *testing.T) {
	r, c := use(t, oneDC), buildCommand(t)
	name := r.name("shop")
	url := r.plainURL(name)

	_, complaint := c.run(t, url, 1, "exec", "SELECT * FROM things")
	wantPhrases(t, complaint, "CREATE KEYSPACE "+name)
	c.doctor(t, url, 1).want(t, "fault keyspace", name, "does not exist")

	out, _ := c.run(t, url, 0, "exec", "-f", saveScript(t, strings.ReplaceAll("\ufeff"+`-- The keyspace of the URL does not exist yet.
CREATE KEYSPACE `+name+` WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 3};
CREATE TYPE place (street text, zip int);
CREATE TABLE things (id int PRIMARY KEY, a ascii, b blob, big bigint, bool boolean, d date, dec decimal, dbl double, dur duration, f float,
  ip inet, l list<text>, m map<frozen<list<int>>, blob>, p frozen<place>, s set<smallint>, t time, ts timestamp, tup tuple<tinyint, text>,
  txt text, u uuid, v varint, nothing int);
INSERT INTO things (id, a, b, big, bool, d, dec, dbl, dur, f, ip, l, m, p, s, t, ts, tup, txt, u, v) VALUES (1, 'a;b', 0xcafe,
  9007199254740993, true, '1969-12-31', -1.50, NaN, -1mo2d3h4ns, 0.1, '::1', ['it''s'], {[1, 2]: 0x00}, {street: 'Elm'}, {2, -1},
  '01:02:03.000000004', '2024-02-29T10:00:00.123Z', (-1, null), blobAsText(0x1b5b324ac29be280ae), 550e8400-e29b-41d4-a716-446655440000,
  -123456789012345678901234567890);
`, "\n", "\r\n")))
	wantPhrases(t, out, "Ran 4 statements.")

	out, _ = c.run(t, url, 0, "exec", "--json", "SELECT * FROM things")
	wantPhrases(t, out, `{"id":1,"a":"a;b","b":"0xcafe","big":9007199254740993,"bool":true,"d":"1969-12-31","dbl":"NaN","dec":-1.50,`+
		`"dur":"-1mo2d3h4ns","f":0.1,"ip":"::1","l":["it's"],"m":{"[1, 2]":"0x00"},"nothing":null,"p":{"street":"Elm","zip":null},"s":[-1,2],`+
		`"t":"01:02:03.000000004","ts":"2024-02-29T10:00:00.123Z","tup":[-1,null],"txt":"\u001b[2J\u009b\u202e",`+
		`"u":"550e8400-e29b-41d4-a716-446655440000","v":-123456789012345678901234567890}`)
	out, _ = c.run(t, url, 0, "exec", "SELECT txt, l, p FROM things")
	wantPhrases(t, out, `\x1b[2J\u009b\u202e | ['it''s'] | {street: 'Elm', zip: null}`, "(1 row)")
	if strings.HasPrefix(r.Version(), "5.") {
		out, _ = c.run(t, url, 0, "exec", "SELECT (vector<float, 2>)[1.5, -2] AS v FROM things")
		wantPhrases(t, out, "[1.5, -2]")
	}
	out, _ = c.run(t, url, 0, "exec", "--json", "UPDATE things SET a = 'x' WHERE id = 1 IF a = 'y'")
	wantPhrases(t, out, `{"[applied]":false,"a":"a;b"}`)
	out, _ = c.run(t, url, 0, "exec", "DESCRIBE TYPE place")
	wantPhrases(t, out, "CREATE TYPE "+name+".place (\n")

	out, complaint = c.run(t, url, 1, "exec", "-f", saveScript(t, "USE system;\nSELECT key FROM local;\n\nSELECT * FROM things;"))
	wantPhrases(t, out, "local", "(1 row)")
	wantPhrases(t, complaint, "schema.cql: line 4: ", "things", "1 statement ran before it")

	out, _ = c.run(t, url, 0, "audit")
	wantPhrases(t, out, "0 findings")
	healthy := c.doctor(t, url, 0)
	healthy.wantQuorum(t, localDC, "holds", 1)
	for _, f := range healthy.Findings {
		if f.Check != "latency" { // the machine may be busy
			t.Errorf("a healthy cluster has the finding %+v", f)
		}
	}
	for _, n := range healthy.Nodes {
		if n.State != "up" || n.Version != r.Version() || n.ClockSkew == nil {
			t.Errorf("a healthy node shows as %+v", n)
		}
	}

	var deletes strings.Builder
	for i := range 1500 {
		fmt.Fprintf(&deletes, "DELETE FROM queue WHERE k = 0 AND n = %d;\n", i)
	}
	c.run(t, url, 0, "exec", "-f", saveScript(t, "CREATE TABLE queue (k int, n int, v int, PRIMARY KEY (k, n));\n"+
		"CREATE TABLE logins (k int, n int, v int, PRIMARY KEY (k, n)) WITH default_time_to_live = 60;\n"+
		"BEGIN UNLOGGED BATCH\n"+deletes.String()+"APPLY BATCH;"))
	// A coordinator passes a tombstone warning on only if it reads its own replica, which a busy one may not.
	eventually(t, "audit meets the tombstones", func() bool {
		out, _ = c.run(t, url, 1, "audit")
		return strings.Contains(out, name+".queue")
	})
	wantPhrases(t, out, name+".logins", "2 findings")
	risky := healthy
	eventually(t, "doctor meets the tombstones", func() bool {
		risky = c.doctor(t, url, 0)
		return strings.Contains(fmt.Sprint(risky.Findings), name+".queue")
	})
	risky.want(t, "warning tombstones", name+".queue", "so many tombstones")
	risky.want(t, "warning tombstones", name+".logins", "TimeWindowCompactionStrategy")

	const alter = "ALTER KEYSPACE %s WITH replication = {'class': 'NetworkTopologyStrategy', 'ORD': %d}"
	c.run(t, url, 0, "exec", fmt.Sprintf(alter, name, 2))
	c.doctor(t, url, 0).want(t, "warning replication", name+" in ORD", "one restart")
	c.run(t, url, 0, "exec", fmt.Sprintf(alter, name, 7))
	c.doctor(t, url, 1).want(t, "fault quorum", name+" in ORD", "even with every node up")
	must(t, r.Exec(t.Context(), "DROP KEYSPACE "+name))
}

func TestCommandDoctor(t *testing.T) {
	c := buildCommand(t)
	const subject = keyspace + " in " + localDC

	t.Run("client addresses are dead while gossip lives", func(t *testing.T) {
		r := use(t, oneDC)
		nodes := r.Nodes()
		nodes[1].Proxy().BlackHole()
		nodes[2].Proxy().Cut()
		d := c.doctor(t, "cassandra://"+nodes[0].IP()+"/"+keyspace, 1)
		d.want(t, "fault reach", nodes[1].Addr(), "no answer", "lists it at this address")
		d.want(t, "fault reach", nodes[2].Addr(), "connection refused")
		d.wantQuorum(t, localDC, "holds", 0)
	})
	t.Run("everything is a black hole", func(t *testing.T) {
		r := use(t, oneDC)
		r.each((*proxy.Proxy).BlackHole)
		d := c.doctor(t, r.plainURL(keyspace)+"?tls=true", 1)
		for _, n := range r.Nodes() {
			d.want(t, "fault reach", n.Addr(), "no answer")
		}
	})
	t.Run("TLS to a plain port", func(t *testing.T) {
		r := use(t, oneDC)
		d := c.doctor(t, r.plainURL(keyspace)+"?tls=true", 1)
		d.want(t, "fault tls", r.Nodes()[0].Addr(), "does not speak it")
	})
	t.Run("a node misses a schema change", func(t *testing.T) {
		r := use(t, oneDC)
		eventually(t, "a node that has left gossip misses a change", func() bool { return c.doctorWhileBehind(t, r, r.Nodes()[2]) })
	})
	t.Run("the quorum is lost", func(t *testing.T) {
		r := use(t, oneDC)
		nodes := r.Nodes()
		must(t, nodes[1].Pause())
		must(t, nodes[2].Pause())
		d := c.doctor(t, r.plainURL(keyspace), 1)
		d.want(t, "fault reach", nodes[1].Addr())
		d.want(t, "fault quorum", subject, "A read that needs a quorum failed")
		d.wantQuorum(t, localDC, "missing", 0)
	})
}

// doctorWhileBehind checks that doctor names a node that lacks a table. It reports false if the node
// got the table all the same, as now and then it does, so that there was nothing to find.
func (c commandLine) doctorWhileBehind(t *testing.T, r *rig, behind *cluster.Node) (missed bool) {
	direct, err := behind.Session(t.Context())
	must(t, err)
	defer direct.Close()
	_, err = behind.Nodetool(t.Context(), "disablegossip")
	must(t, err)
	defer func() {
		_, err := behind.Nodetool(t.Context(), "enablegossip")
		must(t, err)
	}()
	behind.Proxy().Cut() // or exec would wait for it
	table := r.name("t")
	c.run(t, r.plainURL(keyspace), 0, "exec", "CREATE TABLE "+table+" (k int PRIMARY KEY)")
	r.heal(t)
	d := c.doctor(t, r.plainURL(keyspace), 0)
	var known int
	must(t, direct.Query("SELECT count(*) FROM system_schema.tables WHERE keyspace_name = ? AND table_name = ?", keyspace, table).Scan(&known))
	if missed = known == 0; missed {
		d.want(t, "warning schema", behind.Addr(), "2 other nodes")
	}

	// A node takes a minute to fetch a change that it missed, so the others go back instead.
	behind.Proxy().Cut()
	c.run(t, r.plainURL(keyspace), 0, "exec", "DROP TABLE "+table)
	return missed
}
