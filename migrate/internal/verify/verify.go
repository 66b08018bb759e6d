// Package verify compares every row of both databases, while writes go on.
package verify

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
	"github.com/cqlguard/cqlguard/migrate/internal/target"
)

const (
	suspectsAtOnce    = 1000
	listedDifferences = 100
	// A repair can write a row just after a cascade has looked for it, and must then be repaired itself.
	repairTries = 3
)

// Report is what a comparison found. Package move has the public form of it and of its parts, and describes their fields.
type Report struct {
	Tables      []TableReport
	Differences []Difference
	Syncing     bool
}

// TableReport is about one table in Cassandra.
type TableReport struct {
	Table, Source                 string
	MySQLRows, CassandraRows      int64
	Differing, Repaired, Changing int64
}

// Difference is a row that Cassandra has wrong.
type Difference struct {
	Table, Key, Kind string
	Columns          []string
}

// Config is what a comparison works with.
type Config struct {
	DB       *source.DB
	Plan     *plan.Plan
	Keyspace *target.Keyspace
	Syncing  bool
	Repair   bool
}

// Run compares each table in Cassandra with its source.
func Run(ctx context.Context, cfg Config) (*Report, error) {
	r := run{cfg, &Report{Syncing: cfg.Syncing}}
	if err := r.catchUp(ctx); err != nil {
		return nil, err
	}
	for _, t := range cfg.Plan.Tables {
		for _, into := range t.Targets {
			counts, err := r.compare(ctx, &pair{cfg.DB, cfg.Keyspace, t, into})
			if err != nil {
				return nil, fmt.Errorf("compare table %s: %w", into.Name, err)
			}
			r.report.Tables = append(r.report.Tables, counts)
		}
	}
	return r.report, nil
}

type run struct {
	Config
	report *Report
}

func (r run) catchUp(ctx context.Context) error {
	if !r.Syncing {
		return nil
	}
	return control.CatchUp(ctx, r.DB)
}

func (r run) compare(ctx context.Context, p *pair) (counts TableReport, err error) {
	var sides [2]*spill
	for i := range sides {
		if sides[i], err = newSpill(partsFor(p.table.Rows)); err != nil {
			return counts, err
		}
		defer sides[i].close()
	}
	scans, scanning := errgroup.WithContext(ctx)
	scans.Go(func() error {
		return p.eachInMySQL(scanning, "", func(row source.Row) error { return sides[0].add(p.keyOf(row), row) })
	})
	scans.Go(func() error {
		return p.eachInCassandra(scanning, func(row source.Row) error { return sides[1].add(p.keyOf(row), row) })
	})
	if err := scans.Wait(); err != nil {
		return counts, err
	}

	counts = TableReport{Table: p.target.Name, Source: p.table.Name, MySQLRows: sides[0].rows, CassandraRows: sides[1].rows}
	var keys []source.Row
	err = differing(sides[0], sides[1], func(encoded string) error {
		key, err := source.Decode(encoded)
		if keys = append(keys, key); err == nil && len(keys) == suspectsAtOnce {
			keys, err = nil, r.settle(ctx, p, keys, &counts)
		}
		return err
	})
	if err == nil {
		err = r.settle(ctx, p, keys, &counts)
	}
	return counts, err
}

// settle finds out which suspects are wrong, and repairs them if it was asked to.
func (r run) settle(ctx context.Context, p *pair, keys []source.Row, counts *TableReport) error {
	wrong, changing, err := p.recheck(ctx, keys, r.catchUp)
	for _, s := range wrong[:min(len(wrong), listedDifferences-len(r.report.Differences))] {
		r.report.Differences = append(r.report.Differences, s.found)
	}
	left := wrong
	for try := 0; err == nil && r.Repair && len(left) > 0 && try < repairTries; try++ {
		if err = p.repair(ctx, left); err == nil {
			left, _, err = p.recheck(ctx, keysOf(left), r.catchUp)
		}
	}
	counts.Changing, counts.Differing = counts.Changing+int64(changing), counts.Differing+int64(len(left))
	counts.Repaired += int64(len(wrong) - len(left))
	return err
}
