package client

import (
	"context"
	"time"
)

// store is package program, under either import.
type store interface {
	Visit(ctx context.Context, user string) error
	LastVisit(ctx context.Context, user string) (time.Time, error)
	Close()
}

// Program connects through package program. Its client makes no increments.
func Program[S store](name string, open func(hosts []string, keyspace string) (S, error), hosts []string) (*Client, error) {
	s, err := open(hosts, Keyspace)
	if err != nil {
		return nil, err
	}
	return &Client{
		Name:  name,
		Close: func() { go s.Close() }, // gocql's Close waits for silent nodes, which would hold up Ctrl-C
		write: s.Visit,
		read: func(ctx context.Context, key string) error {
			_, err := s.LastVisit(ctx, key)
			return err
		},
	}, nil
}
