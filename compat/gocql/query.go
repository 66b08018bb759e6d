package gocql

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// Query is a statement with its values and options. As in gocql, each option changes the
// query and returns it, except for [Query.WithContext].
type Query struct {
	options
	stmt        string
	values      []any
	pageSize    int
	consistency Consistency

	idempotent      bool
	idempotentIsSet bool // by the program, for this query
}

// Query makes a query of one statement, with a value for each of its markers.
func (s *Session) Query(stmt string, values ...any) *Query {
	d := s.currentDefaults()
	all := new(struct { // in one allocation
		query   Query
		runs    runs
		outcome outcome
	})
	all.query = Query{
		options: s.newOptions(d, &all.runs, &all.outcome), stmt: stmt, values: values,
		consistency: d.consistency, pageSize: d.pageSize, idempotent: s.cfg.DefaultIdempotence,
	}
	return &all.query
}

// Bind makes a query whose values b gives, once the statement is prepared.
func (s *Session) Bind(stmt string, b func(q *QueryInfo) ([]any, error)) *Query {
	q := s.Query(stmt)
	q.ownRare().binder = b
	return q
}

// Statement returns the query's text.
func (q Query) Statement() string { return q.stmt }

// Values returns the query's values.
func (q Query) Values() []any { return q.values }

// String gives the statement and the consistency, and as in gocql the values too.
func (q Query) String() string {
	return fmt.Sprintf("[query statement=%q values=%+v consistency=%s]", q.stmt, q.values, q.consistency)
}

// Bind replaces the values, and goes back to the first page.
func (q *Query) Bind(v ...any) *Query {
	if q.values = v; q.rare().pageState != nil {
		q.ownRare().pageState = nil
	}
	return q
}

// WithContext returns a copy of q that runs under ctx.
func (q *Query) WithContext(ctx context.Context) *Query {
	both := &struct { // in one allocation
		query   Query
		outcome outcome
	}{query: *q}
	both.query.ctx, both.query.outcome = ctx, q.outcome.forCopy(&both.outcome)
	return &both.query
}

// Context returns the query's context, which is never nil.
func (q *Query) Context() context.Context { return q.context() }

// Consistency sets how many replicas must answer.
func (q *Query) Consistency(c Consistency) *Query {
	q.consistency = c
	return q
}

// SetConsistency is [Query.Consistency] without the result.
func (q *Query) SetConsistency(c Consistency) { q.consistency = c }

// GetConsistency returns the query's level.
func (q *Query) GetConsistency() Consistency { return q.consistency }

// SerialConsistency sets where a condition is decided. The default is [Serial].
func (q *Query) SerialConsistency(cons SerialConsistency) *Query {
	q.serial = cons
	return q
}

// DefaultTimestamp says whether a write takes its time from this process, or from its coordinator.
// In the second case a late copy could overwrite a newer write, so it is not taken for idempotent.
func (q *Query) DefaultTimestamp(enable bool) *Query {
	q.clientTimestamp = enable
	return q
}

// WithTimestamp sets a write's time, in microseconds since 1970.
func (q *Query) WithTimestamp(timestamp int64) *Query {
	q.clientTimestamp, q.ownRare().timestamp = true, timestamp
	return q
}

// PageSize sets how many rows are fetched at a time. Zero turns paging off.
func (q *Query) PageSize(n int) *Query {
	q.pageSize = n
	return q
}

// PageState makes the query fetch one page alone: the one after [Iter.PageState], or the first for nil.
func (q *Query) PageState(state []byte) *Query {
	own := q.ownRare()
	own.pageState, own.onePage = state, true
	return q
}

// Prefetch has the next page fetched once only this share of a page is unread.
func (q *Query) Prefetch(p float64) *Query {
	q.ownRare().prefetch = p
	return q
}

// Idempotent says whether q may be sent again when an attempt's outcome is unknown.
// If it is never called, that is inferred from the statement, and denied when in doubt.
func (q *Query) Idempotent(value bool) *Query {
	q.idempotent, q.idempotentIsSet = value, true
	return q
}

// IsIdempotent returns what the program has said, and not what would be inferred.
func (q *Query) IsIdempotent() bool { return q.idempotent }

// RetryPolicy is asked once the session's own retries have failed, but only if it is safe
// to send q again.
func (q *Query) RetryPolicy(r RetryPolicy) *Query {
	q.ownRare().retryPolicy = r
	return q
}

// SetSpeculativeExecutionPolicy is replaced by the session's own hedges.
func (q *Query) SetSpeculativeExecutionPolicy(sp SpeculativeExecutionPolicy) *Query {
	q.ownRare().speculation = sp
	return q
}

// RoutingKey gives the partition key of a statement whose values do not.
func (q *Query) RoutingKey(routingKey []byte) *Query {
	q.ownRare().routingKey = routingKey
	return q
}

// CustomPayload is sent with the query, for a server that has a handler for it.
func (q *Query) CustomPayload(customPayload map[string][]byte) *Query {
	q.ownRare().payload = customPayload
	return q
}

// Trace has the server trace the query, and gives trace the id.
func (q *Query) Trace(trace Tracer) *Query {
	q.ownRare().tracer = trace
	return q
}

// Observer is told of each attempt, once the call has ended.
func (q *Query) Observer(observer QueryObserver) *Query {
	q.ownRare().observer = observer
	return q
}

// NoSkipMetadata changes nothing: every reply describes its columns.
func (q *Query) NoSkipMetadata() *Query { return q }

// Cancel does nothing, as in gocql. Use [Query.WithContext].
func (*Query) Cancel() {}

// Release does nothing: queries are not pooled.
func (*Query) Release() {}

// OutcomeUnknown reports whether the last run of q, or of a copy from WithContext, failed in
// such a way that the write may have been applied, or may yet be. A write that failed
// without this was not applied. gocql has no such method.
func (q *Query) OutcomeUnknown() bool { return q.outcome.isUnknown() }

// Attempts counts the requests that have been made for q.
func (q *Query) Attempts() int { return q.runs.attempts() }

// AddAttempts adds to that count.
func (q *Query) AddAttempts(i int, host *HostInfo) { q.runs.add(i, 0, host, q.rare().observer != nil) }

// Latency is the mean time of an attempt, in nanoseconds.
func (q *Query) Latency() int64 { return q.runs.meanLatency() }

// AddLatency adds nanoseconds to the time of the attempts.
func (q *Query) AddLatency(l int64, host *HostInfo) {
	q.runs.add(0, time.Duration(l), host, q.rare().observer != nil)
}

// Keyspace is the statement's once q has run, and until then the session's.
func (q *Query) Keyspace() string {
	if q.session == nil {
		return ""
	}
	return cmp.Or(q.runs.lastRun().keyspace, q.session.cfg.Keyspace)
}

// Table is the statement's once q has run, and until then empty.
func (q *Query) Table() string { return q.runs.lastRun().table }

// GetRoutingKey returns the query's partition key as the cluster hashes it, or nil if
// its values do not give one.
func (q *Query) GetRoutingKey() ([]byte, error) {
	if q.rare().routingKey != nil || q.rare().binder != nil && len(q.values) == 0 {
		return q.rare().routingKey, nil
	}
	return q.routingKeyOf(q.stmt, q.values)
}
