// Command drill starts a real Cassandra cluster of two datacenters, and sends
// the same traffic through cqlguard and gocql while it injects one fault after
// another. It prints a table and draws a timeline. docs/drill.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/client"
	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/command"
	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

const (
	localDC, remoteDC = "ORD", "DFW"
	nodesPerDC        = 3

	rate     = 40 // calls a second, for each client
	deadline = time.Second
)

func main() {
	dir := flag.String("out", ".", "the `folder` for drill.md and drill.svg")
	only := flag.String("only", "", "run only the scenarios whose names match this `regexp`")
	flag.Parse()
	command.Main("drill", func(ctx context.Context, out io.Writer) error { return run(ctx, out, *dir, *only) })
}

func run(ctx context.Context, out io.Writer, dir, only string) error {
	scenarios, err := choose(allScenarios(), only)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	began := time.Now()
	var (
		results []result
		version string
	)
	faults, surges := splitSurges(scenarios)
	if len(faults) > 0 {
		if version, err = withCluster(ctx, out, cluster.Options{}, func(c *cluster.Cluster) error {
			results, err = runFaults(ctx, out, c, faults)
			return err
		}); err != nil {
			return err
		}
	}
	for _, s := range surges {
		if version, err = withCluster(ctx, out, smallNodes(), func(c *cluster.Cluster) error {
			r, err := runSurge(ctx, out, c, s)
			results = append(results, r)
			return err
		}); err != nil {
			return fmt.Errorf("scenario %q: %w", s.name, err)
		}
	}

	report := "\n" + tables(results) + describeSetup(version, time.Since(began)) + "\n"
	fmt.Fprint(out, report)
	if err := errors.Join(
		os.WriteFile(filepath.Join(dir, "drill.md"), []byte(report), 0o644),
		os.WriteFile(filepath.Join(dir, "drill.svg"), []byte(picture(results)), 0o644),
	); err != nil {
		return err
	}
	fmt.Fprintf(out, "drill: wrote drill.md and drill.svg in %s\n", dir)
	return checkGuarantees(results)
}

// withCluster starts both datacenters, fills their tables, and stops them once use
// has returned. It returns their release of Cassandra.
func withCluster(ctx context.Context, out io.Writer, options cluster.Options, use func(*cluster.Cluster) error) (version string, err error) {
	options.DCs = []cluster.DC{{Name: localDC, Nodes: nodesPerDC}, {Name: remoteDC, Nodes: nodesPerDC}}
	options.Progress = out
	c, err := cluster.Start(ctx, options)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, c.Close()) }()

	fmt.Fprintln(out, "drill: creating tables and warming up")
	if err := prepare(ctx, c); err != nil {
		return "", err
	}
	return c.Version(), use(c)
}

func runFaults(ctx context.Context, out io.Writer, c *cluster.Cluster, scenarios []scenario) (results []result, err error) {
	for i, s := range scenarios {
		fmt.Fprintf(out, "drill: %d of %d: %s\n", i+1, len(scenarios), s.name)
		r, err := runScenario(ctx, c, s)
		if err != nil {
			return nil, fmt.Errorf("scenario %q: %w", s.name, err)
		}
		r.printOutcome(out)
		results = append(results, r)
	}
	return results, nil
}

// splitSurges cuts a list before its first surge. Surges come last.
func splitSurges[T interface{ isSurge() bool }](all []T) (faults, surges []T) {
	if i := slices.IndexFunc(all, T.isSurge); i >= 0 {
		return all[:i], all[i:]
	}
	return all, nil
}

func choose(scenarios []scenario, only string) ([]scenario, error) {
	pattern, err := regexp.Compile(only)
	if err != nil {
		return nil, fmt.Errorf("-only: %w", err)
	}
	scenarios = slices.DeleteFunc(scenarios, func(s scenario) bool { return !pattern.MatchString(s.name) })
	if len(scenarios) == 0 {
		return nil, fmt.Errorf("-only %q matches no scenario: docs/drill.md has their names", only)
	}
	return scenarios, nil
}

// prepare fills the tables, and keeps the JVMs' first, slow answers out of the
// figures. Plain gocql does it, since it uses every node.
func prepare(ctx context.Context, c *cluster.Cluster) error {
	const warmUp = 15 * time.Second
	if err := client.CreateTables(ctx, c); err != nil {
		return fmt.Errorf("create the tables: %w", err)
	}
	var fillers []*client.Client
	for _, candidate := range candidates(usualHedge) {
		filler, err := client.Gocql(candidate.name, c.Hosts())
		if err != nil {
			return fmt.Errorf("connect to warm up: %w", err)
		}
		defer filler.Close()
		if err := filler.Fill(ctx); err != nil {
			return fmt.Errorf("fill the table: %w", err)
		}
		fillers = append(fillers, filler)
	}
	for _, filler := range fillers {
		increments := filler.IncrementLog("warm-up")
		generator, err := traffic.Start(ctx, traffic.Load{Rate: rate, Deadline: deadline}, func(ctx context.Context, n int) error {
			if n%5 == 0 {
				return increments.Increment(ctx, n)
			}
			return filler.Visit(ctx, n)
		})
		if err != nil {
			return err
		}
		defer generator.Stop()
	}
	return traffic.Sleep(ctx, warmUp)
}
