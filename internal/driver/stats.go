package driver

import (
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/detect"
)

// Stats is what a connection saw between two calls of [Conn.TakeStats].
type Stats struct {
	detect.Sample
	Asked   bool // a call's statement was sent
	Replied bool // one was answered, however late or badly
	Served  bool // a call that needs a local quorum got one
	Denied  bool // such a call failed for want of replicas
	Ignored bool // such a call ran out of time without an answer
}

// TakeStats returns what c has seen since the last call.
func (c *Conn) TakeStats(now time.Time) Stats {
	if !c.Alive() {
		return Stats{}
	}
	received := c.hooks.transfers.takeReceived()
	transferring, calls := c.Transferring(now, now), c.calls.Take(now.Sub(c.Opened))
	if transferring { // which explains the wait
		for kind := range calls {
			calls[kind].Overdue = 0
		}
	}
	return Stats{
		Sample: detect.Sample{
			Connected:      true,
			Responded:      c.responded.Swap(false) || received,
			Waiting:        c.answerDue(now) && c.Running()+c.Orphans() > 0,
			Transferring:   transferring,
			Calls:          calls,
			AnsweredUpTo:   c.AnsweredUpTo(),
			SawQuorumError: c.sawQuorumError.Swap(false),
			Failed:         c.failed.Swap(false),
			OnTime:         int(c.onTime.Swap(0)),
			SlowOrFailed:   int(c.slowOrFailed.Swap(0)),
		},
		Asked:   c.asked.Swap(false),
		Replied: c.replied.Swap(false),
		Served:  c.served.Swap(false),
		Denied:  c.denied.Swap(false),
		Ignored: c.ignored.Swap(false),
	}
}

func (a *Attempt) tracksHostHealth() bool { return a.lateAfter > 0 }

// expectAnswer starts the wait that becomes silence. For a request that is always slow
// it starts only when that is nearly late, or each would draw a ping.
func (a *Attempt) expectAnswer() {
	const maxDelay = 500 * time.Millisecond
	if c, delay := a.conn, a.lateAfter-2*detect.Tick; delay > 0 {
		c.slowAnswerAt.CompareAndSwap(0, int64(a.started.Sub(c.Opened)+min(delay, maxDelay)))
	} else {
		c.waiting.set(true)
	}
}

func (c *Conn) answerDue(now time.Time) bool {
	at := time.Duration(c.slowAnswerAt.Load())
	return c.waiting.Load() || at != 0 && now.Sub(c.Opened) >= at
}

// record adds the attempt's result to its connection's statistics.
func (a *Attempt) record(result Result) {
	c, failure := a.conn, result.Failure
	if failure != detect.None && serverCode(result.Err) < 0 {
		return
	}
	a.answered()
	if a.tracksHostHealth() {
		c.answeredUpTo.Store(int64(a.started.Sub(c.Opened)))
	} else if !c.Opened.IsZero() {
		c.otherAnsweredUpTo.Store(int64(a.started.Sub(c.Opened)))
	}
	switch {
	case !a.tracksHostHealth(), failure.NonRetryable():
	case failure.HostFault(), result.Latency > a.lateAfter:
		_, a.token, a.hasToken = a.request.Route()
		a.blameHost(failure.HostFault())
	default:
		c.onTime.Add(1)
	}
	a.tally(result)
	if a.tracksHostHealth() && failure.NoQuorum() {
		c.sawQuorumError.set(true)
	}
	if a.request.CountsForQuorum && failure == detect.None {
		c.served.set(true)
	} else if a.request.CountsForQuorum && failure.NoQuorum() {
		c.denied.set(true)
	}
}

// tally counts an answer towards the host's error rate for calls of its kind.
func (a *Attempt) tally(result Result) {
	switch failure := result.Failure; {
	case !a.forCall:
	case failure == detect.None:
		a.conn.calls.Served(a.kind, result.Latency)
	case !a.tracksHostHealth():
		// Contention or a remote datacenter can explain any other failure.
		if failure == detect.Overloaded || failure == detect.NotServing {
			a.conn.calls.Failed(a.kind)
		}
	case !failure.HostFault():
	case !a.hasToken || !a.conn.hooks.dialer.badPartitions.FailsEverywhere(a.token, time.Now()):
		a.conn.calls.Failed(a.kind)
	}
}

// blameHost counts a late or failed answer against the host, unless something
// smaller explains it: a large frame on the connection, or the partition.
func (a *Attempt) blameHost(failed bool) {
	switch c := a.conn; {
	case !failed && c.TransferredSince(a.started):
	case a.hasToken && c.hooks.dialer.badPartitions.Explains(a.token, c.Addr, time.Now()):
	default:
		c.slowOrFailed.Add(1)
		if failed {
			c.failed.set(true)
		}
	}
}

func (a *Attempt) answered() {
	a.conn.responded.set(true)
	a.conn.waiting.set(false)
	if a.conn.slowAnswerAt.Load() != 0 {
		a.conn.slowAnswerAt.Store(0)
	}
	if a.tracksHostHealth() {
		a.conn.replied.set(true)
	}
}

// Expire tells the connection that the attempt's call has run out of time. That
// is evidence about the cluster, unlike losing to a hedge or being cancelled.
func (a *Attempt) Expire() {
	if a.tracksHostHealth() {
		a.conn.sawQuorumError.set(true)
		if time.Since(a.started) > a.lateAfter {
			a.conn.calls.Failed(a.request.Kind())
		}
	}
	if a.request.CountsForQuorum {
		a.conn.ignored.set(true)
	}
}

// orphan keeps an unanswered request counted against its host.
func (a *Attempt) orphan() {
	if a.stage.Load() != streaming {
		return
	}
	_, a.token, a.hasToken = a.request.Route() // the request is the caller's again by the time of the answer
	a.orphans = a.conn.youngOrphans()
	a.orphans.Add(1)
	if !a.stage.CompareAndSwap(streaming, orphaned) {
		a.orphans.Add(-1)
	}
}

// StreamStarted implements gocql.StreamObserverContext.
func (a *Attempt) StreamStarted(gocql.ObservedStream) {
	a.stage.Store(streaming)
	if a.tapped != nil {
		a.conn.hooks.batches.announce(a.tapped)
	}
	if a.tracksHostHealth() {
		a.conn.asked.set(true)
		a.conn.calls.Sent(a.kind, a.started.Sub(a.conn.Opened)+a.lateAfter)
	}
}

// StreamFinished implements gocql.StreamObserverContext. For an orphan it runs
// on gocql's goroutine, whenever the answer comes.
func (a *Attempt) StreamFinished(gocql.ObservedStream) {
	if a.tracksHostHealth() {
		a.conn.calls.Answered(a.kind)
	}
	if a.stage.CompareAndSwap(streaming, committed) {
		return
	}
	a.orphans.Add(-1)
	a.answered()
	if a.tracksHostHealth() && time.Since(a.started) > a.lateAfter {
		a.blameHost(false)
	}
}

// StreamAbandoned implements gocql.StreamObserverContext. The connection is
// gone by then, and its counts with it.
func (*Attempt) StreamAbandoned(gocql.ObservedStream) {}
