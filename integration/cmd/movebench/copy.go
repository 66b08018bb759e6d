package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/bulk"
	"github.com/cqlguard/cqlguard/session"
)

// measureCopy lets the two sides take turns at going first. The first round only warms the nodes.
func (b *bench) measureCopy(ctx context.Context) error {
	var ratios, rates []float64
	for round := range b.rounds + 1 {
		var took [2]time.Duration
		err := b.with(ctx, b.rows, func(d *database) (err error) {
			sides := [2]func(context.Context) (time.Duration, error){d.timeCopy, d.timeBulk}
			for turn := 0; turn < len(sides) && err == nil; turn++ {
				i := (round + turn) % len(sides)
				took[i], err = sides[i](ctx)
			}
			return err
		})
		if err != nil {
			return err
		}
		progress("%d rows: sync %.1f s, bulk.Exec %.1f s", b.rows, took[0].Seconds(), took[1].Seconds())
		if round > 0 {
			ratios, rates = append(ratios, took[1].Seconds()/took[0].Seconds()), append(rates, float64(b.rows)/took[0].Seconds())
		}
	}
	b.record("Copy rate, beside `bulk.Exec`", "%.2f times (rounds from %.2f to %.2f), or %.0f rows a second",
		median(ratios), slices.Min(ratios), slices.Max(ratios), median(rates))
	return nil
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// timeCopy leaves out the making of the table, as timeBulk does.
func (d *database) timeCopy(ctx context.Context) (time.Duration, error) {
	if err := d.startSync(ctx); err != nil {
		return 0, err
	}
	defer d.stopSync()
	if err := d.await(ctx, begun); err != nil {
		return 0, err
	}
	start := time.Now()
	err := d.await(ctx, copied)
	return time.Since(start), err
}

func (d *database) timeBulk(ctx context.Context) (time.Duration, error) {
	if err := d.session.Query("CREATE TABLE direct (id bigint PRIMARY KEY, version bigint, note text)").Exec(ctx); err != nil {
		return 0, err
	}
	start := time.Now()
	err := bulk.Exec(ctx, func(yield func(session.Query) bool) {
		for id := 1; id <= d.rows; id++ {
			note := strings.ReplaceAll(fmt.Sprintf("%*d", noteLength, id), " ", "x")
			if !yield(d.session.Query("INSERT INTO direct (id, version, note) VALUES (?, ?, ?)", id, 0, note).Idempotent(true)) {
				return
			}
		}
	})
	return time.Since(start), err
}
