package main

import (
	"context"

	"github.com/cqlguard/cqlguard/compat/gocql"
)

// connectCompat gives the package the settings that connectGocql gives gocql, less those that it replaces.
func connectCompat(e endpoint) (*client, error) {
	cfg := gocql.NewCluster(e.hosts...)
	cfg.Port, cfg.Keyspace, cfg.Dialer, cfg.Consistency, cfg.Timeout = e.port, keyspace, e, gocql.LocalQuorum, timeout
	if e.tls != nil {
		cfg.SslOpts = &gocql.SslOptions{Config: e.tls, EnableHostVerification: true}
	}
	s, err := cfg.CreateSession()
	if err != nil {
		return nil, err
	}
	return &client{
		ours: true,
		read: func(ctx context.Context, id int) error {
			return s.Query(selectUser, id).WithContext(ctx).Scan(new(string))
		},
		write: func(ctx context.Context, id int) error { return s.Query(insertUser, id, name).WithContext(ctx).Exec() },
		batch: func(ctx context.Context, stream, first int) error {
			b := s.NewBatch(gocql.UnloggedBatch).WithContext(ctx)
			b.Entries = make([]gocql.BatchEntry, 0, perBatch)
			for i := range perBatch {
				b.Query(insertEvent, stream, first+i, int64(i), name)
			}
			return s.ExecuteBatch(b)
		},
		scan: func(ctx context.Context, see func(event)) error {
			return scanByHand(s.Query(selectEvents, scanned).WithContext(ctx).Iter(), see)
		},
		export: func(ctx context.Context, see func(event)) error {
			return scanByHand(s.Query(selectExport).WithContext(ctx).Iter(), see)
		},
		alarms: alarmsOf(s.Guarded()),
		close:  s.Close,
	}, nil
}
