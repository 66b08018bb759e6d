package health

import (
	"math/rand/v2"
	"sync/atomic"
)

// reservoirSize is how many of one tick's calls are kept in detail.
const reservoirSize = 128

// reservoir keeps a uniform random sample of the calls between two ticks. The first
// calls to end would be no fair sample, because errors often come sooner than rows.
// Nobody waits for it: a call that finds its place busy is left out.
type reservoir struct {
	offered atomic.Uint32
	places  [reservoirSize]place
}

// place holds one outcome. Whoever sets busy owns the other fields.
type place struct {
	busy    atomic.Bool
	full    bool
	outcome outcome
}

// claim returns a place that the caller must fill, or nil if the call is not to be kept.
func (r *reservoir) claim() *place {
	i := r.offered.Add(1) - 1
	if i >= reservoirSize {
		i = rand.Uint32N(i)
	}
	if i >= reservoirSize || !r.places[i].busy.CompareAndSwap(false, true) {
		return nil
	}
	return &r.places[i]
}

func (p *place) fill(o outcome) {
	p.outcome, p.full = o, true
	p.busy.Store(false)
}

// drain returns the sample, and begins the next.
func (r *reservoir) drain() (outcomes []outcome) {
	r.offered.Store(0)
	for i := range r.places {
		if p := &r.places[i]; p.busy.CompareAndSwap(false, true) {
			if p.full {
				outcomes, p.full = append(outcomes, p.outcome), false
			}
			p.busy.Store(false)
		}
	}
	return outcomes
}
