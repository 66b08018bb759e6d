package gocql_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	upstream "github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/compat/gocql"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

// These describe both packages, so that one program can run on either.
type (
	anySession[Q, B, I any] interface {
		Query(string, ...any) Q
		Bind(string, func(*gocql.QueryInfo) ([]any, error)) Q
		NewBatch(gocql.BatchType) B
		ExecuteBatch(B) error
		ExecuteBatchCAS(B, ...any) (bool, I, error)
		MapExecuteBatchCAS(B, map[string]any) (bool, I, error)
		SetConsistency(gocql.Consistency)
		SetPageSize(int)
		Close()
		Closed() bool
	}
	anyQuery[Q, I any] interface {
		fmt.Stringer
		Bind(...any) Q
		Consistency(gocql.Consistency) Q
		SerialConsistency(gocql.SerialConsistency) Q
		DefaultTimestamp(bool) Q
		WithTimestamp(int64) Q
		WithContext(context.Context) Q
		PageSize(int) Q
		PageState([]byte) Q
		Prefetch(float64) Q
		Idempotent(bool) Q
		RetryPolicy(gocql.RetryPolicy) Q
		Observer(gocql.QueryObserver) Q
		Trace(gocql.Tracer) Q
		CustomPayload(map[string][]byte) Q
		GetRoutingKey() ([]byte, error)
		Keyspace() string
		Table() string
		Attempts() int
		Iter() I
		Exec() error
		Scan(...any) error
		MapScan(map[string]any) error
		ScanCAS(...any) (bool, error)
		MapScanCAS(map[string]any) (bool, error)
	}
	anyBatch[B any] interface {
		Query(string, ...any)
		Bind(string, func(*gocql.QueryInfo) ([]any, error))
		SerialConsistency(gocql.SerialConsistency) B
		WithTimestamp(int64) B
		Observer(gocql.BatchObserver) B
		GetRoutingKey() ([]byte, error)
	}
	anyIter interface {
		Scan(...any) bool
		MapScan(map[string]any) bool
		SliceMap() ([]map[string]any, error)
		RowData() (gocql.RowData, error)
		Scanner() gocql.Scanner
		Columns() []gocql.ColumnInfo
		NumRows() int
		PageState() []byte
		WillSwitchPage() bool
		Warnings() []string
		GetCustomPayload() map[string][]byte
		Close() error
	}
)

const (
	readName, writeName, increment = testutil.ReadName, testutil.WriteName, testutil.Increment

	listUsers  = "SELECT id, name FROM users"
	claimName  = "INSERT INTO users (id, name) VALUES (?, ?) IF NOT EXISTS"
	writeFixed = "INSERT INTO users (id, name) VALUES (1, 'ada')"
	readPair   = "SELECT pair FROM pairs WHERE a = ? AND b = ?"
	notCQL     = "SELECT 'never closed"

	takenID = 7 // claimName is not applied to it
)

// world is a cluster, and the record of what a program sees of it.
type world struct {
	*fake.Cluster
	t     *testing.T
	lines []string
}

func newWorld(t *testing.T) *world {
	w := &world{Cluster: testutil.Cluster(t, testutil.DCs("ORD")), t: t}
	id, name, applied := fake.Col("id", fake.Int), fake.Col("name", fake.Text), fake.Col("[applied]", fake.Boolean)
	testutil.Must(t, w.Script(
		fake.Statement{
			CQL: listUsers, Keyspace: "app", Table: "users", Columns: []fake.Column{id, name},
			Handler: fake.Paged([]fake.Row{{1, "ada"}, {2, nil}, {3, "cy"}, {4, "di"}}),
		},
		fake.Statement{
			CQL: claimName, Keyspace: "app", Table: "users", Params: []fake.Column{id, name}, PartitionKey: []int{0},
			Handler: func(r *fake.Request) fake.Reply {
				if key := 0; r.Scan(&key) == nil && key == takenID {
					return fake.Rows(fake.Row{false, takenID, "bob"}).WithColumns(applied, id, name)
				}
				return fake.Rows(fake.Row{true}).WithColumns(applied).Yielding()
			},
		},
		fake.Statement{CQL: writeFixed, Keyspace: "app", Table: "users"},
		fake.Statement{
			CQL: readPair, Keyspace: "app", Table: "pairs", PartitionKey: []int{0, 1},
			Params:  []fake.Column{fake.Col("a", fake.Int), fake.Col("b", fake.Text)},
			Columns: []fake.Column{fake.Col("pair", fake.Tuple(fake.Int, fake.Text))},
			Handler: func(*fake.Request) fake.Reply { return fake.Rows(fake.Row{[]any{1, "one"}}) },
		},
		fake.Statement{CQL: notCQL, Refuse: fake.Syntax("line 1:20 mismatched character")},
	))
	return w
}

// answer has every node give the replies in turn to the program's requests, and then the usual one.
func (w *world) answer(replies ...fake.Reply) {
	left := make(chan fake.Reply, len(replies))
	for _, reply := range replies {
		left <- reply
	}
	w.intercept(func() (reply fake.Reply, ok bool) {
		select {
		case reply, ok = <-left:
		default:
		}
		return reply, ok
	})
}

func (w *world) alwaysAnswer(reply fake.Reply) {
	w.intercept(func() (fake.Reply, bool) { return reply, true })
}

func (w *world) intercept(next func() (fake.Reply, bool)) {
	for _, n := range w.Nodes() {
		n.Intercept(func(r *fake.Request) (fake.Reply, bool) {
			if r.Kind != fake.Scripted {
				return fake.Reply{}, false
			}
			return next()
		})
	}
}

// see records values. An error is recorded with its type, or by name if it is one that programs compare with ==.
func (w *world) see(values ...any) {
	for i, v := range values {
		if err, ok := v.(error); ok {
			values[i] = describe(err)
		}
	}
	w.lines = append(w.lines, strings.TrimSpace(fmt.Sprintln(values...)))
}

func describe(err error) string {
	for name, sentinel := range map[string]error{
		"ErrNotFound": upstream.ErrNotFound, "ErrTimeoutNoResponse": upstream.ErrTimeoutNoResponse,
		"ErrNoConnections": upstream.ErrNoConnections, "ErrSessionClosed": upstream.ErrSessionClosed,
		"ErrUseStmt": upstream.ErrUseStmt, "ErrTooManyStmts": upstream.ErrTooManyStmts, "ErrConnectionClosed": upstream.ErrConnectionClosed,
		"Canceled": context.Canceled, "DeadlineExceeded": context.DeadlineExceeded, "errOfTheProgram": errOfTheProgram,
	} {
		if err == sentinel { //nolint:errorlint // The identity is what is tested.
			return name
		}
	}
	return fmt.Sprintf("%T(%v)", err, err)
}

var errOfTheProgram = errors.New("the program's own error")

// seeRequests records what the nodes have been sent.
func (w *world) seeRequests() {
	for _, r := range w.Requests() {
		timestamp := fmt.Sprint(r.Timestamp)
		if time.Since(time.UnixMicro(r.Timestamp)).Abs() < time.Hour {
			timestamp = "now"
		}
		if r.Serial == 0 {
			r = &fake.Request{CQL: r.CQL, Values: r.Values, Consistency: r.Consistency, PageSize: r.PageSize, PageState: r.PageState, Batch: r.Batch, Serial: gocql.Serial}
		}
		w.see(r.CQL, r.Values, r.Consistency, r.Serial, timestamp, r.PageSize, r.PageState, r.Batch)
	}
}

func (w *world) seeSent() { w.see(w.Counts().Requests, "sent") }

// ObserveQuery implements gocql.QueryObserver.
func (w *world) ObserveQuery(_ context.Context, o gocql.ObservedQuery) {
	w.see("observed", o.Keyspace, o.Statement, o.Values, o.Rows, o.Attempt, o.Metrics.Attempts, o.Host.DataCenter(), o.End.Sub(o.Start), o.Err)
}

// ObserveBatch implements gocql.BatchObserver.
func (w *world) ObserveBatch(_ context.Context, o gocql.ObservedBatch) {
	w.see("observed", o.Keyspace, o.Statements, o.Values, o.Attempt, o.Metrics.Attempts, o.Host.DataCenter(), o.Err)
}

// Trace implements gocql.Tracer.
func (w *world) Trace(id []byte) { w.see("traced", len(id)) }

func (w *world) openUpstream() *upstream.Session {
	cfg := upstream.NewCluster(w.Addrs()...)
	cfg.Keyspace, cfg.Dialer, cfg.ProtoVersion, cfg.Logger = "app", w, 4, log.New(io.Discard, "", 0)
	cfg.WriteCoalesceWaitTime = 0 // so that calls take the same time
	s, err := cfg.CreateSession()
	testutil.Must(w.t, err)
	w.t.Cleanup(s.Close)
	time.Sleep(time.Second) // until its pools are full
	synctest.Wait()         // gocql fills them by reading the session's defaults with no lock
	return s
}

func (w *world) open(change ...func(*gocql.ClusterConfig)) *gocql.Session {
	cfg := gocql.NewCluster(w.Addrs()...)
	cfg.Keyspace, cfg.Dialer, cfg.Logger = "app", w, log.New(io.Discard, "", 0)
	for _, apply := range change {
		apply(cfg)
	}
	s, err := cfg.CreateSession()
	testutil.Must(w.t, err)
	w.t.Cleanup(s.Close)
	time.Sleep(time.Second)
	return s
}

// transcript runs a program in a world of its own, and returns what it saw.
func transcript[S any](t *testing.T, open func(*world) S, program func(*world, S)) (seen string) {
	testutil.Bubble(t, func(t *testing.T) {
		w := newWorld(t)
		program(w, open(w))
		seen = strings.Join(w.lines, "\n")
	})
	return seen
}

func openCompat(w *world) *gocql.Session { return w.open() }
