package bulk_test

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/bulk"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/leakcheck"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

var must = testutil.Must

const (
	scanUsers = `SELECT * FROM "app"."users" WHERE token("id") > ? AND token("id") <= ?`
	tableRows = 3000
)

// world is a cluster whose table of users can be read by range.
type world struct {
	*fake.Cluster
	s                       *session.Session
	perRow                  atomic.Int64 // what a row takes a node, in nanoseconds
	calls, served, misroute atomic.Int64
}

func inWorld(t *testing.T, cfg fake.Config, edit func(*session.Config), test func(*testing.T, *world)) {
	testutil.Bubble(t, func(t *testing.T) {
		w := &world{Cluster: testutil.Cluster(t, cfg)}
		w.script(t)
		settings := testutil.Config(w.Cluster)
		if edit != nil {
			edit(&settings)
		}
		w.s = testutil.Open(t, settings)
		time.Sleep(time.Second) // for every node's connection
		test(t, w)
	})
}

func nodes(n int) fake.Config { return fake.Config{DCs: []fake.DC{{Name: "ORD", Nodes: n}}} }

func (w *world) script(t *testing.T) {
	tokens, ids := make([]int64, tableRows), make(map[int64]int)
	for id := range tokens {
		tokens[id] = fake.Token(binary.BigEndian.AppendUint32(nil, uint32(id)))
		ids[tokens[id]] = id
	}
	slices.Sort(tokens)
	bound := fake.Col("partition key token", fake.BigInt)
	must(t, w.Script(fake.Statement{
		CQL: scanUsers, Keyspace: "app", Table: "users", Params: []fake.Column{bound, bound}, Columns: []fake.Column{fake.Col("id", fake.Int)},
		Handler: func(r *fake.Request) fake.Reply {
			var from, to int64
			if err := r.Scan(&from, &to); err != nil || from >= to {
				t.Errorf("a range from %d to %d: %v", from, to, err)
			}
			var rows []fake.Row
			for _, token := range tokens {
				if from < token && token <= to {
					rows = append(rows, fake.Row{ids[token]})
					if !slices.Contains(w.Replicas("app", "ORD", token), r.Node) {
						w.misroute.Add(1)
					}
				}
			}
			n := len(rows)
			if len(r.PageState) == 4 {
				n -= int(binary.BigEndian.Uint32(r.PageState))
			}
			n = min(n, r.PageSize)
			w.calls.Add(1)
			w.served.Add(int64(n))
			return fake.Paged(rows)(r).After(time.Millisecond + time.Duration(int64(n)*w.perRow.Load()))
		},
	}))
}

// seen counts how often each id came.
type seen map[int]int

// scan reads users in small pages, until each returns false.
func (s seen) scan(t *testing.T, w *world, cfg bulk.ScanConfig, each func() bool) error {
	if cfg.Table = "users"; cfg.PageSize == 0 {
		cfg.PageSize = 10
	}
	for id, err := range bulk.Scan[int](t.Context(), w.s, cfg) {
		if err != nil {
			return err
		}
		if each != nil && !each() {
			break
		}
		s[id]++
	}
	return nil
}

func (s seen) wantEachOnce(t *testing.T) {
	t.Helper()
	for id := range tableRows {
		if s[id] != 1 {
			t.Fatalf("row %d came %d times, and %d rows came", id, s[id], len(s))
		}
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("the error is %v, want one that is %q", err, want)
	}
}

// occupy takes the one call of a session with MaxCalls 1 for a while, so that others are shed.
func (w *world) occupy(t *testing.T) (wait func()) {
	const slow = "SELECT name FROM users"
	must(t, w.Script(fake.Statement{CQL: slow, Keyspace: "app", Table: "users", Handler: func(*fake.Request) fake.Reply {
		return fake.Void().After(500 * time.Millisecond)
	}}))
	done := make(chan error)
	go func() { done <- w.s.Query(slow).Exec(t.Context()) }()
	time.Sleep(10 * time.Millisecond)
	is(t, w.s.Query(testutil.ReadName, 1).Background().Exec(t.Context()), session.ErrTooManyCalls)
	return func() { must(t, <-done) }
}
