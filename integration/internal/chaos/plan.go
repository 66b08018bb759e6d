package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

// A Plan holds two schedules of faults, one for processes and one for the
// network. Faults overlap across schedules, and never within one.
type Plan struct {
	// Logf, if set, hears of each fault as it begins.
	Logf func(format string, args ...any)

	seed      uint64
	schedules [2][]injection
}

// An injection is a fault at a time and a place.
type injection struct {
	fault
	at, lasts time.Duration
	victims   []int // indexes of nodes
}

// NewPlan draws the faults that begin within length. A longer plan with the same
// seed starts the same way, and one of 30 s holds every kind of fault.
func NewPlan(seed uint64, length time.Duration, nodes int) Plan {
	p := Plan{seed: seed}
	for i, faults := range [][]fault{processFaults(), networkFaults()} {
		p.schedules[i] = deal(rand.New(rand.NewPCG(seed, uint64(i))), faults, length, nodes)
	}
	return p
}

// deal uses each of the faults once, in random order, before it repeats any.
func deal(random *rand.Rand, faults []fault, length time.Duration, nodes int) (schedule []injection) {
	var at time.Duration
	for {
		for _, i := range random.Perm(len(faults)) {
			if at += between(random, 500*time.Millisecond, 2*time.Second); at >= length {
				return schedule
			}
			f := faults[i]
			spread := min(nodes, f.spreads[random.IntN(len(f.spreads))])
			s := injection{fault: f, at: at, lasts: between(random, time.Second, 4*time.Second), victims: random.Perm(nodes)[:spread]}
			schedule = append(schedule, s)
			at += s.lasts + f.recovery
		}
	}
}

// overtime is for how long past its length a plan may catch up.
const overtime = time.Minute

// carryOut skips nothing until its overtime is up: a slow restart makes the rest of
// its schedule late.
func (p Plan) carryOut(ctx context.Context, nodes []*cluster.Node, d *damage) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	began := time.Now()
	var group sync.WaitGroup
	for _, schedule := range p.schedules {
		group.Go(func() {
			for _, s := range schedule {
				if traffic.Sleep(ctx, s.at-time.Since(began)) != nil || time.Since(began) > schedule[len(schedule)-1].at+overtime {
					return
				}
				var victims []*cluster.Node
				for _, i := range s.victims {
					victims = append(victims, nodes[i])
				}
				if p.Logf != nil {
					p.Logf("%6.1f s: %s on %v for %v", time.Since(began).Seconds(), s.name, victims, s.lasts)
				}
				undo := d.begin(s.victims)
				if err := s.inject(ctx, victims); err != nil {
					abort(fmt.Errorf("%s on %v: %w", s.name, victims, err))
				}
				undo()
			}
		})
	}
	group.Wait()
	return context.Cause(ctx)
}

func (s injection) inject(ctx context.Context, victims []*cluster.Node) (err error) {
	for _, n := range victims {
		err = errors.Join(err, s.begin(n))
	}
	err = errors.Join(err, traffic.Sleep(ctx, s.lasts))
	for _, n := range victims {
		err = errors.Join(err, s.end(ctx, n))
	}
	return err
}
