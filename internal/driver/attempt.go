package driver

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/detect"
)

// The stages of an attempt.
const (
	preparing      int32 = iota // nothing can have been sent yet
	canceledUnsent              // and nothing will be
	committed                   // gocql has the request, and may send it
	streaming                   // a request is out
	orphaned                    // it still is, and Run has returned
)

// Attempt sends a request to one node. To spare allocations, one value is the
// context, the host iterator and the stream observer that gocql sees, and it can
// be used again while it is [Attempt.Reusable].
type Attempt struct {
	parent  context.Context // for its values alone
	done    chan struct{}
	aborted atomic.Bool
	stage   atomic.Int32

	nextHost     gocql.NextHost
	binders      []Binder           // by entry
	batchEntries []gocql.BatchEntry // empty: room for the next batch

	conn      *Conn
	request   *Request
	started   time.Time
	lateAfter time.Duration
	forCall   bool        // and not for the session's own request
	kind      detect.Kind // if forCall
	orphans   *orphans
	upload    detect.Upload
	token     int64 // of its partition, if hasToken; set only once it may be needed
	hasToken  bool
	crowded   bool // it is a write that joined many other requests on its connection
	offered   bool
	sent      bool // the request may have left, unless gocql's error disproves it
	prepares  int
	traces    *traceIDs    // nil unless the request is traced
	tapped    *tappedBatch // nil unless a batch is being sent
	spareTap  *tappedBatch // spares the next batch an allocation
	lastBound int          // the last entry whose values gocql will ask for
	refusal   error        // why the request failed our own checks
	bindError bool         // the refusal came from binding
}

// NewAttempt returns an attempt that is ready for Start.
func NewAttempt() *Attempt {
	a := &Attempt{done: make(chan struct{})}
	a.nextHost = a.offerHost
	return a
}

// Start readies a for Run. An answer that takes longer than lateAfter counts
// against the host. With zero, the attempt does not affect the host's health.
func (a *Attempt) Start(parent context.Context, conn *Conn, r *Request, now time.Time, lateAfter time.Duration) {
	a.parent, a.conn, a.request, a.started, a.lateAfter = parent, conn, r, now, lateAfter
	a.offered, a.sent, a.prepares, a.refusal, a.bindError = false, false, 0, nil, false
	a.stage.Store(preparing)
}

// Run sends the request and waits for the answer or for Abort. It starts no
// goroutine, and reads no value of the request after it returns.
func (a *Attempt) Run() Result {
	a.forCall, a.kind = true, a.request.Kind()
	a.conn.runningCalls.Add(1)
	defer a.conn.runningCalls.Add(-1)
	if a.conn.Busy() && a.request.Idempotent() {
		defer a.conn.hooks.transfers.countMovable()()
	}
	return a.run()
}

func (a *Attempt) run() Result {
	c := a.conn
	c.running.Add(1)
	defer c.running.Add(-1)
	if c.draining.Load() || c.pausing.Load() || !c.Alive() {
		return Result{Outcome: detect.Outcome{Failure: detect.Unconnected}, Err: gocql.ErrNoConnections}
	}
	a.expectAnswer()
	a.noteSending()

	result := a.send()
	result.Latency = time.Since(a.started)
	a.classify(&result)
	if a.upload.Size > 0 {
		c.hooks.transfers.endUpload(a.upload, result.Failure == detect.None, result.Latency)
		a.upload = detect.Upload{}
	}
	a.orphan()
	a.record(result)
	a.noteEnded(&result)
	return result
}

// send turns a panic in gocql, or in an observer that the user gave it, into a
// failure. It may be on a goroutine where the caller could not recover.
func (a *Attempt) send() (result Result) {
	defer func() {
		if cause := recover(); cause != nil {
			result = Result{Err: a.request.panicError(cause)}
		}
	}()
	if a.traces = nil; a.request.Traced {
		a.traces = new(traceIDs)
		defer func() { result.TraceIDs = a.traces.list() }()
	}
	if a.request.Batch != 0 {
		return a.tapBatch()
	}
	return a.query()
}

func (a *Attempt) query() Result {
	r := a.request
	if a.lastBound = 0; !r.entries[0].statement.Prepared() {
		if err := a.commit(); err != nil {
			return Result{Err: err}
		}
	}
	q := a.conn.session.Bind(r.entries[0].text, a.binder(0))
	defer q.Release()
	*q = *q.WithContext(a) // the copy stays on the stack
	q.Consistency(r.Consistency).WithTimestamp(r.Timestamp)
	if r.Serial != 0 { // ScyllaDB's fork panics on zero
		q.SerialConsistency(gocql.SerialConsistency(r.Serial))
	}
	q.PageSize(r.PageSize).PageState(r.PageState) // also stops gocql from fetching pages by itself
	q.DefaultTimestamp(!r.ServerTimestamp).CustomPayload(r.Payload)
	if a.traces != nil {
		q.Trace(a.traces)
	}
	iter := q.Iter()
	unchanged := r.entries[0].statement.Kind == cql.Schema && isVoid(iter)
	result := resultOf(iter)
	result.Unchanged = unchanged
	return result
}

func (a *Attempt) batch() Result {
	r := a.request
	b := a.conn.session.NewBatch(gocql.BatchType(r.Batch - Logged)).WithContext(a)
	b.WithTimestamp(r.Timestamp).SetConsistency(r.Consistency)
	if r.Serial != 0 {
		b.SerialConsistency(gocql.SerialConsistency(r.Serial))
	}
	b.DefaultTimestamp(!r.ServerTimestamp).CustomPayload = r.Payload
	if a.traces != nil {
		b.Trace(a.traces)
	}
	b.Entries, a.lastBound = slices.Grow(a.batchEntries, len(r.entries)), -1
	defer func() {
		if clear(b.Entries); len(b.Entries) <= keptEntries {
			a.batchEntries = b.Entries[:0]
		}
	}()
	for i := range r.entries {
		if e := &r.entries[i]; r.sendsUnprepared(e) {
			b.Query(e.text)
		} else {
			b.Bind(e.text, a.binder(i))
			a.lastBound = i
		}
	}
	if a.lastBound < 0 {
		if err := a.commit(); err != nil {
			return Result{Err: err}
		}
	}
	if r.Serial != 0 {
		return conditionalBatchResult(a.conn.session.ExecuteBatchCAS(b))
	}
	return Result{Err: a.conn.session.ExecuteBatch(b)}
}

// binder returns the callback that gocql runs once entry i is prepared.
func (a *Attempt) binder(entry int) Binder {
	for i := len(a.binders); i <= entry; i++ {
		a.binders = append(a.binders, func(info *gocql.QueryInfo) ([]any, error) {
			values, err := a.request.bind(i, info, a.done)
			if errors.Is(err, errBindAborted) {
				return nil, err // and the values are not at fault
			}
			a.refusal, a.bindError = err, err != nil
			if err == nil && i == a.lastBound {
				err = a.commit()
			}
			return values, err
		})
	}
	return a.binders[entry]
}

// commit is the last point at which the attempt can be stopped unsent. From here
// on it counts as sent, whether or not gocql reports the write.
func (a *Attempt) commit() error {
	a.conn.hooks.backlog.awaitRoom(a.done, a.conn.Broken())
	if !a.conn.Alive() {
		a.sent = false
		return gocql.ErrNoConnections
	}
	size := a.request.size()
	if a.refusal = a.request.check(size); a.refusal != nil {
		return a.refusal
	}
	if err := a.limitPrepares(); err != nil {
		return err
	}
	// A second commit follows an answer of Unprepared, which applied nothing.
	if a.sent {
		a.request.forgotten.Store(true)
	}
	a.sent = false
	if a.aborted.Load() || !a.stage.CompareAndSwap(preparing, committed) && a.stage.Load() == canceledUnsent {
		return context.Canceled
	}
	a.sent = true
	if size >= largeFrame && a.upload.Size == 0 {
		a.upload = a.conn.hooks.transfers.beginUpload(size, a.started)
	}
	return nil
}

// CancelIfUnsent aborts the attempt only if it has not committed, so that nothing is sent.
func (a *Attempt) CancelIfUnsent() {
	if a.stage.CompareAndSwap(preparing, canceledUnsent) {
		a.Abort()
	}
}

// Abort makes Run return at once. It may be called at any time, from any goroutine.
func (a *Attempt) Abort() {
	if !a.aborted.Swap(true) {
		close(a.done)
	}
}

// Reusable reports, after Run, whether a may be started again. If so it lets go
// of what it last ran.
func (a *Attempt) Reusable() bool {
	// An observer is given a as its context, and may keep it.
	if a.aborted.Load() || a.stage.Load() == orphaned || a.conn.hooks.dialer.observed() {
		return false
	}
	a.parent, a.conn, a.request = nil, nil, nil
	return true
}

func (a *Attempt) offerHost() gocql.SelectedHost {
	if a.offered {
		return nil
	}
	a.offered = true
	return a.conn.hooks.policy.selected()
}

// Deadline implements context.Context. The attempt's owner keeps the deadline.
func (*Attempt) Deadline() (time.Time, bool) { return time.Time{}, false }

// Done implements context.Context.
func (a *Attempt) Done() <-chan struct{} { return a.done }

// Err implements context.Context.
func (a *Attempt) Err() error {
	if a.aborted.Load() {
		return context.Canceled
	}
	return nil
}

// Value implements context.Context.
func (a *Attempt) Value(key any) any {
	if key == (attemptKey{}) {
		return a
	}
	return a.parent.Value(key)
}

type attemptKey struct{}

// attemptOf returns the attempt that ctx is or derives from, or nil.
func attemptOf(ctx context.Context) *Attempt {
	a, _ := ctx.Value(attemptKey{}).(*Attempt)
	return a
}

// Do runs one request of the session's own, bounded by ctx.
func (c *Conn) Do(ctx context.Context, r *Request) Result {
	a := NewAttempt()
	a.Start(ctx, c, r, time.Now(), 0)
	defer context.AfterFunc(ctx, a.Abort)()
	return a.run()
}
