package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/client"
	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/farm"
)

// showBalancer sets health checks beside a naive one, behind a real HAProxy.
func showBalancer(ctx context.Context, out io.Writer, c *cluster.Cluster) error {
	const length = 30 * time.Second
	fmt.Fprintf(out, `
== ONE SICK PROCESS: HAProxy balances two servers, each of four processes on one port.
One process is cut off from the database for %v, under %d requests a second.
`, length, farm.Rate)
	f, err := farm.Start(ctx, c, client.Keyspace)
	if err != nil {
		return err
	}
	defer f.Close()
	outcomes, back, err := f.RunOutage(ctx, length)
	if err != nil {
		return err
	}
	const row = "%-16s %9v %7v  %s\n"
	fmt.Fprintf(out, "\n"+row, "checked by", "requests", "failed", "last failure")
	for _, o := range outcomes {
		fmt.Fprintf(out, row, o.Check, o.Requests, o.Failed, fmt.Sprintf("%.1f s after the cut", o.LastFailure.Seconds()))
	}
	fmt.Fprintf(out, "The server was back in rotation %.1f s after the heal, by itself.\n", back.Seconds())
	return nil
}
