package health

import (
	"math/rand/v2"
	"sync/atomic"
)

const (
	// reservoirSize is how many of one tick's calls are kept in detail.
	reservoirSize = 128
	// In a busy tick one call stands for this many, so that cores seldom write to one counter.
	busyWeight = 16
)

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
	weight := uint32(1)
	if r.offered.Load() >= reservoirSize*busyWeight {
		if weight = busyWeight; rand.Uint32N(busyWeight) != 0 {
			return nil
		}
	}
	i := r.offered.Add(weight)/weight - 1
	if i >= reservoirSize {
		i = rand.Uint32N(i + 1)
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
