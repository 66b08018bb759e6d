package verify

import (
	"context"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/bulk"
	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
	"github.com/cqlguard/cqlguard/migrate/internal/target"
	"github.com/cqlguard/cqlguard/session"
)

// repair deletes the keys and writes MySQL's rows again.
//
// It takes the present for their timestamp, to win over whatever wrote the wrong ones, and first marks
// the log so that later changes win over it. It reads after the mark, so a change that it misses is a later one.
func (p *pair) repair(ctx context.Context, wrong []suspect) error {
	keys := keysOf(wrong)
	at := time.Now().UnixMicro()
	if err := control.RaiseClock(ctx, p.db, at); err != nil {
		return err
	}
	rows, err := p.db.Find(ctx, p.table.Table, p.target.Unique, p.uniqueParts(keys))
	if err != nil {
		return err
	}
	var w target.Writes
	var deletes []session.Query
	for _, key := range keys {
		if values, ok := p.bindable(key); ok {
			deletes = append(deletes, p.keyspace.Remove(p.target, values, at-1))
		}
	}
	for _, row := range rows {
		c := &target.Change{Table: p.table, After: row, At: at}
		if err := p.keyspace.AddTo(&w, p.target, c); err != nil {
			return err
		}
		p.keyspace.AddChildren(&w, c)
	}
	if err := p.leaveFormerParents(ctx, &w, wrong, at); err != nil {
		return err
	}
	// The deletes are older than the rows, and come last so that no reader finds a live row gone.
	for _, writes := range [][]session.Query{w.Children, w.Rows, deletes} {
		if err := bulk.Exec(ctx, slices.Values(writes)); err != nil {
			return err
		}
	}
	return nil
}

// leaveFormerParents corrects the table of children for rows that have left a parent unseen by
// the log. Otherwise the delete of that parent would take them from Cassandra.
func (p *pair) leaveFormerParents(ctx context.Context, w *target.Writes, wrong []suspect, at int64) error {
	var former, keys []source.Row
	for _, s := range wrong {
		if s.copied == nil || len(p.table.Parents) == 0 {
			continue
		}
		row := make(source.Row, len(p.table.Columns))
		for i, c := range p.target.Columns {
			row[c.Source.Position] = s.copied[i]
		}
		if key := row.Of(p.table.Key().Columns); !slices.Contains(key, source.Value{}) {
			former, keys = append(former, row), append(keys, key)
		}
	}
	if len(former) == 0 {
		return nil
	}
	rows, err := p.db.Find(ctx, p.table.Table, p.table.Key().Columns, keys)
	present := make(map[string]source.Row)
	for _, row := range rows {
		present[target.Identity(p.table, row)] = row
	}
	for _, row := range former {
		p.keyspace.AddChildren(w, &target.Change{Table: p.table, Before: row, After: present[target.Identity(p.table, row)], At: at, Uncopied: true})
	}
	return err
}
