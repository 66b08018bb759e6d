package admission

import (
	"cmp"
	"container/list"
	"slices"
	"time"
)

// A partition is hot while it has minHotCalls, and one in hotShare of all calls.
const minHotCalls, hotShare = 4, 16

// flowKey names the calls that take turns as one.
type flowKey struct {
	statement  string
	hot        bool
	background bool
	laterPage  bool // refusing one would waste the pages before it
}

// flow exists while it has a call, so there are no more flows than calls.
type flow struct {
	key     flowKey
	running int
	waiting list.List     // of *ticket, oldest first
	latency time.Duration // what the next call will take; zero until one has been answered

	newestFirstUntil time.Time
}

func (f *flow) calls() int { return f.running + f.waiting.Len() }

// ticket is a call that is known to the queue, from its arrival to its end.
type ticket struct {
	Call
	flow    *flow
	ahead   int           // the calls in flight once it had started
	place   *list.Element // nil unless it waits
	verdict chan error    // given nil when it may start; made only if it waits
}

// lastStart is when the call must start to be answered in time. However late the
// answers have been it is given a while, because the cluster may recover.
func (t *ticket) lastStart(usual time.Duration) time.Time {
	if t.flow.latency > 0 {
		usual = t.flow.latency
	}
	return t.Deadline.Add(-min(usual+usual/8, t.Deadline.Sub(t.Began)*3/4))
}

// queue shares places among flows. The next place goes to the flow that holds
// fewest, so a statement or a partition with many or slow calls delays only itself.
type queue struct {
	flows      map[flowKey]*flow
	backlogged []*flow       // those with a waiting call, the one that has waited longest first
	partitions map[int64]int // calls by token
	calls      int
	waiting    int
}

func newQueue() queue {
	return queue{flows: make(map[flowKey]*flow), partitions: make(map[int64]int)}
}

// enter returns the ticket of a call that is about to start, wait or be refused.
func (q *queue) enter(call Call) *ticket {
	key := flowKey{statement: call.Statement, background: call.Background, laterPage: call.LaterPage}
	q.calls++
	if call.HasToken {
		key.hot = q.partitions[call.Token] >= max(minHotCalls, q.calls/hotShare)
		q.partitions[call.Token]++
	}
	f := q.flows[key]
	if f == nil {
		f = &flow{key: key}
		q.flows[key] = f
	}
	return &ticket{Call: call, flow: f}
}

// leave forgets a call that neither runs nor waits.
func (q *queue) leave(t *ticket) {
	q.calls--
	if t.HasToken {
		if q.partitions[t.Token]--; q.partitions[t.Token] == 0 {
			delete(q.partitions, t.Token)
		}
	}
	if t.flow.calls() == 0 {
		delete(q.flows, t.flow.key)
	}
}

func (q *queue) push(t *ticket) {
	if t.flow.waiting.Len() == 0 {
		q.backlogged = append(q.backlogged, t.flow)
	}
	t.place, t.verdict = t.flow.waiting.PushBack(t), make(chan error, 1)
	q.waiting++
}

// remove ends a call's wait.
func (q *queue) remove(t *ticket) {
	t.flow.waiting.Remove(t.place)
	t.place = nil
	q.waiting--
	if t.flow.waiting.Len() == 0 {
		i := slices.Index(q.backlogged, t.flow)
		q.backlogged = slices.Delete(q.backlogged, i, i+1)
	}
}

// next returns the call that should start next, or nil if none waits.
//
// In a queue that is too long the oldest would start with no time to spare, and so would
// every call after it. The newest goes first then, and is served as if nothing waited.
func (q *queue) next(now time.Time) *ticket {
	var first *flow
	for _, f := range q.backlogged {
		if first == nil || precedes(f, first) {
			first = f
		}
	}
	switch {
	case first == nil:
		return nil
	case now.Before(first.newestFirstUntil):
		return first.waiting.Back().Value.(*ticket)
	default:
		return first.waiting.Front().Value.(*ticket)
	}
}

// noteShed is told that t is about to be shed. If the flow has more waiting calls than
// can be served in time, it takes the newest first for as long as those may wait.
func (f *flow) noteShed(now time.Time, t *ticket, usual time.Duration) {
	slack := t.lastStart(usual).Sub(t.Began)
	wait := cmp.Or(f.latency, usual).Seconds() * float64(f.waiting.Len()) / float64(f.running+1)
	if wait > slack.Seconds()*2/3 {
		f.newestFirstUntil = now.Add(slack)
	}
}

func precedes(a, b *flow) bool {
	if a.key.background != b.key.background {
		return b.key.background
	}
	return a.running < b.running
}

// toShed returns the flow that should give up a waiting call to make room, or nil.
func (q *queue) toShed() (last *flow) {
	for _, f := range q.backlogged {
		if last == nil || yieldsTo(f, last) {
			last = f
		}
	}
	return last
}

// yieldsTo reports whether a has a weaker claim than b to room for one more call.
func yieldsTo(a, b *flow) bool {
	if a.key.background != b.key.background {
		return a.key.background
	}
	return a.calls() > b.calls()
}
