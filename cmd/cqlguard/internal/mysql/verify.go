package mysql

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/migrate/move"
	"github.com/cqlguard/cqlguard/session"
)

func (d *databases) verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify PLAN",
		Short: "Compare every row of both databases",
		Long: `Verify compares every row and column of both databases, while writes go on.

It prints the keys and columns of the first 100 rows that differ, and exits 1 if any still do.`,
		Example: `  cqlguard mysql verify plan.yaml
  cqlguard mysql verify plan.yaml --repair`,
	}
	repair := cmd.Flags().Bool("repair", false, "make Cassandra's rows what MySQL's are")
	return d.withCassandra(cmd, func(ctx context.Context, m *move.Move, s *session.Session) error {
		report, err := m.Verify(ctx, s, move.VerifyConfig{Repair: *repair})
		switch {
		case err != nil:
		case d.env.JSON:
			err = d.env.PrintJSON(report)
		default:
			err = d.printReport(report)
		}
		if err == nil && report.Differing() > 0 {
			return cli.ErrFound
		}
		return err
	})
}

func (d *databases) printReport(r *move.Report) error {
	out := d.env.Stdout
	for _, difference := range r.Differences {
		what := map[string]string{"missing": "is missing from Cassandra", "extra": "is only in Cassandra", "different": "differs in "}[difference.Kind]
		fmt.Fprintln(out, cli.Safe(fmt.Sprintf("%s (%s) %s%s", difference.Table, difference.Key, what, strings.Join(difference.Columns, ", "))))
	}
	if len(r.Differences) > 0 {
		fmt.Fprintln(out)
	}
	var rows [][]string
	var repaired, changing int64
	for _, t := range r.Tables {
		row := []string{t.Table}
		for _, n := range []int64{t.MySQLRows, t.CassandraRows, t.Differing, t.Repaired} {
			row = append(row, strconv.FormatInt(n, 10))
		}
		rows, repaired, changing = append(rows, row), repaired+t.Repaired, changing+t.Changing
	}
	if err := cli.Table(out, []string{"Table", "Rows in MySQL", "In Cassandra", "Differing", "Repaired"}, rows); err != nil {
		return err
	}
	verdict := "The databases agree."
	if n := r.Differing(); n > 0 {
		if verdict = fmt.Sprintf("Cassandra has %s wrong.", cli.Count(int(n), "row")); !r.Syncing {
			verdict += " No sync is running, so that includes whatever has changed since it ended."
		}
	}
	if repaired > 0 {
		verdict = fmt.Sprintf("Repaired %s. %s", cli.Count(int(repaired), "row"), verdict)
	}
	if changing > 0 {
		verdict += fmt.Sprintf(" %s changed too often to be compared.", cli.Count(int(changing), "row"))
	}
	_, err := fmt.Fprintf(out, "\n%s\n", verdict)
	return err
}
