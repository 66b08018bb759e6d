package cluster

import (
	"fmt"
	"sync"
	"time"
)

// step announces slow work, and keeps showing signs of life until the function
// it returns is called.
func (c *Cluster) step(format string, args ...any) (done func()) {
	c.report(format, args...)
	began, stop := time.Now(), make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(5 * time.Second):
				c.report("  ... %.0f s", time.Since(began).Seconds())
			}
		}
	})
	return func() {
		close(stop)
		reporter.Wait()
	}
}

func (c *Cluster) report(format string, args ...any) {
	c.progressMu.Lock()
	defer c.progressMu.Unlock()
	fmt.Fprintf(c.options.Progress, "cluster: "+format+"\n", args...)
}
