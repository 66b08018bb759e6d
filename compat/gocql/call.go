package gocql

import (
	"cmp"
	"math"
	"time"

	"github.com/cqlguard/cqlguard/internal/bridge"
	"github.com/cqlguard/cqlguard/internal/cluster"
	"github.com/cqlguard/cqlguard/internal/detect"
)

// noTimeout stands for a ClusterConfig.Timeout of zero, and leaves room for arithmetic.
const noTimeout = time.Duration(math.MaxInt64 / 8)

func (cfg *ClusterConfig) callTimeout() time.Duration { return cmp.Or(max(cfg.Timeout, 0), noTimeout) }

// call is a request, and the room for its reply.
type call struct {
	request bridge.Request
	reply   bridge.Reply
}

func (s *Session) newCall() *call {
	if c, ok := s.calls.Get().(*call); ok {
		return c
	}
	return new(call)
}

func (s *Session) freeCall(c *call) {
	*c = call{}
	s.calls.Put(c)
}

// observer is told of one attempt. err and rows are what gocql would have had from it.
type observer func(a *bridge.Attempt, report attemptReport, rows int, err error)

// run completes the call's request from o, and sends it as often as is safe and the program's
// retry policy wants. observe may be nil.
func (s *Session) run(o *options, c *call, observe observer, forPolicy func(int, Consistency) RetryableQuery) error {
	if s.Closed() || s.guarded == nil {
		return ErrSessionClosed
	}
	if o.rare().speculation != nil && o.rare().speculation.Attempts() > 0 && !s.loggedSpeculation.Swap(true) {
		s.cfg.logger().Println("cqlguard: a query's SpeculativeExecutionPolicy is not used: the session hedges a late call when that is safe")
	}
	ctx, r, reply := o.context(), &c.request, &c.reply
	r.Serial, r.Timestamp, r.ServerTimestamp, r.Traced = Consistency(o.serial), o.rare().timestamp, !o.clientTimestamp, o.rare().tracer != nil
	r.Timeout, r.AgreementWait = s.cfg.callTimeout(), s.cfg.MaxWaitSchemaAgreement

	var unknown error // the first that left the outcome unknown, which a later one must not hide
	hostsTried := 0
	for failures := 1; ; failures++ {
		err := s.send(o, c, observe)
		o.runs.end(reply)
		if err == nil && (unknown == nil || !reply.Conditional) {
			o.outcome.set(false)
			return nil
		}
		if reply.Unknown {
			unknown = cmp.Or(unknown, err)
		}
		o.outcome.set(unknown != nil)
		if o.rare().retryPolicy == nil || !mayRepeat(ctx, r, reply, err) {
			return cmp.Or(unknown, err)
		}
		q := forPolicy(failures, r.Consistency)
		decision := s.askPolicy(o.rare().retryPolicy, q, err)
		if decision == RetryNextHost {
			hostsTried++
		}
		// gocql offers each host once, and a policy with a high limit, or none, relies on that to end.
		if decision != Retry && (decision != RetryNextHost || hostsTried >= s.hostCount()) {
			return cmp.Or(unknown, ctx.Err(), err)
		}
		r.Consistency, r.Timestamp, r.OneAttempt = q.GetConsistency(), reply.Timestamp, true
		*reply = bridge.Reply{}
	}
}

// send makes one call of the session, and tells the program's observer and tracer of it.
func (s *Session) send(o *options, c *call, observe observer) (err error) {
	reply := &c.reply
	s.link.Fetch(o.context(), &c.request, reply)
	if reply.Err != nil || mayHaveMetItself(reply) {
		err = callError(o.context(), reply)
	}
	reportAttempts(o, reply, observe)
	for _, id := range reply.Result.TraceIDs {
		o.rare().tracer.Trace(id)
	}
	if reply.Disagreement != nil {
		s.cfg.logger().Println("cqlguard:", reply.Disagreement)
	}
	return err
}

// mayHaveMetItself is true of a conditional write that was sent twice on the caller's word, and
// whose answer may therefore be about its own first attempt.
func mayHaveMetItself(reply *bridge.Reply) bool { return reply.Conditional && reply.Unknown }

func reportAttempts(o *options, reply *bridge.Reply, observe observer) {
	report := func(a *bridge.Attempt, rows int, err error) {
		if counted := o.runs.add(1, a.Took, a.Host, observe != nil); observe != nil {
			observe(a, counted, rows, err)
		}
	}
	for i := range reply.Failed {
		// An attempt that lost to its hedge has not failed, and must not raise the program's count of errors.
		if a := &reply.Failed[i]; a.Failure != detect.Canceled || reply.Err != nil {
			report(a, 0, attemptError(o.context(), a))
		}
	}
	if reply.Err == nil {
		rows := 0
		if reply.Result.Rows != nil {
			rows = reply.Result.Rows.NumRows()
		}
		report(&reply.Served, rows, nil)
	}
}

// anyHost is for requests that are not calls, and that every node can answer.
func (s *Session) anyHost() (*cluster.Host, error) {
	if s.Closed() || s.guarded == nil {
		return nil, ErrSessionClosed
	}
	if host := s.link.Cluster.Snapshot().AnyUsable(); host != nil {
		return host, nil
	}
	return nil, ErrNoConnections
}
