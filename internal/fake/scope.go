package fake

import (
	"slices"
	"strings"
	"time"

	"github.com/gocql/gocql"
)

// Scope confines a fault to the scripted requests and probes that match every
// field that is set. A batch is in scope if one of its statements is.
type Scope struct {
	Statement string      // its CQL
	Table     string      // in any keyspace
	Tokens    *TokenRange // see [Partition]
	DC, Rack  string      // of the coordinator
}

// TokenRange is the tokens from First to Last, both included.
type TokenRange struct{ First, Last int64 }

// Partition returns the range that holds one serialized partition key.
func Partition(key []byte) *TokenRange { return &TokenRange{Token(key), Token(key)} }

func (s *Scope) holds(r *Request) bool {
	matches := func(want, got string) bool { return want == "" || want == got }
	if !matches(s.Statement, r.CQL) || !matches(s.Table, r.statement.Table) || !matches(s.DC, r.Node.dc) || !matches(s.Rack, r.Node.rack) {
		return false
	}
	if s.Tokens == nil {
		return true
	}
	token, ok := r.token()
	return ok && s.Tokens.First <= token && token <= s.Tokens.Last
}

// Effect is what a fault does to the requests in its [Scope].
type Effect int

// The effects. A write is applied under each but the last.
const (
	Slow     Effect = iota // the usual reply, late
	TimesOut               // a read or write timeout; a delay of 0 means that of [Quorums]
	Fails                  // a read or write failure
	Sheds                  // Overloaded
)

type scopedFault struct {
	scope  Scope
	effect Effect
	delay  time.Duration
}

// Inject makes every node answer the requests in scope with the effect, after
// delay. The delay takes no thread, so other requests do not wait for it.
func (c *Cluster) Inject(scope Scope, effect Effect, delay time.Duration) (undo func()) {
	scope.Statement = fold(scope.Statement)
	own := &scopedFault{scope, effect, delay}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.scoped = append(slices.Clone(c.scoped), own)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.scoped = slices.DeleteFunc(slices.Clone(c.scoped), func(f *scopedFault) bool { return f == own })
	}
}

// Rack returns the members of one rack of a DC, for a fault of each of them.
func (c *Cluster) Rack(dc, rack string) []*Node {
	return slices.DeleteFunc(c.Nodes(dc), func(n *Node) bool { return n.rack != rack })
}

// outcome is what replicas and scoped faults do to a request. The zero value is nothing.
type outcome struct {
	delay   time.Duration
	failure *Reply // sent in place of the handler's reply
	refused bool   // no handler runs
}

// and returns the outcome of a request that meets both. A refusal comes before any work.
func (o outcome) and(other outcome) outcome {
	switch {
	case o.refused:
		return o
	case other.refused:
		return other
	case o.failure == nil:
		o.failure = other.failure
	}
	o.delay = max(o.delay, other.delay)
	return o
}

func (n *Node) outcomeOf(requests []*Request) (o outcome) {
	if requests[0].Kind == System {
		return o
	}
	c := n.cluster
	c.mu.RLock()
	scoped := c.scoped
	c.mu.RUnlock()
	for _, r := range requests {
		o = o.and(n.askReplicas(r))
		for _, f := range scoped {
			if f.scope.holds(r) {
				o = o.and(f.outcome(r))
			}
		}
	}
	return o
}

func (f *scopedFault) outcome(r *Request) outcome {
	const received, need = 1, 2
	o := outcome{delay: f.delay}
	switch {
	case f.effect == TimesOut:
		if o.failure = ref(r.timedOut(received, need)); f.delay == 0 {
			o.delay = r.Node.cluster.cfg.Quorums.timeout(r)
		}
	case f.effect == Fails && r.isRead():
		o.failure = ref(ReadFailure(received, need, "Operation failed - received 1 responses and 1 failures: UNKNOWN"))
	case f.effect == Fails:
		o.failure = ref(WriteFailure(received, need, r.writeType()))
	case f.effect == Sheds:
		o.failure, o.refused = ref(Overloaded()), true
	}
	return o
}

func (r *Request) isRead() bool {
	const verb = "SELECT"
	return len(r.CQL) >= len(verb) && strings.EqualFold(r.CQL[:len(verb)], verb)
}

func (r *Request) timedOut(received, need int) Reply {
	if r.isRead() {
		return ReadTimeout(received, need, received > 0)
	}
	return WriteTimeout(received, need, r.writeType())
}

func (r *Request) writeType() string {
	switch {
	case slices.ContainsFunc(r.statement.Params, func(c Column) bool { return c.Type.Type() == gocql.TypeCounter }):
		return "COUNTER"
	case r.Batch == LoggedBatch:
		return "BATCH"
	case r.Batch == UnloggedBatch:
		return "UNLOGGED_BATCH"
	}
	return "SIMPLE"
}
