package main

import (
	"context"
	"fmt"
	"runtime/pprof"
	"time"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/session"
)

// timeout lets 1,024 callers queue at real nodes that share a few cores.
const timeout = 30 * time.Second

// client is one library, with one choice of settings.
type client struct {
	name        string
	ours        bool // and not a peer
	read, write func(ctx context.Context, id int) error
	batch       func(ctx context.Context, stream, first int) error
	scan        func(ctx context.Context, see func(event)) error
	alarms      func() uint64 // hedges and ejections so far
	close       func()

	// For bulk work, a client has one of these.
	session *session.Session
	export  func(ctx context.Context, see func(event)) error
}

// connectAll returns our clients, and then their peers. After an error, close those returned.
func connectAll(ctx context.Context, e endpoint) (clients []*client, err error) {
	add := func(name string, connect func() (*client, error)) {
		if err != nil {
			return
		}
		pprof.Do(ctx, pprof.Labels("client", name), func(context.Context) { // which its goroutines inherit
			var c *client
			if c, err = connect(); err != nil {
				err = fmt.Errorf("connect with %s: %w", name, err)
				return
			}
			c.name, clients = name, append(clients, c)
		})
	}
	add("cqlguard", func() (*client, error) { return connectCqlguard(ctx, e) })
	add("compat", func() (*client, error) { return connectCompat(e) })
	waits := map[string]time.Duration{"direct": 0, "coalescing": 200 * time.Microsecond}
	for _, writes := range []string{"direct", "coalescing"} {
		if e.tls != nil && waits[writes] > 0 {
			continue // neither driver coalesces over TLS
		}
		add("gocql-"+writes, func() (*client, error) { return connectGocql(e, waits[writes]) })
		add("apache-"+writes, func() (*client, error) { return connectApache(e, waits[writes]) })
	}
	return clients, err
}

func connectCqlguard(ctx context.Context, e endpoint) (*client, error) {
	s, err := session.Open(ctx, session.Config{Hosts: e.hosts, Port: e.port, Keyspace: keyspace, TLS: e.tls, Dialer: e, Timeout: timeout})
	if err != nil {
		return nil, err
	}
	m, err := health.New(s, health.Config{})
	if err != nil {
		s.Close()
		return nil, err
	}
	return &client{
		ours:  true,
		read:  func(ctx context.Context, id int) error { return s.Query(selectUser, id).Scan(ctx, new(string)) },
		write: func(ctx context.Context, id int) error { return s.Query(insertUser, id, name).Exec(ctx) },
		batch: func(ctx context.Context, stream, first int) error {
			var entries [perBatch]session.Query
			for i := range entries {
				entries[i] = s.Query(insertEvent, stream, first+i, int64(i), name)
			}
			return s.Batch(session.UnloggedBatch, entries[:]...).Exec(ctx)
		},
		scan: func(ctx context.Context, see func(event)) error {
			for e, err := range session.Each[event](ctx, s.Query(selectEvents, scanned)) {
				if err != nil {
					return err
				}
				see(e)
			}
			return nil
		},
		alarms: alarmsOf(s),
		close:  func() { m.Close(); s.Close() },

		session: s,
	}, nil
}

func alarmsOf(s *session.Session) func() uint64 {
	return func() uint64 { stats := s.Stats(); return stats.Hedges + stats.Ejections }
}
