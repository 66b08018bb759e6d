package verify

import (
	"context"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/bulk"
	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
	"github.com/cqlguard/cqlguard/migrate/internal/target"
)

const (
	// A row is wrong once it has differed in the same way so many times running. Fewer could
	// be a value that keeps changing to and fro.
	looksToConfirm = 4
	maxLooks       = 12
)

// suspect is a key whose rows differed in the scans, which they also do if the row changed meanwhile.
type suspect struct {
	key   source.Row
	found Difference
	seen  string // both sides' values in the columns that differed
	looks int
}

// recheck reads MySQL, waits for sync, reads Cassandra, and reads MySQL again. It holds
// against Cassandra only what stayed the same in MySQL.
func (p *pair) recheck(ctx context.Context, keys []source.Row, catchUp func(context.Context) error) (wrong []suspect, changing int, err error) {
	open := make([]suspect, len(keys))
	for i, key := range keys {
		open[i].key = key
	}
	for look := 0; look < maxLooks && len(open) > 0; look++ {
		keys = keysOf(open)
		var before, copied, after map[string]source.Row
		if before, err = p.findInMySQL(ctx, keys); err == nil {
			err = catchUp(ctx)
		}
		if err == nil {
			copied, err = p.findInCassandra(ctx, keys)
		}
		if err == nil {
			after, err = p.findInMySQL(ctx, keys)
		}
		if err != nil {
			return nil, 0, err
		}
		var still []suspect
		for _, s := range open {
			switch key := s.key.Encode(); {
			case !p.look(&s, before[key], copied[key], after[key]):
			case s.looks == looksToConfirm:
				wrong = append(wrong, s)
			default:
				still = append(still, s)
			}
		}
		open = still
	}
	return wrong, len(open), nil
}

// look reports whether s is still a suspect.
func (p *pair) look(s *suspect, before, copied, after source.Row) bool {
	found, seen := Difference{Table: p.target.Name, Key: p.describe(s.key)}, source.Row{}
	switch {
	case (before == nil) != (after == nil):
		s.looks = 0
		return true
	case before == nil && copied == nil:
		return false
	case before == nil:
		found.Kind = "extra"
	case copied == nil:
		found.Kind = "missing"
	default:
		for i, c := range p.target.Columns {
			if before[i] == after[i] && before[i] != copied[i] {
				found.Kind, found.Columns, seen = "different", append(found.Columns, c.Name), append(seen, before[i], copied[i])
			}
		}
	}
	if now := found.Kind + seen.Encode(); now != s.seen {
		s.seen, s.looks = now, 0
	}
	s.found, s.looks = found, s.looks+1
	return found.Kind != ""
}

func keysOf(suspects []suspect) []source.Row {
	keys := make([]source.Row, len(suspects))
	for i, s := range suspects {
		keys[i] = s.key
	}
	return keys
}

// repair deletes the keys and writes MySQL's rows again.
//
// It takes the present for their timestamp, to win over whatever wrote the wrong ones, and first marks
// the log so that later changes win over it. It reads after the mark, so a change that it misses is a later one.
func (p *pair) repair(ctx context.Context, keys []source.Row) error {
	at := time.Now().UnixMicro()
	if err := control.RaiseClock(ctx, p.db, at); err != nil {
		return err
	}
	rows, err := p.db.Find(ctx, p.table.Table, p.target.Unique, p.uniqueParts(keys))
	if err != nil {
		return err
	}
	var w target.Writes
	for _, key := range keys {
		if values, ok := p.bindable(key); ok {
			w.Rows = append(w.Rows, p.keyspace.Remove(p.target, values, at-1))
		}
	}
	for _, row := range rows {
		c := &target.Change{Table: p.table, After: row, At: at}
		if err := p.keyspace.AddTo(&w, p.target, c); err != nil {
			return err
		}
		p.keyspace.AddChildren(&w, c)
	}
	if err := bulk.Exec(ctx, slices.Values(w.Children)); err != nil {
		return err
	}
	return bulk.Exec(ctx, slices.Values(w.Rows))
}
