package execution

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestAQueueForTheCoresIsSaturation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if new(liveEnv).Saturated() {
			t.Error("saturated although no time passes")
		}
	})

	var stop atomic.Bool
	var spinners sync.WaitGroup
	defer spinners.Wait()
	defer stop.Store(true)
	for range 8 * runtime.GOMAXPROCS(0) {
		spinners.Go(func() {
			for !stop.Load() {
				continue
			}
		})
	}
	// Until the first preemption, this goroutine may have a core to itself.
	for range 10_000_000 {
		if new(liveEnv).Saturated() {
			return
		}
	}
	t.Error("not saturated with eight busy goroutines for each core")
}
