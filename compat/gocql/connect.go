package gocql

import (
	"context"

	"github.com/cqlguard/cqlguard/internal/bridge"
	"github.com/cqlguard/cqlguard/session"
)

// NewSession connects to the cluster.
func NewSession(cfg ClusterConfig) (*Session, error) {
	s := &Session{cfg: cfg, defaults: defaults{consistency: cfg.Consistency, pageSize: cfg.PageSize, prefetch: defaultPrefetch}}
	var err error
	s.guarded, err = session.Open(bridge.With(context.Background(), &s.link), session.Config{
		Hosts: cfg.Hosts, Keyspace: cfg.Keyspace, Timeout: cfg.Timeout, Dialer: cfg.Dialer, GocqlValues: true,
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}
