package proxy

import "sync/atomic"

// Stats counts a proxy's traffic since Start.
type Stats struct {
	Accepted int // connections accepted
	Open     int // connections open on the client's side now

	// Requests that clients sent in plain CQL, whether or not a fault then
	// kept them from the node.
	Queries, Prepares, Executes, Batches int

	DroppedReplies int // replies that the node sent and DropReplies lost
}

// Requests returns the sum of the four request counters.
func (s Stats) Requests() int { return s.Queries + s.Prepares + s.Executes + s.Batches }

type counters struct {
	accepted, open, dropped atomic.Int64
	requests                [Batch + 1]atomic.Int64
}

// Watch shows see each request that Stats counts, concurrently, in place of any
// earlier watcher. It is no fault, so it outlasts Heal. Nil stops it.
func (p *Proxy) Watch(see func(Request)) { p.watcher.Store(&see) }

func (p *Proxy) count(r Request) {
	if see := p.watcher.Load(); see != nil && *see != nil {
		(*see)(r)
	}
	p.counters.requests[r.Opcode].Add(1)
}

// Stats returns the current counts.
func (p *Proxy) Stats() Stats {
	c := &p.counters
	return Stats{
		Accepted:       int(c.accepted.Load()),
		Open:           int(c.open.Load()),
		Queries:        int(c.requests[Query].Load()),
		Prepares:       int(c.requests[Prepare].Load()),
		Executes:       int(c.requests[Execute].Load()),
		Batches:        int(c.requests[Batch].Load()),
		DroppedReplies: int(c.dropped.Load()),
	}
}
