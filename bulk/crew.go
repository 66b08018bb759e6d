package bulk

import (
	"sync"
	"sync/atomic"
)

// crew owns the goroutines of one job. They run the caller's marshalling code, whose panic
// must reach the caller, as it does from any other call.
type crew struct {
	stop     func() // tells the others to end, after a panic
	running  sync.WaitGroup
	panicked atomic.Pointer[func()]
}

func (c *crew) start(work func()) {
	c.running.Go(func() {
		defer func() {
			if value := recover(); value != nil {
				again := func() { panic(value) }
				c.panicked.CompareAndSwap(nil, &again)
				c.stop()
			}
		}()
		work()
	})
}

func (c *crew) wait() {
	c.running.Wait()
	if again := c.panicked.Swap(nil); again != nil {
		(*again)()
	}
}
