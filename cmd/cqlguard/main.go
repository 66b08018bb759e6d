// Command cqlguard diagnoses a Cassandra cluster, runs CQL on it, audits its tables, mends sagas, and moves a MySQL database to it.
// docs/command.md is its manual.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/audit"
	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/doctor"
	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/exec"
	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/mysql"
	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/saga"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	env := &cli.Env{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.Getenv}
	os.Exit(env.Run(ctx, newRoot(env), os.Args[1:]))
}

func newRoot(env *cli.Env) *cobra.Command {
	root := cli.Group(&cobra.Command{
		Use:     "cqlguard",
		Version: version(),
		Long: `cqlguard diagnoses a Cassandra cluster, runs CQL on it, audits its tables, mends sagas, and moves a MySQL database to it.

It exits 0 when all is well, 1 when it found or met a fault, and 2 for wrong use.`,
		Example: `  export CASSANDRA_URL='cassandra://db1,db2:9042/app?dc=ORD'
  cqlguard doctor
  cqlguard exec -f schema.cql
  cqlguard audit --json`,
	})
	root.AddCommand(doctor.Command(env), exec.Command(env), audit.Command(env), saga.Command(env), mysql.Command(env))
	return root
}
