package gocql

import (
	"context"
	"slices"
	"time"
)

// Batch is writes that are sent together. Run it with [Session.ExecuteBatch].
type Batch struct {
	Type          BatchType
	Entries       []BatchEntry
	Cons          Consistency
	CustomPayload map[string][]byte

	options
	keyspace string
	observer BatchObserver
}

// BatchEntry is one statement of a batch.
type BatchEntry struct {
	Stmt string
	Args []any
	// Idempotent says that the statement may be sent twice. If it is false, that is inferred.
	Idempotent bool

	binder func(*QueryInfo) ([]any, error)
}

// NewBatch makes a batch with none of a session's defaults: its level is [Any].
//
// Deprecated: use [Session.NewBatch].
func NewBatch(typ BatchType) *Batch {
	return &Batch{Type: typ, options: options{runs: new(runs), outcome: new(outcome)}}
}

// NewBatch makes a batch with the session's defaults.
func (s *Session) NewBatch(typ BatchType) *Batch {
	d := s.currentDefaults()
	return &Batch{Type: typ, Cons: d.consistency, options: s.newOptions(d, new(runs), new(outcome)), keyspace: s.cfg.Keyspace, observer: s.cfg.BatchObserver}
}

// Query adds a statement.
func (b *Batch) Query(stmt string, args ...any) {
	b.Entries = append(b.Entries, BatchEntry{Stmt: stmt, Args: args})
}

// Bind adds a statement whose values bind gives, once it is prepared.
func (b *Batch) Bind(stmt string, bind func(q *QueryInfo) ([]any, error)) {
	b.Entries = append(b.Entries, BatchEntry{Stmt: stmt, binder: bind})
}

// Size counts the statements.
func (b *Batch) Size() int { return len(b.Entries) }

// WithContext returns a copy of b that runs under ctx.
func (b *Batch) WithContext(ctx context.Context) *Batch {
	bound := *b
	bound.ctx, bound.outcome = ctx, b.outcome.forCopy(new(outcome))
	return &bound
}

// Context returns the batch's context, which is never nil.
func (b *Batch) Context() context.Context { return b.context() }

// SetConsistency sets Cons.
func (b *Batch) SetConsistency(c Consistency) { b.Cons = c }

// GetConsistency returns Cons.
func (b *Batch) GetConsistency() Consistency { return b.Cons }

// SerialConsistency is as [Query.SerialConsistency].
func (b *Batch) SerialConsistency(cons SerialConsistency) *Batch {
	b.serial = cons
	return b
}

// DefaultTimestamp is as [Query.DefaultTimestamp].
func (b *Batch) DefaultTimestamp(enable bool) *Batch {
	b.clientTimestamp = enable
	return b
}

// WithTimestamp is as [Query.WithTimestamp].
func (b *Batch) WithTimestamp(timestamp int64) *Batch {
	b.clientTimestamp, b.ownRare().timestamp = true, timestamp
	return b
}

// RetryPolicy is as [Query.RetryPolicy].
func (b *Batch) RetryPolicy(r RetryPolicy) *Batch {
	b.ownRare().retryPolicy = r
	return b
}

// SpeculativeExecutionPolicy is replaced by the session's own hedges.
func (b *Batch) SpeculativeExecutionPolicy(sp SpeculativeExecutionPolicy) *Batch {
	b.ownRare().speculation = sp
	return b
}

// Trace is as [Query.Trace].
func (b *Batch) Trace(trace Tracer) *Batch {
	b.ownRare().tracer = trace
	return b
}

// Observer is told of each attempt, once the call has ended.
func (b *Batch) Observer(observer BatchObserver) *Batch {
	b.observer = observer
	return b
}

// Cancel does nothing, as in gocql. Use [Batch.WithContext].
func (*Batch) Cancel() {}

// IsIdempotent reports whether the program has said so of every entry.
func (b *Batch) IsIdempotent() bool {
	return !slices.ContainsFunc(b.Entries, func(e BatchEntry) bool { return !e.Idempotent })
}

// OutcomeUnknown is as [Query.OutcomeUnknown]. gocql has no such method.
func (b *Batch) OutcomeUnknown() bool { return b.outcome.isUnknown() }

// Attempts counts the requests that have been made for b.
func (b *Batch) Attempts() int { return b.runs.attempts() }

// AddAttempts adds to that count.
func (b *Batch) AddAttempts(i int, host *HostInfo) { b.runs.add(i, 0, host, b.observer != nil) }

// Latency is the mean time of an attempt, in nanoseconds.
func (b *Batch) Latency() int64 { return b.runs.meanLatency() }

// AddLatency adds nanoseconds to the time of the attempts.
func (b *Batch) AddLatency(l int64, host *HostInfo) {
	b.runs.add(0, time.Duration(l), host, b.observer != nil)
}

// Keyspace is that of the session which made b.
func (b *Batch) Keyspace() string { return b.keyspace }

// Table is empty, as in gocql.
func (*Batch) Table() string { return "" }

// GetRoutingKey is [Query.GetRoutingKey] for the first entry.
func (b *Batch) GetRoutingKey() ([]byte, error) {
	if len(b.Entries) == 0 || b.Entries[0].binder != nil {
		return nil, nil
	}
	return b.routingKeyOf(b.Entries[0].Stmt, b.Entries[0].Args)
}
