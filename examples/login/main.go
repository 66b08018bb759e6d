// Command login is a complete HTTP service on cqlguard, as a model to copy:
// accounts, lock-out, health checks, metrics and a graceful shutdown.
//
//	export CASSANDRA_URL='cassandra://127.0.1.1/demo?dc=ORD'
//	login -create-tables
//	login
//
// "make login" runs it on a real cluster, and docs/login.md describes it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/ttl"
)

func main() {
	cfg, err := parseConfig(os.Args[1:], os.Getenv("CASSANDRA_URL"))
	if err == nil {
		err = run(cfg)
	}
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "login:", err)
		os.Exit(1)
	}
}

func run(cfg config) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	log, err := zap.NewProduction(zap.WithCaller(false), zap.Fields(zap.Int("pid", os.Getpid())))
	if err != nil {
		return err
	}
	cfg.cassandra.Logger = log
	if cfg.createTables {
		return createTables(ctx, cfg.cassandra)
	}
	return serve(ctx, cfg, log)
}

// createTables is a step of its own, because servers that start together would
// race to change the schema.
func createTables(ctx context.Context, cfg session.Config) error {
	s, err := session.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer s.Close()
	if err := s.ExecScript(ctx, schema); err != nil {
		return err
	}
	return ttl.CreateTable(ctx, s, throttleTable)
}
