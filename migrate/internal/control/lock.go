package control

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"
	"time"
)

// The locks of a move.
const (
	SyncLock = "sync"
	// OperatorLock keeps a cut-over, a repair and a reset apart.
	OperatorLock = "operator"
)

// lockName is within MySQL's 64 characters for any name of a database.
const lockName = "CONCAT('cqlguard.', ?, '.', HEX(CRC32(DATABASE())))"

const (
	// IdleLimit is when MySQL frees the lock of a process that has frozen, or whose machine has gone.
	IdleLimit  = 30 * time.Second
	pingPeriod = IdleLimit / 6
)

// ErrLocked means that another process has the lock.
var ErrLocked = errors.New("another process has the lock")

// Lock is a connection that holds one of MySQL's named locks. The lock goes with the
// connection, so a statement on it succeeds only while the lock is held.
type Lock struct{ *sql.Conn }

// Acquire waits up to patience for the named lock. It calls waiting each second that it fails.
func Acquire(ctx context.Context, db *sql.DB, name string, patience time.Duration, waiting func()) (Lock, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return Lock{}, err
	}
	err = Lock{conn}.LimitIdle(ctx, IdleLimit)
	for deadline := time.Now().Add(patience); err == nil; {
		var got sql.NullBool
		switch err = conn.QueryRowContext(ctx, "SELECT GET_LOCK("+lockName+", 1)", name).Scan(&got); {
		case err != nil:
		case got.Bool:
			return Lock{conn}, nil
		case time.Now().After(deadline):
			err = ErrLocked
		case waiting != nil:
			waiting()
		}
	}
	Lock{conn}.Release()
	return Lock{}, err
}

// LimitIdle has MySQL end the connection, and any transaction on it, once it has been silent for so many seconds.
func (l Lock) LimitIdle(ctx context.Context, limit time.Duration) error {
	_, err := l.ExecContext(ctx, fmt.Sprintf("SET SESSION wait_timeout = %d", limit/time.Second))
	return err
}

// While keeps the lock throughout work that may outlast IdleLimit, and that does not use the
// lock's connection. If the lock is lost all the same, the context of that work ends.
func (l Lock) While(ctx context.Context, work func(context.Context) error) error {
	working, stop := context.WithCancel(ctx)
	var lost error
	var pinger sync.WaitGroup
	pinger.Go(func() {
		defer stop()
		for lost == nil && Pause(working, pingPeriod) == nil {
			lost = l.PingContext(ctx) // to cancel a ping is to lose the lock
		}
	})
	err := work(working)
	stop()
	if pinger.Wait(); lost != nil && ctx.Err() == nil {
		return fmt.Errorf("the connection to MySQL that holds the move's lock has ended: %w", lost)
	}
	return err
}

// Release ends the connection, which the pool would keep open.
func (l Lock) Release() { _ = l.Raw(func(any) error { return driver.ErrBadConn }) }

// Operate takes OperatorLock.
func Operate(ctx context.Context, db *sql.DB) (Lock, error) {
	lock, err := Acquire(ctx, db, OperatorLock, 2*time.Second, nil)
	if errors.Is(err, ErrLocked) {
		err = errors.New("another cutover, repair or reset of this database is running: wait for it to end")
	}
	return lock, err
}

// Syncing reports whether a sync is running.
func Syncing(ctx context.Context, db DB) (running bool, err error) {
	err = db.QueryRowContext(ctx, "SELECT IS_USED_LOCK("+lockName+") IS NOT NULL", SyncLock).Scan(&running)
	return running, err
}

// ErrNotSyncing means that Cassandra cannot catch up.
var ErrNotSyncing = errors.New("no sync is running: start cqlguard mysql sync, and leave it running")

// CatchUp returns once Cassandra has every change that was committed before the call.
func CatchUp(ctx context.Context, db DB) error {
	const poll, pollsPerCheck = 10 * time.Millisecond, 100
	first, err := ReadState(ctx, db)
	state := first
	for n := 1; err == nil && !state.CutOver && !state.CaughtUpSince(&first); n++ {
		if n%pollsPerCheck == 0 {
			if running, err := Syncing(ctx, db); err == nil && !running {
				return ErrNotSyncing
			}
		}
		if err = Pause(ctx, poll); err == nil {
			state, err = ReadState(ctx, db)
		}
		if err == nil && !state.Started {
			return ErrNotStarted
		}
	}
	return err
}

// CaughtUpSince reports whether Cassandra has passed a beat that was written after first was read.
// It tells beats apart by their times, and does not order them, because MySQL's clock can step back.
func (s *State) CaughtUpSince(first *State) bool {
	return s.AppliedThrough != first.AppliedThrough && s.AppliedThrough != first.BeatAt
}
