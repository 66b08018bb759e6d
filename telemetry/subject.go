package telemetry

import (
	"cmp"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/cqlguard/cqlguard/session"
)

// maxName is longer than any name that Cassandra gives a keyspace or table.
const maxName = 255

const batch = "BATCH"

// subject is what a call does, and to what.
type subject struct{ operation, keyspace, table string }

func subjectOf(call *session.Call) subject {
	s := subject{call.Operation, call.Keyspace, call.Table}
	if len(call.Entries) > 0 {
		s = batchSubject(call.Entries)
	} else if call.Operation == batch {
		s.table = "" // of a batch written as text, only the first table is known
	}
	return subject{s.operation, clip(s.keyspace, maxName), clip(s.table, maxName)}
}

// batchSubject keeps what the entries have in common. The conventions take a batch of
// one for a plain statement.
func batchSubject(entries []session.BatchEntry) subject {
	s := subject{entries[0].Operation, entries[0].Keyspace, entries[0].Table}
	if len(entries) == 1 {
		return s
	}
	for _, e := range entries[1:] {
		if e.Operation != s.operation {
			s.operation = ""
		}
		if e.Keyspace != s.keyspace {
			s.keyspace, s.table = "", ""
		}
		if e.Table != s.table {
			s.table = ""
		}
	}
	s.operation = strings.TrimSpace(batch + " " + s.operation)
	return s
}

func (s subject) spanName() string {
	if target := cmp.Or(s.table, s.keyspace); target != "" {
		return s.operation + " " + target
	}
	return s.operation
}

func (s subject) appendTo(attrs []attribute.KeyValue) []attribute.KeyValue {
	attrs = append(attrs, semconv.DBSystemNameCassandra, semconv.DBOperationName(s.operation))
	attrs = appendIfSet(attrs, semconv.DBNamespaceKey, s.keyspace)
	return appendIfSet(attrs, semconv.DBCollectionNameKey, s.table)
}

// clip cuts text to at most limit bytes of whole characters.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.Clone(strings.ToValidUTF8(text[:limit], ""))
}
