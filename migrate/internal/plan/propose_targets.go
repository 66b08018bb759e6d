package plan

import (
	"context"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

// targets writes the main table, and a lookup table for each index that the main one does not serve.
func (p *proposer) targets(ctx context.Context, t *source.Table, name string) error {
	key := t.Key().Columns
	served := [][]*source.Column{key}
	if err := p.target(ctx, t, name, key, true); err != nil {
		return err
	}
	for _, index := range t.Indexes {
		if index.Unique && len(without(key, index.Columns)) > 0 {
			p.warn(3, "Cassandra will not keep %s(%s) unique: after the cut-over the application must claim a value with IF NOT EXISTS",
				t.Name, source.Names(index.Columns))
		}
		leads := func(key []*source.Column) bool {
			n := len(index.Columns)
			// A table lacks the rows with NULL further on in its key.
			return len(key) >= n && slices.Equal(key[:n], index.Columns) && !slices.ContainsFunc(key[n:], func(c *source.Column) bool { return c.Nullable })
		}
		switch {
		case index.Special || slices.ContainsFunc(index.Columns, func(c *source.Column) bool { return c.Large() || c.Virtual }) && !leads(key):
			p.warn(3, "index %s of %s gets no lookup table, because a key in Cassandra cannot stand for it", index.Name, t.Name)
			continue
		case slices.ContainsFunc(served, leads):
			continue
		}
		columns := index.Columns
		if !index.Unique {
			columns = slices.Concat(columns, without(key, columns))
		}
		served = append(served, columns)
		lookup := p.freeName(t.Name + "_by_" + strings.ReplaceAll(source.Names(index.Columns), ", ", "_"))
		if err := p.target(ctx, t, lookup, columns, false); err != nil {
			return err
		}
		p.line(4, "columns: %s", list(without(key, columns)))
	}
	return nil
}

func (p *proposer) target(ctx context.Context, t *source.Table, name string, key []*source.Column, main bool) error {
	partition := 1
	if first := key[0]; len(key) > 1 || first.Kind == source.Text || first.Kind == source.Binary || first.Kind == source.Enum {
		found, err := partitionsBy(ctx, p.db, t, first)
		if err != nil {
			return err
		}
		switch {
		case !found.hasEmpty:
		case !main:
			p.warn(3, "%s will lack the rows whose %s is empty, because a partition key cannot be", name, first.Name)
		case len(key) > 1:
			partition = 2
			p.warn(3, "%s.%s can be empty, and a partition key cannot, so %s is in it too", t.Name, first.Name, key[1].Name)
		default:
			p.Problemf("a row of %s has an empty %s, and a partition key cannot be empty: change that row in MySQL", t.Name, first.Name)
		}
		if found.largest >= largePartition {
			p.warn(3, "%s would have a very large partition, of at least %d rows with one %s. Move another column into its partition_key, or remove it",
				name, found.largest, first.Name)
		}
	}
	for i, c := range key {
		if c.FoldsCase() && (main || !slices.Contains(t.Key().Columns, c)) {
			p.warn(3, "%s.%s is case-insensitive in MySQL, but in %s \"Ada\" and \"ada\" are different keys. Store and look it up in one case", t.Name, c.Name, name)
		}
		if c.Nullable && i > 0 {
			p.warn(3, "%s will lack the rows whose %s is NULL, because a key cannot be", name, c.Name)
		}
	}
	p.line(3, "%s:", scalar(name))
	p.line(4, "partition_key: %s", list(key[:partition]))
	if len(key) > partition {
		p.line(4, "clustering: %s", list(key[partition:]))
	}
	return nil
}
