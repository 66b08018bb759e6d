// Package cutover makes Cassandra the database that holds the truth.
package cutover

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

const (
	// notice is how long the switch holds writes before the fence goes up. By then every
	// process has heard, and the writes that were under way have mostly ended.
	notice = 2 * control.Lease
	// clockMargin is how far behind this machine's clock the move's must be, for the application's may be behind too.
	clockMargin = 2 * time.Second
	attempts    = 3
	// finalIdleLimit bounds the last transaction, whose lock stops every writer, if this process freezes within it.
	finalIdleLimit = 2 * time.Second
)

var (
	errOpenTransaction = errors.New("a transaction has stayed open on it for seconds: " +
		"find that in information_schema.innodb_trx, end it, and run the command again")
	errTooSlow = errors.New("sync did not catch up while the writes were held: run cutover again when the lag is lower, or give it a longer --max-hold")
)

// Run fences the plan's tables, waits for the log to drain, and flips the switch. It returns for how
// long the last attempt held writes. The caller has verified the copy, and holds control.OperatorLock.
func Run(ctx context.Context, db *source.DB, lock control.Lock, p *plan.Plan, maxHold time.Duration) (held time.Duration, err error) {
	if err = lock.While(ctx, func(ctx context.Context) error { return awaitClock(ctx, db) }); err != nil {
		return 0, err
	}
	err = install(ctx, db, lock, p)
	for try := 1; err == nil; try++ {
		if err = announce(ctx, lock); err == nil {
			err = lock.While(ctx, func(ctx context.Context) error { return control.CatchUp(ctx, db) })
		}
		if err == nil {
			held, err = attempt(ctx, db, lock, maxHold)
		}
		if try == attempts || !errors.Is(err, errTooSlow) && !blocked(err) {
			break
		}
		err = control.Pause(ctx, lockRest)
	}
	if err == nil {
		return held, nil
	}
	if blocked(err) {
		err = fmt.Errorf("a table could not be fenced, because %w", errOpenTransaction)
	}
	return held, conclude(ctx, db, lock, err)
}

// conclude finds out what a failure left, since the answer to the last commit may be all that was lost.
func conclude(parent context.Context, db *source.DB, lock control.Lock, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(parent), 10*time.Second)
	defer cancel()
	// The locking read waits for a commit that is still under way.
	var final bool
	if err := db.QueryRowContext(ctx, "SELECT cut_over FROM cqlguard_switch WHERE id = 1 LOCK IN SHARE MODE").Scan(&final); err != nil {
		return fmt.Errorf("%w. Whether the cut-over took place is unknown: run cqlguard mysql status", cause)
	}
	if final {
		return nil
	}
	if parent.Err() != nil || RemoveTriggers(ctx, db, lock) != nil {
		return fmt.Errorf("%w. MySQL still takes the writes. Its tables may keep triggers that refuse nothing, until the next cutover or reset", cause)
	}
	return fmt.Errorf("%w. MySQL still takes the writes", cause)
}

// awaitClock matters only just after a repair, which brings the move's clock up to the present.
func awaitClock(ctx context.Context, db *source.DB) error {
	c, err := control.Load(ctx, db)
	if err != nil {
		return err
	}
	var floor int64
	if err := db.QueryRowContext(ctx, "SELECT MAX(floor) FROM cqlguard_marks").Scan(&floor); err != nil {
		return err
	}
	wait := time.Until(time.UnixMicro(max(c.Clock, floor)).Add(clockMargin))
	if wait > time.Minute {
		return fmt.Errorf("the copy's timestamps are %v ahead of this machine's clock, and would win over the application's writes: "+
			"correct the clocks, or wait that long", wait.Round(time.Second))
	}
	return control.Pause(ctx, wait)
}

// attempt holds writes once. The hold and the fence end by themselves at one time, in case this process dies.
func attempt(ctx context.Context, db *source.DB, lock control.Lock, maxHold time.Duration) (held time.Duration, err error) {
	began := time.Now()
	state, err := control.ReadState(ctx, lock)
	if err != nil {
		return 0, err
	}
	until := state.Now.Add(maxHold)
	defer func() {
		if held = time.Since(began); err != nil {
			release(ctx, db, until)
		}
	}()
	const hold = "UPDATE cqlguard_switch SET held_until = ?, cutting_until = ? WHERE id = 1"
	if _, err = lock.ExecContext(ctx, hold, until, until.Add(announcement)); err != nil {
		return held, err
	}
	if err = control.Pause(ctx, notice); err != nil {
		return held, err
	}
	if _, err = lock.ExecContext(ctx, "UPDATE cqlguard_fence SET fenced_until = ? WHERE id = 1", until); err != nil {
		return held, err
	}
	draining, cancel := context.WithDeadline(ctx, began.Add(maxHold))
	defer cancel()
	err = lock.While(ctx, func(context.Context) error { return control.CatchUp(draining, db) })
	if err != nil && draining.Err() != nil && ctx.Err() == nil {
		return held, errTooSlow
	} else if err != nil {
		return held, err
	}
	return held, makeFinal(ctx, lock, until)
}

// makeFinal looks at the time only once it has the fence's lock. Before that, a writer could find the fence expired and get past.
func makeFinal(ctx context.Context, lock control.Lock, until control.Time) error {
	if err := lock.LimitIdle(ctx, finalIdleLimit); err != nil {
		return err
	}
	defer func() { _ = lock.LimitIdle(ctx, control.IdleLimit) }() // if the connection has gone, its next use says so
	tx, err := lock.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, "UPDATE cqlguard_fence SET fenced_until = ? WHERE id = 1", forever); err != nil {
		return err
	}
	flipped, err := tx.ExecContext(ctx, "UPDATE cqlguard_switch SET cut_over = TRUE WHERE id = 1 AND held_until = ? AND held_until > "+control.Now, until)
	if err != nil {
		return err
	}
	if n, _ := flipped.RowsAffected(); n != 1 {
		return errTooSlow
	}
	return tx.Commit()
}

// release ends a hold early. If that fails, the hold ends by itself.
func release(ctx context.Context, db *source.DB, until control.Time) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	_, _ = db.ExecContext(ctx, "UPDATE cqlguard_switch SET held_until = 0 WHERE id = 1 AND held_until = ?", until)
	_, _ = db.ExecContext(ctx, "UPDATE cqlguard_fence SET fenced_until = 0 WHERE id = 1 AND fenced_until = ?", until)
}
