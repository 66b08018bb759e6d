package simulator

import (
	"encoding/binary"
	"errors"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
)

const (
	keyspace       = "app"
	counterTable   = "hits"
	user, password = "app", "secret"
)

// A workload uses some of these, and never knows of the others.
var dataTables = []string{"accounts", "events", "orders"}

var incrementCQL = statementFor(increment, counterTable)

// statementFor returns the CQL of an operation, or of each entry of a batch.
func statementFor(op operation, table string) string {
	switch op {
	case read:
		return "SELECT body FROM " + table + " WHERE id = ? AND seq = ?"
	case slowRead:
		return "SELECT body FROM " + table + " WHERE id = ? AND seq < ? LIMIT 10"
	case scan:
		return "SELECT body FROM " + table + " WHERE id = ? AND seq >= ?"
	case increment:
		return "UPDATE " + table + " SET n = n + ? WHERE id = ?"
	}
	return "INSERT INTO " + table + " (id, seq, body) VALUES (?, ?, ?)"
}

// query is a call in the terms that both clients take.
type query struct {
	cql      string
	values   []any
	batch    [][]any // in place of values
	logged   bool
	pageSize int // 0 for a write
}

// application is the schema and the statements of a world, on both sides of the wire.
type application struct {
	world   *world
	value   []byte
	replies map[shape]fake.Reply // one page of each shape

	mu      sync.Mutex
	jitter  dice
	applied []int // by call
}

func newApplication(w *world) *application {
	return &application{
		world: w, value: make([]byte, max(w.workload.usual.value, w.workload.large.value)), replies: map[shape]fake.Reply{},
		jitter: newDice(w.seed, jitterStream), applied: make([]int, len(w.calls)),
	}
}

func (a *application) query(id int) query {
	c, l := a.world.calls[id], &a.world.workload
	shape := l.shapeOf(c)
	q := query{cql: statementFor(c.op, c.table)}
	switch c.op {
	case write:
		q.values = []any{c.key, id, a.value[:shape.value]}
	case increment:
		q.values = []any{int64(id), c.key}
	case batch:
		q.logged = l.loggedBatch
		for i := range l.batchSize {
			key := c.key
			if q.logged {
				key += i % 3 // a logged batch is for writes to several partitions
			}
			q.batch = append(q.batch, []any{key, id, a.value[:shape.value]})
		}
	case scan:
		q.values, q.pageSize = []any{c.key, id}, shape.rows
	default:
		q.values, q.pageSize = []any{c.key, id}, 5000
	}
	return q
}

var bodyColumn = []fake.Column{fake.Col("body", fake.Blob)}

func (a *application) install(c *fake.Cluster) error {
	factors := map[string]int{localDC: 3}
	if a.world.standby.Nodes > 0 {
		factors[standbyDC] = 3
	}
	c.SetKeyspace(keyspace, fake.NetworkTopology(factors))
	id, seq, n := fake.Col("id", fake.Int), fake.Col("seq", fake.Int), fake.Col("n", fake.Counter)
	errs := []error{
		c.SetTable(fake.Table{Keyspace: keyspace, Name: counterTable, PartitionKey: []fake.Column{id}, Regular: []fake.Column{n}}),
		c.Script(fake.Statement{
			CQL: incrementCQL, Keyspace: keyspace, Table: counterTable,
			Params: []fake.Column{n, id}, PartitionKey: []int{1},
			Handler: a.serve,
		}),
	}
	for _, table := range dataTables {
		errs = append(errs, c.SetTable(fake.Table{
			Keyspace: keyspace, Name: table, PartitionKey: []fake.Column{id}, Clustering: []fake.Column{seq}, Regular: bodyColumn,
		}))
		for _, op := range []operation{read, slowRead, scan, write} {
			s := fake.Statement{
				CQL: statementFor(op, table), Keyspace: keyspace, Table: table,
				Params: []fake.Column{id, seq}, PartitionKey: []int{0}, Columns: bodyColumn,
				Handler: a.serve,
			}
			if op == write {
				s.Params, s.Columns = append(s.Params, bodyColumn...), nil
			}
			errs = append(errs, c.Script(s))
		}
	}
	return errors.Join(errs...)
}

// callOf returns the index of the call that a scripted request belongs to.
func callOf(r *fake.Request) int {
	if r.CQL == incrementCQL {
		return int(binary.BigEndian.Uint64(r.Values[0].Bytes))
	}
	return int(binary.BigEndian.Uint32(r.Values[1].Bytes))
}

// serve runs one statement of a call on a node.
func (a *application) serve(r *fake.Request) fake.Reply {
	if r.BatchIndex > 0 {
		return fake.Void() // the first entry stands for the batch
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	id := callOf(r)
	c, l := a.world.calls[id], &a.world.workload
	wait := time.Duration(a.jitter.ExpFloat64() * float64(a.world.capacity.Each) / 2)
	if c.op.writes() {
		a.applied[id]++
		return fake.Void().After(wait)
	}
	shape := l.shapeOf(c)
	if c.op == slowRead {
		wait += l.slowRead
	}
	if c.op != scan {
		shape.rows, shape.pages = 1, 1
	}
	// The paging state grows by a byte with each page.
	reply := a.pageLocked(shape)
	if page := len(r.PageState) + 1; page < shape.pages {
		reply = reply.More(make([]byte, page))
	}
	return reply.After(wait)
}

func (a *application) pageLocked(s shape) fake.Reply {
	if reply, ok := a.replies[s]; ok {
		return reply
	}
	rows, row := make([]fake.Row, s.rows), fake.Row{a.value[:s.value]}
	for i := range rows {
		rows[i] = row
	}
	reply, err := fake.EncodedRows(bodyColumn, rows...)
	if err != nil {
		reply = fake.ServerError(err.Error())
	}
	a.replies[s] = reply
	return reply
}
