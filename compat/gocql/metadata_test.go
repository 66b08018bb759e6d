package gocql_test

import (
	"errors"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	plain "github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/compat/gocql"
	"github.com/cqlguard/cqlguard/internal/fake"
)

// schemaFixture is a session on three nodes that want a login, and have the table app.users.
type schemaFixture struct {
	*testing.T
	cluster *fake.Cluster
	session *gocql.Session
	login   gocql.PasswordAuthenticator
	dials   atomic.Int32
}

func (f *schemaFixture) ObserveConnect(gocql.ObservedConnect) { f.dials.Add(1) }

func withSchema(t *testing.T, test func(*schemaFixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &schemaFixture{T: t, login: gocql.PasswordAuthenticator{Username: "app", Password: "secret"}}
		var err error
		f.cluster, err = fake.New(fake.Config{Passwords: map[string]string{f.login.Username: f.login.Password}})
		f.must(err)
		defer time.Sleep(time.Second) // gocql pauses after it has failed to refill a pool
		defer f.cluster.Close()
		f.cluster.SetKeyspace("app", fake.Simple(3))
		f.addTable("users")

		cfg := gocql.NewCluster(f.cluster.Addrs()...)
		cfg.Dialer, cfg.Authenticator, cfg.ConnectObserver = f.cluster, f.login, f
		f.session, err = cfg.CreateSession()
		f.must(err)
		defer f.session.Close()
		time.Sleep(time.Second)
		test(f)
	})
}

func (f *schemaFixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *schemaFixture) addTable(name string) {
	f.must(f.cluster.SetTable(fake.Table{
		Keyspace: "app", Name: name, PartitionKey: []fake.Column{fake.Col("id", fake.Int)},
		Clustering: []fake.Column{fake.Col("at", fake.Text)}, Regular: []fake.Column{fake.Col("tags", fake.Set(fake.Text))},
	}))
}

func (f *schemaFixture) wantTable(name string) {
	f.Helper()
	metadata, err := f.session.KeyspaceMetadata("app")
	f.must(err)
	if metadata.Tables[name] == nil {
		f.Fatalf("no table %s in %v", name, metadata.Tables)
	}
}

// onViews calls reply for the last of the reads that describe a keyspace.
func (f *schemaFixture) onViews(reply func(*fake.Node) (fake.Reply, bool)) {
	for _, node := range f.cluster.Nodes() {
		node.InterceptAll(func(r *fake.Request) (fake.Reply, bool) {
			if !strings.Contains(r.CQL, "system_schema.views") {
				return fake.Reply{}, false
			}
			return reply(node)
		})
	}
}

func TestKeyspaceMetadataIsGocqls(t *testing.T) {
	withSchema(t, func(f *schemaFixture) {
		cfg := plain.NewCluster(f.cluster.Addrs()...)
		cfg.Dialer, cfg.Authenticator, cfg.ProtoVersion = f.cluster, f.login, 4
		control, err := cfg.CreateSession()
		f.must(err)
		time.Sleep(time.Second) // or its Close misses its heartbeat
		compare := func() {
			for _, keyspace := range []string{"app", "system", "APP", "absent", ""} {
				want, wantErr := control.KeyspaceMetadata(keyspace)
				got, err := f.session.KeyspaceMetadata(keyspace)
				if err != wantErr || !reflect.DeepEqual(got, want) { //nolint:errorlint // programs compare with ==
					f.Errorf("keyspace %q: got %+v, %v; gocql gives %+v, %v", keyspace, got, err, want, wantErr)
				}
			}
		}
		f.wantTable("users")
		compare()
		control.Close()
		f.session.Close()
		compare()
	})
}

func TestKeyspaceMetadataCostsOneLoginForEachChange(t *testing.T) {
	withSchema(t, func(f *schemaFixture) {
		before, dials := f.cluster.Counts(), f.dials.Load()
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				_, _ = f.session.KeyspaceMetadata("app")
				_, _ = f.session.KeyspaceMetadata("absent")
			})
		}
		callers.Wait()
		synctest.Wait()
		read := f.cluster.Counts()
		if read.Logins != before.Logins+1 || read.Open != before.Open {
			f.Errorf("from %+v to %+v, want one more login and no more sockets", before, read)
		}
		if more := f.dials.Load() - dials; more != 1 {
			f.Errorf("the observer saw %d connections, want 1", more)
		}
		for range 100 {
			f.wantTable("users")
		}
		if after := f.cluster.Counts(); after != read {
			f.Errorf("from %+v to %+v, want no request", read, after)
		}
	})
}

func TestKeyspaceMetadataFollowsTheSchema(t *testing.T) {
	withSchema(t, func(f *schemaFixture) {
		const create = "CREATE TABLE app.ours (id int PRIMARY KEY)"
		f.must(f.cluster.Script(fake.Statement{CQL: create, Handler: func(*fake.Request) fake.Reply {
			f.addTable("ours")
			return fake.SchemaChanged(fake.Created, "app", "ours")
		}}))
		f.wantTable("users")
		f.must(f.session.Query(create).Exec())
		f.wantTable("ours")

		f.addTable("theirs")
		time.Sleep(2 * time.Second)
		f.wantTable("theirs")

		for _, want := range []error{gocql.ErrKeyspaceDoesNotExist, nil} {
			if _, err := f.session.KeyspaceMetadata("later"); !errors.Is(err, want) {
				f.Errorf("got %v, want %v", err, want)
			}
			f.cluster.SetKeyspace("later", fake.Simple(1))
		}
	})
}

func TestKeyspaceMetadataPassesOverSilentNodes(t *testing.T) {
	for healthy := range 3 {
		withSchema(t, func(f *schemaFixture) {
			for i, node := range f.cluster.Nodes() {
				if i != healthy {
					node.BlackHole()
				}
			}
			began := time.Now()
			f.wantTable("users")
			if took := time.Since(began); took > 2*time.Second {
				f.Errorf("it took %v", took)
			}
			f.cluster.Nodes()[healthy].BlackHole()
			time.Sleep(10 * time.Second)
			f.wantTable("users")
		})
	}
}

func TestKeyspaceMetadataLeavesANodeThatFallsSilentMidway(t *testing.T) {
	withSchema(t, func(f *schemaFixture) {
		var first sync.Once
		f.onViews(func(node *fake.Node) (_ fake.Reply, lost bool) {
			first.Do(func() { node.BlackHole(); lost = true })
			return fake.NoReply(), lost
		})
		began := time.Now()
		f.wantTable("users")
		if took := time.Since(began); took == 0 || took > 4*time.Second {
			f.Errorf("it took %v", took)
		}
	})
}

func TestKeyspaceMetadataPausesAfterAFailure(t *testing.T) {
	withSchema(t, func(f *schemaFixture) {
		f.onViews(func(*fake.Node) (fake.Reply, bool) { return fake.Overloaded(), true })
		before := f.cluster.Counts().Logins
		for range 10 {
			if _, err := f.session.KeyspaceMetadata("app"); err == nil {
				f.Fatal("no error")
			}
		}
		if logins := f.cluster.Counts().Logins - before; logins != 3 {
			f.Errorf("%d logins, want one for each node", logins)
		}
	})
}

func TestCloseEndsKeyspaceMetadata(t *testing.T) {
	withSchema(t, func(f *schemaFixture) {
		f.onViews(func(*fake.Node) (fake.Reply, bool) { return fake.NoReply(), true })
		var callers sync.WaitGroup
		for range 2 {
			callers.Go(func() {
				if _, err := f.session.KeyspaceMetadata("app"); !errors.Is(err, gocql.ErrSessionClosed) {
					f.Errorf("got %v, want ErrSessionClosed", err)
				}
			})
		}
		synctest.Wait()
		began := time.Now()
		f.session.Guarded().Close()
		callers.Wait()
		synctest.Wait()
		if took, open := time.Since(began), f.cluster.OpenSockets(); took > 0 || open > 0 {
			f.Errorf("it took %v and left %d sockets", took, open)
		}
	})
}
