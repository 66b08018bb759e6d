// Package audit is the subcommand that runs ttl.Audit.
package audit

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/ttl"
)

type report struct {
	Keyspace string       `json:"keyspace"`
	Findings []finding    `json:"findings"`
	Error    *cli.Failure `json:"error,omitempty"`
}

type finding struct {
	Table   string `json:"table"`
	Problem string `json:"problem"`
	Cure    string `json:"cure"`
}

// Command returns cqlguard audit.
func Command(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Find the tables that tombstones will make fail",
		Long: `Audit finds the tables of the URL's keyspace that tombstones will make fail.

It reads the schema and up to 100 rows of each table at risk, and changes nothing.
It exits 1 if it finds something or cannot read a table, so it suits CI.`,
		Example: `  cqlguard exec -f schema.cql && cqlguard audit
  cqlguard audit --json | jq -r '.findings[].table'`,
		Args: cli.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	cassandra := env.CassandraFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := cassandra.Config()
		if err != nil {
			return err
		}
		if cfg.Keyspace == "" {
			return cli.Usagef("the URL names no keyspace to audit: add one, as in cassandra://host/keyspace")
		}
		s, err := cli.Open(cmd.Context(), cfg)
		if err != nil {
			return err
		}
		defer s.Close()

		found, err := ttl.Audit(cmd.Context(), s)
		r := report{Keyspace: cfg.Keyspace, Findings: []finding{}}
		for _, f := range found {
			r.Findings = append(r.Findings, finding{f.Table, f.Problem, f.Cure})
		}
		if err != nil {
			r.Error = &cli.Failure{Message: cli.Explain(err)}
		}
		if err = errors.Join(err, r.print(env)); err == nil && len(found) > 0 {
			return cli.ErrFound
		}
		return err
	}
	return cmd
}

func (r report) print(env *cli.Env) error {
	if env.JSON {
		return env.PrintJSON(r)
	}
	for _, f := range r.Findings {
		if err := cli.Finding(env.Stdout, f.Table, f.Problem, f.Cure); err != nil {
			return err
		}
	}
	scope := "keyspace"
	if r.Error != nil {
		scope = "what could be read of keyspace"
	}
	_, err := fmt.Fprintf(env.Stdout, "%s in %s %s.\n", cli.Count(len(r.Findings), "finding"), scope, r.Keyspace)
	return err
}
