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

// VerifyConfig tunes [Move.Verify]. The zero value changes neither database.
type VerifyConfig struct {
	// Repair makes Cassandra's rows what MySQL's are. After the cut-over it is refused.
	Repair bool
}

// Verify compares every row and column of both databases, in both directions, while writes go on.
// It keeps each row's key in a temporary file, and at most 20,000 or one in 256 in memory.
func (m *Move) Verify(ctx context.Context, s *session.Session, cfg VerifyConfig) (*Report, error) {
	if cfg.Repair {
		return m.repair(ctx, s)
	}
	report, _, err := m.compare(ctx, s, false)
	return report, err
}

func (m *Move) repair(ctx context.Context, s *session.Session) (*Report, error) {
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
	if err != nil {
		return nil, nil, err
	}
	return reportOf(report), p, nil
}

// CutoverConfig tunes [Move.Cutover]. The zero value is ready to use.
type CutoverConfig struct {
	// MaxHold is the longest that the application's writes wait at a time, even if this process dies.
	// The default is 3 s, and the least is 500 ms.
	MaxHold time.Duration
}

// CutoverResult is what came of [Move.Cutover].
type CutoverResult struct {
	// Report is nil if the cut-over had already taken place.
	Report *Report
	// Held is for how long the application's writes waited.
	Held time.Duration
}

// Cutover verifies the copy, fences MySQL's tables for good, waits for the log to drain, and sends
// the application to Cassandra. A sync must be running. If the cut-over has taken place, it does nothing.
//
// It tries three times. After an error MySQL still takes the writes, unless the error says that this is unknown.
// An error that follows the comparison comes with a result, whose Report has any wrong rows. With an earlier one the result is nil.
func (m *Move) Cutover(ctx context.Context, s *session.Session, cfg CutoverConfig) (*CutoverResult, error) {
	const leastHold = 500 * time.Millisecond
	maxHold := cmp.Or(cfg.MaxHold, 3*time.Second)
	if maxHold < leastHold {
		return nil, fmt.Errorf("MaxHold is %v, which is too short to cut over: allow at least %v", maxHold, leastHold)
	}
	lock, cutOver, err := m.operate(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	if cutOver {
		return &CutoverResult{}, nil
	}
	switch status, err := m.Status(ctx); {
	case err != nil:
		return nil, err
	case status.Phase == PhaseStopped:
		return nil, errors.New("the sync has stopped: " + status.Reason)
	case !status.Syncing:
		return nil, control.ErrNotSyncing
	}
	result := &CutoverResult{}
	var p *plan.Plan
	err = lock.While(ctx, func(ctx context.Context) (err error) {
		result.Report, p, err = m.compare(ctx, s, false)
		return err
	})
	if err != nil {
		return nil, err
	}
	if n := result.Report.Differing(); n > 0 {
		return result, fmt.Errorf("the cut-over is refused, because Cassandra has rows wrong (%d): find out why, and run cqlguard mysql verify --repair", n)
	}
	result.Held, err = cutover.Run(ctx, m.db, lock, p, maxHold)
	return result, err
}
