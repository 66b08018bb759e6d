package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/client"
	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/flood"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/ttl"
)

// Cassandra fails a read at 100,000 tombstones.
const attempts, account = 105_000, "mallory"

// showTombstones sends one flood to the naive schema, and then to the limiter.
func showTombstones(ctx context.Context, out io.Writer, c *cluster.Cluster) error {
	fmt.Fprintf(out, "\n== TOMBSTONES: one customer sends %d failed logins, each of which counts for 1 s.\n", attempts)
	s, err := session.Open(ctx, session.Config{Hosts: c.Hosts(), Keyspace: client.Keyspace, Timeout: 10 * time.Second})
	if err != nil {
		return err
	}
	defer s.Close()
	if err := floodNaive(ctx, out, s); err != nil {
		return err
	}
	return floodLimiter(ctx, out, s)
}

func floodNaive(ctx context.Context, out io.Writer, s *session.Session) error {
	fmt.Fprintln(out, "\nWith a row for each, the next login's read gives:")
	if err := s.Query(flood.CreateNaive).Exec(ctx); err != nil {
		return err
	}
	if err := flood.Naive(ctx, s, account, attempts); err != nil {
		return err
	}
	fmt.Fprintf(out, "   %s\nand ttl.Audit finds:\n", shorten(fmt.Sprint(s.Query(flood.CountNaive, account).Exec(ctx))))
	findings, err := ttl.Audit(ctx, s)
	for _, f := range findings {
		fmt.Fprintf(out, "   %s: %s\n", f.Table, f.Problem)
	}
	return err
}

func floodLimiter(ctx context.Context, out io.Writer, s *session.Session) error {
	const limit, length = 5, 4 * time.Second
	fmt.Fprintf(out, "\nWith ttl.Limiter, at %d a second over %v:\n", limit, length)
	if err := ttl.CreateTable(ctx, s, "throttle"); err != nil {
		return err
	}
	l, err := ttl.NewLimiter(s, ttl.LimiterConfig{Table: "throttle", Limit: limit, Window: time.Second})
	if err != nil {
		return err
	}
	before := s.Stats()
	allowed, err := flood.Limited(ctx, l, account, attempts, length)
	if err != nil {
		return err
	}
	after := s.Stats()
	rows, err := session.One[int](ctx, s.Query("SELECT count(*) FROM throttle"))
	fmt.Fprintf(out, "   %d were allowed. That took %d queries, of which %d failed and %d drew a warning, and left %d rows.\n",
		allowed, after.Calls-before.Calls, after.Failures-before.Failures, after.Warnings-before.Warnings, rows)
	return err
}
