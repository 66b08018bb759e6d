package verify

import (
	"context"

	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

const (
	// A row is wrong once it has differed in the same way so many times running. Fewer could
	// be a value that keeps changing to and fro.
	looksToConfirm = 4
	maxLooks       = 12
)

// suspect is a key whose rows differed in the scans, which they also do if the row changed meanwhile.
type suspect struct {
	key    source.Row
	found  Difference
	copied source.Row // as Cassandra has it, or nil
	seen   string     // both sides' values in the columns that differed
	looks  int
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
	s.found, s.copied, s.looks = found, copied, s.looks+1
	return found.Kind != ""
}

func keysOf(suspects []suspect) []source.Row {
	keys := make([]source.Row, len(suspects))
	for i, s := range suspects {
		keys[i] = s.key
	}
	return keys
}
