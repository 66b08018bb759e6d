package lra

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/lra/internal/store"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/session/sessiontest"
)

// scriptColumns describes the tables as Cassandra does. The fake's own schema has no static
// or frozen columns.
func scriptColumns(t *testing.T, c *fake.Cluster) {
	key := func(position int, name, cqlType string) fake.Row {
		return fake.Row{name, "partition_key", position, cqlType}
	}
	column := func(name, cqlType string) fake.Row { return fake.Row{name, "regular", -1, cqlType} }
	tables := map[string][]fake.Row{
		"lra_groups": {key(0, "name", "text"), column("format", "int"), column("dc", "text"), column("secret", "text")},
		"lra_members": {
			key(0, "group_name", "text"), {"id", "clustering", 0, "text"}, column("format", "int"), column("url", "text"),
			column("beat", "bigint"), column("resting", "boolean"), column("epochs", "frozen<list<bigint>>"),
		},
		"lra_shards": {
			key(0, "group_name", "text"), key(1, "shard", "int"), {"slot", "clustering", 0, "int"},
			{"epoch", "static", -1, "bigint"}, {"sequence", "static", -1, "bigint"}, column("format", "int"), column("record", "text"),
		},
	}
	must(t, c.Script(fake.Statement{
		CQL:     "SELECT column_name, kind, position, type FROM system_schema.columns WHERE keyspace_name = ? AND table_name = ?",
		Params:  []fake.Column{fake.Col("keyspace_name", fake.Text), fake.Col("table_name", fake.Text)},
		Columns: []fake.Column{fake.Col("column_name", fake.Text), fake.Col("kind", fake.Text), fake.Col("position", fake.Int), fake.Col("type", fake.Text)},
		Handler: func(r *fake.Request) fake.Reply { return fake.Rows(tables[string(r.Values[1].Bytes)]...) },
	}))
}

// scriptGroup answers the store's statements for a group whose one member wins every shard.
func scriptGroup(db *sessiontest.Cluster) {
	leases := make(map[any]sessiontest.Row) // by shard
	db.On("SELECT lra_groups", sessiontest.Rows(sessiontest.Row{"format": 1, "dc": db.Config().LocalDC, "secret": "secret"}))
	db.On("SELECT lra_members")
	db.On("INSERT lra_members")
	db.On("DELETE lra_members")
	db.On("SELECT lra_shards")
	db.On("UPDATE lra_shards")
	db.Handle("SELECT epoch, sequence FROM lra_shards WHERE group_name = ? AND shard = ? LIMIT 1", func(call sessiontest.Call) sessiontest.Reply {
		if lease, taken := leases[call.Values[1]]; taken {
			return sessiontest.Rows(lease)
		}
		return sessiontest.Rows()
	})
	db.Handle("UPDATE lra_shards SET epoch = ?, sequence = 0 WHERE group_name = ? AND shard = ? IF epoch = ?", func(call sessiontest.Call) sessiontest.Reply {
		leases[call.Values[2]] = sessiontest.Row{"epoch": call.Values[0], "sequence": int64(0)}
		return sessiontest.Reply{}
	})
	db.Handle("UPDATE lra_shards SET sequence = ? WHERE group_name = ? AND shard = ? IF epoch = ? AND sequence = ?", func(call sessiontest.Call) sessiontest.Reply {
		leases[call.Values[2]]["sequence"] = call.Values[0]
		return sessiontest.Reply{}
	})
}

func TestACoordinatorOnAnOverloadedSessionKeepsItsShards(t *testing.T) {
	for name, maxCalls := range map[string]int{"at the learnt limit": 0, "at MaxCalls": 8} {
		t.Run(name, func(t *testing.T) { testutil.Bubble(t, func(t *testing.T) { keepsShards(t, maxCalls) }) })
	}
}

func keepsShards(t *testing.T, maxCalls int) {
	schema := "CREATE TABLE users (id int PRIMARY KEY, name text);"
	for _, statement := range Schema() {
		schema += statement
	}
	db := sessiontest.New(t, schema)
	scriptGroup(db)
	db.On("SELECT users")
	cfg := db.Config()
	cfg.MaxCalls = maxCalls
	cluster := cfg.Dialer.(*fake.Cluster)
	scriptColumns(t, cluster)
	cluster.Nodes()[0].SetCapacity(fake.Capacity{Threads: 2, Each: 10 * time.Millisecond}) // 200 calls a second
	s := testutil.Open(t, cfg)
	core, warnings := observer.New(zap.WarnLevel)
	c, err := New(t.Context(), s, Config{URL: groupURL, AllowCallbacks: []string{"*.shop.test"}, Logger: zap.New(core)})
	must(t, err)
	defer c.Close()
	defer s.Observe(func(_ context.Context, call session.Call) {
		if call.Err != nil && call.Table != "users" && t.Context().Err() == nil && len(call.Attempts) == 0 {
			t.Errorf("%s was not sent: %v", call.Statement, call.Err)
		}
	})()

	// The load begins at once, so the shards are also taken under it.
	var calls sync.WaitGroup
	defer calls.Wait()
	for n := range 12_000 {
		calls.Go(func() { _ = s.Query("SELECT name FROM users WHERE id = ?", n).Exec(t.Context()) })
		time.Sleep(time.Millisecond)
		if n > 6000 && n%1000 == 0 {
			calls.Go(func() {
				w := httptest.NewRecorder()
				c.ServeHTTP(w, httptest.NewRequest(http.MethodPost, groupURL+"/start", nil))
				equal(t, "the answer to a start", w.Code, http.StatusCreated)
			})
		}
	}

	if shed := s.Stats().Shed; shed < 5000 {
		t.Errorf("only %d calls were shed, so the session was not overloaded", shed)
	}
	for i := range store.Shards {
		if own, _ := c.member.Owner(i); own == nil || own.Epoch() != 1 {
			t.Errorf("shard %d was not kept", i)
		}
	}
	for _, warning := range warnings.All() {
		t.Error("it warned:", warning.Message, warning.ContextMap())
	}
}
