package fake_test

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
)

const (
	ms        = time.Millisecond
	mebibyte  = 1 << 20
	writeName = "INSERT INTO users (id, name) VALUES (?, ?)"
)

func about(t *testing.T, what string, got, want time.Duration) {
	t.Helper()
	if (got - want).Abs() > want/50+ms {
		t.Errorf("%s took %v, want about %v", what, got, want)
	}
}

func timed(do func()) time.Duration {
	began := time.Now()
	do()
	return time.Since(began)
}

func together(n int, do func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { do(i) })
	}
	all.Wait()
}

func key(id int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(id)) }

// through connects a patient gocql session by way of a client.
func through(t *testing.T, c *fake.Cluster, client *fake.Client) *gocql.Session {
	cfg := driver(c)
	cfg.Dialer, cfg.Timeout = client, time.Minute
	return connect(t, cfg)
}

// scriptWrite returns how often the write has been applied.
func scriptWrite(t *testing.T, c *fake.Cluster) *int {
	applied := new(int)
	must(t, c.Script(fake.Statement{
		CQL: writeName, Keyspace: "app", Table: "users", PartitionKey: []int{0},
		Params:  []fake.Column{fake.Col("id", fake.Int), fake.Col("name", fake.Text)},
		Handler: func(*fake.Request) fake.Reply { *applied++; return fake.Void() },
	}))
	return applied
}

func errorCode(err error) int {
	var refusal gocql.RequestError
	if errors.As(err, &refusal) {
		return refusal.Code()
	}
	return -1
}

func TestConnectionsShareALinkEqually(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t, oneNode())
		scriptWrite(t, c)
		must(t, c.Script(readStatement(func(r *fake.Request) fake.Reply {
			return fake.Rows(fake.Row{make([]byte, binary.BigEndian.Uint32(r.Values[0].Bytes))})
		})))
		link := fake.NewLink(fake.LinkConfig{Up: mebibyte / 2, Down: mebibyte})
		clients := []*fake.Client{c.NewClient(link), c.NewClient(link), c.NewClient(fake.NewLink(fake.LinkConfig{Down: mebibyte}))}
		var sessions []*gocql.Session
		for _, client := range clients {
			sessions = append(sessions, through(t, c, client))
		}
		sizes, want := []int{mebibyte, 2 * mebibyte, mebibyte}, []time.Duration{2 * time.Second, 3 * time.Second, time.Second}
		together(3, func(i int) {
			about(t, "a read", timed(func() { must(t, sessions[i].Query(readName, sizes[i]).Exec()) }), want[i])
		})
		about(t, "a write", timed(func() { must(t, sessions[0].Query(writeName, 1, make([]byte, mebibyte)).Exec()) }), 2*time.Second)
		traffic := clients[1].Traffic()
		equal(t, "MiB received", traffic.Received/mebibyte, 2)
		equal(t, "MiB sent", traffic.Sent/mebibyte, 0)
		equal(t, "dials", traffic.Dials, 3)
	})
}

func TestASocketBufferHidesAnUpload(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t, oneNode())
		client := c.NewClient(fake.NewLink(fake.LinkConfig{Up: mebibyte, SocketBuffer: mebibyte}))
		socket, err := client.DialContext(t.Context(), "tcp", c.Addrs()[0])
		must(t, err)
		write := func(b []byte) func() {
			return func() {
				_, err := socket.Write(b)
				must(t, err)
			}
		}
		write(binary.BigEndian.AppendUint32([]byte{4, 0, 0, 1, 5}, 3*mebibyte))()
		about(t, "filling the buffer", timed(write(make([]byte, mebibyte))), 0)
		about(t, "writing past it", timed(write(make([]byte, 2*mebibyte))), 2*time.Second)
		socket.Close()
		time.Sleep(900 * ms)
		equal(t, "requests while the buffer drains", client.Traffic().Requests, 0)
		time.Sleep(200 * ms)
		equal(t, "requests after that", client.Traffic().Requests, 1)
	})
}

func TestOneClientIsCutOff(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t, oneNode())
		link := fake.NewLink(fake.LinkConfig{Up: mebibyte, Down: mebibyte})
		unlucky := c.NewClient(link)
		cut, other := through(t, c, unlucky), through(t, c, c.NewClient(link))
		time.AfterFunc(3*time.Second, unlucky.CutOff())
		about(t, "the other client's read", timed(func() { must(t, read(other)) }), 0)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var failure net.Error
		if _, err := unlucky.DialContext(ctx, "tcp", c.Addrs()[0]); !errors.As(err, &failure) || !failure.Timeout() {
			t.Errorf("the dial gave %v, want a timeout", err)
		}
		about(t, "a read across the cut", timed(func() { must(t, read(cut)) }), 2*time.Second)

		time.AfterFunc(3*time.Second, unlucky.CutOff())
		c.Nodes()[0].ResetConnections()
		about(t, "news of a reset", timed(func() { _ = read(cut) }), 3*time.Second)
	})
}

func TestANodeWorksForCallersThatHaveGone(t *testing.T) {
	cfg := oneNode()
	cfg.Capacity = fake.Capacity{Threads: 2, Each: 10 * ms}
	withSession(t, cfg, func(t *testing.T, c *fake.Cluster, s *gocql.Session) {
		must(t, read(s))
		ctx, cancel := context.WithTimeout(t.Context(), ms)
		defer cancel()
		together(100, func(int) { _ = s.Query(readName, 1).WithContext(ctx).Exec() })
		about(t, "the read behind them", timed(func() { must(t, read(s)) }), 510*ms)

		c.Nodes()[0].SetCapacity(fake.Capacity{Threads: 1, Each: time.Minute})
		equal(t, "the first slow read's error", read(s), gocql.ErrTimeoutNoResponse)
		about(t, "the backlog", c.Nodes()[0].Backlog(), time.Minute-timeout)
	})
}

func TestLoginsQueueEvenIfTheirClientsHangUp(t *testing.T) {
	bubble(t, func(t *testing.T) {
		cfg := oneNode()
		cfg.Passwords, cfg.Logins = map[string]string{"app": "secret"}, fake.Capacity{Threads: 4, Each: 100 * ms}
		c := start(t, cfg)
		login := func(patience time.Duration) *gocql.ClusterConfig {
			cfg := driver(c)
			cfg.ProtoVersion, cfg.ConnectTimeout, cfg.Authenticator = 4, patience, gocql.PasswordAuthenticator{Username: "app", Password: "secret"}
			return cfg
		}
		together(40, func(int) {
			if _, err := login(ms).CreateSession(); err == nil {
				t.Error("a login took under 1 ms")
			}
		})
		about(t, "two logins behind 40", timed(func() { connect(t, login(time.Minute)) }), 1200*ms)
	})
}

func TestAQuorumTimesOutUntilGossipNotices(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t, fake.Config{DCs: []fake.DC{{Name: "dc1", Nodes: 9, Racks: 3, RoundTrip: ms}}, Quorums: &fake.Quorums{}, Record: 1})
		applied := scriptWrite(t, c)
		cfg := driver(c)
		cfg.Timeout, cfg.PoolConfig.HostSelectionPolicy = time.Minute, gocql.TokenAwareHostPolicy(gocql.RoundRobinHostPolicy())
		s := connect(t, cfg)
		write := func() error { return s.Query(writeName, 1, "ada").Exec() }
		replicas := c.Replicas("app", "dc1", fake.Token(key(1)))
		must(t, read(s))
		equal(t, "the coordinator", c.Requests()[0].Node, replicas[0])

		replicas[1].Stop()
		replicas[2].Latency(300 * ms)
		about(t, "a read that needs a slow replica", timed(func() { must(t, read(s)) }), 301*ms)
		replicas[2].Heal()
		must(t, write())

		resume := replicas[2].Pause()
		about(t, "a write", timed(func() { equal(t, "its error", errorCode(write()), gocql.ErrCodeWriteTimeout) }), 2*time.Second)
		about(t, "a read", timed(func() { equal(t, "its error", errorCode(read(s)), gocql.ErrCodeReadTimeout) }), 5*time.Second)
		must(t, s.Query(readName, 1).Consistency(gocql.One).Exec())
		time.Sleep(3 * time.Second)
		equal(t, "the error after gossip", errorCode(write()), gocql.ErrCodeUnavailable)
		equal(t, "writes applied", *applied, 2)
		resume()
		must(t, write())
	})
}

func TestAFaultKeepsToItsScope(t *testing.T) {
	const probe = "SELECT id FROM users WHERE token(id) = ? LIMIT 1"
	tests := map[string]struct {
		scope fake.Scope
		want  [4]bool // whether it strikes a read of 1, a read of 2, a write of 1 and a probe of 1
	}{
		"statement":     {fake.Scope{Statement: readName}, [4]bool{true, true, false, false}},
		"table":         {fake.Scope{Table: "users"}, [4]bool{true, true, true, true}},
		"another table": {fake.Scope{Table: "audit"}, [4]bool{}},
		"partition":     {fake.Scope{Tokens: fake.Partition(key(1))}, [4]bool{true, false, true, true}},
		"another rack":  {fake.Scope{Rack: "rack2"}, [4]bool{}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			withSession(t, oneNode(), func(t *testing.T, c *fake.Cluster, s *gocql.Session) {
				must(t, c.SetTable(fake.Table{Keyspace: "app", Name: "users", PartitionKey: []fake.Column{fake.Col("id", fake.Int)}}))
				scriptWrite(t, c)
				undo := c.Inject(test.scope, fake.Sheds, 0)
				var got [4]bool
				for i, q := range []*gocql.Query{s.Query(readName, 1), s.Query(readName, 2), s.Query(writeName, 1, "ada"), s.Query(probe, fake.Token(key(1)))} {
					got[i] = errorCode(q.Exec()) == gocql.ErrCodeOverloaded
				}
				equal(t, "struck", got, test.want)
				undo()
				must(t, read(s))
				synctest.Wait()
			})
		})
	}
}

func TestEffectsOnAWrite(t *testing.T) {
	withSession(t, oneNode(), func(t *testing.T, c *fake.Cluster, s *gocql.Session) {
		applied := scriptWrite(t, c)
		for effect, want := range map[fake.Effect]struct{ code, applied int }{
			fake.Slow: {-1, 1}, fake.TimesOut: {gocql.ErrCodeWriteTimeout, 1}, fake.Fails: {gocql.ErrCodeWriteFailure, 1}, fake.Sheds: {gocql.ErrCodeOverloaded, 0},
		} {
			*applied = 0
			undo := c.Inject(fake.Scope{}, effect, 600*ms)
			about(t, "the write", timed(func() { equal(t, "its error", errorCode(s.Query(writeName, 1, "ada").Exec()), want.code) }), 600*ms)
			equal(t, "times applied", *applied, want.applied)
			undo()
		}
	})
}
