// Command demo starts a real three-node Cassandra cluster, runs one program on it with gocql's
// import and with cqlguard's, and breaks the network under both.
// It then shows health checks behind HAProxy, and the tombstone outage.
// Every figure that it prints is measured in that run.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/client"
	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/command"
	"github.com/cqlguard/cqlguard/integration/internal/farm"
	guardedprogram "github.com/cqlguard/cqlguard/integration/internal/program/guarded"
	plainprogram "github.com/cqlguard/cqlguard/integration/internal/program/plain"
	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

const (
	dc    = "ORD"
	nodes = 3

	rate     = 100             // calls a second, for each client
	deadline = 2 * time.Second // of each call's context
	warmUp   = 3 * time.Second // keeps the JVMs' first, slow answers out of the figures
	hold     = 2 * time.Second // how long calls must keep succeeding to count as a recovery
)

func main() {
	farm.ServeIfWorker()
	command.Main("demo", run)
}

func run(ctx context.Context, out io.Writer) error {
	began := time.Now()
	fmt.Fprint(out, "cqlguard beside plain gocql, on a real three-node Cassandra cluster. Ctrl-C stops it.\n\n")
	c, err := cluster.Start(ctx, cluster.Options{DCs: []cluster.DC{{Name: dc, Nodes: nodes}}, Progress: out})
	if err != nil {
		return err
	}
	for _, act := range []func(context.Context, io.Writer, *cluster.Cluster) error{compare, showBalancer, showTombstones} {
		if err == nil {
			err = act(ctx, out, c)
		}
	}
	if closeErr := c.Close(); closeErr != nil {
		return errors.Join(err, closeErr)
	}
	fmt.Fprintf(out, "\nThe cluster is stopped and its data removed, after %.0f s in all.\n", time.Since(began).Seconds())
	return err
}

// compare keeps both clients under load through every scenario.
func compare(ctx context.Context, out io.Writer, c *cluster.Cluster) error {
	fmt.Fprintln(out, "demo: creating tables, connecting and warming up")
	if err := client.CreateTables(ctx, c); err != nil {
		return fmt.Errorf("create the tables: %w", err)
	}
	plain, err := client.Program("plain gocql", plainprogram.Open, c.Hosts())
	if err != nil {
		return fmt.Errorf("connect with gocql: %w", err)
	}
	defer plain.Close()
	guarded, err := client.Program("cqlguard", guardedprogram.Open, c.Hosts())
	if err != nil {
		return fmt.Errorf("connect with cqlguard: %w", err)
	}
	defer guarded.Close()

	var runs []clientRun
	for _, candidate := range []*client.Client{plain, guarded} {
		if err := candidate.Fill(ctx); err != nil {
			return fmt.Errorf("fill the table through %s: %w", candidate.Name, err)
		}
		generator, err := traffic.Start(ctx, traffic.Load{Rate: rate, Deadline: deadline}, candidate.Visit)
		if err != nil {
			return err
		}
		defer generator.Stop()
		runs = append(runs, clientRun{name: candidate.Name, calls: generator.Calls})
	}
	r := report{out: out, runs: runs}
	r.terms()
	if err := traffic.Sleep(ctx, warmUp); err != nil {
		return err
	}
	phases, err := runScenarios(ctx, r, script(c))
	if err != nil {
		return err
	}
	r.table(phases)
	return nil
}
