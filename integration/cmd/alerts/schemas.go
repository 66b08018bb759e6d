package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/loginapp"
)

// buriedToken is the token whose partition in keyspace graves is full of tombstones.
const buriedToken = "AAAAAAAAAAAAAAAAAAAAAAAAAA"

// createSchemas makes keyspace demo as the example wants it, and two that are at fault:
// stale lacks a column and the limiter's table, and graves has tombstones.
func createSchemas(ctx context.Context, c *cluster.Cluster, app loginapp.App) error {
	for _, keyspace := range []string{"demo", "stale", "graves"} {
		if err := c.CreateKeyspace(ctx, keyspace, map[string]int{"ORD": 3, "DFW": 1}); err != nil {
			return err
		}
	}
	if err := app.CreateTables(ctx, c.KeyspaceURL("demo")); err != nil {
		return err
	}
	rows := make([]string, 1100) // Cassandra warns from 1,000
	for i := range rows {
		rows[i] = strconv.Itoa(i)
	}
	return c.Exec(ctx,
		"CREATE TABLE stale.accounts (name text PRIMARY KEY, password_hash text)",
		"CREATE TABLE stale.tokens (digest blob PRIMARY KEY, owner text)",
		"CREATE TABLE graves.accounts (name text PRIMARY KEY, password_hash text)",
		"CREATE TABLE graves.tokens (digest blob, n int, name text, PRIMARY KEY (digest, n))",
		fmt.Sprintf("DELETE FROM graves.tokens WHERE digest = 0x%x AND n IN (%s)", sha256.Sum256([]byte(buriedToken)), strings.Join(rows, ",")))
}
