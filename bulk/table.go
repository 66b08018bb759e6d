package bulk

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/session"
)

const (
	selectColumns     = "SELECT column_name, kind, position FROM system_schema.columns WHERE keyspace_name = ? AND table_name = ?"
	selectPartitioner = "SELECT partitioner FROM system.local"

	murmur3Partitioner, randomPartitioner = "Murmur3Partitioner", "RandomPartitioner"
)

// table is what a scan reads, and how it asks for a range of it.
type table struct {
	keyspace, name string
	partitioner    string // without its Java package
	statement      string
}

// describe checks the names in cfg, and learns the rest from the cluster.
func describe(ctx context.Context, s *session.Session, cfg *ScanConfig) (*table, error) {
	t := new(table)
	switch names := parseNames(cfg.Table); {
	case len(names) == 2:
		t.keyspace, t.name = names[0], names[1]
	case len(names) != 1:
		return nil, invalid(`Table is not a name: write it as in CQL, such as users, shop.users or "Users"`)
	case s.Keyspace() == "":
		return nil, invalid("the session has no keyspace: write Table as keyspace.table")
	default:
		t.keyspace, t.name = s.Keyspace(), names[0]
	}
	columns := make([]string, len(cfg.Columns))
	for i, column := range cfg.Columns {
		names := parseNames(column)
		if len(names) != 1 {
			return nil, invalid(`Columns[%d] is not the name of one column: write it as in CQL, such as email or "Email"`, i)
		}
		columns[i] = names[0]
	}

	var key []string
	err := persist(ctx, scanPatience, func() (err error) {
		// One foreground call would make the session slow its background work for a while.
		if err = s.Query(selectPartitioner).Consistency(session.LocalOne).Background().Scan(ctx, &t.partitioner); err == nil {
			key, err = t.partitionKey(ctx, s)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	t.partitioner = t.partitioner[strings.LastIndex(t.partitioner, ".")+1:]
	t.statement = fmt.Sprintf("SELECT %s FROM %s", cmp.Or(quote(", ", columns...), "*"), quote(".", t.keyspace, t.name))
	if t.divisible() {
		t.statement += fmt.Sprintf(" WHERE token(%[1]s) > ? AND token(%[1]s) <= ?", quote(", ", key...))
	} else if cfg.Parts > 1 {
		return nil, invalid("the tokens of %s cannot be divided into Parts: scan in one process", t.partitioner)
	}
	return t, nil
}

func (t *table) partitionKey(ctx context.Context, s *session.Session) (key []string, _ error) {
	type column struct {
		ColumnName, Kind string
		Position         int
	}
	byPosition := make(map[int]string)
	for c, err := range session.Each[column](ctx, s.Query(selectColumns, t.keyspace, t.name).Consistency(session.LocalOne).Background()) {
		if err != nil {
			return nil, err
		}
		if c.Kind == "partition_key" {
			byPosition[c.Position] = c.ColumnName
		}
	}
	if len(byPosition) == 0 {
		return nil, invalid("there is no table %s: create it, or put a name that has capitals in double quotes", quote(".", t.keyspace, t.name))
	}
	for _, position := range slices.Sorted(maps.Keys(byPosition)) {
		key = append(key, byPosition[position])
	}
	return key, nil
}

// divisible reports whether tokens are numbers, over which rows are spread evenly.
func (t *table) divisible() bool {
	return t.partitioner == murmur3Partitioner || t.partitioner == randomPartitioner
}

// bounds returns the values with which the statement reads s.
func (t *table) bounds(s span) []any {
	switch t.partitioner {
	case murmur3Partitioner:
		return []any{tokenAt(s.from), tokenAt(s.to)}
	case randomPartitioner:
		return []any{randomTokenAt(s.from), randomTokenAt(s.to)}
	default:
		return nil
	}
}

// randomTokenAt stretches positions over RandomPartitioner's tokens, which are above -1 and at most 2^127.
func randomTokenAt(position uint64) *big.Int {
	switch token := new(big.Int); position {
	case 0:
		return token.SetInt64(-1)
	case math.MaxUint64:
		return token.SetBit(token, 127, 1)
	default:
		return token.Lsh(token.SetUint64(position), 63)
	}
}
