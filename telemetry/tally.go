package telemetry

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
)

const tableKey = attribute.Key("cqlguard.table")

// statementLabels names one series of a tally.
type statementLabels struct{ table, statement, errorType string }

func (l statementLabels) attrs() []attribute.KeyValue {
	attrs := appendIfSet(nil, tableKey, l.table)
	attrs = appendIfSet(attrs, semconv.DBQueryTextKey, l.statement)
	return appendIfSet(attrs, semconv.ErrorTypeKey, l.errorType)
}

// listing identifies an entry in one of the session's lists, for as long as it stays there.
type listing struct {
	statementLabels
	since time.Time // zero if the list does not say
}

// tally turns a list whose entries are evicted, and count from zero when they return,
// into a counter that never falls. It is not safe for concurrent use.
type tally struct {
	counter metric.Int64Observable
	listed  map[listing]uint64        // at the last collection, so bounded as the list is
	totals  map[statementLabels]int64 // maxSeries, and one more for each error.type
}

func newTally(counter metric.Int64Observable) *tally {
	return &tally{counter: counter, totals: make(map[statementLabels]int64)}
}

// collect adds what the list has gained. A new series is reported as 0 this once, because
// a rate sees only the growth between two samples, and would miss its first burst.
func (t *tally) collect(o observer, listed map[listing]uint64) {
	born := make(map[statementLabels]bool)
	for entry, count := range listed {
		if before := t.listed[entry]; count >= before {
			count -= before
		}
		labels := entry.statementLabels
		if _, known := t.totals[labels]; !known && len(t.totals) >= maxSeries {
			labels.table, labels.statement = other, other
		}
		if _, known := t.totals[labels]; !known {
			born[labels] = true
		}
		t.totals[labels] += int64(count)
	}
	t.listed = listed
	for labels, total := range t.totals {
		if born[labels] {
			total = 0
		}
		o.observe(t.counter, total, labels.attrs()...)
	}
}
