package detect

import (
	"math"
	"sync/atomic"
	"time"
)

// Kind sorts calls by the path that they take through a node, and by what a failure costs.
type Kind uint8

// The kinds of call.
const (
	Read Kind = iota
	IdempotentWrite
	NonIdempotentWrite
	kinds
)

// lostAfter is for how many ticks attempts may be overdue before they are taken for lost.
const lostAfter = 80

// Tally is what became of the attempts of one kind on one host during a tick.
type Tally struct {
	Served, Failed int
	LogLatency     float64 // the sum over those served of log2 of the latency in nanoseconds

	// Overdue counts those sent since the last answer, up to stalledAt, if the first is late.
	Overdue int
	Lost    bool // they have been overdue for lostAfter, and are not counted again
}

// Tallies has one for each kind.
type Tallies [kinds]Tally

// Counters collect the tallies of one connection. They take no lock and read no clock.
// Take belongs to one goroutine at a time, and the rest is safe for concurrent use.
type Counters [kinds]struct {
	served       atomic.Uint64 // a count in the low countBits, and above it a sum of logarithms
	failed       atomic.Int32
	unanswered   atomic.Int32 // sent since the last answer; racing updates may miss one
	lateAt       atomic.Int64 // of the first of those
	overdueTicks int
}

const (
	countBits = 24
	// The exponent and the leading bits of a float32 are its logarithm, to within a tenth.
	logShift, logScale, logBias = 19, 16, 127
)

// Sent counts an attempt that is late from lateAt, on the clock that Take is given.
func (c *Counters) Sent(kind Kind, lateAt time.Duration) {
	n := c[kind].unanswered.Load()
	if n == 0 {
		c[kind].lateAt.Store(int64(lateAt))
	}
	if n < stalledAt {
		c[kind].unanswered.CompareAndSwap(n, n+1)
	}
}

// Answered tells of any answer, however late or bad.
func (c *Counters) Answered(kind Kind) {
	if c[kind].unanswered.Load() != 0 {
		c[kind].unanswered.Store(0)
	}
}

// Served counts an attempt that succeeded.
func (c *Counters) Served(kind Kind, latency time.Duration) {
	log := math.Float32bits(float32(max(latency, 1)))>>logShift - logBias*logScale
	c[kind].served.Add(uint64(log)<<countBits | 1)
}

// Failed counts an attempt that failed by the host's fault.
func (c *Counters) Failed(kind Kind) { c[kind].failed.Add(1) }

// Take ends a tick, and returns its tallies.
func (c *Counters) Take(now time.Duration) (tallies Tallies) {
	for kind := range c {
		counter, t := &c[kind], &tallies[kind]
		served := counter.served.Swap(0)
		t.Served, t.LogLatency = int(served%(1<<countBits)), float64(served>>countBits)/logScale
		t.Failed = int(counter.failed.Swap(0))
		if n := counter.unanswered.Load(); now > time.Duration(counter.lateAt.Load()) {
			t.Overdue = int(n)
		}
		counter.overdueTicks = (counter.overdueTicks + 1) * count(t.Overdue > 0)
		if t.Lost = counter.overdueTicks >= lostAfter; t.Lost {
			counter.unanswered.Store(0)
			counter.overdueTicks = 0
		}
	}
	return tallies
}
