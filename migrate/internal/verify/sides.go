package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/bulk"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
	"github.com/cqlguard/cqlguard/migrate/internal/target"
	"github.com/cqlguard/cqlguard/session"
)

// pair reads one table in Cassandra, and what MySQL says that it should hold. Rows
// from both have the columns of the table in Cassandra, so the key comes first.
type pair struct {
	db       *source.DB
	keyspace *target.Keyspace
	table    *plan.Table
	target   *plan.Target
}

// keyOf identifies a row.
func (p *pair) keyOf(r source.Row) string { return r[:len(p.target.Key())].Encode() }

// eachInMySQL reads in one statement, so it shares no paging with the copy.
func (p *pair) eachInMySQL(ctx context.Context, where string, see func(source.Row) error) error {
	selectors := make([]string, len(p.target.Columns))
	for i, c := range p.target.Columns {
		selectors[i] = selector(c)
	}
	return p.db.Each(ctx, "SELECT "+strings.Join(selectors, ", ")+" FROM "+source.Quote(p.table.Name)+where, func(r source.Row) error {
		if !p.target.Main && !p.canHold(r) {
			return nil
		}
		for i, c := range p.target.Columns {
			r[i] = normalize(c, r[i])
		}
		return see(r)
	})
}

// canHold reports whether Cassandra takes r's key.
func (p *pair) canHold(r source.Row) bool {
	key := p.target.Key()
	hasNull := slices.ContainsFunc(r[:len(key)], func(v source.Value) bool { return !v.Valid })
	return !hasNull && (p.target.Partition > 1 || r[0].String != "" || key[0].Type != "text" && key[0].Type != "blob")
}

func (p *pair) eachInCassandra(ctx context.Context, see func(source.Row) error) error {
	cfg := bulk.ScanConfig{Table: cql.Quote(p.target.Name), Columns: target.Names(p.target.Columns), Consistency: session.LocalQuorum, PageSize: 500}
	for values, err := range bulk.Scan[map[string]any](ctx, p.keyspace.Session, cfg) {
		if err == nil {
			err = see(p.rowOf(values))
		}
		if err != nil {
			return err
		}
	}
	return p.keyspace.CheckHome()
}

func (p *pair) rowOf(values map[string]any) source.Row {
	r := make(source.Row, len(p.target.Columns))
	for i, c := range p.target.Columns {
		r[i] = normalize(c, fromCassandra(c, values[c.Name]))
	}
	return r
}

// uniqueParts cuts keys down to the columns that MySQL has a unique index on.
func (p *pair) uniqueParts(keys []source.Row) []source.Row {
	parts, columns := make([]source.Row, len(keys)), plan.Sources(p.target.Key())
	for i, key := range keys {
		for _, c := range p.target.Unique {
			parts[i] = append(parts[i], key[slices.Index(columns, c)])
		}
	}
	return parts
}

// findInMySQL returns the rows with the given keys, and perhaps others.
func (p *pair) findInMySQL(ctx context.Context, keys []source.Row) (map[string]source.Row, error) {
	found := make(map[string]source.Row)
	return found, p.eachInMySQL(ctx, " WHERE "+source.AnyOf(p.target.Unique, p.uniqueParts(keys)), func(r source.Row) error {
		found[p.keyOf(r)] = r
		return nil
	})
}

func (p *pair) findInCassandra(ctx context.Context, keys []source.Row) (map[string]source.Row, error) {
	statement := "SELECT " + strings.Join(target.Names(p.target.Columns), ", ") + " FROM " + cql.Quote(p.target.Name) + target.WhereKey(p.target)
	var queries []session.Query
	for _, key := range keys {
		if values, ok := p.bindable(key); ok {
			queries = append(queries, p.keyspace.Query(statement, values...))
		}
	}
	rows, err := bulk.All[map[string]any](ctx, queries)
	found := make(map[string]source.Row)
	for _, values := range rows {
		r := p.rowOf(values)
		found[p.keyOf(r)] = r
	}
	return found, err
}

// bindable converts a key as the copy does. If that were wrong, the row that it finds would have another key, and count as missing.
func (p *pair) bindable(key source.Row) (values []any, ok bool) {
	for i, c := range p.target.Key() {
		value, err := c.Convert(key[i])
		if err != nil || value == nil {
			return nil, false
		}
		values = append(values, value)
	}
	return values, p.canHold(key)
}

// describe writes a key for the user.
func (p *pair) describe(key source.Row) string {
	const longest = 200
	parts := make([]string, len(key))
	for i, c := range p.target.Key() {
		switch text := key[i].String; c.Type {
		case "blob", "uuid":
			parts[i] = fmt.Sprintf("%s=0x%.*x", c.Name, longest, text)
		case "text":
			parts[i] = fmt.Sprintf("%s=%.*q", c.Name, longest, text)
		default:
			parts[i] = c.Name + "=" + text
		}
	}
	return strings.Join(parts, ", ")
}
