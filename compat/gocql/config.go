package gocql

import (
	"context"
	"log"
	"time"

	"github.com/cqlguard/cqlguard/internal/bridge"
	"github.com/cqlguard/cqlguard/session"
)

// ClusterConfig says how to reach a cluster.
type ClusterConfig struct {
	Hosts                  []string
	Keyspace               string
	Timeout                time.Duration
	Consistency            Consistency
	SerialConsistency      SerialConsistency
	PageSize               int
	DefaultTimestamp       bool
	DefaultIdempotence     bool
	MaxWaitSchemaAgreement time.Duration
	QueryObserver          QueryObserver
	BatchObserver          BatchObserver
	Dialer                 Dialer
	Logger                 StdLogger
}

// NewCluster returns gocql's defaults.
func NewCluster(hosts ...string) *ClusterConfig {
	return &ClusterConfig{Hosts: hosts, Timeout: 11 * time.Second, Consistency: Quorum, PageSize: 5000, DefaultTimestamp: true, MaxWaitSchemaAgreement: time.Minute}
}

func (cfg *ClusterConfig) logger() StdLogger {
	if cfg.Logger == nil {
		return log.Default()
	}
	return cfg.Logger
}

// CreateSession is [NewSession].
func (cfg *ClusterConfig) CreateSession() (*Session, error) { return NewSession(*cfg) }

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
