// Package chaos runs workloads on a real cluster under random faults, and then
// checks that what the session told its callers was true.
//
// A seed fixes the faults, their times and each worker's random choices. It
// cannot fix how they interleave, so a replay may need a few tries.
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
	"github.com/cqlguard/cqlguard/session"
)

const (
	workers = 3 // for each workload
	// meanPause keeps the load light, since a node that restarts needs the cores.
	meanPause = 100 * time.Millisecond
	// shownErrors bounds how many violations of one kind are spelt out.
	shownErrors = 5
)

// A Workload is one kind of traffic, and what must hold after it.
type Workload interface {
	fmt.Stringer
	// Setup creates its tables, in an empty keyspace.
	Setup(ctx context.Context, s *session.Session) error
	// Call makes one operation and returns the session's error, or any other to
	// fail the run. Workers call it side by side.
	Call(ctx context.Context, s *session.Session, w Worker) error
	// Verify compares the healed cluster with what the calls were told.
	Verify(ctx context.Context, s *session.Session) error
}

// A Worker makes one call at a time.
type Worker struct {
	ID     int
	Random *rand.Rand
}

// Workloads returns a fresh one of each kind.
func Workloads() []Workload {
	return []Workload{new(reads), new(writes), new(counters), newLWTs(), new(limits)}
}

// Run keeps the workloads going on s until the plan has been carried out, and
// returns a tally for each. Its error is the harness's own. Without one, every
// fault has been undone.
func Run(ctx context.Context, s *session.Session, nodes []*cluster.Node, plan Plan, workloads []Workload) ([]*Tally, error) {
	calling, stop := context.WithCancel(ctx)
	var group sync.WaitGroup
	defer group.Wait()
	defer stop()

	tallies, d := make([]*Tally, len(workloads)), newDamage(len(nodes))
	for i, workload := range workloads {
		tallies[i] = new(Tally)
		for id := range workers {
			w := Worker{ID: id, Random: rand.New(rand.NewPCG(plan.seed, uint64(len(plan.schedules)+i*workers+id)))}
			group.Go(func() {
				for traffic.Sleep(calling, between(w.Random, 0, 2*meanPause)) == nil {
					hadQuorum := d.sparesQuorum()
					err := workload.Call(ctx, s, w)
					tallies[i].add(err, hadQuorum && d.sparesQuorum())
				}
			})
		}
	}
	return tallies, plan.carryOut(ctx, nodes, d)
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return (least + time.Duration(random.Int64N(int64(most-least)))).Truncate(time.Millisecond)
}

// violations counts what went wrong, and keeps the first few.
type violations struct {
	count int
	first []error
}

func (v *violations) add(err error) {
	if err == nil {
		return
	}
	if v.count++; v.count <= shownErrors {
		v.first = append(v.first, err)
	}
}

func (v *violations) err() error {
	if v.count == 0 {
		return nil
	}
	return fmt.Errorf("%d violations, starting with:\n%w", v.count, errors.Join(v.first...))
}
