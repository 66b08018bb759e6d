package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/client"
	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

// The parts of a scenario, in order.
const (
	warmUp      = 2 * time.Second // not measured: new clients connect and prepare
	lead        = 2 * time.Second
	faultLength = 8 * time.Second
	tail        = 3 * time.Second
)

// result is a scenario that has been run.
type result struct {
	scenario
	during   traffic.Window // the fault
	runs     []*clientRun
	capacity float64 // of the local DC in reads a second, if the scenario is a surge
}

// whole is the time that is measured.
func (r result) whole() traffic.Window {
	after := tail
	if r.surge {
		after = surgeTail
	}
	return traffic.Window{From: r.during.From.Add(-lead), To: r.during.To.Add(after)}
}

// clientRun is what one candidate did in one scenario.
type clientRun struct {
	candidate
	calls            traffic.Calls
	requests, remote atomic.Int64  // seen by the proxies during the fault: in all, and outside the local DC
	leftAfter        time.Duration // from the start of the fault to a failover, which may precede it
	left             bool
	audit            client.Audit
	gauges           []gauge       // of a surge, one a second
	readsRun         int64         // by the nodes in a surge, whether or not a caller still waited
	startLag         time.Duration // the longest that a call of a surge started after it was due
}

// runScenario runs one scenario for all candidates at once, and leaves the cluster healthy
// unless the scenario is final.
func runScenario(ctx context.Context, c *cluster.Cluster, s scenario) (result, error) {
	r, bed := result{scenario: s}, testbed{Cluster: c}
	var logs []*client.IncrementLog
	for _, candidate := range candidates(usualHedge) {
		opened, err := candidate.open(ctx, c.Hosts(localDC))
		if err != nil {
			return r, fmt.Errorf("connect %s: %w", candidate.name, err)
		}
		defer opened.Close()
		bed.clients = append(bed.clients, opened)
		logs = append(logs, opened.IncrementLog(s.name))
		r.runs = append(r.runs, &clientRun{candidate: candidate})
	}
	if err := r.runUnderLoad(ctx, bed, logs); err != nil || s.final {
		return r, err
	}
	if err := c.Restore(ctx); err != nil || !s.increments {
		return r, err
	}
	counters, err := client.ReadCounters(ctx, c)
	if err != nil {
		return r, err
	}
	for i, l := range r.runs {
		l.audit = logs[i].Audit(counters)
	}
	return r, nil
}

// runUnderLoad keeps the clients under load from before the fault until after it.
func (r *result) runUnderLoad(ctx context.Context, bed testbed, logs []*client.IncrementLog) error {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	from := time.Now().Add(warmUp + lead)
	r.during = traffic.Window{From: from, To: from.Add(faultLength)}
	r.countRequests(bed)
	for i, l := range r.runs {
		call := bed.clients[i].Visit
		if r.increments {
			call = logs[i].Increment
		}
		generator, err := traffic.Start(ctx, traffic.Load{Rate: rate, Deadline: deadline}, call)
		if err != nil {
			return err
		}
		defer func() {
			generator.Stop()
			l.calls = generator.Calls()
		}()
		if l.failsOver {
			watchers.Go(func() { l.timeFailover(ctx, bed.clients[i].ActiveDC, from) })
		}
		// Spread the clients over one interval, so that none always queues behind the rest.
		time.Sleep(time.Second / rate / time.Duration(len(r.runs)))
	}

	if err := traffic.SleepUntil(ctx, from); err != nil {
		return err
	}
	if r.fault != nil {
		if err := r.fault(ctx, bed); err != nil {
			return err
		}
	}
	if err := traffic.SleepUntil(ctx, r.during.To); err != nil {
		return err
	}
	if !r.final {
		if err := bed.heal(); err != nil {
			return err
		}
	}
	// The last calls get time to fail, and a margin to be recorded.
	return traffic.SleepUntil(ctx, r.whole().To.Add(deadline+deadline/4))
}

func (r *result) countRequests(bed testbed) {
	during, runs := r.during, r.runs
	for _, n := range bed.Nodes() {
		n.Proxy().Watch(func(request proxy.Request) {
			if now := time.Now(); now.Before(during.From) || !now.Before(during.To) {
				return
			}
			for i, c := range bed.clients {
				if !c.Sent(request) {
					continue
				}
				runs[i].requests.Add(1)
				if n.DC() != localDC {
					runs[i].remote.Add(1)
				}
			}
		})
	}
}

func (l *clientRun) timeFailover(ctx context.Context, activeDC func() string, from time.Time) {
	for traffic.Sleep(ctx, 10*time.Millisecond) == nil {
		if activeDC() == remoteDC {
			l.left, l.leftAfter = true, time.Since(from)
			return
		}
	}
}
