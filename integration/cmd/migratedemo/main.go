// Command migratedemo moves examples/migrate from a real MariaDB to a real three-node
// cluster while shoppers use it, and counts the writes that failed or were lost.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/command"
	"github.com/cqlguard/cqlguard/integration/internal/mariadb"
	"github.com/cqlguard/cqlguard/integration/internal/shop"
)

const (
	customers       = 500
	writesPerSecond = 20
	moveTimeout     = 10 * time.Minute
)

func main() { command.Main("migrate-demo", run) }

func run(ctx context.Context, out io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "cqlguard-migrate-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	cfg := shop.Config{Customers: customers, Rate: writesPerSecond, Out: out}
	fmt.Fprintln(out, "migrate-demo: building examples/migrate and the command")
	if cfg.Programs, err = shop.Build(ctx, dir); err != nil {
		return err
	}

	fmt.Fprintln(out, "migrate-demo: starting MariaDB")
	mysql, err := mariadb.Start(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, mysql.Close()) }()
	if err := mysql.Exec(ctx, "CREATE DATABASE shop"); err != nil {
		return err
	}
	cfg.DSN = mysql.DSN("shop")
	if cfg.DB, err = mariadb.Open(cfg.DSN); err != nil {
		return err
	}
	defer cfg.DB.Close()

	c, err := cluster.Start(ctx, cluster.Options{Progress: out})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	if err := c.CreateKeyspace(ctx, "shop", map[string]int{"ORD": 3}); err != nil {
		return err
	}
	cfg.URL = c.KeyspaceURL("shop")
	return move(ctx, cfg)
}

func move(ctx context.Context, cfg shop.Config) error {
	ctx, cancel := context.WithTimeout(ctx, moveTimeout)
	defer cancel()
	site, err := shop.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer site.Close()
	fmt.Fprintf(cfg.Out, "\nTwo processes of the shop serve %d customers from MariaDB. From now on shoppers sign up, order\n"+
		"and leave. Each write goes to one process, and is read back through the other.\n", customers)
	if err := site.Prepare(ctx); err != nil {
		return err
	}
	if err := site.CutOver(ctx); err != nil {
		return err
	}
	result, err := site.Finish(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(cfg.Out, "\n%s\n", result)
	return result.FirstError
}
