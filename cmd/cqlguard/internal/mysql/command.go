// Package mysql is the subcommands that move a MySQL database to Cassandra.
package mysql

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/migrate/move"
	"github.com/cqlguard/cqlguard/session"
)

// maxPlanBytes is more than a plan may have, so that a larger file is refused and not read whole.
const maxPlanBytes = 32 << 20

// databases is how the subcommands reach both sides.
type databases struct {
	env       *cli.Env
	group     *cobra.Command
	dsn       string
	cassandra *cli.Cassandra
}

// Command returns cqlguard mysql.
func Command(env *cli.Env) *cobra.Command {
	group := cli.Group(&cobra.Command{
		Use:   "mysql",
		Short: "Move a live MySQL database to Cassandra",
		Long: `These commands move a MySQL database to Cassandra while the application goes on using it.

The tables go into the keyspace of the Cassandra URL, which must exist. The state of the move
is kept in the MySQL database, so the commands can run on any machine.`,
		Example: `  export MYSQL_DSN='mover:password@tcp(db:3306)/shop' CASSANDRA_URL='cassandra://db1/shop?dc=ORD'
  cqlguard mysql plan > plan.yaml
  cqlguard mysql sync plan.yaml &
  cqlguard mysql status plan.yaml
  cqlguard mysql verify plan.yaml
  cqlguard mysql reads shadow plan.yaml
  cqlguard mysql reads cassandra plan.yaml
  cqlguard mysql cutover plan.yaml`,
	})
	d := &databases{env: env, group: group, cassandra: env.CassandraFlag(group)}
	group.PersistentFlags().StringVar(&d.dsn, "mysql", "", "the database's `DSN`, as in user:password@tcp(host:3306)/shop (default $MYSQL_DSN)")
	_ = group.RegisterFlagCompletionFunc("mysql", cobra.NoFileCompletions) // it fails only for an unknown flag
	group.AddCommand(d.planCommand(), d.syncCommand(), d.statusCommand(), d.verifyCommand(), d.readsCommand(), d.cutoverCommand(), d.resetCommand())
	return group
}

func (d *databases) mysqlDSN() (string, error) {
	dsn := d.env.Getenv("MYSQL_DSN")
	if d.group.PersistentFlags().Changed("mysql") {
		dsn = d.dsn
	}
	if strings.TrimSpace(dsn) == "" {
		return "", cli.Usagef("no MySQL database is named: set MYSQL_DSN or --mysql to a DSN such as user:password@tcp(host:3306)/shop")
	}
	return dsn, nil
}

// withPlan makes cmd take a plan file as its last argument, after so many others, and run do on that move.
// Flags are checked in cmd.PreRunE, so that wrong use is told as such while a database is down.
func (d *databases) withPlan(cmd *cobra.Command, others int, do func(ctx context.Context, m *move.Move, args []string) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dsn, err := d.mysqlDSN()
		if err != nil {
			return err
		}
		text, err := readPlan(args[others])
		if err != nil {
			return err
		}
		m, err := move.Open(cmd.Context(), dsn, text)
		if err == nil {
			defer m.Close()
			err = do(cmd.Context(), m, args)
		}
		return asUsage(err)
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error { // cobra's own errors quote them
		if len(args) != others+1 {
			return cli.Usagef("use it as: %s %s", cmd.Parent().CommandPath(), cmd.Use)
		}
		return nil
	}
	return cmd
}

// withCassandra is withPlan for a subcommand that needs both databases.
func (d *databases) withCassandra(cmd *cobra.Command, do func(context.Context, *move.Move, *session.Session) error) *cobra.Command {
	var cfg session.Config
	d.withPlan(cmd, 0, func(ctx context.Context, m *move.Move, _ []string) error {
		s, err := cli.Open(ctx, cfg)
		if err != nil {
			return err
		}
		defer s.Close()
		return do(ctx, m, s)
	})
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if cfg, err = d.cassandra.Config(); err != nil {
			return err
		}
		if cfg.Keyspace == "" {
			return cli.Usagef("the URL names no keyspace for the tables: add one, as in cassandra://host/shop")
		}
		return run(cmd, args)
	}
	return cmd
}

func readPlan(path string) (text []byte, err error) {
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(file, maxPlanBytes))
	}
	if pathErr, ok := errors.AsType[*os.PathError](err); ok && strings.Contains(path, "@") { // a DSN in the wrong place
		err = pathErr.Err
	}
	if err != nil {
		return nil, cli.Usagef("cannot read the plan: %w (write one with cqlguard mysql plan > plan.yaml)", err)
	}
	return text, nil
}

func asUsage(err error) error {
	if errors.Is(err, move.ErrBadDSN) || errors.Is(err, move.ErrBadPlan) {
		return cli.Usagef("%w", err)
	}
	return err
}
