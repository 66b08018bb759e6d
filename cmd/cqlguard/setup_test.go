package main

import (
	"bytes"
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/leakcheck"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

const (
	secret    = "hunter2"
	appURL    = "cassandra://127.0.1.1/app?dc=ORD"
	readClock = "SELECT toTimestamp(now()) AS clock FROM system.local"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

// world is a fake cluster, and a user who runs the command against it.
type world struct {
	*fake.Cluster
	t        *testing.T
	ctx      context.Context
	url      string
	stdin    io.Reader
	stdout   io.Writer // in place of the one that run returns
	resolver session.Resolver
}

// inWorld runs test on the fake clock, with the keyspace app at 3 replicas in each datacenter.
func inWorld(t *testing.T, cfg fake.Config, test func(*world)) {
	testutil.Bubble(t, func(t *testing.T) {
		c := testutil.Cluster(t, cfg)
		w := &world{Cluster: c, t: t, ctx: t.Context(), url: appURL, resolver: c}
		w.skewClock(nil, 0)
		w.setGrace(864000)
		test(w)
	})
}

func (w *world) script(statements ...fake.Statement) { testutil.Must(w.t, w.Script(statements...)) }

func (w *world) skewClock(node *fake.Node, by time.Duration) {
	w.script(fake.Statement{CQL: readClock, Columns: []fake.Column{fake.Col("clock", fake.Timestamp)}, Handler: func(r *fake.Request) fake.Reply {
		if r.Node == node {
			return fake.Rows(fake.Row{time.Now().Add(by)})
		}
		return fake.Rows(fake.Row{time.Now()})
	}})
}

// setGrace sets what the audit reads of the table users.
func (w *world) setGrace(seconds int) {
	w.script(fake.Statement{
		CQL:    "SELECT table_name, compaction, default_time_to_live, gc_grace_seconds FROM system_schema.tables WHERE keyspace_name = ?",
		Params: []fake.Column{fake.Col("keyspace_name", fake.Text)},
		Columns: []fake.Column{fake.Col("table_name", fake.Text), fake.Col("compaction", fake.Map(fake.Text, fake.Text)),
			fake.Col("default_time_to_live", fake.Int), fake.Col("gc_grace_seconds", fake.Int)},
		Handler: answer(fake.Rows(fake.Row{"users", map[string]string{"class": "TimeWindowCompactionStrategy"}, 0, seconds})),
	})
}

func answer(reply fake.Reply) func(*fake.Request) fake.Reply {
	return func(*fake.Request) fake.Reply { return reply }
}

// run checks the exit code and that no password shows, and returns what was printed.
func (w *world) run(code int, args ...string) (stdout, stderr string) {
	w.t.Helper()
	var out, errOut bytes.Buffer
	env := &cli.Env{
		Stdin: w.stdin, Stdout: &out, Stderr: &errOut, Dialer: w.Cluster, Resolver: w.resolver,
		Getenv: func(name string) string { return map[string]string{"CASSANDRA_URL": w.url}[name] },
	}
	if w.stdout != nil {
		env.Stdout = w.stdout
	}
	got := env.Run(w.ctx, newRoot(env), args)
	if all := out.String() + errOut.String(); got != code || strings.Contains(all, secret) {
		w.t.Errorf("%q exited %d, want %d and no password:\n%s", args, got, code, all)
	}
	return out.String(), errOut.String()
}

func (w *world) want(text string, phrases ...string) {
	w.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), phrase) {
			w.t.Errorf("%q is missing from:\n%s", phrase, text)
		}
	}
}
