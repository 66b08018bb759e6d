package move

import (
	"context"
	"errors"
	"time"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
)

// Phase is the stage that a move is at. Its values are as JSON and metrics spell them.
type Phase string

// The phases of a move.
const (
	PhaseNotStarted  Phase = "not_started"  // no sync has run yet
	PhaseCopying     Phase = "copying"      // some tables are yet to be copied
	PhaseFollowing   Phase = "following"    // the copy has finished, and only the log is applied
	PhaseCuttingOver Phase = "cutting_over" // a cut-over is holding the application's writes
	PhaseCutOver     Phase = "cut_over"     // Cassandra takes all reads and writes, for good
	PhaseStopped     Phase = "stopped"      // sync has met a fault that trying again will not cure
)

// Reads is where the application reads.
type Reads string

// The sources of reads. Their values are stored in MySQL, where the application's switch finds them.
const (
	ReadsMySQL     Reads = "mysql"     // MySQL alone
	ReadsShadow    Reads = "shadow"    // MySQL, and each answer is compared with Cassandra's
	ReadsCassandra Reads = "cassandra" // Cassandra, or until the cut-over MySQL when that fails or is behind
)

// Status is how far a move has come.
type Status struct {
	Phase   Phase
	Reads   Reads
	Syncing bool
	// Reason says why the move has stopped, or what a running sync is waiting for.
	Reason string

	// Lag is at least as long as the oldest change that Cassandra lacks has been waiting.
	Lag time.Duration
	// Changes counts the rows that have been applied from the log.
	Changes int64

	Tables []TableStatus
	// RowsPerSecond is the rate of the copy, and Remaining the time that the rest of it should take.
	// Both are zero unless a sync is copying.
	RowsPerSecond float64
	Remaining     time.Duration
}

// TableStatus is how far the copy of one MySQL table has come.
type TableStatus struct {
	Name   string
	Copied int64
	// Rows is MySQL's estimate until the table is done.
	Rows int64
	Done bool
}

// Status reads the state of the move. It needs only MySQL, and works while no sync is running.
func (m *Move) Status(ctx context.Context) (*Status, error) {
	syncing, err := control.Syncing(ctx, m.db)
	if err != nil {
		return nil, err
	}
	c, err := control.Load(ctx, m.db)
	if errors.Is(err, control.ErrNotStarted) {
		return &Status{Phase: PhaseNotStarted, Reads: ReadsMySQL, Syncing: syncing}, nil
	} else if err != nil {
		return nil, err
	}
	state, err := control.ReadState(ctx, m.db)
	if err != nil {
		return nil, err
	}
	s := &Status{Phase: PhaseFollowing, Reads: Reads(state.Reads), Syncing: syncing, Changes: c.Changes}
	if state.AppliedThrough > 0 {
		s.Lag = max(state.Now.Sub(state.AppliedThrough), 0)
	} else if state.BeatAt > 0 {
		s.Lag = max(state.Now.Sub(state.BeatAt), 0)
	}
	var left int64
	for i, t := range c.Tables {
		table := TableStatus{Name: t.Name, Copied: t.Copied, Rows: max(t.Estimated, t.Copied), Done: i < c.Table}
		if table.Done {
			table.Rows = t.Copied
		}
		s.Tables, left = append(s.Tables, table), left+table.Rows-table.Copied
	}
	if syncing {
		s.Reason = c.Waiting
	}
	switch {
	case state.CutOver:
		s.Phase, s.Reads, s.Reason, s.Lag = PhaseCutOver, ReadsCassandra, "", 0
	case c.Stopped != "" && !syncing:
		s.Phase, s.Reason = PhaseStopped, c.Stopped
	case state.Held():
		s.Phase = PhaseCuttingOver
	case !c.Copied():
		if s.Phase = PhaseCopying; syncing && c.Rate >= 1 {
			s.RowsPerSecond, s.Remaining = c.Rate, time.Duration(float64(left)/c.Rate*float64(time.Second))
		}
	}
	return s, nil
}
