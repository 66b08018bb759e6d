package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

// Format numbers the layout of the tables and of the checkpoint.
const Format = 1

// StartAgain is the cure for whatever a move cannot go on from.
const StartAgain = "run cqlguard mysql reset, drop the plan's tables in Cassandra, and start again"

// ErrNotStarted means that no sync has run yet.
var ErrNotStarted = errors.New("the move has not started: run cqlguard mysql sync")

// Position is a place in the binary log, between two transactions.
type Position struct {
	File   string
	Offset uint32
}

// Checkpoint is where sync goes on from. Cassandra has acknowledged all that it passes over.
type Checkpoint struct {
	Format int
	Identity

	Position Position
	Clock    int64 // the timestamp of the last change before Position
	Changes  int64

	Tables []TableCopy // in the order of copying
	Table  int         // the index of the one that is being copied
	Begun  bool        // its changes are being followed
	Cursor [][]byte    // the key of its last copied row; nil at its start

	// For status alone.
	Rate    float64 // rows copied a second
	Waiting string  // what sync waits for, if anything
	Stopped string  // why it cannot go on
}

// Identity is what must stay the same throughout a move.
type Identity struct {
	ID           int64  // the move's first timestamp
	Plan, Schema string // digests
	Server       string
	Keyspace     string // with its cluster and datacenter
}

// TableCopy is how far the copy of one table has come.
type TableCopy struct {
	Name              string
	Copied, Estimated int64
}

// Copied reports whether every table has been copied.
func (c *Checkpoint) Copied() bool { return c.Table == len(c.Tables) }

// Load returns the checkpoint, or ErrNotStarted.
func Load(ctx context.Context, db DB) (c Checkpoint, err error) {
	var stored []byte
	if err = db.QueryRowContext(ctx, "SELECT checkpoint FROM cqlguard_sync WHERE id = 1").Scan(&stored); notStarted(err) {
		return c, ErrNotStarted
	} else if err != nil {
		return c, err
	}
	switch err = json.Unmarshal(stored, &c); {
	case c.Format > Format:
		return c, Stopf("a later version of cqlguard started this move: use that version")
	case err != nil || c.Table < 0 || c.Table > len(c.Tables):
		return c, Stopf("the row in cqlguard_sync is damaged: %s", StartAgain)
	}
	return c, nil
}

// Save stores the checkpoint.
func Save(ctx context.Context, db DB, c *Checkpoint) error {
	stored, err := json.Marshal(c)
	if err == nil {
		_, err = db.ExecContext(ctx, "REPLACE INTO cqlguard_sync (id, checkpoint) VALUES (1, ?)", stored)
	}
	return err
}

// StopError is a fault that trying again will not cure.
type StopError struct{ error }

func (e StopError) Unwrap() error { return e.error }

// Stopf returns a StopError.
func Stopf(format string, args ...any) error { return StopError{fmt.Errorf(format, args...)} }
