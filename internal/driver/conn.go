// Package driver is the one place that drives gocql. It connects to one node,
// runs one attempt on it, and says what became of that attempt.
//
// Each [Conn] is a gocql session of its own that knows a single node and never
// redials. That leaves gocql the protocol and takes away its discovery, whose
// faults a wrapper cannot contain: it waits for silent peers in turn, dials
// remote datacenters, drops pools on stale events, panics on its own
// goroutines over a bad peer row, and can deadlock in Close.
//
// workarounds.go lists every way in which this module works around gocql.
package driver

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/detect"
)

// Conn is a connection to one node. It is safe for concurrent use.
type Conn struct {
	Addr   string
	Name   string // that Addr was resolved from, if any
	Opened time.Time
	Local  Node // what the node said of itself when it was dialled

	// FirstAnswer is how long it took to say so, which is a round trip or two.
	FirstAnswer time.Duration

	session  *gocql.Session
	hooks    *gocqlHooks
	draining atomic.Bool

	writeWatch atomic.Pointer[detect.WriteWatch] // nil unless the session can fail over

	// See second_copy.go.
	lateReadUntil atomic.Int64 // from Opened
	refusingUntil atomic.Int64 // from Opened
	pausing       atomic.Bool

	running      atomic.Int32
	runningCalls atomic.Int32 // of those, the ones that are not the session's own pings and probes
	// orphans counts unanswered requests that no attempt waits for: abandoned
	// ones, and gocql's own prepares and heartbeats. They are kept in two
	// generations, so that HasStaleOrphans can tell old ones from recent ones.
	orphans    [2]orphans
	generation atomic.Uint32

	waiting, responded, asked, replied, failed flag
	served, denied, ignored, sawQuorumError    flag
	onTime, slowOrFailed                       atomic.Int32
	calls                                      detect.Counters // its clock runs from Opened

	slowAnswerAt      atomic.Int64 // when a slow request that began since the last answer is due, from Opened; or 0
	answeredUpTo      atomic.Int64 // when the statement that was last answered began, from Opened
	otherAnsweredUpTo atomic.Int64 // the same for pings, probes and whatever else does not track the host's health
}

// flag skips a write that would change nothing, so that cores do not contend for it.
type flag struct{ atomic.Bool }

func (f *flag) set(to bool) {
	if f.Load() != to {
		f.Store(to)
	}
}

// orphans is a count that gocql keeps for us, as a stream observer.
type orphans struct{ atomic.Int32 }

func (o *orphans) StreamStarted(gocql.ObservedStream)   { o.Add(1) }
func (o *orphans) StreamFinished(gocql.ObservedStream)  { o.Add(-1) }
func (o *orphans) StreamAbandoned(gocql.ObservedStream) { o.Add(-1) }

func (c *Conn) youngOrphans() *orphans { return &c.orphans[c.generation.Load()%2] }

// StreamContext implements gocql.StreamObserver. gocql calls it before it
// writes any request.
func (c *Conn) StreamContext(ctx context.Context) gocql.StreamObserverContext {
	if a := attemptOf(ctx); a != nil {
		a.sent = true // even if gocql skipped the bind callback, and so the commit
		return a
	}
	return c.youngOrphans()
}

// Alive reports whether c can still carry requests. A nil Conn cannot.
func (c *Conn) Alive() bool { return c != nil && !c.hooks.broken.Load() }

// Broken is closed when c stops being Alive.
func (c *Conn) Broken() <-chan struct{} { return c.hooks.done }

// Info describes the node as it was when it was dialled.
func (c *Conn) Info() *gocql.HostInfo { return c.hooks.shown.Load() }

// Describe prepares a statement, and returns its types without running it. They are
// empty for a statement that is never prepared.
func (c *Conn) Describe(ctx context.Context, s *Statement) (*gocql.QueryInfo, error) {
	if !s.Prepared() {
		return new(gocql.QueryInfo), nil
	}
	var info *gocql.QueryInfo
	var r Request
	r.AddWithBinder(s, func(prepared *gocql.QueryInfo) ([]any, error) {
		info = prepared
		return nil, errNotSent
	}, false)
	if result := c.Do(ctx, &r); info == nil {
		return nil, cmp.Or(ctx.Err(), result.Err)
	}
	return info, nil
}

// Running counts the attempts that wait on c.
func (c *Conn) Running() int { return int(c.running.Load()) }

// Orphans counts the unanswered requests that nobody waits for.
func (c *Conn) Orphans() int { return int(c.orphans[0].Load() + c.orphans[1].Load()) }

// KeepingUp reports whether c has answered a statement that began less than half as long
// ago as one that is waiting since the given time. Having next to no queue is as good,
// unless a read is late there too, or the link is busy: then the queue is out of sight.
func (c *Conn) KeepingUp(since, now time.Time, linkBusy bool) bool {
	const shortQueue = 8
	return !linkBusy && c.Running() < shortQueue && !c.HasLateRead(now) || time.Duration(c.answeredUpTo.Load()) >= since.Sub(c.Opened)+now.Sub(since)/2
}

// AnsweredUpTo is when the request that c last answered began.
func (c *Conn) AnsweredUpTo() time.Time {
	return c.Opened.Add(time.Duration(max(c.answeredUpTo.Load(), c.otherAnsweredUpTo.Load())))
}

// alone reports whether at most one request is unanswered.
func (c *Conn) alone() bool { return c.Running()+c.Orphans() <= 1 }

// HasStaleOrphans reports whether c should be replaced although it works: a request has
// been unanswered since before the last call of this method.
func (c *Conn) HasStaleOrphans() bool {
	c.generation.Add(1)
	return c.youngOrphans().Load() > 0
}

// Drain makes c refuse new attempts. Once Running is 0 it stays 0.
func (c *Conn) Drain() { c.draining.Store(true) }

// Close fails the attempts in flight and frees everything. It does not wait for
// the network, and may be repeated.
func (c *Conn) Close() {
	c.Drain()
	c.session.Close()
	c.hooks.close()
	c.hooks.flushers.Wait()
}
