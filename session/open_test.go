package session_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// openError is the error of an Open that should fail.
func openError(t testing.TB, cfg session.Config) error {
	s, err := session.Open(t.Context(), cfg)
	if err == nil {
		s.Close()
	}
	return err
}

// servesAcrossReset checks that every node serves reads, both before and after
// all connections are dropped.
func servesAcrossReset(t *testing.T, s *session.Session, nodes ...*fake.Node) {
	t.Helper()
	for round := range 2 {
		time.Sleep(time.Second)
		var before []int
		for _, node := range nodes {
			before = append(before, node.Counts().Requests)
		}
		for id := range 12 {
			must(t, read(t, s, id))
		}
		for i, node := range nodes {
			if node.Counts().Requests == before[i] {
				t.Errorf("%s served nothing after %d resets: %+v", node.Addr(), round, s.Stats().Hosts)
			}
			node.ResetConnections()
		}
	}
}

func TestOpenNamesTheMistake(t *testing.T) {
	for name, tc := range map[string]struct {
		dc, keyspace string
		want         []string
	}{
		"unknown DC":       {"ODR", "app", []string{`"ODR"`, "ORD", "DFW"}},
		"DC in wrong case": {"ord", "app", []string{`"ord"`, "ORD", "DFW"}},
		"no DC":            {"", "app", []string{"LocalDC", "ORD", "DFW"}},
		"no replicas":      {"ORD", "remote", []string{"remote", "ORD", "DFW"}},
		"factor of zero":   {"ORD", "drained", []string{"drained", "ORD", "DFW"}},
		"missing keyspace": {"ORD", "ap", []string{"ap", "Config.Keyspace"}},
		"keyspace's case":  {"ORD", "App", []string{"App", "Config.Keyspace"}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c := startCluster(t, dcs("ORD", "DFW"))
				c.SetKeyspace("remote", fake.NetworkTopology(map[string]int{"DFW": 3}))
				c.SetKeyspace("drained", fake.NetworkTopology(map[string]int{"ORD": 0, "DFW": 3}))
				cfg, began := configFor(c), time.Now()
				cfg.LocalDC, cfg.Keyspace = tc.dc, tc.keyspace
				err := openError(t, cfg)
				errorSays(t, err, tc.want...)
				is(t, err, session.ErrBadConfig)
				equal(t, "looks like an outage", errors.Is(err, session.ErrNoHostAvailable), false)
				equal(t, "prompt", time.Since(began) < time.Second, true)
				equal(t, "sockets left open", c.OpenSockets(), 0)
			})
		})
	}
}

func TestOpenNeedsOnlyOneGoodHost(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		c.SetName("db", c.Nodes()[2].IP())
		began := time.Now()
		s := open(t, session.Config{Hosts: []string{"gone.test, 127.0.9.9;DB "}, Dialer: c, Resolver: c})
		equal(t, "prompt", time.Since(began) < time.Second, true)
		equal(t, "the only DC", s.ActiveDC(), "ORD")
		servesAcrossReset(t, s, c.Nodes()...)

		err := openError(t, session.Config{Hosts: []string{"gone.test", "127.0.9.9"}, Dialer: c, Resolver: c})
		is(t, err, session.ErrNoHostAvailable)
		errorSays(t, err, "gone.test", "127.0.9.9:9042", "Config.Lazy")
	})
}

func TestOpenOutlivesTheContactPointThatAnsweredFirst(t *testing.T) {
	for name, test := range map[string]struct {
		lost  int // how many nodes die, each as it is asked about the cluster
		reply fake.Reply
	}{
		"it hangs up":     {1, fake.HangUp()},
		"it falls silent": {1, fake.NoReply()},
		"they all do":     {3, fake.HangUp()},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c := startCluster(t, dcs("ORD"))
				var asked atomic.Int64
				for i, n := range c.Nodes() {
					n.Latency(time.Duration(i) * 10 * time.Millisecond)
					if i >= test.lost {
						continue
					}
					n.InterceptAll(func(r *fake.Request) (fake.Reply, bool) {
						if !strings.Contains(r.CQL, "system_schema.keyspaces") {
							return fake.Reply{}, false
						}
						asked.Add(1)
						time.AfterFunc(time.Millisecond, func() { n.Silence() })
						return test.reply, true
					})
				}
				cfg := configFor(c)
				cfg.Hosts = c.Addrs("ORD")
				if test.lost == len(c.Nodes()) {
					is(t, openError(t, cfg), session.ErrNoHostAvailable)
					return
				}
				must(t, read(t, open(t, cfg), 1))
				equal(t, "the first node was asked", asked.Load() > 0, true)
			})
		})
	}
}

func TestOpenObeysItsContext(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		for _, node := range c.Nodes() {
			node.BlackHole()
		}
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		began := time.Now()
		_, err := session.Open(ctx, configFor(c))
		is(t, err, context.DeadlineExceeded, session.ErrNoHostAvailable)
		equal(t, "time taken", time.Since(began), 300*time.Millisecond)
	})
}

func TestLazySessionWaitsForItsKeyspace(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		cfg := configFor(c)
		cfg.Keyspace, cfg.Lazy = "later", true
		s := open(t, cfg)
		time.Sleep(10 * time.Second)
		errorSays(t, read(t, s, 1), "later")
		is(t, read(t, s, 1), session.ErrBadConfig)
		if n := c.Nodes()[0].Counts().Accepted; n > 12 {
			t.Errorf("%d connections to one node in 10 s", n)
		}
		c.SetKeyspace("later", fake.Simple(3))
		time.Sleep(5 * time.Second)
		must(t, read(t, s, 1))
	})
}

func TestLogin(t *testing.T) {
	const vendor = "com.example.VendorAuthenticator"
	sealed := func(context.Context) (string, string, error) { return "", "", errors.New("the vault is sealed") }
	silent := func(ctx context.Context) (string, string, error) { <-ctx.Done(); return "", "", ctx.Err() }
	for name, tc := range map[string]struct {
		class, want string
		cfg         session.Config
	}{
		"right password":    {cfg: session.Config{Username: "app", Password: classified}},
		"wrong password":    {cfg: session.Config{Username: "app", Password: classified + "!"}, want: "Config.Password"},
		"no password":       {want: "set Config.Username"},
		"callback fails":    {cfg: session.Config{Credentials: sealed}, want: "Config.Credentials: the vault is sealed"},
		"callback hangs":    {cfg: session.Config{Credentials: silent}, want: "Config.Credentials"},
		"vendor's class":    {class: vendor, cfg: session.Config{Username: "app", Password: classified}, want: "Config.Authenticators"},
		"vendor is allowed": {class: vendor, cfg: session.Config{Username: "app", Password: classified, Authenticators: []string{vendor}}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				layout := dcs("ORD")
				layout.Passwords, layout.Authenticator = map[string]string{"app": classified}, tc.class
				c, cfg := startCluster(t, layout), tc.cfg
				cfg.Hosts, cfg.Dialer = c.Addrs()[:1], c
				if tc.want == "" {
					servesAcrossReset(t, open(t, cfg), c.Nodes()...)
					return
				}
				err := openError(t, cfg)
				is(t, err, session.ErrAuthentication)
				errorSays(t, err, tc.want, tc.class)
				equal(t, "is ErrBadConfig", errors.Is(err, session.ErrBadConfig), cfg.Credentials == nil)

				cfg.Lazy = true
				logs, s := captureLogs(&cfg), open(t, cfg)
				time.Sleep(10 * time.Second)
				is(t, read(t, s, 1), session.ErrAuthentication)
				if n := c.Counts().Logins; n > 12 {
					t.Errorf("%d logins in 10 s", n)
				}
				textSays(t, fmt.Sprint(logs.All(), s.Stats()), "authentication failed")
			})
		})
	}
}

func TestPasswordRotates(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		c.SetPasswords(map[string]string{"app": "old"})
		var password atomic.Value
		password.Store("old")
		cfg := configFor(c)
		cfg.Credentials = func(context.Context) (string, string, error) { return "app", password.Load().(string), nil }
		s := open(t, cfg)
		time.Sleep(time.Second)

		c.SetPasswords(map[string]string{"app": classified})
		c.Nodes()[0].ResetConnections()
		for range 10 { // the connections that have logged in carry on
			time.Sleep(time.Second)
			must(t, read(t, s, 1))
		}
		textSays(t, fmt.Sprint(s.Stats()), "authentication failed")
		password.Store(classified)
		time.Sleep(10 * time.Second)
		servesAcrossReset(t, s, c.Nodes()...)
	})
}

func TestForwardedPorts(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		nodes, forwarded := c.Nodes(), make(map[string]string)
		for i, addr := range []string{"127.0.0.1:19042", "[::1]:19043", "[::1]:9042"} {
			forwarded[nodes[i].Addr()] = addr
			must(t, errors.Join(c.Alias(addr, nodes[i]), c.Alias(nodes[i].Addr(), nil)))
		}
		c.SetName("localhost", "127.0.0.1")
		cfg := configFor(c)
		cfg.Hosts = []string{"localhost:19042", "[::1]:19043", "::1"}

		errorSays(t, openError(t, cfg), "127.0.1.", "Config.Translate", "Config.ContactsOnly")

		cfg.ContactsOnly = true
		servesAcrossReset(t, open(t, cfg), nodes...)

		cfg.Hosts, cfg.ContactsOnly = cfg.Hosts[:1], false
		cfg.Translate = func(advertised string) string { return forwarded[advertised] }
		servesAcrossReset(t, open(t, cfg), nodes...)
	})
}

func TestTypedPortServesPeersThatReportNone(t *testing.T) {
	bubble(t, func(t *testing.T) {
		layout := dcs("ORD")
		layout.Port, layout.NoPeersV2 = 9142, true
		c := startCluster(t, layout)
		cfg := configFor(c)
		cfg.Hosts = cfg.Hosts[:1]
		servesAcrossReset(t, open(t, cfg), c.Nodes()...)
		cfg.Hosts, cfg.Port = []string{c.Nodes()[0].IP()}, 9142
		servesAcrossReset(t, open(t, cfg), c.Nodes()...)
		for addr := range c.Dials() {
			equal(t, addr+" has the typed port", strings.HasSuffix(addr, ":9142"), true)
		}
	})
}

func TestHostedService(t *testing.T) {
	for _, contactsOnly := range []bool{false, true} {
		bubble(t, func(t *testing.T) {
			layout := dcs("us-east-1")
			layout.Port, layout.NoPeersV2 = 9142, true
			c := startCluster(t, layout)
			endpoint := c.Nodes()[0]
			c.SetName("cassandra.test", endpoint.IP())
			c.Nodes()[1].EditPeerRow(func(r *fake.HostRow) { r.Address = endpoint.IP() })
			c.Nodes()[2].EditPeerRow(func(r *fake.HostRow) { r.Address, r.Peer, r.Tokens, r.HostID, r.Rack = "", "", nil, "", "" })
			var throttled atomic.Int64
			endpoint.InterceptAll(func(r *fake.Request) (fake.Reply, bool) {
				if l := r.Consistency; l != gocql.One && l != gocql.LocalOne && l != gocql.LocalQuorum {
					t.Errorf("%s was sent at %v", r.CQL, l)
				}
				return fake.Overloaded(), r.Kind == fake.Scripted && throttled.Add(-1) >= 0
			})
			cfg := configFor(c)
			cfg.Hosts, cfg.ContactsOnly = []string{"cassandra.test:9142"}, contactsOnly
			s := open(t, cfg)
			equal(t, "hosts", len(s.Stats().Hosts), 1)

			throttled.Store(1)
			began := time.Now()
			must(t, read(t, s, 1))
			equal(t, "backed off", time.Since(began) > 0, true)

			throttled.Store(1 << 30)
			before := endpoint.Counts()
			for range 50 {
				is(t, read(t, s, 1), session.ErrNoHostAvailable)
				time.Sleep(100 * time.Millisecond)
			}
			equal(t, "rebuilds", s.Stats().Rebuilds, 0)
			equal(t, "connections", endpoint.Counts().Accepted, before.Accepted)

			throttled.Store(0)
			servesAcrossReset(t, s, endpoint)
		})
	}
}
