package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/cutover"
	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/syncer"
	"github.com/cqlguard/cqlguard/migrate/internal/target"
	"github.com/cqlguard/cqlguard/migrate/internal/verify"
	"github.com/cqlguard/cqlguard/session"
)

type (
	// Report is what a comparison of the two databases found. Its method Differing counts the rows that are wrong.
	Report = verify.Report
	// TableReport has the counts of one table in Cassandra.
	TableReport = verify.TableReport
	// Difference names a row that Cassandra has wrong, by its key, and its columns that differ.
	Difference = verify.Difference
)

// Verify compares every row and column of both databases, in both directions, while writes go on. It
// changes neither. It keeps each row's key in a temporary file, and at most 20,000 or one in 256 in memory.
func (m *Move) Verify(ctx context.Context, s *session.Session) (*Report, error) {
	report, _, err := m.compare(ctx, s, false)
	return report, err
}

// Repair is [Move.Verify] that also makes Cassandra's rows what MySQL's are. After the cut-over it is refused.
func (m *Move) Repair(ctx context.Context, s *session.Session) (*Report, error) {
	lock, cutOver, err := m.operate(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	if cutOver {
		return nil, fmt.Errorf("%w, and a repair would undo the application's writes", errCutOver)
	}
	var report *Report
	err = lock.While(ctx, func(ctx context.Context) (err error) {
		report, _, err = m.compare(ctx, s, true)
		return err
	})
	return report, err
}

func (m *Move) operate(ctx context.Context) (lock control.Lock, cutOver bool, err error) {
	if lock, err = control.Operate(ctx, m.db.DB); err != nil {
		return lock, false, err
	}
	state, err := control.ReadState(ctx, lock)
	if err != nil {
		lock.Release()
	}
	return lock, state.CutOver, err
}

func (m *Move) compare(ctx context.Context, s *session.Session, repair bool) (*Report, *plan.Plan, error) {
	c, err := m.copied(ctx)
	if err != nil {
		return nil, nil, err
	}
	p, err := syncer.Resume(ctx, m.db, m.file, s, c)
	if err != nil {
		return nil, nil, err
	}
	for i, t := range p.Tables { // MySQL's estimate can be far too low
		t.Rows = max(t.Rows, c.Tables[i].Copied)
	}
	syncing, err := control.Syncing(ctx, m.db)
	if err != nil {
		return nil, nil, err
	}
	report, err := verify.Run(ctx, verify.Config{DB: m.db, Plan: p, Keyspace: target.New(s, p, c.ID), Syncing: syncing, Repair: repair})
	return report, p, err
}

// CutoverResult is what came of [Move.Cutover].
type CutoverResult struct {
	// Report is nil if the databases were not compared.
	Report *Report
	// Held is for how long the application's writes waited.
	Held time.Duration
}

// Cutover verifies the copy, fences MySQL's tables for good, waits for the log to drain, and sends
// the application to Cassandra. A sync must be running. If the cut-over has taken place, it does nothing.
//
// It holds writes for at most maxHold at a time, or 3 s if that is zero, even if this process dies. It
// tries three times. After an error MySQL still takes the writes, unless the error says that this is unknown.
func (m *Move) Cutover(ctx context.Context, s *session.Session, maxHold time.Duration) (result CutoverResult, err error) {
	const leastHold = 500 * time.Millisecond
	if maxHold = cmp.Or(maxHold, 3*time.Second); maxHold < leastHold {
		return result, fmt.Errorf("writes may be held for %v, which is too short to cut over: allow at least %v", maxHold, leastHold)
	}
	lock, cutOver, err := m.operate(ctx)
	if err != nil {
		return result, err
	}
	defer lock.Release()
	if cutOver {
		return result, nil
	}
	switch status, err := m.Status(ctx); {
	case err != nil:
		return result, err
	case status.Phase == "stopped":
		return result, errors.New("the sync has stopped: " + status.Reason)
	case !status.Syncing:
		return result, control.ErrNotSyncing
	}
	var p *plan.Plan
	err = lock.While(ctx, func(ctx context.Context) (err error) {
		result.Report, p, err = m.compare(ctx, s, false)
		return err
	})
	if err != nil {
		return result, err
	}
	if n := result.Report.Differing(); n > 0 {
		return result, fmt.Errorf("the cut-over is refused, because Cassandra has rows wrong (%d): find out why, and run cqlguard mysql verify --repair", n)
	}
	result.Held, err = cutover.Run(ctx, m.db, lock, p, maxHold)
	return result, err
}
