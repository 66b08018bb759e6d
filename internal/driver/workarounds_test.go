package driver

import (
	"context"
	"errors"
	"net"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gocql/gocql"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/fake"
)

// countPeerReads counts the node's reads of a peers table from now on.
func (f *fixture) countPeerReads() *atomic.Int32 {
	var reads atomic.Int32
	f.node.InterceptAll(func(r *fake.Request) (fake.Reply, bool) {
		if strings.Contains(r.CQL, "system.peers") {
			reads.Add(1)
		}
		return fake.Reply{}, false
	})
	return &reads
}

func TestGocqlIsGivenNoNameToResolve(t *testing.T) {
	d, err := NewDialer(Options{})
	must(t, err)
	for target, want := range map[string]string{"db.example:9042": "127.0.0.1", "127.0.1.2:9042": "127.0.1.2", "[fe80::1%eth0]:9042": "fe80::1"} {
		if got := d.configure(&Conn{hooks: &gocqlHooks{target: Target{Addr: target}}}).Hosts; !slices.Equal(got, []string{want}) {
			t.Errorf("for %s gocql is given %v, want %s", target, got, want)
		}
	}
}

func TestGocqlDialsTwiceAndDiscoversNothing(t *testing.T) {
	withCluster(t, func(f *fixture) {
		peerReads := f.countPeerReads()
		conn := f.connect()
		f.cluster.Nodes()[1].Announce(fake.NewNode)
		f.node.Announce(fake.Down)
		time.Sleep(time.Minute)
		must(f, conn.Do(f.Context(), f.request(writeName, "ada")).Err)
		equal(f, "reads of the peers", peerReads.Load(), 0)
		conn.hooks.mu.Lock()
		defer conn.hooks.mu.Unlock()
		equal(f, "dials, refused ones included", conn.hooks.dials, 2)
	})
}

func TestAConnectionCostsOneLogin(t *testing.T) {
	password := gocql.PasswordAuthenticator{Username: "ada", Password: "secret"}
	for name, customize := range map[string]func(*gocql.ClusterConfig){
		"Credentials":   nil,
		"Authenticator": func(cfg *gocql.ClusterConfig) { cfg.Authenticator = password },
		"AuthProvider": func(cfg *gocql.ClusterConfig) {
			cfg.AuthProvider = func(*gocql.HostInfo) (gocql.Authenticator, error) { return password, nil }
		},
	} {
		withCluster(t, func(f *fixture) {
			f.cluster.SetPasswords(map[string]string{"ada": "secret"})
			f.options.Customize = customize
			f.options.Credentials = func(context.Context) (string, string, error) { return "ada", "secret", nil }
			conn := f.connect()
			time.Sleep(time.Minute)
			must(f, conn.Do(f.Context(), f.request(writeName, "ada")).Err)
			equal(f, name+": logins", f.node.Counts().Logins, 1)
			equal(f, name+": dials, with the heartbeat's", f.cluster.Dials()[f.node.Addr()], 2)
			equal(f, name+": open sockets", f.cluster.OpenSockets(), 1)
		})
	}
}

func TestAFailedDialIsNotRepeated(t *testing.T) {
	withCluster(t, func(f *fixture) {
		f.cluster.SetPasswords(map[string]string{"ada": "secret"})
		began := time.Now()
		_, err := f.dialer().Dial(f.Context(), Target{Addr: f.node.Addr()}, unsupervised)
		if took := time.Since(began); !errors.Is(err, ErrAuthentication) || took >= time.Second {
			f.Errorf("after %v the error is %v", took, err)
		}
	})
}

// retryOnce sends a failed statement to the same host again.
type retryOnce struct{}

func (retryOnce) Attempt(q gocql.RetryableQuery) bool { return q.Attempts() < 2 }
func (retryOnce) GetRetryType(error) gocql.RetryType  { return gocql.Retry }

func TestGocqlNeverRetries(t *testing.T) {
	withCluster(t, func(f *fixture) {
		f.options.Customize = func(cfg *gocql.ClusterConfig) { cfg.RetryPolicy = retryOnce{} }
		f.answer(fake.WriteTimeout(1, 2, "COUNTER"))
		equal(f, "failure", f.connect().Do(f.Context(), f.request(writeName, "ada")).Failure, detect.TimedOut)
		equal(f, "requests", f.node.Counts().Requests, 1)
	})
}

func TestOnlyTheContextLimitsARequest(t *testing.T) {
	withCluster(t, func(f *fixture) {
		f.answer(fake.Void().After(time.Minute))
		must(f, f.connect().Do(f.Context(), f.request(writeName, "ada")).Err)
	})
}

func TestGocqlNeitherAwaitsNorWarnsOfSchemaAgreement(t *testing.T) {
	withCluster(t, func(f *fixture) {
		core, warnings := observer.New(zap.WarnLevel)
		f.options.Log = zap.New(core)
		must(f, f.cluster.Script(fake.Statement{CQL: createTable, Handler: func(*fake.Request) fake.Reply {
			return fake.SchemaChanged(fake.Created, "app", "t")
		}}))
		peerReads := f.countPeerReads()
		must(f, f.connect().Do(f.Context(), f.request(createTable)).Err)
		equal(f, "reads of the peers", peerReads.Load(), 0)
		equal(f, "warnings", warnings.Len(), 0)
	})
}

func TestASchemaStatementKnowsThatItChangedNothing(t *testing.T) {
	withCluster(t, func(f *fixture) {
		conn := f.connect()
		for unchanged, reply := range map[bool]fake.Reply{true: fake.Void(), false: fake.SchemaChanged(fake.Created, "a", "")} {
			f.node.Intercept(func(*fake.Request) (fake.Reply, bool) { return reply, true })
			result := conn.Do(f.Context(), f.request(createTable))
			must(f, result.Err)
			equal(f, "Unchanged", result.Unchanged, unchanged)
		}
	})
}

func TestDialEndsWithItsContext(t *testing.T) {
	withCluster(t, func(f *fixture) {
		f.node.Silence()
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		began := time.Now()
		_, err := f.dialer().Dial(ctx, Target{Addr: f.node.Addr()}, unsupervised)
		if took := time.Since(began); !errors.Is(err, context.DeadlineExceeded) || took != time.Second {
			f.Errorf("after %v the error is %v", took, err)
		}
	})
}

func TestASecondChallengeIsAnError(t *testing.T) {
	d, err := NewDialer(Options{Credentials: func(context.Context) (string, string, error) { return "ada", "secret", nil }})
	must(t, err)
	_, next, err := login{&gocqlHooks{dialer: d, setup: t.Context()}}.Challenge([]byte("org.apache.cassandra.auth.PasswordAuthenticator"))
	must(t, err)
	if next == nil {
		t.Fatal("gocql would call a nil authenticator")
	}
	if _, _, err := next.Challenge(nil); !errors.Is(err, ErrAuthentication) || !IsMisconfigured(err) {
		t.Errorf("the error is %v", err)
	}
}

// tunnel is a connection that is not TCP, and that fails to close cleanly.
type tunnel struct{ net.Conn }

func (tunnel) RemoteAddr() net.Addr { return &net.UnixAddr{Name: "tunnel", Net: "unix"} }

func (t tunnel) Close() error { return errors.Join(t.Conn.Close(), errors.New("the tunnel is down")) }

func TestATunnelNeedsNoTCPAddress(t *testing.T) {
	withCluster(t, func(f *fixture) {
		f.options.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := f.cluster.DialContext(ctx, network, addr)
			return tunnel{conn}, err
		}
		must(f, f.connect().Do(f.Context(), f.request(writeName, "ada")).Err)
	})
}

func TestClosingASocketNeverFails(t *testing.T) {
	withSocket(t, false, func(s *socket, _ net.Conn) {
		s.raw = tunnel{s.raw}
		equal(t, "the first error", s.Close(), nil)
		equal(t, "the second error", s.Close(), nil)
	})
}

func TestGocqlNeverRedials(t *testing.T) {
	withCluster(t, func(f *fixture) {
		conn := f.connect()
		f.node.ResetConnections()
		time.Sleep(time.Minute)
		equal(f, "alive", conn.Alive(), false)
		equal(f, "dials", f.cluster.Dials()[f.node.Addr()], 1)
	})
}

func TestCloseDoesNotWaitForASilentNode(t *testing.T) {
	withCluster(t, func(f *fixture) {
		conn := f.connect()
		f.node.Silence()
		time.Sleep(10 * time.Second) // a heartbeat is now in flight
		began := time.Now()
		conn.Close()
		equal(f, "the wait", time.Since(began), 0)
		equal(f, "open sockets", f.cluster.OpenSockets(), 0)
	})
}

func TestAWriteWaitsForNoTimer(t *testing.T) {
	withCluster(t, func(f *fixture) {
		result := f.connect().Do(f.Context(), f.request(writeName, "ada"))
		must(f, result.Err)
		equal(f, "latency", result.Latency, 0)
	})
}

func TestAFullWriteQueueFailsOnlyTheRequest(t *testing.T) {
	withCluster(t, func(f *fixture) {
		conn := f.connect()
		write := func(size int) Result {
			ctx, cancel := context.WithTimeout(f.Context(), time.Millisecond)
			defer cancel()
			return conn.Do(ctx, f.request(writeName, make([]byte, size)))
		}
		must(f, write(1).Err)
		resume := f.node.StopReading()
		for i := 0; i < 3; i++ {
			write(maxBacklog)
		}
		equal(f, "outcome of one that waited for room", write(1).Outcome, detect.Outcome{Failure: detect.Canceled})

		// Those that wait all go ahead once there is room, and the node stops reading again.
		conn.hooks.backlog.drain()
		var full atomic.Int32
		var admitted, writers sync.WaitGroup
		const many = maxQueue/MaxValueBytes + 2
		admitted.Add(many)
		for range many {
			r := f.request(writeName, make([]byte, MaxValueBytes-1024))
			r.Verify = func() error { admitted.Done(); admitted.Wait(); return nil }
			writers.Go(func() {
				ctx, cancel := context.WithTimeout(f.Context(), time.Millisecond)
				defer cancel()
				if result := conn.Do(ctx, r); errors.Is(result.Err, errFull) && result.Outcome == (detect.Outcome{Failure: detect.Unconnected}) {
					full.Add(1)
				}
			})
		}
		writers.Wait()
		equal(f, "some are refused unsent", full.Load() > 0, true)
		resume()
		synctest.Wait()
		must(f, write(1).Err)
	})
}

func TestAPrepareCutOffByCloseIsALostConnection(t *testing.T) {
	// gocql picks one of two errors at random.
	for range 20 {
		withCluster(t, func(f *fixture) {
			conn := f.connect()
			f.node.Silence()
			_, done := f.start(conn, f.request(writeName, "ada"))
			conn.Close()
			result := <-done
			equal(f, "outcome", result.Outcome, detect.Outcome{Failure: detect.Unconnected})
			equal(f, "it reads as the caller's cancellation", errors.Is(result.Err, context.Canceled), false)
		})
	}
}

func TestANodeThatKeepsForgettingIsGivenUpOn(t *testing.T) {
	for _, kind := range []string{"prepared", "batch"} {
		withCluster(t, func(f *fixture) {
			r := requests[kind](f)
			r.Verify = func() error { // runs between each prepare and its execution
				if f.node.Counts().Unprepared < 10*maxPrepares {
					f.node.ForgetPrepared()
				}
				return nil
			}
			equal(f, kind+": outcome", f.connect().Do(f.Context(), r).Outcome, detect.Outcome{Failure: detect.ServerError})
			equal(f, kind+": executions", f.node.Counts().Unprepared, maxPrepares)
		})
	}
}

func TestGocqlFetchesNoPageByItself(t *testing.T) {
	withCluster(t, func(f *fixture) {
		const readNames = "SELECT name FROM users"
		must(f, f.cluster.Script(fake.Statement{
			CQL: readNames, Columns: []fake.Column{fake.Col("name", fake.Text)},
			Handler: fake.Paged([]fake.Row{{"ada"}, {"bob"}, {"cy"}}),
		}))
		r := f.request(readNames)
		r.PageSize = 2
		result := f.connect().Do(f.Context(), r)
		must(f, result.Err)
		for range r.PageSize {
			equal(f, "there is a row", result.Rows.Scan(new(string)), true)
		}
		equal(f, "there is a row past the page", result.Rows.Scan(new(string)), false)
		must(f, result.Rows.Close()) // a fetch would have failed, as the attempt has no host left to offer
	})
}

// The bubble fails this test if the heartbeat is left running.
func TestAHeartbeatThatCloseMissedStillEnds(t *testing.T) {
	withCluster(t, func(f *fixture) {
		conn := f.connect()

		// No test can hold back a goroutine, so show gocql's Close the state that
		// it finds when the heartbeat has yet to run.
		state := reflect.ValueOf(conn.session).Elem().FieldByName("control").Elem().FieldByName("state")
		if !atomic.CompareAndSwapInt32((*int32)(state.Addr().UnsafePointer()), 1, 0) {
			f.Fatal("gocql's heartbeat has not started")
		}
		conn.Close()
		time.Sleep(time.Minute)
	})
}
