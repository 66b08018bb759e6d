package control

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
)

// Prefix begins the name of every table and trigger that a move adds to either database.
const Prefix = "cqlguard_"

// MarksTable holds the rows that are updated to mark a place in the log. Its first
// three columns are the mark's name, its token and its floor.
const MarksTable = Prefix + "marks"

// The marks.
const (
	BeatMark   = "beat"
	ChunkMark  = "chunk"
	RepairMark = "repair"
)

func notStarted(err error) bool {
	return errors.Is(err, sql.ErrNoRows) || ErrorNumber(err) == NoSuchTable
}

// Create makes the tables that are missing.
//
// The fence has a row apart from the switch's, because every write to a fenced table locks it.
func Create(ctx context.Context, db DB) error {
	const zero = " BIGINT NOT NULL DEFAULT 0"
	return execAll(ctx, db,
		"CREATE TABLE IF NOT EXISTS cqlguard_marks (name VARCHAR(16) CHARACTER SET ascii PRIMARY KEY, token"+zero+", floor"+zero+
			", written_at"+zero+", applied_through"+zero+") ENGINE=InnoDB",
		"CREATE TABLE IF NOT EXISTS cqlguard_fence (id INT PRIMARY KEY, fenced_until"+zero+") ENGINE=InnoDB",
		"CREATE TABLE IF NOT EXISTS cqlguard_sync (id INT PRIMARY KEY, checkpoint MEDIUMBLOB NOT NULL) ENGINE=InnoDB",
		"CREATE TABLE IF NOT EXISTS cqlguard_switch (id INT PRIMARY KEY, reads_from VARCHAR(16) NOT NULL, reads_changed_at"+zero+
			", cutting_until"+zero+", held_until"+zero+", cut_over BOOL NOT NULL DEFAULT FALSE) ENGINE=InnoDB",
		"INSERT IGNORE INTO cqlguard_marks (name) VALUES ('beat'), ('chunk'), ('repair')",
		"INSERT IGNORE INTO cqlguard_fence (id) VALUES (1)",
		"INSERT IGNORE INTO cqlguard_switch (id, reads_from) VALUES (1, 'mysql')",
	)
}

// Drop removes the tables. The fence's triggers must be gone, or every write would fail.
func Drop(ctx context.Context, db DB) error {
	return execAll(ctx, db, "DROP TABLE IF EXISTS cqlguard_sync, cqlguard_switch, cqlguard_marks, cqlguard_fence")
}

func execAll(ctx context.Context, db DB, statements ...string) error {
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", strings.SplitN(statement, " (", 2)[0], err)
		}
	}
	return nil
}

// Mark puts a mark with the token in the log.
func Mark(ctx context.Context, db DB, name string, token int64) error {
	_, err := db.ExecContext(ctx, "UPDATE cqlguard_marks SET token = ? WHERE name = ?", token, name)
	return err
}

// RaiseClock gives every later change in the log a Cassandra timestamp above floor. It fails
// after the cut-over, when a write with that timestamp would undo the application's.
func RaiseClock(ctx context.Context, db DB, floor int64) error {
	_, err := db.ExecContext(ctx, "UPDATE cqlguard_marks SET token = token + 1, floor = ? WHERE name = ?", floor, RepairMark)
	if err != nil {
		return err
	}
	state, err := ReadState(ctx, db)
	if err == nil && (state.CutOver || !state.Started) {
		return errors.New("the move has been cut over or reset meanwhile, so nothing more is repaired")
	}
	return err
}

// Beat puts a beat with the token next in the log, and says that all before the beat with the token applied is in Cassandra.
func Beat(ctx context.Context, db DB, applied, next int64) error {
	const update = "UPDATE cqlguard_marks SET applied_through = IF(token = ?, written_at, applied_through), written_at = " + Now + ", token = ? WHERE name = 'beat'"
	_, err := db.ExecContext(ctx, update, applied, next)
	return err
}
