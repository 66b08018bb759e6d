package session

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	keptFailureStats = 100
	maxFailureText   = 1024 // bytes of a statement, a table's name or a message

	// In one failureLogPeriod the log names each statement and cause once, and at most failuresLogged in all.
	failureLogPeriod, failuresLogged = time.Minute, 10
)

// FailureStats counts the runs of one statement that failed for one kind of reason.
//
// That includes what is no [Call], such as a wrong number of values or a row that does not
// fit its struct. It leaves out what says nothing of the statement or the cluster: a cancelled
// context, a closed session, no row, a condition that did not hold, a bad page token,
// and background work that was shed.
type FailureStats struct {
	Table     string // as "keyspace.table"; empty if unknown
	Statement string // its first 1,024 bytes, with ? for every literal; empty if it could not be read
	// Err has the text of a recent error. It matches those of this package's errors that
	// tell the kind of failure, such as [ErrInvalidQuery], and wraps nothing else.
	Err         error
	Count       uint64
	First, Last time.Time
}

// failureKinds are the errors by which a statement's failures are counted apart.
func failureKinds() [8]error {
	return [...]error{
		ErrOutcomeUnknown, ErrAuthentication, ErrTooManyCalls, ErrNoHostAvailable,
		ErrOperationTimedOut, ErrTombstones, ErrInvalidQuery, ErrTooManyRows,
	}
}

// kindSet has bit i for an error that matches failureKinds()[i].
type kindSet uint8

func (e *callError) kinds() (set kindSet) {
	for i, kind := range failureKinds() {
		if e.hasReason(kind) {
			set |= 1 << i
		}
	}
	return set
}

// keptError stands in for an error, which may hold on to the caller's values.
type keptError struct {
	text  string
	kinds kindSet
}

func (e *keptError) Error() string { return e.text }

func (e *keptError) Is(target error) bool {
	kinds := failureKinds()
	i := slices.Index(kinds[:], target)
	return i >= 0 && e.kinds&(1<<i) != 0
}

type failureKey struct {
	statement string
	kinds     kindSet
}

type failureEntry struct {
	FailureStats
	describedAt, loggedAt time.Time
}

// failureLog remembers the statements that failed last.
type failureLog struct {
	mu          sync.Mutex
	entries     map[failureKey]*failureEntry
	periodBegan time.Time
	logged      int // lines since periodBegan
}

// noteFailure records how a run failed. It runs the user's logger.
func (c *cursor) noteFailure(err *callError) {
	kinds := err.kinds()
	switch {
	case err.hasReason(context.Canceled), err.hasReason(ErrClosed), err.hasReason(ErrBadPageToken),
		kinds == 0 && err.hasReason(ErrNotApplied), c.query.background && err.hasReason(ErrTooManyCalls):
		return
	}
	key, now, log := failureKey{kinds: kinds}, time.Now(), &c.session.failing
	if c.statement != nil {
		key.statement = c.statement.ForLog()
		key.statement = key.statement[:min(len(key.statement), maxFailureText)]
	}
	if log.count(key, now) {
		return
	}
	var table string
	if c.statement != nil {
		table = c.table()
	}
	if stats, due := log.describe(key, clip(table), &keptError{clip(err.Error()), kinds}, now); due {
		c.session.log.Warn("a statement is failing", zap.String("table", stats.Table), zap.String("statement", stats.Statement),
			zap.String("error", stats.Err.Error()), zap.Uint64("failures", stats.Count), zap.Time("since", stats.First))
	}
}

// clip returns a copy, as s may be a slice of a long statement, which it would keep alive.
func clip(s string) string {
	return strings.Clone(strings.ToValidUTF8(s[:min(len(s), maxFailureText)], ""))
}

// count adds a failure to an entry that was described within the last second, so that a
// flood of failures does not pay for the text of each.
func (g *failureLog) count(key failureKey, now time.Time) (counted bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	entry := g.entries[key]
	if entry == nil || now.Sub(entry.describedAt) >= time.Second {
		return false
	}
	entry.Count, entry.Last = entry.Count+1, now
	return true
}

// describe adds a failure with its text, and says whether a line in the log is due.
func (g *failureLog) describe(key failureKey, table string, err error, now time.Time) (stats FailureStats, due bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	entry := g.entries[key]
	if entry == nil {
		g.makeRoomLocked()
		key.statement = strings.Clone(key.statement)
		entry = &failureEntry{FailureStats: FailureStats{Table: table, Statement: clip(key.statement), First: now}}
		g.entries[key] = entry
	}
	entry.Err, entry.Count, entry.Last, entry.describedAt = err, entry.Count+1, now, now

	if now.Sub(g.periodBegan) >= failureLogPeriod {
		g.periodBegan, g.logged = now, 0
	}
	if due = g.logged < failuresLogged && now.Sub(entry.loggedAt) >= failureLogPeriod; due {
		g.logged, entry.loggedAt = g.logged+1, now
	}
	return entry.FailureStats, due
}

func (g *failureLog) makeRoomLocked() {
	if g.entries == nil {
		g.entries = make(map[failureKey]*failureEntry)
	}
	if len(g.entries) < keptFailureStats {
		return
	}
	var oldest failureKey
	var oldestAt time.Time
	for key, entry := range g.entries {
		if oldestAt.IsZero() || entry.Last.Before(oldestAt) {
			oldest, oldestAt = key, entry.Last
		}
	}
	delete(g.entries, oldest)
}

// list puts the latest failure first.
func (g *failureLog) list() (list []FailureStats) {
	g.mu.Lock()
	for _, entry := range g.entries {
		list = append(list, entry.FailureStats)
	}
	g.mu.Unlock()
	slices.SortFunc(list, func(a, b FailureStats) int {
		return cmp.Or(b.Last.Compare(a.Last), strings.Compare(a.Statement, b.Statement))
	})
	return list
}
