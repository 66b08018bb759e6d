package driver

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/ring"
)

// Probe reads synthetic keys from one table at LOCAL_QUORUM. It reads single
// partitions because only those are retried on another replica when one is dead
// and gossip has yet to notice: a token range would time out.
type Probe struct {
	Table     string
	statement *Statement
	types     []string // of the partition key's columns
}

// ReadProbes returns a probe for each table of the keyspace whose partition key
// has types that syntheticKey knows, in order of name.
func (c *Conn) ReadProbes(ctx context.Context, keyspace string) ([]*Probe, error) {
	columns, err := c.readColumns(ctx, keyspace)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(columns, func(a, b columnRow) int { return cmp.Compare(a.Position, b.Position) })
	keys := make(map[string][]columnRow)
	for _, col := range columns {
		if col.Kind == "partition_key" {
			keys[col.TableName] = append(keys[col.TableName], col)
		}
	}

	var probes []*Probe
	for _, table := range slices.Sorted(maps.Keys(keys)) {
		p := &Probe{Table: table}
		var conditions []string
		for _, col := range keys[table] {
			p.types = append(p.types, col.Type)
			conditions = append(conditions, cql.Quote(col.ColumnName)+" = ?")
		}
		p.statement, err = Parse(fmt.Sprintf("SELECT %s FROM %s.%s WHERE %s LIMIT 1",
			cql.Quote(keys[table][0].ColumnName), cql.Quote(keyspace), cql.Quote(table), strings.Join(conditions, " AND ")))
		if err == nil && !slices.ContainsFunc(p.types, func(t string) bool { return syntheticKey(t, 0) == nil }) {
			probes = append(probes, p)
		}
	}
	return probes, nil
}

// Same reports whether p and other would send the same requests.
func (p *Probe) Same(other *Probe) bool {
	return p.statement.Text == other.statement.Text && slices.Equal(p.types, other.types)
}

// Token is the token of the nth synthetic key.
func (p *Probe) Token(n uint8) int64 {
	if len(p.types) == 1 {
		return ring.Token(syntheticKey(p.types[0], n))
	}
	var key []byte
	for _, t := range p.types {
		key = ring.AppendComponent(key, syntheticKey(t, n))
	}
	return ring.Token(key)
}

// Request reads the nth synthetic key.
func (p *Probe) Request(n uint8, catalog *Catalog) *Request {
	args := make([]any, len(p.types))
	for i, t := range p.types {
		args[i] = marshalled(syntheticKey(t, n))
	}
	r := &Request{Header: Header{Consistency: LocalQuorum, Catalog: catalog}}
	r.Add(p.statement, args, false)
	return r
}

type marshalled []byte

func (m marshalled) MarshalCQL(gocql.TypeInfo) ([]byte, error) { return m, nil }

// syntheticKey returns the nth of a series of valid values that an application is
// unlikely to use, or nil for a type that it has none for.
func syntheticKey(cqlType string, n uint8) []byte {
	// As a number it is negative, and as a UUID it has version 1.
	pattern := []byte{0xC9, 0x16, 0x0A, n, 0x70, 0x72, 0x1B, 0xE5, 0x80, 0x63, 0x71, 0x6C, 0x67, 0x75, 0x61, 0x72}
	switch cqlType {
	case "text", "varchar", "ascii", "blob":
		return fmt.Appendf(nil, "cqlguard-probe-%d", n)
	case "uuid", "timeuuid":
		return pattern
	case "bigint", "timestamp", "double", "varint":
		return pattern[:8]
	case "int", "date", "float", "inet":
		return pattern[:4]
	case "decimal":
		return append(make([]byte, 4), pattern[:8]...)
	case "time":
		return binary.BigEndian.AppendUint64(nil, uint64(n))
	case "smallint":
		return []byte{0x80, n}
	case "tinyint":
		return []byte{n}
	case "boolean":
		return []byte{n % 2}
	default:
		return nil
	}
}
