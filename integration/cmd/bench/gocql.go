package main

import (
	"context"
	"time"

	"github.com/gocql/gocql"
)

func connectGocql(e endpoint, coalesce time.Duration) (*client, error) {
	cfg := gocql.NewCluster(e.hosts...)
	cfg.Port, cfg.Keyspace, cfg.Dialer, cfg.ProtoVersion = e.port, keyspace, e, 4
	cfg.Consistency, cfg.Timeout, cfg.WriteCoalesceWaitTime = gocql.LocalQuorum, timeout, coalesce
	cfg.NumConns = 1 // fuller writes than with the default of 2
	cfg.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(gocql.DCAwareRoundRobinPolicy(dc))
	if e.tls != nil {
		cfg.SslOpts = &gocql.SslOptions{Config: e.tls, EnableHostVerification: true}
	}
	s, err := cfg.CreateSession()
	if err != nil {
		return nil, err
	}
	return &client{
		read: func(ctx context.Context, id int) error {
			q := s.Query(selectUser, id)
			defer q.Release()
			return q.WithContext(ctx).Scan(new(string))
		},
		write: func(ctx context.Context, id int) error {
			q := s.Query(insertUser, id, name)
			defer q.Release()
			return q.WithContext(ctx).Exec()
		},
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
		alarms: func() uint64 { return 0 },
		close:  s.Close,
	}, nil
}

// rows is the iterator of either driver.
type rows interface {
	Scan(dest ...any) bool
	Close() error
}

func scanByHand(r rows, see func(event)) error {
	var e event
	for dest := []any{&e.ID, &e.At, &e.Name}; r.Scan(dest...); {
		see(e)
	}
	return r.Close()
}
