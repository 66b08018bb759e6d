// Package move moves a live MySQL database to Cassandra. It is what cqlguard mysql runs, for a
// program that would rather call it. The application that uses the data needs only package migrate.
package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/cutover"
	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
	"github.com/cqlguard/cqlguard/migrate/internal/syncer"
	"github.com/cqlguard/cqlguard/migrate/internal/target"
	"github.com/cqlguard/cqlguard/session"
)

var (
	// ErrBadDSN means that the MySQL DSN cannot be read, or names no database.
	ErrBadDSN = source.ErrBadDSN
	// ErrBadPlan means that the plan has mistakes. The error gives the line of each.
	ErrBadPlan = plan.ErrBadPlan
)

// Proposal is a plan for a whole database. Each of its findings says what to do.
type Proposal struct {
	Plan     string   `json:"plan"`     // in YAML
	Problems []string `json:"problems"` // these keep the move from starting
	Warnings []string `json:"warnings"`
}

// Propose reads the schema, the settings and a sample of the rows. It changes nothing.
// The DSN is as go-sql-driver/mysql writes it.
func Propose(ctx context.Context, dsn string) (*Proposal, error) {
	db, err := source.Open(ctx, dsn)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	text, findings, err := plan.Propose(ctx, db)
	if err != nil {
		return nil, err
	}
	return &Proposal{string(text), append([]string{}, findings.Problems...), append([]string{}, findings.Warnings...)}, nil
}

// Move is the move of one database, whose state is kept in that database. It is safe for concurrent
// use. Its methods put the tables in the keyspace of the session that they are given.
type Move struct {
	db   *source.DB
	file *plan.File
}

// Open reads the text of a plan, and connects to MySQL.
func Open(ctx context.Context, dsn string, planText []byte) (*Move, error) {
	file, err := plan.Parse(planText)
	if err != nil {
		return nil, err
	}
	db, err := source.Open(ctx, dsn)
	if err != nil {
		return nil, err
	}
	if !strings.EqualFold(file.Database.Text, db.Name) {
		err = fmt.Errorf("%w: line %d: it is for database %s, and the DSN names %s: correct one", ErrBadPlan, file.Database.Line, file.Database.Text, db.Name)
		return nil, errors.Join(err, db.Close())
	}
	return &Move{db, file}, nil
}

// Close ends the connections to MySQL. The move itself stays where it is.
func (m *Move) Close() { _ = m.db.Close() }

// SyncConfig tunes [Move.Sync]. The zero value is ready to use.
type SyncConfig struct {
	// BusyThreads pauses the copy while MySQL has more threads running. The default is 32.
	BusyThreads int
	// Logger hears of warnings, and of what the sync waits for. Nil disables logging.
	Logger *zap.Logger
}

// Sync creates the tables, copies the rows and follows the binary log. It returns nil at the
// cut-over. It waits out a failure of either database, and a later call goes on where it was.
// If another sync of the database is running, it waits up to a minute for that to end.
func (m *Move) Sync(ctx context.Context, s *session.Session, cfg SyncConfig) error {
	if cfg.BusyThreads < 0 {
		return fmt.Errorf("BusyThreads is %d: make it positive, or 0 for the default", cfg.BusyThreads)
	}
	if _, err := target.Identify(ctx, s); err != nil && !session.Retryable(err) {
		return err
	}
	return syncer.Run(ctx, syncer.Config{
		DB: m.db, File: m.file, Session: s, Log: cmp.Or(cfg.Logger, zap.NewNop()), BusyThreads: cmp.Or(cfg.BusyThreads, 32),
	})
}

var errCutOver = errors.New("the cut-over has taken place, so MySQL no longer holds the truth")

// SetReads tells the application's switch where to read, and returns when every process does so.
// [ReadsShadow] and [ReadsCassandra] need a finished copy.
func (m *Move) SetReads(ctx context.Context, from Reads) error {
	reads := control.Reads(from)
	if reads != control.MySQL && reads != control.Shadow && reads != control.Cassandra {
		return errors.New("reads can come from mysql, shadow or cassandra")
	}
	state, err := control.ReadState(ctx, m.db)
	switch {
	case err != nil:
		return err
	case state.CutOver:
		return errCutOver
	case reads != control.MySQL:
		if _, err := m.copied(ctx); err != nil {
			return err
		}
	case !state.Started:
		return nil
	}
	if err := control.SetReads(ctx, m.db, reads); err != nil {
		return err
	}
	wait := control.Lease
	if reads == control.Cassandra {
		wait += control.MaxStaleness + control.Lease
	}
	return control.Pause(ctx, wait)
}

// copied returns the checkpoint of a move whose copy has finished.
func (m *Move) copied(ctx context.Context) (*control.Checkpoint, error) {
	c, err := control.Load(ctx, m.db)
	if err == nil && !c.Copied() {
		err = fmt.Errorf("the copy has not finished, and is at table %s: leave sync running, and watch cqlguard mysql status", c.Tables[c.Table].Name)
	}
	return &c, err
}

// Reset gives up a move before its cut-over. It removes all that the move added to MySQL, and
// its own table in Cassandra. The plan's tables stay, for the caller to drop.
//
// The session must be in the move's keyspace, or nothing is changed. If the move's record is
// unreadable, Reset clears MySQL all the same, and its error names any table that may be the move's.
func (m *Move) Reset(ctx context.Context, s *session.Session) error {
	keyspace, err := target.Identify(ctx, s)
	if err != nil {
		return err
	}
	lock, err := control.Operate(ctx, m.db.DB)
	if err != nil {
		return err
	}
	defer lock.Release()
	syncLock, err := control.Acquire(ctx, m.db.DB, control.SyncLock, 0, nil)
	if errors.Is(err, control.ErrLocked) {
		return errors.New("a sync is running: stop it first")
	} else if err != nil {
		return err
	}
	defer syncLock.Release()
	return syncLock.While(ctx, func(ctx context.Context) error { return m.reset(ctx, s, keyspace, lock) })
}

func (m *Move) reset(ctx context.Context, s *session.Session, keyspace string, lock control.Lock) error {
	// Only the checkpoint knows the name of the table in Cassandra, and it goes with the reset.
	c, err := control.Load(ctx, m.db)
	_, unreadable := errors.AsType[control.StopError](err)
	unreadable = unreadable && c.Format <= control.Format // a later version may have added what this one would leave behind
	recorded := err == nil
	switch {
	case recorded && c.Keyspace != keyspace:
		return fmt.Errorf("the move goes to %s, and this is %s: correct the URL. If that keyspace is gone for good, "+
			"run DELETE FROM cqlguard_sync in MySQL, and reset again", c.Keyspace, keyspace)
	case !recorded && !unreadable && !errors.Is(err, control.ErrNotStarted):
		return err
	}
	var strays []string
	if unreadable {
		if err := lock.While(ctx, func(ctx context.Context) (err error) { strays, err = target.ChildrenTables(ctx, s); return err }); err != nil {
			return err
		}
	}
	if err := m.SetReads(ctx, ReadsMySQL); err != nil {
		return err
	}
	if err := cutover.RemoveTriggers(ctx, m.db, lock); err != nil {
		return fmt.Errorf("remove a table's fence: %w", err)
	}
	if recorded {
		if err := lock.While(ctx, func(ctx context.Context) error { return target.DropChildren(ctx, s, c.ID) }); err != nil {
			return err
		}
	}
	if err := control.Drop(ctx, lock); err != nil || len(strays) == 0 {
		return err
	}
	// They are not dropped, because the move of another database may share the keyspace.
	return fmt.Errorf("MySQL is as it was before the move, but the move's record was unreadable, so its own table in Cassandra is not known: "+
		"drop %s with the plan's tables, unless another move uses it", strings.Join(strays, ", "))
}
