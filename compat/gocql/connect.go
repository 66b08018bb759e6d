package gocql

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cqlguard/cqlguard/internal/bridge"
	"github.com/cqlguard/cqlguard/internal/driver"
	"github.com/cqlguard/cqlguard/session"
)

// NewSession connects to the cluster. It returns once a node can serve calls, and does not
// wait for silent ones.
//
// As in gocql, the error is [ErrNoHosts] if there are none, and [ErrNoConnectionsStarted] if
// the cluster answers but the keyspace or the nodes cannot be used. That one cannot carry its
// cause, which is logged.
func NewSession(cfg ClusterConfig) (*Session, error) {
	if len(cfg.Hosts) == 0 {
		return nil, ErrNoHosts
	}
	guardedConfig, replaced, err := cfg.sessionConfig()
	if err != nil {
		return nil, connectError{err}
	}
	if len(replaced) > 0 {
		cfg.logger().Println("cqlguard: these settings have no effect: " + strings.Join(replaced, "; "))
	}

	shared := &rareOptions{prefetch: defaultPrefetch, retryPolicy: cfg.RetryPolicy, observer: cfg.QueryObserver}
	s := &Session{cfg: cfg, defaults: defaults{consistency: cfg.Consistency, pageSize: cfg.PageSize, shared: shared}}
	s.link = bridge.Link{HostFilter: cfg.HostFilter, HostDialer: cfg.HostDialer, StreamObserver: cfg.StreamObserver}
	ctx := context.Background()
	if s.guarded, err = session.Open(bridge.With(ctx, &s.link), guardedConfig); err != nil {
		return nil, connectError{err}
	}
	if err = s.link.Cluster.AwaitReady(ctx); err != nil {
		answered := s.link.Cluster.Snapshot().Active != nil || errors.Is(err, driver.ErrKeyspace)
		if s.Close(); !answered {
			return nil, connectError{err}
		}
		cfg.logger().Println("cqlguard: cannot connect: " + inGocqlsTerms(err.Error()))
		return nil, ErrNoConnectionsStarted
	}
	if policy := cfg.PoolConfig.HostSelectionPolicy; policy != nil {
		if host, err := s.anyHost(); err == nil {
			policy.HostUp(host.Info())
		}
	}
	return s, nil
}

// connectError begins as gocql's does, since programs have only its text to go by.
type connectError struct{ cause error }

func (e connectError) Unwrap() error { return e.cause }

func (e connectError) Error() string {
	return fmt.Sprint("gocql: unable to create session: ", inGocqlsTerms(e.cause.Error()))
}

// inGocqlsTerms rewrites the cures that name a field of session.Config, which this package's users never see.
func inGocqlsTerms(text string) string {
	if !strings.Contains(text, "Config.") {
		return text
	}
	return strings.NewReplacer(
		"session: open: ", "",
		"ClusterConfig.", "ClusterConfig.", // so that the last rule passes over it
		"Config.Username and Config.Password", "ClusterConfig.Authenticator",
		"Config.TLS", "ClusterConfig.SslOpts",
		"Config.Translate or Config.ContactsOnly", "ClusterConfig.AddressTranslator or DisableInitialHostLookup",
		": if the table is at fault, name another in Config.ProbeTable", "",
		"Config.", "ClusterConfig.",
	).Replace(text)
}
