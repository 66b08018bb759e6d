//go:build unix

package simulator

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// watchdog runs outside the bubble. The clock inside advances only when every goroutine
// waits, so a goroutine that spins, or that waits for a mutex, stops it for good.
type watchdog struct {
	cpuLimit time.Duration // for one step of the clock; CPU time, so that a loaded machine does not reach it
	steps    atomic.Int64
}

const (
	clockStep = 100 * ms
	// longestRun is far more than a world takes, with its warm-up and its shutdown.
	longestRun = 10 * time.Minute

	pollInterval = 100 * ms
	idlePolls    = 100
)

func newWatchdog() *watchdog {
	info, ok := debug.ReadBuildInfo()
	if ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return &watchdog{cpuLimit: time.Minute}
	}
	return &watchdog{cpuLimit: 4 * time.Second}
}

// followClock runs inside the bubble.
func (w *watchdog) followClock(done <-chan struct{}) {
	for range longestRun / clockStep {
		w.steps.Add(1)
		select {
		case <-done:
			return
		case <-time.After(clockStep):
		}
	}
}

// watch returns nil when done is closed, and a violation if the clock stops first.
func (w *watchdog) watch(done <-chan struct{}) *violation {
	steps, cpuAtStep, polls := w.steps.Load(), cpuTime(), 0
	for {
		select {
		case <-done:
			return nil
		case <-time.After(pollInterval):
		}
		if now := w.steps.Load(); now != steps {
			steps, cpuAtStep, polls = now, cpuTime(), 0
		}
		polls++
		switch used := cpuTime() - cpuAtStep; {
		case used > w.cpuLimit:
			return &violation{busyLoop, fmt.Sprintf("the clock stood still for %v of CPU time\n%s", w.cpuLimit, stacks("[runn"))}
		case polls > idlePolls && used < time.Duration(polls)*pollInterval/200:
			return &violation{deadlock, "the clock stands still, and nothing runs\n" + stacks("Mutex.")}
		}
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// stacks returns the first few goroutines of a bubble that are in some state.
func stacks(state string) string {
	const goroutines, lines = 3, 21
	all := make([]byte, 64*mib)
	var found []string
	for stack := range strings.SplitSeq(string(all[:runtime.Stack(all, true)]), "\n\n") {
		frames := strings.Split(stack, "\n")
		if strings.Contains(frames[0], state) && strings.Contains(frames[0], "synctest") && len(found) < goroutines {
			found = append(found, strings.Join(frames[:min(len(frames), lines)], "\n"))
		}
	}
	return strings.Join(found, "\n")
}
