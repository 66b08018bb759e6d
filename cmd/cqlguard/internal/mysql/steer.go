package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/migrate/move"
	"github.com/cqlguard/cqlguard/session"
)

// This file has the subcommands that change the phase of a move.

func readSources() []string {
	return []string{string(move.ReadsMySQL), string(move.ReadsShadow), string(move.ReadsCassandra)}
}

// say prints a sentence, or its facts for a script.
func (d *databases) say(sentence string, facts map[string]string) error {
	if d.env.JSON {
		return d.env.PrintJSON(facts)
	}
	_, err := fmt.Fprintln(d.env.Stdout, sentence)
	return err
}

func (d *databases) readsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reads mysql|shadow|cassandra PLAN",
		Short: "Choose where the application reads, while MySQL still takes its writes",
		Long: `Reads tells the application's migrate.Switch where to read.

  mysql      MySQL alone, as at the start
  shadow     MySQL, and compare each answer with Cassandra's
  cassandra  Cassandra, or MySQL when that fails or is behind

Until the cut-over you can go back at no cost.`,
		Example: "  cqlguard mysql reads shadow plan.yaml",
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return readSources(), cobra.ShellCompDirectiveNoFileComp
			}
			return nil, cobra.ShellCompDirectiveDefault
		},
	}
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		if !slices.Contains(readSources(), strings.ToLower(args[0])) {
			return cli.Usagef("reads can come from mysql, shadow or cassandra")
		}
		return nil
	}
	return d.withPlan(cmd, 1, func(ctx context.Context, m *move.Move, args []string) error {
		from := strings.ToLower(args[0])
		if err := m.SetReads(ctx, move.Reads(from)); err != nil {
			return err
		}
		return d.say(fmt.Sprintf("Reads are now in the phase %s. MySQL still takes the writes.", from), map[string]string{"reads": from})
	})
}

type cutoverOutput struct {
	CutOver     bool         `json:"cut_over"`
	HeldSeconds float64      `json:"held_seconds"`
	Verify      *move.Report `json:"verify,omitempty"`
}

func (d *databases) cutoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cutover PLAN",
		Short: "Verify the copy, then send reads and writes to Cassandra for good",
		Long: `Cutover verifies the copy, fences MySQL's tables, waits for the last changes, and flips the switch.

From then on every write to those tables in MySQL fails, and nothing copies Cassandra's writes
back. So there is no way back that keeps them. If it fails or is killed, MySQL still takes the writes.`,
		Example: "  cqlguard mysql cutover plan.yaml",
	}
	maxHold := cmd.Flags().Duration("max-hold", 3*time.Second, "the longest that writes may wait at a time")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *maxHold < 500*time.Millisecond {
			return cli.Usagef("--max-hold must be at least 500ms, or there is no time to cut over")
		}
		return nil
	}
	return d.withCassandra(cmd, func(ctx context.Context, m *move.Move, s *session.Session) error {
		result, err := m.Cutover(ctx, s, move.CutoverConfig{MaxHold: *maxHold})
		switch {
		case result == nil:
			return err
		case d.env.JSON && (err == nil || result.Report.Differing() > 0):
			return errors.Join(err, d.env.PrintJSON(cutoverOutput{err == nil, result.Held.Seconds(), result.Report}))
		case d.env.JSON:
			return err
		case result.Report != nil:
			if err = errors.Join(err, d.printReport(result.Report)); err == nil {
				_, err = fmt.Fprintf(d.env.Stdout, "Cassandra now takes all reads and writes. Writes were held for %v.\n", result.Held.Round(time.Millisecond))
			}
		default:
			_, err = fmt.Fprintln(d.env.Stdout, "The cut-over has already taken place.")
		}
		return err
	})
}

func (d *databases) resetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reset PLAN",
		Short: "Give up a move before its cut-over",
		Long: `Reset sends reads back to MySQL, and removes the tables and triggers that the move added there.

Stop the sync first. The plan's tables stay in Cassandra: drop them before you start again.`,
		Example: "  cqlguard mysql reset plan.yaml",
	}
	return d.withCassandra(cmd, func(ctx context.Context, m *move.Move, s *session.Session) error {
		if err := m.Reset(ctx, s); err != nil {
			return err
		}
		return d.say("MySQL is as it was before the move. Drop the plan's tables in Cassandra before you start again.", map[string]string{"phase": string(move.PhaseNotStarted)})
	})
}
