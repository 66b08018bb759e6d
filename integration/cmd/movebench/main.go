// Command movebench measures cqlguard mysql on real MariaDB and three Cassandra nodes: the rate
// of its copy beside bulk.Exec, its lag, its memory, and how long the cut-over holds writes.
// It prints Markdown.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/command"
	"github.com/cqlguard/cqlguard/integration/internal/mariadb"
	"github.com/cqlguard/cqlguard/integration/internal/repo"
)

const dc = "ORD"

// bench is what every measurement shares.
type bench struct {
	rows, rounds int

	cassandra *cluster.Cluster
	mysql     *mariadb.Server
	dir       string // holds the command and the plans
	databases int
	results   [][2]string
}

func main() {
	var b bench
	flag.IntVar(&b.rows, "rows", 20_000, "in one round of the copy; memory is measured at this and at ten times as many")
	flag.IntVar(&b.rounds, "rounds", 4, "of the copy, and of bulk.Exec")
	flag.Parse()
	command.Main("movebench", func(ctx context.Context, out io.Writer) error {
		if b.rows < 10*changedRows || b.rounds < 1 {
			return fmt.Errorf("-rows must be at least %d, and -rounds at least 1", 10*changedRows)
		}
		err := b.run(ctx)
		fmt.Fprintln(out, "\n| Measure | Result |\n|---|---|")
		for _, result := range b.results {
			fmt.Fprintf(out, "| %s | %s |\n", result[0], result[1])
		}
		return err
	})
}

func (b *bench) run(ctx context.Context) (err error) {
	if b.dir, err = os.MkdirTemp("", "cqlguard-movebench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if _, err := repo.Build(ctx, repo.Command, b.program()); err != nil {
		return err
	}
	if b.mysql, err = mariadb.Start(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.mysql.Close()) }()
	if b.cassandra, err = cluster.Start(ctx, cluster.Options{DCs: []cluster.DC{{Name: dc, Nodes: 3}}, HeapMiB: 1024}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.cassandra.Close()) }()
	if err := b.measureCopy(ctx); err != nil {
		return err
	}
	if err := b.measureMove(ctx, b.rows); err != nil {
		return err
	}
	return b.measureMove(ctx, 10*b.rows)
}

func (b *bench) program() string { return filepath.Join(b.dir, "cqlguard") }

func (b *bench) record(measure, format string, args ...any) {
	b.results = append(b.results, [2]string{measure, fmt.Sprintf(format, args...)})
	progress("%s: %s", measure, b.results[len(b.results)-1][1])
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, "movebench: "+format+"\n", args...) }
