package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/bulk"
	"github.com/cqlguard/cqlguard/integration/internal/flood"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

const (
	exportRows, loadRows = 250_000, 100_000
	loaders              = 64
	// A page takes a node its share of pageTime, and no less than leastPageTime.
	pageTime, leastPageTime = 20 * time.Millisecond, time.Millisecond

	selectExport = "SELECT id, at, name FROM export"
	selectRange  = `SELECT "id", "at", "name" FROM "bench"."export" WHERE token("id") > ? AND token("id") <= ?`
)

// bulkWorkloads each do a whole job in one call. Clients with no session do it as a user of gocql would.
func bulkWorkloads() []workload {
	return []workload{{kind: "export", callers: 1, call: export}, {kind: "load", callers: 1, call: load}}
}

// runsOn keeps the export, whose pages take a set time, to the fake. On real nodes the
// load measures the nodes, and so is not repeated over TLS.
func (w workload) runsOn(s server) bool {
	return !s.real || w.kind != "export" && (w.kind != "load" || !s.secure)
}

// suits keeps the load on real nodes, where a sample takes half a minute, to bulk.Exec and gocql.
func (w workload) suits(s server, c *client) bool {
	return w.kind != "load" || !s.real || c.session != nil || strings.HasPrefix(c.name, "gocql")
}

func export(ctx context.Context, c *client, _ int) error {
	seen, rows, right := make([]bool, exportRows), 0, 0
	see := func(e event) {
		if rows++; !seen[e.ID] && e.Name == name {
			seen[e.ID], right = true, right+1
		}
	}
	if c.session == nil {
		if err := c.export(ctx, see); err != nil {
			return err
		}
	} else {
		for e, err := range bulk.Scan[event](ctx, c.session, bulk.ScanConfig{Table: "export", Columns: []string{"id", "at", "name"}}) {
			if err != nil {
				return err
			}
			see(e)
		}
	}
	if rows != exportRows || right != exportRows {
		return fmt.Errorf("%d rows came and %d were right, of %d", rows, right, exportRows)
	}
	return nil
}

func load(ctx context.Context, c *client, _ int) error {
	if c.session == nil {
		return flood.Spread(ctx, loaders, loadRows, c.write)
	}
	return bulk.Exec(ctx, func(yield func(session.Query) bool) {
		for id := range loadRows {
			if !yield(c.session.Query(insertUser, id, name)) {
				return
			}
		}
	})
}

// scriptExport gives the fake a table whose rows are spread evenly over the ring.
func scriptExport(c *fake.Cluster) error {
	columns := []fake.Column{fake.Col("id", fake.Int), fake.Col("at", fake.BigInt), fake.Col("name", fake.Text)}
	var encoded sync.Map // by first and last row, so that only the first round pays for encoding
	page := func(r *fake.Request, first, end int) fake.Reply {
		if len(r.PageState) > 0 {
			first, _ = strconv.Atoi(string(r.PageState)) // it is one of those below
		}
		next := min(first+r.PageSize, end)
		cached, ok := encoded.Load([2]int{first, next})
		if !ok {
			rows := make([]fake.Row, next-first)
			for i := range rows {
				rows[i] = fake.Row{first + i, int64(i), name}
			}
			reply, err := fake.EncodedRows(columns, rows...)
			if err != nil {
				return fake.ServerError(err.Error())
			}
			cached, _ = encoded.LoadOrStore([2]int{first, next}, reply)
		}
		reply := cached.(fake.Reply).After(max(leastPageTime, pageTime*time.Duration(next-first)/pageSize))
		if next < end {
			reply = reply.More([]byte(strconv.Itoa(next)))
		}
		return reply
	}
	rowsUpTo := func(token int64) int { return int((uint64(token) ^ 1<<63) / (math.MaxUint64 / exportRows)) }

	bound := fake.Col("partition key token", fake.BigInt)
	whole := fake.Statement{CQL: selectExport, Keyspace: keyspace, Table: "export", Columns: columns}
	whole.Handler = func(r *fake.Request) fake.Reply { return page(r, 0, exportRows) }
	ranged := fake.Statement{CQL: selectRange, Keyspace: keyspace, Table: "export", Params: []fake.Column{bound, bound}, Columns: columns}
	ranged.Handler = func(r *fake.Request) fake.Reply {
		var from, to int64
		if err := r.Scan(&from, &to); err != nil {
			return fake.ServerError(err.Error())
		}
		return page(r, rowsUpTo(from), rowsUpTo(to))
	}
	return errors.Join(
		c.SetTable(fake.Table{Keyspace: keyspace, Name: "export", PartitionKey: columns[:1], Regular: columns[1:]}),
		c.Script(whole, ranged),
	)
}
