package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/coordinator"
	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

const (
	agedKeyspace = "aged"
	loneActions  = 300 // timed one after another
	orphans      = 128 // open when their holder is killed
	// rebalancing is how long a new member gets to take its share of the shards.
	rebalancing = 3 * time.Second
)

// checkup is what a group costs at one age.
type checkup struct {
	finished   int
	lone       summary
	takeover   time.Duration
	tombstones float64
}

// ageing is a group that is down to one member between checkups.
type ageing struct {
	*bench
	db      cassandra
	options coordinator.Options
	members []*coordinator.Member // the last is alive
}

// measureAgeing uses a new keyspace on a node that is already warm.
func (b *bench) measureAgeing(ctx context.Context, db cassandra) (err error) {
	g := ageing{bench: b, db: db}
	defer func() {
		for _, m := range g.members {
			m.Kill()
		}
	}()
	if g.options, err = db.newKeyspace(ctx, agedKeyspace); err != nil {
		return err
	}
	if err := g.addMember(ctx); err != nil {
		return err
	}
	if err := g.examine(ctx, 0); err != nil {
		return err
	}
	if err := g.grow(ctx); err != nil {
		return err
	}
	if err := g.examine(ctx, b.age); err != nil {
		return err
	}

	log, err := db.Nodes()[0].Log()
	if err != nil {
		return err
	}
	for _, m := range g.members {
		log += m.Log()
	}
	for line := range strings.Lines(log) {
		if strings.Contains(strings.ToLower(line), "tombstone") {
			return fmt.Errorf("a log warns of tombstones: %s", line)
		}
	}
	b.report.logsClean = true
	return nil
}

func (g *ageing) newest() *coordinator.Member { return g.members[len(g.members)-1] }

func (g *ageing) addMember(ctx context.Context) error {
	m, err := g.program.Start(ctx, g.options)
	if err == nil {
		g.members = append(g.members, m)
	}
	return err
}

// grow finishes as many actions as the group's age is to be.
func (g *ageing) grow(ctx context.Context) error {
	const clients, step = 256, 20_000
	for finished := 0; finished < g.age; {
		s := g.load.run(ctx, g.newest().URL(), clients, times(min(step, g.age-finished)))
		if len(s.latencies) == 0 {
			return fmt.Errorf("no action finished: %w", errors.Join(s.firstError, ctx.Err()))
		}
		finished += len(s.latencies)
		progress("%d actions finished, at %.0f a second with %d errors", finished, s.rate(), s.errors)
	}
	return nil
}

func (g *ageing) examine(ctx context.Context, finished int) (err error) {
	progress("timing a lone client and a takeover, after %d actions", finished)
	lone := g.load.run(ctx, g.newest().URL(), 1, times(loneActions))
	if err := errors.Join(lone.firstError, ctx.Err()); err != nil {
		return fmt.Errorf("a lone client: %w", err)
	}
	c := checkup{finished: finished, lone: summarize(lone)}
	if c.takeover, err = g.takeOver(ctx); err != nil {
		return fmt.Errorf("takeover: %w", err)
	}
	if c.tombstones, err = g.db.mostTombstones(ctx, agedKeyspace); err != nil {
		return err
	}
	g.report.checkups = append(g.report.checkups, c)
	return nil
}

// takeOver adds a member and kills the old one. It returns how long the new owner took
// to answer for every action that was open, and then closes them.
func (g *ageing) takeOver(ctx context.Context) (time.Duration, error) {
	victim := g.newest()
	if err := g.addMember(ctx); err != nil {
		return 0, err
	}
	newOwner := g.newest().URL()
	if err := traffic.Sleep(ctx, rebalancing); err != nil {
		return 0, err
	}
	actions := make([]*action, orphans)
	for i := range actions {
		var err error
		if actions[i], err = g.load.begin(ctx, victim.URL()); err != nil {
			return 0, err
		}
	}

	killed := time.Now()
	victim.Kill()
	for _, a := range actions {
		if err := g.load.awaitActive(ctx, newOwner, a); err != nil {
			return 0, err
		}
	}
	took := time.Since(killed)

	for _, a := range actions {
		if err := g.load.finish(ctx, newOwner, a); err != nil {
			return 0, err
		}
	}
	return took, nil
}

// awaitActive asks for an action's status for as long as the answer is 503.
func (l *load) awaitActive(ctx context.Context, base string, a *action) error {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	for {
		status, err := l.call(ctx, http.MethodGet, base+"/"+a.uid+"/status", "")
		switch {
		case err == nil && status == "Active":
			return nil
		case err == nil:
			return fmt.Errorf("an open action has become %s", status)
		case !errors.Is(err, errUnavailable) || traffic.Sleep(ctx, 20*time.Millisecond) != nil:
			return fmt.Errorf("status of an open action: %w", err)
		}
	}
}
