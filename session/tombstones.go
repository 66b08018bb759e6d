package session

import (
	"errors"
	"slices"
	"strings"
	"sync"
)

const keptTombstoneStats = 100

// TombstoneStats counts the calls of one statement that met too many tombstones.
type TombstoneStats struct {
	Table     string // as "keyspace.table"
	Statement string // its first 1,024 bytes, with ? for every literal
	Warnings  uint64 // calls that were served, with a warning
	Failures  uint64 // calls that failed with [ErrTombstones]
}

// tombstoneLog remembers the statements that met tombstones, the latest last.
type tombstoneLog struct {
	mu         sync.Mutex
	statements []TombstoneStats
}

func (c *cursor) noteTombstones(err error) {
	failed := err != nil && errors.Is(err, ErrTombstones)
	if failed || slices.ContainsFunc(c.runner.Answer.Reply.Warnings, warnsOfTombstones) {
		c.session.tombstones.add(clip(c.table()), clip(c.statement.ForLog()), failed)
	}
}

func warnsOfTombstones(message string) bool {
	return strings.Contains(message, "tombstone cells") || strings.Contains(message, "tombstone warnings")
}

func (g *tombstoneLog) add(table, statement string, failed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	entry := TombstoneStats{Table: table, Statement: statement}
	if i := slices.IndexFunc(g.statements, func(s TombstoneStats) bool { return s.Statement == statement }); i >= 0 {
		entry = g.statements[i]
		g.statements = slices.Delete(g.statements, i, i+1)
	} else if len(g.statements) == keptTombstoneStats {
		g.statements = slices.Delete(g.statements, 0, 1)
	}
	if failed {
		entry.Failures++
	} else {
		entry.Warnings++
	}
	g.statements = append(g.statements, entry)
}

func (g *tombstoneLog) list() []TombstoneStats {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.statements)
}
