package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

// run takes the jobs through each fault, under steady traffic.
func (t *trial) run(ctx context.Context) error {
	if err := t.jobs.start(ctx, "local", "failover", "idle"); err != nil {
		return err
	}
	defer t.jobs.send(ctx, "local", 20, lookUp)()
	defer t.jobs.send(ctx, "failover", 20, lookUp)()
	for _, step := range []func(context.Context) error{t.allIsWell, t.badDeploys, t.silentNode, t.overload, t.lostDatacenter} {
		if err := step(ctx); err != nil {
			return err
		}
		if err := t.heal(ctx); err != nil {
			return err
		}
	}
	for _, rule := range t.prom.alerts {
		if !t.fired[rule] {
			return fmt.Errorf("no fault is meant to fire %s: add one to faults.go", rule)
		}
	}
	return nil
}

// allIsWell has what might pass for a fault: an idle process, an attacker who is denied,
// nodes that are away in turn, and a deploy's drain. It outlasts the longest wait of a rule.
func (t *trial) allIsWell(ctx context.Context) error {
	began := time.Now()
	defer t.jobs.send(ctx, "local", 5, guess)()
	for _, node := range t.cluster.Nodes("ORD") {
		node.Proxy().Cut()
		if err := errors.Join(traffic.Sleep(ctx, 2*minute), node.Proxy().Heal(), traffic.Sleep(ctx, minute)); err != nil {
			return err
		}
	}
	if err := errors.Join(t.jobs.drain("failover"), t.jobs.start(ctx, "failover"), traffic.Sleep(ctx, 2*minute)); err != nil {
		return err
	}
	alerts, err := t.firing(ctx, `max_over_time(ALERTS{alertstate="firing"}[1h])`)
	if err != nil {
		return err
	}
	if len(alerts) > 0 {
		return fmt.Errorf("%v fired while all was well", alerts)
	}
	denials, err := t.prom.query(ctx, `cqlguard_limiter_decisions_total{cqlguard_outcome="denied"} > 0`)
	if err != nil || len(denials) == 0 {
		return errors.Join(errors.New("no denial of the attacker was scraped, so the quiet proves nothing"), err)
	}
	fmt.Fprintf(t.out, "alerts: none fired in %.0f s of an idle process, an attack, a rolling restart and a drain\n", time.Since(began).Seconds())
	return nil
}

func (t *trial) badDeploys(ctx context.Context) error {
	if err := t.jobs.start(ctx, "column", "limiter", "graves"); err != nil {
		return err
	}
	defer t.jobs.kill("column", "limiter", "graves")
	defer t.jobs.send(ctx, "column", 5, lookUp)()
	defer t.jobs.send(ctx, "limiter", 5, guess)()
	defer t.jobs.send(ctx, "graves", 2, lookUpBuried)()
	// A limiter that has no table also has a statement that fails.
	return t.expect(ctx, "bad deploys",
		[]string{"StatementFailing/column", "LimiterFailing/limiter", "StatementFailing/limiter", "Tombstones/graves"}, nil)
}

func (t *trial) silentNode(ctx context.Context) error {
	t.cluster.Nodes("ORD")[0].Proxy().BlackHole()
	return t.expect(ctx, "a silent node", []string{"HostDown/local", "HostDown/failover"}, []string{"HostDown/idle"})
}

// overload has a narrow link stand for a cluster that can serve only so much.
func (t *trial) overload(ctx context.Context) error {
	link := proxy.NewBandwidth(20_000)
	for _, node := range t.cluster.Nodes("ORD") {
		node.Proxy().Throttle(link)
	}
	defer t.jobs.send(ctx, "local", 400, lookUp)()
	return t.expect(ctx, "overload", []string{"Shedding/local"}, []string{"CallsFailing/local"})
}

func (t *trial) lostDatacenter(ctx context.Context) error {
	for _, node := range t.cluster.Nodes("ORD") {
		node.Proxy().Cut()
	}
	return t.expect(ctx, "a lost datacenter",
		[]string{"NoQuorum/local", "CallsFailing/local", "ProcessUnhealthy/local", "FailedOver/failover", "StandbyUnavailable/failover"},
		[]string{"HostDown/local", "HostDown/failover", "HostDown/idle", "NoQuorum/idle", "ProcessUnhealthy/idle"})
}
