package session

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cqlguard/cqlguard/internal/execution"
)

// An observer is shown at most keptAttempts, and an error lists at most keptFailures.
const keptAttempts, keptFailures = 32, 10

// Call is a finished call, as an observer sees it. It holds no bound value,
// except that the text of an error may have a part of one, quoted by a server.
// A statement that may hold a password, such as ALTER ROLE, shows only its verb.
// Each page of a result is a call. A query that is refused before it could be
// sent, as for a wrong number of values, is none.
type Call struct {
	Operation       string       // the statement's verb, such as "SELECT" or "BATCH", from a fixed set
	Statement       string       // with ? for every literal; of a [Session.Batch], its first conditional entry, or else its first
	Keyspace, Table string       // empty if unknown
	BatchSize       int          // the entries of a [Session.Batch], and otherwise 0
	Entries         []BatchEntry // those entries, in order
	Consistency     Consistency
	DC              string // where it was last routed; empty if nowhere
	Background      bool   // see [Query.Background]

	// Partition is equal for calls with the same partition key, and TokenRange for calls
	// whose keys lie between the same two tokens of DC's ring, and so share their
	// replicas. Both are hashes under a seed that never leaves the session, so they give
	// no key away and mean nothing to another session. Each is 0 if unknown, as for a
	// scan. Those of a [Session.Batch] are its first statement's.
	Partition, TokenRange uint64

	Began    time.Time
	Took     time.Duration
	Attempts []Attempt // in the order that they ended; valid until the observer returns
	Err      error     // nil if the cluster served it, even with no row or a failed condition
}

// BatchEntry is one statement of a [Session.Batch]. Its fields are as in [Call].
type BatchEntry struct {
	Operation, Statement string
	Keyspace, Table      string
}

// Attempt is one request of a [Call].
type Attempt struct {
	Host, DC string
	Hedge    bool // it raced a slow attempt
	Began    time.Time
	Took     time.Duration
	Err      error // also for one that was dropped because another won
}

// Observe has observer told of every call that begins from now until stop is
// called. It runs on the caller's goroutine, with the caller's context, before
// the call returns: so it must be quick, and safe for concurrent use. A session
// with no observer pays nothing for this.
//
// A page that was fetched ahead is reported when the loop reaches it, and not at
// all if the loop stops before.
func (s *Session) Observe(observer func(ctx context.Context, call Call)) (stop func()) {
	if observer == nil {
		return func() {}
	}
	entry := &observerEntry{observer}
	s.observers.edit(func(list []*observerEntry) []*observerEntry { return append(list, entry) })
	return func() {
		s.observers.edit(func(list []*observerEntry) []*observerEntry {
			return slices.DeleteFunc(list, func(e *observerEntry) bool { return e == entry })
		})
	}
}

// observerEntry gives a function an identity.
type observerEntry struct{ notify func(context.Context, Call) }

// observers is a list that is copied on write, so that calls read it with no lock.
type observers struct {
	mu   sync.Mutex
	list atomic.Pointer[[]*observerEntry]
	seed maphash.Seed // set before the first list is stored
}

func (o *observers) current() []*observerEntry {
	if list := o.list.Load(); list != nil {
		return *list
	}
	return nil
}

func (o *observers) edit(change func([]*observerEntry) []*observerEntry) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.list.Load() == nil {
		o.seed = maphash.MakeSeed()
	}
	list := change(slices.Clone(o.current()))
	o.list.Store(&list)
}

// noteAttempt keeps what observers and the call's error will say of an attempt.
func (c *cursor) noteAttempt(a execution.Report) {
	attempt := Attempt{Host: a.Host.Addr, DC: a.DC, Hedge: a.Reason == execution.Hedge, Began: a.Began, Took: a.Took}
	if err := a.Err; err != nil {
		failure := attemptError{host: a.Host.Addr, message: c.request.Describe(err), err: err}
		c.failures = appendBounded(c.failures, failure, keptFailures)
		attempt.Took, attempt.Err = time.Since(a.Began), failure
		if a.TraceID != nil {
			c.failedTrace = a.TraceID
		}
		if c.bridged != nil {
			c.noteBridgedFailure(a)
		}
	}
	if c.call.ReportSuccess {
		c.attempts = appendBounded(c.attempts, attempt, keptAttempts)
	}
}

// appendBounded keeps the first item and the latest, which tell most.
func appendBounded[T any](list []T, item T, limit int) []T {
	if len(list) == limit {
		list = slices.Delete(list, 1, 2)
	}
	return append(list, item)
}

func (c *cursor) report(ctx context.Context, observers []*observerEntry, began time.Time, took time.Duration, err error) {
	call := Call{
		Operation: c.statement.Verb, Statement: c.statement.ForLog(), Keyspace: c.keyspace(), Table: c.statement.Table,
		Consistency: c.level, DC: c.runner.Answer.DC, Background: c.query.background,
		Began: began, Took: took, Attempts: c.attempts, Err: err,
	}
	if c.request.Batch != 0 {
		call.Operation, call.BatchSize = "BATCH", c.request.Len()
		call.Entries = make([]BatchEntry, call.BatchSize)
		for i := range call.Entries {
			s := c.request.Statement(i)
			call.Entries[i] = BatchEntry{s.Verb, s.ForLog(), cmp.Or(s.Keyspace, c.session.cfg.Keyspace), s.Table}
		}
	}
	call.Partition, call.TokenRange = c.locate(call.DC)
	for _, observer := range observers {
		observer.notify(ctx, call)
	}
}

// locate identifies the call's partition, and its token range in the named datacenter.
// It hashes the tokens again, because anyone can work out the token of a guessed key.
func (c *cursor) locate(dcName string) (partition, tokenRange uint64) {
	keyspace, token, ok := c.request.Route()
	if !ok {
		return 0, 0
	}
	seed := c.session.observers.seed
	if dc := c.session.cluster.Snapshot().DC(dcName); dc != nil {
		if end, ok := dc.RangeEnd(keyspace, token); ok {
			tokenRange = max(maphash.Comparable(seed, end), 1)
		}
	}
	return max(maphash.Comparable(seed, token), 1), tokenRange
}
