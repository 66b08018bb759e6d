//go:build unix

package simulator

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

var (
	firstSeed = flag.Uint64("seeds.from", 1, "the first seed to simulate")
	seedCount = flag.Uint64("seeds.count", 0, "how many seeds to simulate")
	runSample = flag.Bool("seeds.sample", false, "simulate the quick sample that CI runs")
	replay    = flag.Bool("seeds.replay", false, "print the logs, errors and timeline of each seed")
	inProcess = flag.Bool("seeds.inprocess", false, "start no workers, so that a profile or a debugger sees the runs")
	isWorker  = flag.Bool("seeds.worker", false, "simulate the seeds on standard input; for the simulator's own use")
)

// sampleSeeds are the first hundred and the pinned ones. A seed does not fix the scheduler,
// so see [mayBeChance].
func sampleSeeds() []uint64 {
	seeds := slices.Clone(pinnedSeeds)
	for seed := range uint64(100) {
		seeds = append(seeds, seed+1)
	}
	return seeds
}

// TestSeeds is `make simulate`. Seeds run in worker processes, one to a core, because
// nothing but the end of its process stops a busy loop.
func TestSeeds(t *testing.T) {
	if *isWorker {
		serveSeeds(t)
		return
	}
	var chosen []uint64
	if *runSample {
		chosen = sampleSeeds()
	}
	for i := range *seedCount {
		chosen = append(chosen, *firstSeed+i)
	}
	if len(chosen) == 0 {
		t.Skip("give -seeds.count, or run `make simulate`")
	}
	began, total := time.Now(), summary{byKind: map[string][]uint64{}}
	for round := 1; len(chosen) > 0; round++ {
		var again []uint64
		for v := range simulateAll(t, chosen) {
			if *runSample && round == 1 && mayBeChance(v) {
				again = append(again, v.Seed)
			} else {
				total.add(v)
			}
			if len(v.Violations) > 0 || *replay {
				fmt.Printf("%s%v\n", v.Replay, v)
			}
		}
		chosen = again
	}
	fmt.Print(total.describe(time.Since(began)))
	if total.failed > 0 {
		t.Errorf("%d seeds violate a rule: replay one with `make simulate SEED=n`", total.failed)
	}
}

// mayBeChance reports whether the sample gives a seed a second run. Under overload, the order
// of a few answers can decide when the limit is set. A wrong report of a write is never chance.
func mayBeChance(v verdict) bool {
	certain := func(x violation) bool { return x.Kind != noHarm && x.Kind != noFalseAlarm && x.Kind != recovery }
	return len(v.Violations) > 0 && !slices.ContainsFunc(v.Violations, certain) && hasOverload(newWorld(v.Seed))
}

// simulateAll closes its channel after the last verdict.
func simulateAll(t *testing.T, chosen []uint64) <-chan verdict {
	seeds, verdicts := make(chan uint64), make(chan verdict)
	var workers sync.WaitGroup
	if *inProcess {
		workers.Go(func() {
			for seed := range seeds {
				verdicts <- simulateSeed(t, seed)
			}
		})
	} else {
		for range runtime.GOMAXPROCS(0) {
			workers.Go(func() { superviseWorker(seeds, verdicts) })
		}
	}
	go func() {
		for _, seed := range chosen {
			seeds <- seed
		}
		close(seeds)
		workers.Wait()
		close(verdicts)
	}()
	return verdicts
}

// ballast is never touched, so it takes no memory. It lets most worlds end before the first
// collection, which would shrink thousands of stacks only for them to grow again.
var ballast = sync.OnceValue(func() []byte { return make([]byte, 64*mib) })

func simulateSeed(t *testing.T, seed uint64) verdict {
	defer debug.SetGCPercent(debug.SetGCPercent(200))
	ballast()
	return simulate(t, newWorld(seed), startGuarded, newWatchdog(), *replay)
}

func serveSeeds(t *testing.T) {
	out := json.NewEncoder(os.Stdout)
	for {
		var seed uint64
		if _, err := fmt.Scan(&seed); err != nil {
			return
		}
		if v := simulateSeed(t, seed); out.Encode(v) != nil || v.Stuck {
			os.Exit(1)
		}
	}
}

// superviseWorker starts a new worker whenever a seed has ended the last one.
func superviseWorker(seeds <-chan uint64, verdicts chan<- verdict) {
	for seed := range seeds {
		if last := runWorker(seed, seeds, verdicts); last != nil {
			verdicts <- *last
		}
	}
}

// runWorker returns the verdict on the seed that crashed the worker, if one did.
func runWorker(seed uint64, seeds <-chan uint64, verdicts chan<- verdict) *verdict {
	var stderr bytes.Buffer
	crashed := func(err error) *verdict {
		return &verdict{Seed: seed, Violations: []violation{{crash, fmt.Sprintf("%v\n%.4000s", err, &stderr)}}}
	}
	worker := exec.Command(os.Args[0], "-test.run=^TestSeeds$", "-seeds.worker", fmt.Sprint("-seeds.replay=", *replay))
	worker.Env, worker.Stderr = append(os.Environ(), "GOMAXPROCS=1"), &stderr
	in, inErr := worker.StdinPipe()
	out, outErr := worker.StdoutPipe()
	if err := errors.Join(inErr, outErr, worker.Start()); err != nil {
		return crashed(err)
	}
	var err error
	results := json.NewDecoder(out)
	for more := true; more; seed, more = <-seeds {
		var v verdict
		fmt.Fprintln(in, seed)
		if err = results.Decode(&v); err != nil {
			break
		}
		if verdicts <- v; v.Stuck {
			break
		}
	}
	in.Close()
	if exit := worker.Wait(); err != nil || stderr.Len() > 0 {
		return crashed(errors.Join(err, exit)) // the race detector reports on stderr, and goes on
	}
	return nil
}

type summary struct {
	seeds, failed, controlSuffers int
	cpu                           time.Duration
	byKind                        map[string][]uint64
}

func (s *summary) add(v verdict) {
	s.seeds++
	s.cpu += v.CPU
	if len(v.Violations) > 0 {
		s.failed++
	}
	if v.ControlSuffers {
		s.controlSuffers++
	}
	for _, found := range v.Violations {
		s.byKind[found.Kind] = append(s.byKind[found.Kind], v.Seed)
	}
}

func (s *summary) describe(took time.Duration) string {
	const listed = 40
	var b strings.Builder
	fmt.Fprintf(&b, "%d seeds in %v, at %v of CPU time each. The control suffers in %.0f%% of the worlds. %d seeds violate a rule.\n",
		s.seeds, took.Round(time.Second), (s.cpu / time.Duration(s.seeds)).Round(ms), 100*float64(s.controlSuffers)/float64(s.seeds), s.failed)
	for _, kind := range slices.Sorted(maps.Keys(s.byKind)) {
		seeds := slices.Sorted(slices.Values(s.byKind[kind]))
		fmt.Fprintf(&b, "  %s: %d, the first of them %v\n", kind, len(seeds), seeds[:min(len(seeds), listed)])
	}
	return b.String()
}
