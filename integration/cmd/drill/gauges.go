package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/integration/internal/client"
	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

// gauge is the state at the end of one second of a surge.
type gauge struct {
	queue              time.Duration // the longest that a local node kept a trivial query waiting
	callLimit, waiting int           // cqlguard's
}

// nodeWatch holds a session to each node, past its proxy. The local nodes come first.
type nodeWatch []*gocql.Session

func watchNodes(ctx context.Context, c *cluster.Cluster) (nodes nodeWatch, err error) {
	for _, n := range c.Nodes() {
		s, err := n.Session(ctx)
		if err != nil {
			nodes.close()
			return nil, err
		}
		nodes = append(nodes, s)
	}
	return nodes, nil
}

func (nodes nodeWatch) close() {
	for _, s := range nodes {
		s.Close()
	}
}

// readsRun returns how many reads of the workload's table the nodes have coordinated. It
// waits its turn in their queues, so it counts the reads that were queued when it was called.
func (nodes nodeWatch) readsRun(ctx context.Context) (total int64, err error) {
	const query = "SELECT count FROM system_views.coordinator_read_latency WHERE keyspace_name = ? AND table_name = 'visits'"
	for _, s := range nodes {
		var count int64
		read := func() error {
			return s.Query(query, client.Keyspace).Consistency(gocql.One).WithContext(ctx).Scan(&count)
		}
		if err = read(); isOverloaded(err) {
			err = read() // the queue ahead of the first attempt has gone
		}
		if err != nil {
			return 0, fmt.Errorf("count the nodes' reads: %w", err)
		}
		total += count
	}
	return total, nil
}

func isOverloaded(err error) bool {
	var refusal gocql.RequestError
	return errors.As(err, &refusal) && refusal.Code() == gocql.ErrCodeOverloaded
}

// gaugeEachSecond times the queues, since a query for their length would have to wait in them.
func (nodes nodeWatch) gaugeEachSecond(ctx context.Context, opened *client.Client, w traffic.Window) ([]gauge, error) {
	var (
		gauges  = make([]gauge, w.Length()/time.Second)
		queries sync.WaitGroup
		mu      sync.Mutex // guards each gauge's queue
	)
	defer queries.Wait()
	for i := range gauges {
		if err := traffic.SleepUntil(ctx, w.From.Add(time.Duration(i+1)*time.Second)); err != nil {
			return nil, err
		}
		g := &gauges[i]
		if opened.Stats != nil {
			stats := opened.Stats()
			g.callLimit, g.waiting = stats.CallLimit, stats.Waiting
		}
		for _, s := range nodes[:nodesPerDC] {
			queries.Go(func() {
				began := time.Now()
				// A node that answers Overloaded does so at the head of its queue, which serves as well.
				_ = s.Query("SELECT key FROM system.local").Consistency(gocql.One).WithContext(ctx).Exec()
				mu.Lock()
				defer mu.Unlock()
				g.queue = max(g.queue, time.Since(began))
			})
		}
	}
	return gauges, nil
}
