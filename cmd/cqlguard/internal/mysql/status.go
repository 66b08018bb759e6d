package mysql

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/migrate/move"
)

type status struct {
	Phase            move.Phase    `json:"phase"`
	Reads            move.Reads    `json:"reads"`
	Syncing          bool          `json:"syncing"`
	Reason           string        `json:"reason,omitempty"`
	LagSeconds       float64       `json:"lag_seconds"`
	Changes          int64         `json:"changes"`
	RowsPerSecond    float64       `json:"rows_per_second"`
	RemainingSeconds float64       `json:"remaining_seconds"`
	Tables           []tableStatus `json:"tables"`
}

type tableStatus struct {
	Name   string `json:"name"`
	Copied int64  `json:"copied"`
	Rows   int64  `json:"rows"`
	Done   bool   `json:"done"`
}

func (d *databases) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status PLAN",
		Short: "Show the phase, the lag and the counts",
		Long: `Status shows how far the move has come. It needs only MySQL.

It exits 1 if the sync has stopped at a fault.`,
		Example: `  cqlguard mysql status plan.yaml
  cqlguard mysql status plan.yaml --json | jq .lag_seconds
  cqlguard mysql status plan.yaml --metrics > move.prom`,
	}
	metrics := cmd.Flags().Bool("metrics", false, "print it as Prometheus metrics")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *metrics && d.env.JSON {
			return cli.Usagef("choose one of --metrics and --json")
		}
		return nil
	}
	return d.withPlan(cmd, 0, func(ctx context.Context, m *move.Move, _ []string) error {
		s, err := m.Status(ctx)
		switch {
		case err != nil:
		case *metrics:
			err = writeMetrics(d.env.Stdout, s)
		default:
			err = d.printStatus(s)
		}
		if err == nil && s.Phase == move.PhaseStopped {
			return cli.ErrFound
		}
		return err
	})
}

func (d *databases) printStatus(s *move.Status) error {
	if d.env.JSON {
		shown := status{s.Phase, s.Reads, s.Syncing, s.Reason, s.Lag.Seconds(), s.Changes, s.RowsPerSecond, s.Remaining.Seconds(), []tableStatus{}}
		for _, t := range s.Tables {
			shown.Tables = append(shown.Tables, tableStatus(t))
		}
		return d.env.PrintJSON(shown)
	}
	line := func(label, text string) { fmt.Fprintf(d.env.Stdout, "%-9s%s\n", label+":", cli.Safe(text)) }
	line("Phase", strings.ReplaceAll(string(s.Phase), "_", " "))
	if s.Reason != "" {
		line("Reason", s.Reason)
	}
	line("Sync", map[bool]string{true: "running", false: "not running"}[s.Syncing])
	line("Reads", string(s.Reads))
	if len(s.Tables) == 0 {
		return nil
	}
	line("Lag", s.Lag.Round(time.Millisecond).String())
	line("Changes", fmt.Sprintf("%d applied from the log", s.Changes))
	if s.RowsPerSecond > 0 {
		line("Copy", fmt.Sprintf("%.0f rows/s, %s", s.RowsPerSecond, timeLeft(s)))
	}
	var rows [][]string
	for _, t := range s.Tables {
		of := fmt.Sprintf("about %d", t.Rows)
		if t.Done {
			of = "all"
		}
		rows = append(rows, []string{t.Name, strconv.FormatInt(t.Copied, 10), of})
	}
	fmt.Fprintln(d.env.Stdout)
	return cli.Table(d.env.Stdout, []string{"Table", "Rows copied", "Of"}, rows)
}
