package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

// patience is how long alerts get to fire or to clear.
const patience = 2 * time.Minute

// trial compares what fires with what should. It names an alert as "HostDown/job".
type trial struct {
	out     io.Writer
	cluster *cluster.Cluster
	jobs    *fleet
	prom    *prometheus
	fired   map[string]bool // the rules that have fired for their fault
}

// firing lists the alerts that an expression on ALERTS selects.
func (t *trial) firing(ctx context.Context, expr string) ([]string, error) {
	result, err := t.prom.query(ctx, expr)
	var alerts []string
	for _, s := range result {
		alerts = append(alerts, strings.TrimPrefix(s.Metric["alertname"], "Cqlguard")+"/"+s.Metric["job"])
	}
	slices.Sort(alerts)
	return slices.Compact(alerts), err
}

// expect waits until each of want has fired. No other alert may fire meanwhile, but those in also.
func (t *trial) expect(ctx context.Context, fault string, want, also []string) error {
	began, missing := time.Now(), slices.Clone(want)
	for len(missing) > 0 {
		alerts, err := t.firing(ctx, `ALERTS{alertstate="firing"}`)
		if err != nil {
			return err
		}
		for _, alert := range alerts {
			if i := slices.Index(missing, alert); i >= 0 {
				missing = slices.Delete(missing, i, i+1)
				rule, _, _ := strings.Cut(alert, "/")
				t.fired[rule] = true
				fmt.Fprintf(t.out, "alerts: %s: %s fired after %.0f s\n", fault, alert, time.Since(began).Seconds())
			} else if !slices.Contains(want, alert) && !slices.Contains(also, alert) {
				return fmt.Errorf("%s: %s fired, and is not about this fault", fault, alert)
			}
		}
		if time.Since(began) > patience {
			return fmt.Errorf("%s: %v did not fire within %v", fault, missing, patience)
		}
		if err := traffic.Sleep(ctx, time.Second/2); err != nil {
			return err
		}
	}
	return nil
}

// heal ends every fault of the network, and waits until no alert is firing or pending.
func (t *trial) heal(ctx context.Context) error {
	for _, node := range t.cluster.Nodes() {
		if err := node.Proxy().Heal(); err != nil {
			return err
		}
	}
	for began := time.Now(); ; {
		switch alerts, err := t.firing(ctx, "ALERTS"); {
		case err != nil:
			return err
		case len(alerts) == 0:
			fmt.Fprintf(t.out, "alerts: all clear after %.0f s\n", time.Since(began).Seconds())
			return nil
		case time.Since(began) > patience:
			return fmt.Errorf("%v did not clear within %v", alerts, patience)
		}
		if err := traffic.Sleep(ctx, time.Second/2); err != nil {
			return err
		}
	}
}
