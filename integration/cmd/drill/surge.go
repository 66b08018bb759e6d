package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/client"
	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

const (
	// The load before, during and after a surge, as a multiple of the local DC's capacity.
	// It starts low, because a new client's retries can overload half-busy nodes unaided.
	leadFactor, surgeFactor, tailFactor = 0.2, 3.0, 0.5

	surgeLength = 15 * time.Second
	// surgeTail outlasts the 12 s for which a node keeps a request in its queue.
	surgeTail = 20 * time.Second

	nodeThreads = 2
	readDelay   = 20 * time.Millisecond
	// surgeHedge keeps tuned gocql from hedging every read of these slower nodes.
	surgeHedge = 150 * time.Millisecond
)

// smallNodes run out of request threads long before the machine runs out of CPU. Nodes
// that were short of CPU would starve the clients too, which share their cores.
func smallNodes() cluster.Options {
	return cluster.Options{ReadDelay: readDelay, YAML: map[string]string{"native_transport_max_threads": fmt.Sprint(nodeThreads)}}
}

// runSurge offers each candidate more reads than the local DC can serve. They take
// turns, because the queue that one of them built would hold up the others.
func runSurge(ctx context.Context, out io.Writer, c *cluster.Cluster, s scenario) (result, error) {
	r, all := result{scenario: s}, candidates(surgeHedge)
	nodes, err := watchNodes(ctx, c)
	if err != nil {
		return r, err
	}
	defer nodes.close()
	if r.capacity, err = measureCapacity(ctx, c, all[0].name); err != nil {
		return r, fmt.Errorf("measure the capacity: %w", err)
	}
	fmt.Fprintf(out, "drill: %s: the local DC serves %.0f reads a second\n", s.name, r.capacity)

	// Every turn is moved to this window, so that the turns can be shown side by side.
	from := time.Now()
	r.during = traffic.Window{From: from, To: from.Add(surgeLength)}
	for _, candidate := range all {
		l := &clientRun{candidate: candidate}
		if err := r.takeTurn(ctx, c, nodes, l); err != nil {
			return r, fmt.Errorf("%s: %w", l.name, err)
		}
		r.runs = append(r.runs, l)
		r.printSeconds(out, l)
	}
	return r, nil
}

// measureCapacity returns the reads a second that the local DC serves in a closed loop,
// with enough callers that no thread is ever idle. It reads the rows of the named client.
func measureCapacity(ctx context.Context, c *cluster.Cluster, name string) (float64, error) {
	const callersPerNode, settle, length = 4 * nodeThreads, 10 * time.Second, 10 * time.Second
	var (
		served  atomic.Int64
		callers sync.WaitGroup
	)
	ctx, stop := context.WithCancelCause(ctx)
	defer callers.Wait()
	defer stop(nil)
	for _, host := range c.Hosts(localDC) {
		reader, err := client.PinnedGocql(name, host)
		if err != nil {
			return 0, err
		}
		defer reader.Close()
		for caller := range callersPerNode {
			callers.Go(func() {
				for n := caller; ctx.Err() == nil; n += callersPerNode {
					if err := reader.Read(ctx, n); err != nil {
						stop(err)
						return
					}
					served.Add(1)
				}
			})
		}
	}
	if traffic.Sleep(ctx, settle) != nil {
		return 0, context.Cause(ctx)
	}
	served.Store(0)
	if traffic.Sleep(ctx, length) != nil {
		return 0, context.Cause(ctx)
	}
	return float64(served.Load()) / length.Seconds(), nil
}

// takeTurn puts one candidate through the surge. It returns once the nodes' queues are empty.
func (r *result) takeTurn(ctx context.Context, c *cluster.Cluster, nodes nodeWatch, l *clientRun) error {
	opened, err := l.open(ctx, c.Hosts(localDC))
	if err != nil {
		return fmt.Errorf("connect: %w", err)
	}
	defer opened.Close()
	before, err := nodes.readsRun(ctx)
	if err != nil {
		return err
	}
	from := time.Now().Add(warmUp + lead)
	turn := result{scenario: r.scenario, capacity: r.capacity, during: traffic.Window{From: from, To: from.Add(surgeLength)}, runs: []*clientRun{l}}
	turn.countRequests(testbed{c, []*client.Client{opened}})
	if err := turn.offerSurge(ctx, opened, nodes); err != nil {
		return err
	}
	after, err := nodes.readsRun(ctx)
	l.readsRun = after - before
	for i := range l.calls {
		l.calls[i].Start = r.during.From.Add(l.calls[i].Start.Sub(from))
	}
	return err
}

// offerSurge keeps r's one client under load from before the surge until after it.
func (r *result) offerSurge(ctx context.Context, opened *client.Client, nodes nodeWatch) error {
	l, whole := r.runs[0], r.whole()
	var watchers sync.WaitGroup
	defer watchers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if l.failsOver {
		watchers.Go(func() { l.timeFailover(ctx, opened.ActiveDC, r.during.From) })
	}

	var mu sync.Mutex // guards l.startLag
	read := func(ctx context.Context, n int) error {
		end, _ := ctx.Deadline()
		mu.Lock()
		l.startLag = max(l.startLag, deadline-time.Until(end))
		mu.Unlock()
		return opened.Read(ctx, n)
	}
	gauged := make(chan error, 1)
	watchers.Go(func() {
		var err error
		l.gauges, err = nodes.gaugeEachSecond(ctx, opened, whole)
		gauged <- err
	})

	var generators []*traffic.Generator
	for _, phase := range []struct {
		factor float64
		until  time.Time
	}{{leadFactor, r.during.From}, {surgeFactor, r.during.To}, {tailFactor, whole.To}} {
		load := traffic.Load{Rate: int(phase.factor * r.capacity), Deadline: deadline, Length: max(time.Until(phase.until), 1)}
		generator, err := traffic.Start(ctx, load, read)
		if err != nil {
			return err
		}
		defer generator.Stop()
		generators = append(generators, generator)
		if err := traffic.SleepUntil(ctx, phase.until); err != nil {
			return err
		}
	}
	// The last calls get time to fail, and a margin to be recorded.
	err := errors.Join(traffic.SleepUntil(ctx, whole.To.Add(deadline+deadline/4)), <-gauged)
	for _, generator := range generators {
		l.calls = append(l.calls, generator.Calls()...)
	}
	slices.SortFunc(l.calls, func(a, b traffic.Call) int { return a.End().Compare(b.End()) })
	return err
}
