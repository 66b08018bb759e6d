package telemetry

import (
	"sync/atomic"

	"go.opentelemetry.io/otel/metric"

	"github.com/cqlguard/cqlguard/session"
)

// maxLabelText is how much of a statement session.FailureStats keeps.
const maxLabelText = 1024

// statements reports the statements that fail, or that meet too many tombstones.
type statements struct {
	failures, tombstones *tally

	// served tells a broken statement from a sound one that is sometimes given bad input.
	served metric.Int64Observable
	// watched has a count for each statement that failures names. The map is replaced and
	// never changed, so that calls read it with no lock.
	watched atomic.Pointer[map[string]*atomic.Int64]
}

func newStatements(set *instruments) *statements {
	s := &statements{
		failures:   newTally(set.total("cqlguard.statement.failures", "{failure}", "Runs of a statement that failed, by reason.")),
		tombstones: newTally(set.total("cqlguard.statement.tombstone_warnings", "{call}", "Calls of a statement that were served with a warning of tombstones.")),
		served:     set.total("cqlguard.statement.served", "{call}", "Calls of a statement that were served since it first failed."),
	}
	s.watched.Store(new(map[string]*atomic.Int64))
	return s
}

func (s *statements) record(call *session.Call) {
	if watched := *s.watched.Load(); len(watched) > 0 && call.Err == nil {
		if served := watched[clip(call.Statement, maxLabelText)]; served != nil {
			served.Add(1)
		}
	}
}

func (s *statements) collect(o observer, stats *session.Stats) {
	failing := make(map[listing]uint64, len(stats.Failing))
	for _, f := range stats.Failing {
		failing[listing{statementLabels{f.Table, f.Statement, errorType(f.Err)}, f.First}] += f.Count
	}
	s.failures.collect(o, failing)

	warned := make(map[listing]uint64, len(stats.Tombstones))
	for _, t := range stats.Tombstones {
		labels := statementLabels{table: clip(t.Table, maxLabelText), statement: clip(t.Statement, maxLabelText)}
		warned[listing{statementLabels: labels}] += t.Warnings
	}
	s.tombstones.collect(o, warned)

	s.collectServed(o)
}

func (s *statements) collectServed(o observer) {
	before, watched := *s.watched.Load(), make(map[string]*atomic.Int64)
	for labels := range s.failures.totals {
		text := labels.statement
		if text == "" || text == other || watched[text] != nil {
			continue
		}
		if watched[text] = before[text]; watched[text] == nil {
			watched[text] = new(atomic.Int64)
		}
		o.observe(s.served, watched[text].Load(), statementLabels{statement: text}.attrs()...)
	}
	s.watched.Store(&watched)
}
