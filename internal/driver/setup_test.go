package driver

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gocql/gocql"
	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/leakcheck"
)

func TestMain(m *testing.M) {
	// The race detector can crash when two threads fire a bubble's timers at once.
	runtime.GOMAXPROCS(1)
	leakcheck.Main(m)
}

const (
	writeName   = "UPDATE users SET name = ? WHERE id = 1"
	createTable = "CREATE TABLE t (id int PRIMARY KEY)" // gocql sends it unprepared
)

// fixture is a cluster of three nodes, and the options for dialling the first.
type fixture struct {
	*testing.T
	cluster *fake.Cluster
	node    *fake.Node
	options Options
	// alter, if set, changes the configuration on its way to gocql.
	alter func(*gocql.ClusterConfig)
}

// withCluster runs test in a bubble, which fails it if a goroutine is left behind.
func withCluster(t *testing.T, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		cluster, err := fake.New(fake.Config{Record: 16})
		must(t, err)
		t.Cleanup(func() {
			cluster.Close()
			time.Sleep(time.Second) // gocql pauses after it has failed to refill a pool
		})
		must(t, cluster.Script(
			fake.Statement{CQL: writeName, Params: []fake.Column{fake.Col("name", fake.Text)}},
			fake.Statement{CQL: createTable},
		))
		test(&fixture{T: t, cluster: cluster, node: cluster.Nodes()[0], options: Options{Dial: cluster.DialContext, Log: zap.NewNop()}})
	})
}

// supervisor admits every login, and is called at each step of a dial.
type supervisor func()

func (s supervisor) Progressed()                    { s() }
func (supervisor) AdmitLogin(context.Context) error { return nil }

var unsupervised = supervisor(func() {})

func (f *fixture) dialer() *Dialer {
	d, err := NewDialer(f.options)
	must(f, err)
	d.newSession = func(cfg gocql.ClusterConfig) (*gocql.Session, error) {
		if f.alter != nil {
			f.alter(&cfg)
		}
		return gocql.NewSession(cfg)
	}
	return d
}

func (f *fixture) connect() *Conn {
	f.Helper()
	conn, err := f.dialer().Dial(f.Context(), Target{Addr: f.node.Addr()}, unsupervised)
	must(f, err)
	f.Cleanup(conn.Close)
	synctest.Wait() // for gocql's heartbeats to start
	return conn
}

// answer makes the node give reply to every scripted statement.
func (f *fixture) answer(reply fake.Reply) {
	f.node.Intercept(func(*fake.Request) (fake.Reply, bool) { return reply, true })
}

func (f *fixture) request(text string, args ...any) *Request {
	statement, err := Parse(text)
	must(f, err)
	r := &Request{Header: Header{Consistency: One}}
	r.Add(statement, args, false)
	return r
}

// requests has one request for each way in which gocql sends.
var requests = map[string]func(*fixture) *Request{
	"prepared":   func(f *fixture) *Request { return f.request(writeName, "ada") },
	"unprepared": func(f *fixture) *Request { return f.request(createTable) },
	"batch": func(f *fixture) *Request {
		r := f.request(writeName, "ada")
		r.Batch = Unlogged
		return r
	},
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}
