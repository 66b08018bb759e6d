package mysql

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/migrate/move"
)

func (d *databases) planCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "plan",
		Short: "Write a plan for the whole database",
		Long: `Plan reads the schema, the settings and up to a million rows of each table, and changes nothing.

It writes the plan to standard output, and its findings to standard error. It exits 1 if one
of them would keep the move from starting. Warnings block nothing.`,
		Example: "  cqlguard mysql plan > plan.yaml",
		Args:    cli.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dsn, err := d.mysqlDSN()
			if err != nil {
				return err
			}
			proposal, err := move.Propose(cmd.Context(), dsn)
			if err != nil {
				return asUsage(err)
			}
			if err = d.printProposal(proposal); err == nil && len(proposal.Problems) > 0 {
				return cli.ErrFound
			}
			return err
		},
	}
}

func (d *databases) printProposal(p *move.Proposal) error {
	if d.env.JSON {
		return d.env.PrintJSON(p)
	}
	_, err := io.WriteString(d.env.Stdout, p.Plan)
	for _, warning := range p.Warnings {
		fmt.Fprintf(d.env.Stderr, "warning: %s\n", cli.Safe(warning))
	}
	for _, problem := range p.Problems {
		fmt.Fprintf(d.env.Stderr, "problem: %s\n", cli.Safe(problem))
	}
	return err
}
