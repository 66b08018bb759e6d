package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/client"
	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

// scenario is one fault. Each begins with a healthy cluster and new clients, so that
// none inherits another's ejected hosts or failover.
type scenario struct {
	name       string
	increments bool // in place of reads and writes
	losesDC    bool // a client with failover on must leave
	final      bool // never healed, so no scenario can follow on its cluster
	surge      bool // the load is the fault, on a cluster of its own: see runSurge
	// fault returns within faultLength, and what it leaves in force is healed
	// at that time. Nil injects no fault.
	fault func(ctx context.Context, s testbed) error
}

func (s scenario) isSurge() bool { return s.surge }

// testbed is what a fault can act on.
type testbed struct {
	*cluster.Cluster
	clients []*client.Client
}

func (s testbed) victim() *proxy.Proxy { return s.Nodes(localDC)[1].Proxy() }

func allScenarios() []scenario {
	return []scenario{
		{name: "No fault"},
		{name: "One node silent", fault: silence},
		{name: "One node 300 ms slow", fault: slowDown},
		{name: "One node silent 2 s in 4", fault: flap},
		{name: "Counters, one node silent", fault: silence, increments: true},
		{name: "Counters, tenth reply lost", fault: loseReplies, increments: true},
		{name: "Every node says Overloaded", fault: overload},
		{name: "Local DC without quorum", fault: freeze(2), losesDC: true},
		{name: "Local DC frozen", fault: freeze(nodesPerDC), losesDC: true},
		{name: "Local DC killed", fault: kill, losesDC: true, final: true},
		{name: "Load of 3 times capacity", surge: true},
	}
}

func silence(_ context.Context, s testbed) error {
	s.victim().BlackHole()
	return nil
}

func slowDown(_ context.Context, s testbed) error {
	s.victim().Delay(300 * time.Millisecond)
	return nil
}

func flap(ctx context.Context, s testbed) error {
	const period = 4 * time.Second
	began := time.Now()
	for at := time.Duration(0); at < faultLength; at += period {
		if err := traffic.SleepUntil(ctx, began.Add(at)); err != nil {
			return err
		}
		s.victim().BlackHole()
		if err := errors.Join(traffic.SleepUntil(ctx, began.Add(at+period/2)), s.victim().Heal()); err != nil {
			return err
		}
	}
	return nil
}

// loseReplies counts to ten for each client apart. With one count, clients that
// call in step could leave all the losses to one of them.
func loseReplies(_ context.Context, s testbed) error {
	tenth := map[*client.Client]func(proxy.Request) bool{}
	for _, c := range s.clients {
		tenth[c] = proxy.EveryNth(10)
	}
	tenthOfTheRest := proxy.EveryNth(10)
	s.victim().DropReplies(func(r proxy.Request) bool {
		for c, lose := range tenth {
			if c.Sent(r) {
				return lose(r)
			}
		}
		return tenthOfTheRest(r)
	})
	return nil
}

func overload(_ context.Context, s testbed) error {
	for _, n := range s.Nodes() {
		n.Proxy().Overload()
	}
	return nil
}

// freeze pauses local nodes. Gossip takes longer to notice than the fault lasts,
// so a survivor times out and never says Unavailable.
func freeze(nodes int) func(context.Context, testbed) error {
	return func(_ context.Context, s testbed) (err error) {
		for _, n := range s.Nodes(localDC)[nodesPerDC-nodes:] {
			err = errors.Join(err, n.Pause())
		}
		return err
	}
}

func kill(_ context.Context, s testbed) error {
	var dying sync.WaitGroup
	for _, n := range s.Nodes(localDC) {
		dying.Go(n.Kill)
		n.Proxy().Cut() // or it would accept connections for a dead node
	}
	dying.Wait()
	return nil
}

// heal ends every fault at once, without waiting for the nodes to notice.
func (s testbed) heal() (err error) {
	for _, n := range s.Nodes() {
		err = errors.Join(err, n.Resume(), n.Proxy().Heal())
	}
	return err
}
