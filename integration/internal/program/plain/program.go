// Package program is a small application of gocql. It exists under both imports: in plain as
// written, and in guarded with that one line changed.
package program

import (
	"context"
	"io"
	"log"
	"time"

	"github.com/gocql/gocql"
)

// Store keeps the time of each user's last visit.
type Store struct{ session *gocql.Session }

// Open connects with gocql's defaults.
func Open(hosts []string, keyspace string) (*Store, error) {
	cluster := gocql.NewCluster(hosts...)
	cluster.Keyspace = keyspace
	cluster.Logger = log.New(io.Discard, "", 0) // its lines would break up the report
	session, err := cluster.CreateSession()
	if err != nil {
		return nil, err
	}
	return &Store{session}, nil
}

// Visit records a visit.
func (s *Store) Visit(ctx context.Context, user string) error {
	return s.session.Query("INSERT INTO visits (id, seen) VALUES (?, ?)", user, time.Now()).WithContext(ctx).Exec()
}

// LastVisit returns the time of the last one.
func (s *Store) LastVisit(ctx context.Context, user string) (seen time.Time, err error) {
	err = s.session.Query("SELECT seen FROM visits WHERE id = ?", user).WithContext(ctx).Scan(&seen)
	return seen, err
}

// Close disconnects.
func (s *Store) Close() { s.session.Close() }
