package main

import (
	"context"

	"github.com/cqlguard/cqlguard/integration/internal/client"
	"github.com/cqlguard/cqlguard/policy"
	"github.com/cqlguard/cqlguard/session"
)

// contender is a library with its settings.
type contender struct {
	name      string
	guarded   bool // held to cqlguard's promises
	failsOver bool
	open      func(ctx context.Context, hosts []string) (*client.Client, error)
}

func contenders() []contender {
	const plain, tuned = "gocql, defaults", "gocql, tuned"
	return []contender{
		{name: plain, open: func(_ context.Context, hosts []string) (*client.Client, error) {
			return client.Gocql(plain, hosts)
		}},
		{name: tuned, open: func(_ context.Context, hosts []string) (*client.Client, error) {
			return client.TunedGocql(tuned, hosts, localDC)
		}},
		cqlguard("cqlguard, defaults"),
		cqlguard("cqlguard, failover on", remoteDC),
	}
}

func cqlguard(name string, failover ...string) contender {
	open := func(ctx context.Context, hosts []string) (*client.Client, error) {
		return client.Cqlguard(ctx, name, session.Config{Hosts: hosts, LocalDC: localDC, Failover: policy.Failover{DCs: failover}})
	}
	return contender{name: name, guarded: true, failsOver: len(failover) > 0, open: open}
}
