package migrate

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
)

// Write calls toMySQL until the cut-over, and toCassandra after it. During the cut-over it waits,
// usually for less than half a second, and then goes on.
//
// toMySQL must be one statement or one transaction, and must return MySQL's error or wrap it. If
// the cut-over makes that fail, nothing of it was applied, and Write tries again.
//
// While Cassandra serves the reads and MySQL takes the writes, Write also waits for the change
// to be copied, for a second at most. The write has been made by then, so if ctx ends during
// that wait the result is nil, and a Read in the next second may not see the change.
func (sw *Switch) Write(ctx context.Context, toMySQL, toCassandra func(context.Context) error) error {
	if sw == nil || sw.readState == nil || toMySQL == nil || toCassandra == nil {
		return errIncomplete
	}
	state, err := sw.state(ctx)
	for err == nil {
		if state.CutOver {
			return toCassandra(ctx)
		}
		if !state.Held() {
			if err = toMySQL(ctx); err == nil {
				sw.awaitReaders(ctx)
			}
			if !sw.undoneByCutover(ctx, err) {
				return err
			}
		}
		if err = control.Pause(ctx, poll); err == nil {
			state, err = sw.stateSince(ctx, time.Now())
		}
	}
	return fmt.Errorf("migrate: the write was not made: %w", err)
}

// awaitReaders returns when any process would read a write that has just been committed.
func (sw *Switch) awaitReaders(ctx context.Context) {
	state, err := sw.state(ctx)
	// Others may not have heard yet that reads have gone back to MySQL.
	if err != nil || state.Reads == control.Cassandra || state.Started && state.Now.Sub(state.ReadsChangedAt) < control.Lease {
		sw.awaitCopy(ctx)
	}
}

// undoneByCutover reports whether the fence refused a write, or MySQL rolled it back to end a
// deadlock while the cut-over was taking its locks.
func (sw *Switch) undoneByCutover(ctx context.Context, err error) bool {
	switch control.ErrorNumber(err) {
	case control.Signalled:
		return strings.Contains(err.Error(), control.FenceMessage)
	case control.RowChanged: // with innodb_snapshot_isolation, MariaDB will not let an older transaction read the raised fence
		return strings.Contains(err.Error(), "'"+control.Prefix+"fence'")
	case control.NoSuchTable: // MariaDB can say so of the fence, to a statement that was prepared while a trigger was being added
		if !strings.Contains(err.Error(), "."+control.Prefix+"fence'") {
			return false
		}
		fallthrough
	case control.Deadlock:
		state, err := sw.stateSince(ctx, time.Now())
		return err == nil && (state.CutOver || state.Now < state.CuttingUntil)
	default:
		return false
	}
}
