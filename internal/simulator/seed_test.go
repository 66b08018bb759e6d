//go:build unix

package simulator

import (
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// verdict is what came of a seed. It passes from a worker to its parent as JSON.
type verdict struct {
	Seed           uint64
	Violations     []violation
	Figures        string
	Replay         string
	ControlSuffers bool
	Stuck          bool // a run never ended, so the process is of no more use
	CPU            time.Duration
}

func (v verdict) String() string {
	text := fmt.Sprintf("%v\n%s", newWorld(v.Seed), v.Figures)
	for _, found := range v.Violations {
		text = fmt.Sprintf("%s\nVIOLATES %s: %s", strings.TrimSpace(text), found.Kind, found.Detail)
	}
	return fmt.Sprintf("seed %d\n  %s\n", v.Seed, strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  "))
}

// simulate runs a world with the control and with subject, under a watchdog.
func simulate(t *testing.T, w *world, subject starter, dog *watchdog, verbose bool) verdict {
	// The race detector can crash when two threads fire a bubble's timers at once.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var (
		v          = verdict{Seed: w.seed}
		began      = cpuTime()
		done       = make(chan struct{})
		controlRan atomic.Bool
		both       *comparison
		err        error
	)
	go func() {
		defer close(done)
		var control, guarded *record
		if control, err = runInBubble(t, w, startControl, dog, verbose); err != nil {
			return
		}
		controlRan.Store(true)
		if guarded, err = runInBubble(t, w, subject, dog, verbose); err == nil {
			both = compare(w, control, guarded)
		}
	}()
	switch stuck := dog.watch(done); {
	case stuck != nil:
		v.Violations, v.Stuck = []violation{*stuck}, true
	case err != nil:
		v.Violations = []violation{{crash, err.Error()}}
	default:
		v.Violations, v.Figures, v.ControlSuffers = both.violations(), both.figures(), both.controlSuffers()
		if verbose {
			v.Replay = both.replay()
		}
	}
	if !controlRan.Load() {
		v.Violations[0].Detail = "in the control's run: " + v.Violations[0].Detail
	}
	v.CPU = cpuTime() - began
	return v
}

func runInBubble(t *testing.T, w *world, start starter, dog *watchdog, verbose bool) (r *record, err error) {
	// synctest panics if goroutines outlast the run, as some of gocql's do. That spoils no finished run.
	defer func() {
		if problem := recover(); problem != nil && r == nil {
			err = fmt.Errorf("%v", problem)
		}
	}()
	synctest.Test(t, func(*testing.T) {
		done := make(chan struct{})
		defer close(done)
		go dog.followClock(done)
		r, err = runWorld(w, start, verbose)
	})
	return r, err
}
