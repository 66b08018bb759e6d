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

// The parts of a scene, in order.
const (
	settle      = 2 * time.Second // not measured: new clients connect and prepare
	lead        = 2 * time.Second
	faultLength = 8 * time.Second
	tail        = 3 * time.Second
)

// result is a scene that has been played.
type result struct {
	scene
	during traffic.Window // the fault
	lanes  []*lane
}

// whole is the time that is measured.
func (r result) whole() traffic.Window {
	return traffic.Window{From: r.during.From.Add(-lead), To: r.during.To.Add(tail)}
}

// lane is what one contender did in one scene.
type lane struct {
	contender
	calls            traffic.Calls
	requests, remote atomic.Int64  // seen by the proxies during the fault: in all, and outside the local DC
	leftAfter        time.Duration // from the start of the fault to a failover, which may precede it
	left             bool
	audit            client.Audit
}

// play runs one scene for all contenders at once, and leaves the cluster well
// unless the scene is final.
func play(ctx context.Context, c *cluster.Cluster, s scene) (result, error) {
	r, st := result{scene: s}, stage{Cluster: c}
	var ledgers []*client.Ledger
	for _, contender := range contenders() {
		opened, err := contender.open(ctx, c.Hosts(localDC))
		if err != nil {
			return r, fmt.Errorf("connect %s: %w", contender.name, err)
		}
		defer opened.Close()
		st.clients = append(st.clients, opened)
		ledgers = append(ledgers, opened.Ledger(s.name))
		r.lanes = append(r.lanes, &lane{contender: contender})
	}
	if err := r.perform(ctx, st, ledgers); err != nil || s.final {
		return r, err
	}
	if err := c.Restore(ctx); err != nil || !s.increments {
		return r, err
	}
	counters, err := client.ReadCounters(ctx, c)
	if err != nil {
		return r, err
	}
	for i, l := range r.lanes {
		l.audit = ledgers[i].Audit(counters)
	}
	return r, nil
}

// perform keeps the clients under load from before the fault until after it.
func (r *result) perform(ctx context.Context, st stage, ledgers []*client.Ledger) error {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	from := time.Now().Add(settle + lead)
	r.during = traffic.Window{From: from, To: from.Add(faultLength)}
	r.countRequests(st)
	for i, l := range r.lanes {
		call := st.clients[i].Visit
		if r.increments {
			call = ledgers[i].Increment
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
			watchers.Go(func() { l.timeFailover(ctx, st.clients[i].ActiveDC, from) })
		}
		// Spread the clients over one interval, so that none always queues behind the rest.
		time.Sleep(time.Second / rate / time.Duration(len(r.lanes)))
	}

	if err := traffic.SleepUntil(ctx, from); err != nil {
		return err
	}
	if r.fault != nil {
		if err := r.fault(ctx, st); err != nil {
			return err
		}
	}
	if err := traffic.SleepUntil(ctx, r.during.To); err != nil {
		return err
	}
	if !r.final {
		if err := st.heal(); err != nil {
			return err
		}
	}
	// The last calls get time to fail, and a margin to be recorded.
	return traffic.SleepUntil(ctx, r.whole().To.Add(deadline+deadline/4))
}

func (r *result) countRequests(st stage) {
	during, lanes := r.during, r.lanes
	for _, n := range st.Nodes() {
		n.Proxy().Watch(func(request proxy.Request) {
			if now := time.Now(); now.Before(during.From) || !now.Before(during.To) {
				return
			}
			for i, c := range st.clients {
				if !c.Sent(request) {
					continue
				}
				lanes[i].requests.Add(1)
				if n.DC() != localDC {
					lanes[i].remote.Add(1)
				}
			}
		})
	}
}

func (l *lane) timeFailover(ctx context.Context, activeDC func() string, from time.Time) {
	for traffic.SleepUntil(ctx, time.Now().Add(10*time.Millisecond)) == nil {
		if activeDC() == remoteDC {
			l.left, l.leftAfter = true, time.Since(from)
			return
		}
	}
}
