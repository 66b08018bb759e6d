package main

import (
	"context"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/client"
	"github.com/cqlguard/cqlguard/policy"
	"github.com/cqlguard/cqlguard/session"
)

// candidate is a library with its settings.
type candidate struct {
	name      string
	guarded   bool // held to cqlguard's promises
	failsOver bool
	open      func(ctx context.Context, hosts []string) (*client.Client, error)
}

// usualHedge is when tuned gocql hedges on nodes that answer in a few milliseconds.
const usualHedge = 20 * time.Millisecond

func candidates(hedgeAfter time.Duration) []candidate {
	const plain, tuned = "gocql, defaults", "gocql, tuned"
	return []candidate{
		{name: plain, open: func(_ context.Context, hosts []string) (*client.Client, error) {
			return client.Gocql(plain, hosts)
		}},
		{name: tuned, open: func(_ context.Context, hosts []string) (*client.Client, error) {
			return client.TunedGocql(tuned, hosts, localDC, hedgeAfter)
		}},
		cqlguard("cqlguard, defaults"),
		cqlguard("cqlguard, failover on", remoteDC),
	}
}

func cqlguard(name string, failover ...string) candidate {
	open := func(ctx context.Context, hosts []string) (*client.Client, error) {
		return client.Cqlguard(ctx, name, session.Config{Hosts: hosts, LocalDC: localDC, Failover: policy.Failover{DCs: failover}})
	}
	return candidate{name: name, guarded: true, failsOver: len(failover) > 0, open: open}
}
