// Package migrate lets an application go on serving while its data moves from MySQL
// to Cassandra. The application writes each read and each write twice, once for either
// database, and a [Switch] runs the right one.
//
// The move itself is the work of cqlguard mysql, or of package move. This package links
// none of that into the application.
package migrate

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
)

// Switch sends reads and writes to the database that the phase of the move calls for. It is
// safe for concurrent use, starts no goroutine, and needs no closing.
//
// It reads the phase from MySQL at most ten times a second while nothing is changing, and never
// again after the cut-over. That takes a connection of the pool, so do not call it from
// within a transaction.
type Switch struct {
	readState func(context.Context) (control.State, error)
	latest    atomic.Pointer[observed]
	asking    chan struct{} // holds a token while the state is being read
	shadow    shadow
	hanging   hanging
}

// observed is a state, which is no older than asked.
type observed struct {
	control.State
	asked time.Time
}

// OpenSwitch returns the switch of the database that db uses. It may be called before the move
// has started, and then sends everything to MySQL until told otherwise. db must lead to the
// primary, because a replica's phase is out of date.
func OpenSwitch(ctx context.Context, db *sql.DB) (*Switch, error) {
	if db == nil {
		return nil, errors.New("migrate: the database is nil: pass the one from sql.Open")
	}
	sw := newSwitch(func(ctx context.Context) (control.State, error) { return control.ReadState(ctx, db) })
	if _, err := sw.state(ctx); err != nil {
		return nil, err
	}
	return sw, nil
}

func newSwitch(readState func(context.Context) (control.State, error)) *Switch {
	return &Switch{readState: readState, asking: make(chan struct{}, 1)}
}

// state returns one that is still true as far as the cut-over goes. That holds writes for
// longer than a lease before it becomes final, and there are no leases meanwhile. Nor are there
// just after a hold has run out, when a flip that was made in time may not have committed yet.
func (sw *Switch) state(ctx context.Context) (*observed, error) {
	now := time.Now()
	state, err := sw.stateSince(ctx, now.Add(-control.Lease))
	if err == nil && (state.Held() || state.HeldUntil != 0 && state.Now < state.CuttingUntil) {
		return sw.stateSince(ctx, now)
	}
	return state, err
}

// stateSince returns a state that was read at since or later. Callers that wait together share one query.
func (sw *Switch) stateSince(ctx context.Context, since time.Time) (*observed, error) {
	recent := func(o *observed) bool { return o != nil && (o.CutOver || !o.asked.Before(since)) }
	if latest := sw.latest.Load(); recent(latest) {
		return latest, nil
	}
	select {
	case sw.asking <- struct{}{}:
		release := sync.OnceFunc(func() { <-sw.asking })
		defer release()
		defer time.AfterFunc(longestTurn, release).Stop()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if latest := sw.latest.Load(); recent(latest) {
		return latest, nil
	}
	asked := time.Now()
	state, err := sw.readState(ctx)
	if err != nil {
		return nil, fmt.Errorf("migrate: read the phase from MySQL's tables cqlguard_switch and cqlguard_marks: %w", err)
	}
	latest := &observed{state, asked}
	for {
		if stored := sw.latest.Load(); stored != nil && (stored.CutOver || stored.asked.After(asked)) {
			return stored, nil
		} else if sw.latest.CompareAndSwap(stored, latest) {
			return latest, nil
		}
	}
}

const (
	// poll is how often a call that waits looks at the state.
	poll = 5 * time.Millisecond
	// longestTurn is how long others wait for one caller's query, whose connection may be dead, before the next asks too.
	longestTurn = 250 * time.Millisecond
)

// awaitCopy waits until Cassandra has what was committed before the call, and reports whether it has.
// If not, it has waited until no process can take Cassandra for fresh without that, or ctx has ended.
func (sw *Switch) awaitCopy(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, control.MaxStaleness)
	defer cancel()
	var first *observed
	for since := time.Now(); ; since = time.Now() {
		if state, err := sw.stateSince(ctx, since); err == nil {
			if first == nil {
				first = state
			}
			if state.CutOver || state.CaughtUpSince(&first.State) {
				return true
			}
			// Any later beat is behind the commit in the log. So while sync is away, nobody waits.
			if state.Now.Sub(first.BeatAt) >= control.MaxStaleness {
				return false
			}
		}
		if control.Pause(ctx, poll) != nil {
			return false
		}
	}
}

var errIncomplete = errors.New("migrate: pass the switch from OpenSwitch, and a function for each database")
