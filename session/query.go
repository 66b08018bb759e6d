package session

import (
	"math"
	"slices"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/codec"
)

// Unset in place of a value leaves that column as it is. A nil clears
// the column, and writes a tombstone to do so.
const Unset = codec.Unset

// Unpaged is a [Query.PageSize] that fetches the whole result in one reply. It is
// far from -1 so that a slip in arithmetic cannot ask for that.
const Unpaged = math.MinInt32

// Query is a statement or a batch, with its values and options. It is immutable:
// each option returns a new Query, so one is safe to keep, share and run again.
//
// Mistakes in it are reported when it is run, as [ErrInvalidQuery].
type Query struct {
	session *Session
	text    string
	args    []any
	batch   *batch
	options
}

type options struct {
	idempotence  idempotence
	consistency  Consistency
	serial       Consistency
	hasTimestamp bool
	timestamp    int64
	pageSize     int
	timeout      time.Duration
	dc           string
	background   bool
	trace        *func(gocql.UUID) // a pointer, so that options can be compared
}

type idempotence uint8

const (
	idempotentInferred idempotence = iota
	idempotentYes
	idempotentNo
)

// Query makes a query of one CQL statement, with a value for each of its markers.
// Values are read each time that it is run, and never after that call returns or
// its [Rows] are closed.
func (s *Session) Query(statement string, values ...any) Query {
	return Query{session: s, text: statement, args: slices.Clone(values)}
}

// Idempotent says whether q may be sent again when an attempt's outcome is
// unknown. Left unsaid, that is inferred, and denied when in doubt: for counters,
// conditions, function calls, JSON and lists.
func (q Query) Idempotent(safe bool) Query {
	if q.idempotence = idempotentNo; safe {
		q.idempotence = idempotentYes
	}
	return q
}

// Consistency replaces [Config.Consistency].
func (q Query) Consistency(level Consistency) Query {
	q.consistency = level
	return q
}

// SerialConsistency sets where a condition is decided: [LocalSerial] or [Serial].
// It replaces [Config.SerialConsistency].
func (q Query) SerialConsistency(level Consistency) Query {
	q.serial = level
	return q
}

// PageSize sets how many rows are fetched at a time. The default is 5,000.
//
// [Unpaged] is for what the server cannot page, such as IN on the partition key with
// ORDER BY. Nothing but a LIMIT then bounds the reply, so the call is not hedged,
// and [Page] refuses it.
func (q Query) PageSize(rows int) Query {
	q.pageSize = rows
	return q
}

// Timeout replaces [Config.Timeout].
func (q Query) Timeout(d time.Duration) Query {
	q.timeout = d
	return q
}

// Timestamp sets a write's time, to the microsecond. By default each run takes
// the session's clock once, for all its attempts.
func (q Query) Timestamp(t time.Time) Query {
	q.hasTimestamp, q.timestamp = !t.IsZero(), t.UnixMicro()
	return q
}

// Background marks q as work that no user waits for, such as an export. It runs at a
// pace that leaves other calls their usual latency, is shed first, and is never hedged.
func (q Query) Background() Query {
	q.background = true
	return q
}

// Trace has the server record how it runs q, and gives report the id for
// [Session.ReadTrace]. It is called on the caller's goroutine, once for each page
// that a node answered, even with an error. Of several attempts, the id is that of
// the last one answered. A traced call is never hedged. Nil turns tracing off.
func (q Query) Trace(report func(id gocql.UUID)) Query {
	if q.trace = nil; report != nil {
		q.trace = &report
	}
	return q
}

// InDC pins q to one datacenter, whichever is active. It must be
// [Config.LocalDC] or one of those in [Config.Failover].
func (q Query) InDC(name string) Query {
	q.dc = name
	return q
}
