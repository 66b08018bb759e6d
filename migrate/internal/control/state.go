// Package control keeps the state of a move in four small tables of the MySQL database,
// where the application, sync and the other commands all find it.
//
// Every time in them is MySQL's own, so the clocks of those processes need not agree.
package control

import (
	"context"
	"database/sql"
	"time"
)

// The timing that the switch and the commands agree on. Applications are built with
// it, so it must not change.
const (
	// Lease is for how long a process may act on a state that it has read.
	Lease = 100 * time.Millisecond
	// MaxStaleness is how far Cassandra may be behind while it serves reads, and so
	// the longest that a write waits to be copied.
	MaxStaleness = time.Second
)

// FenceMessage is in the error of every write that the fence refuses.
const FenceMessage = "cqlguard has fenced this table"

// Now is the SQL for MySQL's clock, in microseconds since 1970.
const Now = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))"

// Reads says which database serves the application's reads until the cut-over.
type Reads string

// The sources of reads.
const (
	MySQL     Reads = "mysql"
	Shadow    Reads = "shadow"
	Cassandra Reads = "cassandra"
)

// DB is a pool, a connection or a transaction.
type DB interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Time is a time on MySQL's clock.
type Time int64

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t-u) * time.Microsecond }

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// State is what the switch goes by.
type State struct {
	Started bool
	Now     Time

	Reads          Reads
	ReadsChangedAt Time

	// BeatAt is when sync wrote its latest beat. It writes the next once Cassandra has all that
	// the log holds before that one, and the time of that one then becomes AppliedThrough.
	BeatAt, AppliedThrough Time

	CuttingUntil Time // until then, a cut-over may be changing triggers
	HeldUntil    Time // until then, the switch holds writes
	CutOver      bool
}

// Held reports whether a cut-over is holding writes, and so may become final at any moment.
func (s *State) Held() bool { return !s.CutOver && s.Now < s.HeldUntil }

// ReadState returns the state. Before a move has started, that is to read from MySQL.
func ReadState(ctx context.Context, db DB) (State, error) {
	const query = "SELECT " + Now + ", reads_from, reads_changed_at, written_at, applied_through, cutting_until, held_until, cut_over " +
		"FROM cqlguard_switch, cqlguard_marks WHERE id = 1 AND name = 'beat'"
	s := State{Started: true}
	err := db.QueryRowContext(ctx, query).Scan(&s.Now, &s.Reads, &s.ReadsChangedAt, &s.BeatAt, &s.AppliedThrough, &s.CuttingUntil, &s.HeldUntil, &s.CutOver)
	if notStarted(err) {
		return State{Reads: MySQL}, nil
	}
	return s, err
}

// SetReads changes the source of reads.
func SetReads(ctx context.Context, db DB, reads Reads) error {
	_, err := db.ExecContext(ctx, "UPDATE cqlguard_switch SET reads_changed_at = "+Now+", reads_from = ? WHERE id = 1 AND reads_from <> ?", reads, reads)
	return err
}

// Pause waits for d, or until ctx ends.
func Pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
