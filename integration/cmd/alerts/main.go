// Command alerts tests telemetry's alert rules and dashboard: first with promtool, then on a
// real Prometheus that watches examples/login while a real cluster is given each fault.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/command"
	"github.com/cqlguard/cqlguard/integration/internal/loginapp"
)

func main() {
	keep := flag.String("keep", "", "leave the logs and Prometheus's data in this new `directory`")
	flag.Parse()
	command.Main("alerts", func(ctx context.Context, out io.Writer) error {
		if *keep != "" {
			if err := os.Mkdir(*keep, 0o700); err != nil {
				return err
			}
			return run(ctx, out, *keep)
		}
		dir, err := os.MkdirTemp("", "cqlguard-alerts-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		return run(ctx, out, dir)
	})
}

func run(ctx context.Context, out io.Writer, dir string) (err error) {
	app, err := loginapp.Build(ctx, dir)
	if err != nil {
		return err
	}
	shipped := filepath.Join(app.Source, "..", "..", "telemetry")
	if err := checkRules(ctx, out, shipped); err != nil {
		return err
	}
	c, err := cluster.Start(ctx, cluster.Options{DCs: []cluster.DC{{Name: "ORD", Nodes: 3}, {Name: "DFW", Nodes: 1}}, Progress: out})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	if err := createSchemas(ctx, c, app); err != nil {
		return err
	}
	jobs, err := newFleet(app, c, dir)
	if err != nil {
		return err
	}
	defer jobs.close()
	prom, err := startPrometheus(ctx, dir, shipped, jobs.admin)
	if err != nil {
		return err
	}
	defer prom.close()

	began := time.Now()
	t := &trial{out: out, cluster: c, jobs: jobs, prom: prom, fired: make(map[string]bool)}
	if err := t.run(ctx); err != nil {
		return err
	}
	queries, err := checkDashboard(ctx, prom, filepath.Join(shipped, "dashboard.json"), began)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "alerts: %d alerts fired for their faults, and all %d queries of the dashboard returned data\n", len(t.fired), queries)
	return nil
}
