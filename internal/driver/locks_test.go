package driver

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gocql/gocql"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/fake"
)

// slowValue takes a second to marshal.
type slowValue struct{ calls atomic.Int32 }

func (v *slowValue) MarshalCQL(gocql.TypeInfo) ([]byte, error) {
	v.calls.Add(1)
	time.Sleep(time.Second)
	return []byte("ada"), nil
}

// start runs an attempt on a goroutine of its own, until that blocks.
func (f *fixture) start(conn *Conn, r *Request) (*Attempt, <-chan Result) {
	a, result := NewAttempt(), make(chan Result, 1)
	a.Start(f.Context(), conn, r, time.Now(), 0)
	go func() { result <- a.Run() }()
	synctest.Wait()
	return a, result
}

func TestASlowMarshalerHoldsUpOnlyItsOwnAttempt(t *testing.T) {
	withCluster(t, func(f *fixture) {
		var value slowValue
		conn, r, began := f.connect(), f.request(writeName, &value), time.Now()
		_, first := f.start(conn, r)
		if !r.mu.TryLock() {
			f.Fatal("the Marshaler runs under the request's lock")
		}
		r.mu.Unlock()
		equal(f, "idempotent before it is bound", r.Idempotent(), false)
		r.Identify(io.Discard)

		aborted, second := f.start(conn, r)
		_, third := f.start(conn, r)
		aborted.Abort()
		equal(f, "the aborted attempt", (<-second).Outcome, detect.Outcome{Failure: detect.Canceled})
		equal(f, "its wait", time.Since(began), 0)

		must(f, (<-first).Err)
		must(f, (<-third).Err)
		equal(f, "calls of the Marshaler", value.calls.Load(), 1)
		equal(f, "requests", f.node.Counts().Requests, 2)
	})
}

func TestRunOutlastsTheMarshalerThatItCalled(t *testing.T) {
	withCluster(t, func(f *fixture) {
		conn, began := f.connect(), time.Now()
		a, result := f.start(conn, f.request(writeName, new(slowValue)))
		a.Abort()
		equal(f, "outcome", (<-result).Outcome, detect.Outcome{Failure: detect.Canceled})
		equal(f, "the wait", time.Since(began), time.Second)
	})
}

func TestAttemptsThatNeedOtherTypesMarshalInTurn(t *testing.T) {
	withCluster(t, func(f *fixture) {
		var value slowValue
		old, r := f.connect(), f.request(writeName, &value)
		must(f, old.Do(f.Context(), f.request(writeName, "ada")).Err)
		must(f, f.cluster.Script(fake.Statement{CQL: writeName, Params: []fake.Column{fake.Col("name", fake.Blob)}}))
		fresh, began := f.connect(), time.Now()

		_, first := f.start(old, r)
		_, second := f.start(fresh, r)
		equal(f, "calls of the Marshaler at once", value.calls.Load(), 1)
		must(f, (<-first).Err)
		synctest.Wait()
		equal(f, "idempotent while its types change", r.Idempotent(), false)
		must(f, (<-second).Err)
		equal(f, "the wait", time.Since(began), 2*time.Second)
	})
}

// userCode calls run from each of its methods.
type userCode struct {
	net.Conn
	run func(what string)
}

func (u userCode) ObserveConnect(gocql.ObservedConnect) { u.run("observer") }

func (u userCode) Write(p []byte) (int, error) {
	u.run("write")
	return u.Conn.Write(p)
}

func (u userCode) Close() error {
	u.run("close")
	return u.Conn.Close()
}

func TestNoUserCodeRunsUnderAConnectionsLocks(t *testing.T) {
	for name, cutShort := range map[string]bool{"whole life": false, "cancelled during a dial": true} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, func(f *fixture) {
				var hooks *gocqlHooks
				var ran sync.Map
				// This takes every lock of the connection, so it never returns if one is held.
				run := func(what string) {
					hooks.mu.Lock()
					defer hooks.mu.Unlock()
					if s := hooks.socket; s != nil {
						s.mu.Lock()
						_ = s.closed
						s.mu.Unlock()
					}
					ran.Store(what, true)
				}
				ctx, cancel := context.WithCancel(f.Context())
				defer cancel()
				core, _ := observer.New(zap.DebugLevel)
				f.cluster.SetPasswords(map[string]string{"ada": "secret"})
				f.alter = func(cfg *gocql.ClusterConfig) { hooks = cfg.HostDialer.(*gocqlHooks) }
				f.options = Options{
					Log:       zap.New(core, zap.Hooks(func(zapcore.Entry) error { run("log"); return nil })),
					Customize: func(cfg *gocql.ClusterConfig) { cfg.ConnectObserver = userCode{run: run} },
					Credentials: func(context.Context) (string, string, error) {
						run("credentials")
						return "ada", "secret", nil
					},
					Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
						run("dial")
						conn, err := f.cluster.DialContext(ctx, network, addr)
						if cutShort {
							cancel()
							<-hooks.done
						}
						return userCode{conn, run}, err
					},
				}

				want := []string{"dial", "observer", "close", "log"}
				conn, err := f.dialer().Dial(ctx, Target{Addr: f.node.Addr()}, supervisor(func() { run("progress") }))
				equal(f, "the dial failed", err != nil, cutShort)
				if err == nil {
					hooks.Print("a line")
					conn.Close()
					want = append(want, "credentials", "write", "progress")
				}
				for _, what := range want {
					_, ok := ran.Load(what)
					equal(f, what+" ran", ok, true)
				}
			})
		})
	}
}
