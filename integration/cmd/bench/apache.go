package main

import (
	"context"
	"time"

	apache "github.com/apache/cassandra-gocql-driver/v2"
)

// connectApache has the settings of connectGocql, in types that the two do not share.
func connectApache(e endpoint, coalesce time.Duration) (*client, error) {
	cfg := apache.NewCluster(e.hosts...)
	cfg.Port, cfg.Keyspace, cfg.Dialer, cfg.ProtoVersion, cfg.NumConns = e.port, keyspace, e, 4, 1
	cfg.Consistency, cfg.Timeout, cfg.WriteCoalesceWaitTime = apache.LocalQuorum, timeout, coalesce
	cfg.PoolConfig.HostSelectionPolicy = apache.TokenAwareHostPolicy(apache.DCAwareRoundRobinPolicy(dc))
	if e.tls != nil {
		cfg.SslOpts = &apache.SslOptions{Config: e.tls, EnableHostVerification: true}
	}
	s, err := cfg.CreateSession()
	if err != nil {
		return nil, err
	}
	return &client{
		read:  func(ctx context.Context, id int) error { return s.Query(selectUser, id).ScanContext(ctx, new(string)) },
		write: func(ctx context.Context, id int) error { return s.Query(insertUser, id, name).ExecContext(ctx) },
		batch: func(ctx context.Context, stream, first int) error {
			b := s.Batch(apache.UnloggedBatch)
			b.Entries = make([]apache.BatchEntry, 0, perBatch)
			for i := range perBatch {
				b.Query(insertEvent, stream, first+i, int64(i), name)
			}
			return b.ExecContext(ctx)
		},
		scan: func(ctx context.Context, see func(event)) error {
			return scanByHand(s.Query(selectEvents, scanned).IterContext(ctx), see)
		},
		export: func(ctx context.Context, see func(event)) error {
			return scanByHand(s.Query(selectExport).IterContext(ctx), see)
		},
		alarms: func() uint64 { return 0 },
		close:  s.Close,
	}, nil
}
