package ttl

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/cqlguard/cqlguard/internal/tablecheck"
	"github.com/cqlguard/cqlguard/session"
)

// cassandraStore is the part of a table that one scope owns.
//
// Reads and writes use LOCAL_QUORUM whatever the session's default, because every
// guarantee depends on their overlap. The session's timestamps strictly increase, so a
// late copy of a write never undoes the next.
type cassandraStore struct {
	table
	scope                 string
	selectRows, updateRow string
	checked               atomic.Bool
}

func newCassandraStore(t table, scope string) *cassandraStore {
	const partition = " WHERE scope = ? AND key = ? AND period"
	return &cassandraStore{
		table: t, scope: scope,
		selectRows: "SELECT period, writer, format, generation, since, counts, WRITETIME(format) AS written FROM " + t.quoted() + partition + " IN ?",
		updateRow:  "UPDATE " + t.quoted() + " USING TTL ? SET format = ?, generation = ?, since = ?, counts = ?" + partition + " = ? AND writer = ?",
	}
}

// read comes before every write, so it is where the table's columns are checked.
func (s *cassandraStore) read(ctx context.Context, key string, periods []int64) ([]row, error) {
	q := s.session.Query(s.selectRows, s.scope, []byte(key), periods).Consistency(session.LocalQuorum)
	if !s.checked.Load() {
		if err := s.definition().Check(ctx, s.session); err != nil {
			if errors.Is(err, tablecheck.ErrMissing) {
				_ = q.Exec(ctx) // it fails too, so the session's log and status name the table
			}
			return nil, err
		}
		s.checked.Store(true)
	}
	type stored struct {
		Period, Writer, Generation, Since, Written int64
		Format                                     int
		Counts                                     []byte
	}
	var rows []row
	for found, err := range session.Each[stored](ctx, q) {
		if err != nil {
			return nil, err
		}
		r := row{period: found.Period, writer: found.Writer, generation: found.Generation, since: found.Since, written: found.Written}
		if err := r.decodeCounts(found.Format, found.Counts); err != nil {
			return nil, fmt.Errorf("table %s: %w", s.table, err)
		}
		rows = append(rows, r)
	}
	return rows, nil
}

func (s *cassandraStore) write(ctx context.Context, key string, r *row, ttl int) error {
	return s.session.Query(s.updateRow, ttl, format, r.generation, r.since, r.encodeCounts(), s.scope, []byte(key), r.period, r.writer).
		Consistency(session.LocalQuorum).Idempotent(true).Exec(ctx)
}

func (s *cassandraStore) activeDC() string { return s.session.ActiveDC() }
