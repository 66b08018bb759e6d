package main

import (
	"context"
	"fmt"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

// scenario is one state of the cluster. The clients carry over from the scenario
// before, in whatever state it left them.
type scenario struct {
	name        string
	description string
	seconds     int
	begin       func() error // nil changes nothing, so there is nothing to recover from
}

func script(c *cluster.Cluster) []scenario {
	victim := c.Nodes()[1]
	blackHole := func() error {
		victim.Proxy().BlackHole()
		return nil
	}
	cut := func() error {
		for _, n := range c.Nodes() {
			n.Proxy().Cut()
		}
		return nil
	}
	heal := func() error {
		for _, n := range c.Nodes() {
			if err := n.Proxy().Heal(); err != nil {
				return err
			}
		}
		return nil
	}
	return []scenario{
		{"healthy", "all three nodes answer", 5, nil},
		{"one node silent", victim.Addr() + " black-holes its clients, while gossip lives", 12, blackHole},
		{"node back", victim.Addr() + " answers again", 5, heal},
		{"network cut", "no client can reach any node, so calls can only wait or fail", 8, cut},
		{"network back", "all three nodes can be reached again", 10, heal},
	}
}

// phase is a scenario that has been run.
type phase struct {
	scenario
	traffic.Window
}

// runScenarios runs the scenarios back to back, and reports each second as it ends.
func runScenarios(ctx context.Context, r report, scenarios []scenario) ([]phase, error) {
	var phases []phase
	elapsed := 0
	for _, s := range scenarios {
		r.scenarioBegins(s)
		now := time.Now()
		p := phase{s, traffic.Window{From: now, To: now}}
		if s.begin != nil {
			if err := s.begin(); err != nil {
				return nil, fmt.Errorf("scenario %q: %w", s.name, err)
			}
		}
		for range s.seconds {
			second := traffic.Window{From: p.To, To: p.To.Add(time.Second)}
			if err := traffic.SleepUntil(ctx, second.To); err != nil {
				return nil, err
			}
			p.To = second.To
			elapsed++
			r.second(elapsed, second)
		}
		r.scenarioEnds(p)
		phases = append(phases, p)
	}
	return phases, nil
}
