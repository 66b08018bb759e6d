// Package exec is the subcommand that runs CQL.
package exec

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
)

// Command returns cqlguard exec.
func Command(env *cli.Env) *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "exec {STATEMENT | -f FILE}",
		Short: "Run a CQL statement, or a file of them",
		Long: `Exec runs CQL statements in order, and prints their rows.

It stops at the first error, and gives its line. The statements before that stay applied.
The URL's keyspace need not exist yet if the statements create it.`,
		Example: `  cqlguard exec 'SELECT * FROM users LIMIT 10'
  cqlguard exec -f schema.cql
  cqlguard exec --json -f - < report.cql | jq '.results[0].rows[]'`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cassandra := env.CassandraFlag(cmd)
	cmd.Flags().StringVarP(&file, "file", "f", "", "run the statements in `FILE`, or on standard input for -")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := cassandra.Config()
		if err != nil {
			return err
		}
		script, err := readScript(cmd.Context(), env.Stdin, file, args)
		if err != nil {
			return err
		}
		var out printer = &tablePrinter{env: env}
		if env.JSON {
			out = &jsonPrinter{env: env}
		}
		err = script.run(cmd.Context(), cfg, out)
		return cmp.Or(err, out.finish(err))
	}
	return cmd
}
