// Package client puts one workload in front of each library that is compared.
package client

import (
	"bytes"
	"context"
	"fmt"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/session"
)

// Keyspace holds the workload's tables.
const Keyspace = "demo"

const (
	rows = 100 // of visits, for each client

	insertVisit  = "INSERT INTO visits (id, seen) VALUES (?, ?)"
	selectVisit  = "SELECT seen FROM visits WHERE id = ?"
	incrementHit = "UPDATE hits SET n = n + 1 WHERE id = ?"
)

// CreateTables creates what the workload needs, with three replicas in each DC.
func CreateTables(ctx context.Context, c *cluster.Cluster) error {
	factors := map[string]int{}
	for _, n := range c.Nodes() {
		factors[n.DC()] = 3
	}
	if err := c.CreateKeyspace(ctx, Keyspace, factors); err != nil {
		return err
	}
	return c.Exec(ctx,
		"CREATE TABLE "+Keyspace+".visits (id text PRIMARY KEY, seen timestamp)",
		"CREATE TABLE "+Keyspace+".hits (id text PRIMARY KEY, n counter)")
}

// Client is one library, connected. Its name is in every key that it uses, so
// clients share no row and a proxy can tell their requests apart.
type Client struct {
	Name string
	// ActiveDC is where calls go now. It is nil for a library that has no such notion.
	ActiveDC func() string
	// Stats is nil for a library other than cqlguard.
	Stats func() session.Stats
	Close func()

	write     func(ctx context.Context, key string) error
	read      func(ctx context.Context, key string) error
	increment func(ctx context.Context, key string) error
	// unapplied reports whether err promises that a write was not applied.
	unapplied func(err error) bool
}

// Fill writes every row that Visit reads. It bears a few failures, since nodes
// that have just started can time out.
func (c *Client) Fill(ctx context.Context) error {
	const bearable = 10
	for id, failures := 0, 0; id < rows; {
		if err := c.write(ctx, c.key(id)); err == nil {
			id++
		} else if failures++; failures > bearable {
			return err
		}
	}
	return nil
}

// Visit is the nth call of traffic that is safe to repeat: writes and reads in turn.
func (c *Client) Visit(ctx context.Context, n int) error {
	key := c.key(n / 2 % rows)
	if n%2 == 0 {
		return c.write(ctx, key)
	}
	return c.read(ctx, key)
}

// Read is the nth call of traffic that only reads.
func (c *Client) Read(ctx context.Context, n int) error { return c.read(ctx, c.key(n%rows)) }

// Sent reports whether r is one of c's calls, rather than another client's, a
// probe or a query of the system tables.
func (c *Client) Sent(r proxy.Request) bool { return bytes.Contains(r.Body, []byte(c.tag())) }

func (c *Client) tag() string       { return "[" + c.Name + "]" }
func (c *Client) key(id int) string { return fmt.Sprint(c.tag(), id) }
