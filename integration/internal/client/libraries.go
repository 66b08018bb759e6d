package client

import (
	"context"
	"errors"
	"io"
	"log"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/session"
)

// Cqlguard connects with cfg, and gives no query any option.
func Cqlguard(ctx context.Context, name string, cfg session.Config) (*Client, error) {
	cfg.Keyspace = Keyspace
	s, err := session.Open(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return &Client{
		Name: name, ActiveDC: s.ActiveDC, Stats: s.Stats, Close: s.Close,
		write: func(ctx context.Context, key string) error {
			return s.Query(insertVisit, key, time.Now()).Exec(ctx)
		},
		read: func(ctx context.Context, key string) error {
			return s.Query(selectVisit, key).Scan(ctx, new(time.Time))
		},
		increment: func(ctx context.Context, key string) error {
			return s.Query(incrementHit, key).Exec(ctx)
		},
		unapplied: func(err error) bool { return !errors.Is(err, session.ErrOutcomeUnknown) },
	}, nil
}

// Gocql connects with gocql's defaults, but for the consistency level.
func Gocql(name string, hosts []string) (*Client, error) {
	return openGocql(name, gocql.NewCluster(hosts...), func(q *gocql.Query) *gocql.Query { return q })
}

// PinnedGocql is [Gocql] with one coordinator for every call.
func PinnedGocql(name, host string) (*Client, error) {
	config := gocql.NewCluster(host)
	config.HostFilter = gocql.WhiteListHostFilter(host)
	return openGocql(name, config, func(q *gocql.Query) *gocql.Query { return q })
}

// TunedGocql connects as someone would who knows gocql well and has a deadline
// of a second to keep. docs/drill.md gives the reason for each setting.
func TunedGocql(name string, hosts []string, localDC string, hedgeAfter time.Duration) (*Client, error) {
	config := gocql.NewCluster(hosts...)
	config.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(gocql.DCAwareRoundRobinPolicy(localDC))
	config.Timeout = 250 * time.Millisecond
	config.ReconnectInterval = time.Second
	// Retries are set query by query, because gocql would retry increments too.
	retry := &gocql.SimpleRetryPolicy{NumRetries: 2}
	hedge := &gocql.SimpleSpeculativeExecution{NumAttempts: 1, TimeoutDelay: hedgeAfter}
	return openGocql(name, config, func(q *gocql.Query) *gocql.Query {
		return q.Idempotent(true).RetryPolicy(retry).SetSpeculativeExecutionPolicy(hedge)
	})
}

// openGocql passes the queries that are safe to repeat through repeatable.
func openGocql(name string, config *gocql.ClusterConfig, repeatable func(*gocql.Query) *gocql.Query) (*Client, error) {
	config.Keyspace = Keyspace
	config.Consistency = gocql.LocalQuorum
	config.Logger = log.New(io.Discard, "", 0) // its lines would break up the report
	s, err := config.CreateSession()
	if err != nil {
		return nil, err
	}
	return &Client{
		Name: name,
		// gocql's Close waits for silent nodes, which would hold up Ctrl-C.
		Close: func() { go s.Close() },
		write: func(ctx context.Context, key string) error {
			return repeatable(s.Query(insertVisit, key, time.Now())).WithContext(ctx).Exec()
		},
		read: func(ctx context.Context, key string) error {
			return repeatable(s.Query(selectVisit, key)).WithContext(ctx).Scan(new(time.Time))
		},
		increment: func(ctx context.Context, key string) error {
			return s.Query(incrementHit, key).WithContext(ctx).Exec()
		},
		unapplied: func(error) bool { return false },
	}, nil
}
