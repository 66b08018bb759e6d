package gocql_test

import (
	"fmt"
	"io"
	"log"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	upstream "github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/compat/gocql"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

const configClaim = "INSERT INTO users (id) VALUES (?) IF NOT EXISTS"

// configRig is a cluster, and gocql's defaults for reaching it through its first datacenter.
type configRig struct {
	*testing.T
	cluster *fake.Cluster
	cfg     *gocql.ClusterConfig
	log     configLines
}

func configRun(t *testing.T, name string, layout fake.Config, test func(*configRig)) {
	t.Run(name, func(t *testing.T) {
		testutil.Bubble(t, func(t *testing.T) {
			c := testutil.Cluster(t, layout)
			testutil.Must(t, c.Script(fake.Statement{
				CQL: configClaim, Keyspace: "app", Table: "users", Params: []fake.Column{fake.Col("id", fake.Int)}, PartitionKey: []int{0},
				Handler: func(*fake.Request) fake.Reply {
					return fake.Rows(fake.Row{true}).WithColumns(fake.Col("[applied]", fake.Boolean))
				},
			}))
			r := &configRig{T: t, cluster: c, cfg: gocql.NewCluster(c.Addrs(c.Nodes()[0].DC())...)}
			r.cfg.Keyspace, r.cfg.Dialer, r.cfg.Logger = "app", c, log.New(&r.log, "", 0)
			gocql.SetResolver(r.cfg, c)
			test(r)
		})
	})
}

func (r *configRig) connect() (*gocql.Session, error) {
	s, err := r.cfg.CreateSession()
	if err == nil {
		r.Cleanup(s.Close)
	}
	return s, err
}

func (r *configRig) open() *gocql.Session {
	r.Helper()
	s, err := r.connect()
	testutil.Must(r, err)
	return s
}

// connectUpstream gives plain gocql the same settings, and a policy of its own if one is given.
func (r *configRig) connectUpstream(policy upstream.HostSelectionPolicy) (*upstream.Session, error) {
	cfg := upstream.NewCluster(r.cfg.Hosts...)
	cfg.Keyspace, cfg.Dialer, cfg.SslOpts, cfg.HostFilter = r.cfg.Keyspace, r.cluster, r.cfg.SslOpts, r.cfg.HostFilter
	cfg.Authenticator, cfg.AuthProvider, cfg.DisableInitialHostLookup = r.cfg.Authenticator, r.cfg.AuthProvider, r.cfg.DisableInitialHostLookup
	cfg.PoolConfig.HostSelectionPolicy, cfg.ProtoVersion, cfg.Logger = policy, 4, log.New(io.Discard, "", 0)
	s, err := cfg.CreateSession()
	if err == nil {
		r.Cleanup(s.Close)
	}
	return s, err
}

// coordinators reads many keys, and returns the distinct values of by among the nodes that served them.
func (r *configRig) coordinators(s *gocql.Session, by func(*gocql.HostInfo) string) string {
	r.Helper()
	seen := make(map[string]bool)
	for id := range 60 {
		iter := s.Query(testutil.ReadName, id).Iter()
		host := iter.Host()
		testutil.Must(r, iter.Close())
		seen[by(host)] = true
	}
	return strings.Join(slices.Sorted(maps.Keys(seen)), " ")
}

func (r *configRig) wantDC(s *gocql.Session, want string) {
	r.Helper()
	testutil.Equal(r, "the datacenters that coordinate", r.coordinators(s, (*gocql.HostInfo).DataCenter), want)
}

func (r *configRig) wantIPs(s *gocql.Session, want string) {
	r.Helper()
	testutil.Equal(r, "the nodes that coordinate", r.coordinators(s, func(h *gocql.HostInfo) string { return h.ConnectAddress().String() }), want)
}

func (r *configRig) wantText(text any, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(text), part) {
			r.Errorf("%q is not in: %v", part, text)
		}
	}
}

func (r *configRig) stopLocalDC() {
	for _, n := range r.cluster.Nodes("ORD") {
		n.Stop()
	}
}

// configLines collects lines from any goroutine.
type configLines struct {
	mu    sync.Mutex
	lines []string
}

func (l *configLines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, string(p))
	return len(p), nil
}

func (l *configLines) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.lines)
}
