package move

import (
	"context"
	"errors"
	"time"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
)

// Status is how far a move has come.
type Status struct {
	// Phase is "not started", "copying", "following", "cutting over", "cut over" or "stopped".
	Phase string
	// Reads is where the application reads: "mysql", "shadow" or "cassandra".
	Reads   string
	Syncing bool
	// Reason says why the move has stopped, or what a running sync is waiting for.
	Reason string

	// Lag is at least as long as the oldest change that Cassandra lacks has been waiting.
	Lag time.Duration
	// Changes counts the rows that have been applied from the log.
	Changes int64

	Tables []TableStatus
	// Rate is the rows copied a second, and Left the time that the rest should take. Both are zero unless a sync is copying.
	Rate float64
	Left time.Duration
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
		return &Status{Phase: "not started", Reads: string(control.MySQL), Syncing: syncing}, nil
	} else if err != nil {
		return nil, err
	}
	state, err := control.ReadState(ctx, m.db)
	if err != nil {
		return nil, err
	}
	s := &Status{Phase: "following", Reads: string(state.Reads), Syncing: syncing, Changes: c.Changes}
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
		s.Phase, s.Reads, s.Reason, s.Lag = "cut over", string(control.Cassandra), "", 0
	case c.Stopped != "" && !syncing:
		s.Phase, s.Reason = "stopped", c.Stopped
	case state.Held():
		s.Phase = "cutting over"
	case !c.Copied():
		if s.Phase = "copying"; syncing && c.Rate >= 1 {
			s.Rate, s.Left = c.Rate, time.Duration(float64(left)/c.Rate*float64(time.Second))
		}
	}
	return s, nil
}
