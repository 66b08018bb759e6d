package client

import (
	"context"
	"fmt"
	"sync"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
)

// IncrementLog sends increments and remembers what the client said of each. Every one
// has a counter to itself, so a lost increment cannot hide a doubled one.
type IncrementLog struct {
	client *Client
	round  string

	mu   sync.Mutex
	said map[string]error // by key
}

// IncrementLog starts a round of increments. No two rounds may have the same name.
func (c *Client) IncrementLog(round string) *IncrementLog {
	return &IncrementLog{client: c, round: round, said: map[string]error{}}
}

// Increment is the nth call of traffic that must never be repeated.
func (l *IncrementLog) Increment(ctx context.Context, n int) error {
	key := l.client.key(n) + " " + l.round
	err := l.client.increment(ctx, key)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.said[key] = err
	return err
}

// Audit is what the counters show of the logged increments.
type Audit struct {
	Doubled int // applied more than once
	Untrue  int // acknowledged and missing, or applied after an error that ruled it out
}

// Audit compares the log with what [ReadCounters] returned.
func (l *IncrementLog) Audit(counters map[string]int64) Audit {
	l.mu.Lock()
	defer l.mu.Unlock()
	var audit Audit
	for key, err := range l.said {
		switch n := counters[key]; {
		case n > 1:
			audit.Doubled++
		case n == 0 && err == nil, n == 1 && err != nil && l.client.unapplied(err):
			audit.Untrue++
		}
	}
	return audit
}

// ReadCounters reads every counter from all its replicas, past the proxies.
func ReadCounters(ctx context.Context, c *cluster.Cluster) (map[string]int64, error) {
	s, err := c.Nodes()[0].Session(ctx)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	var (
		counters = map[string]int64{}
		key      string
		n        int64
	)
	iter := s.Query("SELECT id, n FROM " + Keyspace + ".hits").PageSize(500).WithContext(ctx).Iter()
	for iter.Scan(&key, &n) {
		counters[key] = n
	}
	if err := iter.Close(); err != nil {
		return nil, fmt.Errorf("read the counters: %w", err)
	}
	return counters, nil
}
