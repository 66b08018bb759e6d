package main

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/child"
	"github.com/cqlguard/cqlguard/migrate/move"
)

const followFor = 20 * time.Second

// measureMove takes a database through the whole move, while an application changes it.
func (b *bench) measureMove(ctx context.Context, rows int) error {
	return b.with(ctx, rows, func(d *database) error {
		record := func(measure, format string, args ...any) {
			b.record(fmt.Sprintf("%s, %d rows", measure, rows), format, args...)
		}
		recordPeak := func(measure string) error {
			peak, err := peakMiB(d.syncPID)
			record(measure, "%.0f MiB", peak)
			return err
		}
		if err := d.startSync(ctx); err != nil {
			return err
		}
		if err := d.await(ctx, func(s *move.Status) bool { return begun(s) && s.Tables[0].Copied >= changedRows }); err != nil {
			return err
		}
		t, err := d.underChanges(ctx, func() error { return d.await(ctx, copied) })
		if err != nil {
			return err
		}
		record("Lag during the copy", "%s", t.lag())
		end := time.Now().Add(followFor)
		if t, err = d.underChanges(ctx, func() error { return d.await(ctx, func(*move.Status) bool { return time.Now().After(end) }) }); err != nil {
			return err
		}
		record("Lag after the copy", "%s", t.lag())
		if err := recordPeak("Peak memory of `sync`"); err != nil {
			return err
		}

		if err := d.updateAtOnce(ctx, rows/2); err != nil {
			return err
		}
		if err := recordPeak(fmt.Sprintf("The same after one transaction of %d", rows/2)); err != nil {
			return err
		}

		var peak float64
		if t, err = d.underChanges(ctx, func() (err error) { peak, err = d.cutOver(ctx); return err }); err != nil {
			return err
		}
		record("Peak memory of `cutover`, which verifies", "%.0f MiB", peak)
		record("Longest write during `cutover`", "%d ms", t.longestWrite.Milliseconds())
		return nil
	})
}

// updateAtOnce returns when Cassandra has all of one large transaction.
func (d *database) updateAtOnce(ctx context.Context, rows int) error {
	if _, err := d.db.ExecContext(ctx, "UPDATE events SET note = REVERSE(note) WHERE id <= ?", rows); err != nil {
		return err
	}
	committed := time.Now()
	return d.await(ctx, func(s *move.Status) bool { return s.Lag+100*time.Millisecond < time.Since(committed) })
}

// cutOver samples the peak, since what wait4 reports starts at the memory of the parent.
func (d *database) cutOver(ctx context.Context) (peak float64, err error) {
	var printed bytes.Buffer
	cmd := d.command(ctx, "cutover")
	cmd.Stdout, cmd.Stderr = &printed, &printed
	process, err := child.Spawn(cmd)
	if err != nil {
		return 0, err
	}
	for ; process.Alive(); time.Sleep(50 * time.Millisecond) {
		if now, err := peakMiB(cmd.Process.Pid); err == nil {
			peak = now
		}
	}
	if err := process.Wait(); err != nil {
		return 0, fmt.Errorf("cutover: %w\n%s", err, &printed)
	}
	return peak, nil
}
