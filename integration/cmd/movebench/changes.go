package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cqlguard/cqlguard/integration/internal/traffic"
	"github.com/cqlguard/cqlguard/migrate"
)

const (
	changesPerSecond = 300
	// changedRows are the first of the table, so the copy has passed them.
	changedRows = 1000
	writers     = 32
	// One change in so many is looked for in Cassandra. Looking for all would be a load of its own.
	watchEvery = 20
)

// timings is what the application saw.
type timings struct {
	mu           sync.Mutex
	changes      int
	elapsed      time.Duration
	lags         []time.Duration // from a commit until Cassandra gives the value
	longestWrite time.Duration
}

func (t *timings) lag() string {
	if len(t.lags) == 0 {
		return "no change was made"
	}
	slices.Sort(t.lags)
	percentile := func(p int) int64 { return traffic.Percentile(t.lags, p).Milliseconds() }
	return fmt.Sprintf("p50 %d ms, p99 %d ms, at %.0f changes a second", percentile(50), percentile(99), float64(t.changes)/t.elapsed.Seconds())
}

// underChanges updates rows through the switch for as long as work takes.
func (d *database) underChanges(ctx context.Context, work func() error) (*timings, error) {
	sw, err := migrate.OpenSwitch(ctx, d.db)
	if err != nil {
		return nil, err
	}
	t, start := &timings{}, time.Now()
	group, ctx := errgroup.WithContext(ctx)
	worked := make(chan struct{})
	group.Go(func() error { defer close(worked); return work() })
	writing := make(chan struct{}, writers)
	for ; ctx.Err() == nil; t.changes++ {
		select {
		case <-worked:
			t.elapsed = time.Since(start)
			return t, group.Wait()
		case <-time.After(time.Until(start.Add(time.Duration(t.changes) * time.Second / changesPerSecond))):
		}
		id, version, watched := 1+t.changes%changedRows, time.Now().UnixMicro(), t.changes%watchEvery == 0
		writing <- struct{}{}
		group.Go(func() error {
			err := d.change(ctx, sw, t, id, version)
			if <-writing; err != nil || !watched {
				return err
			}
			return d.watch(ctx, t, id, version)
		})
	}
	// An interrupt ends the loop too, and may leave the group with no error.
	return nil, cmp.Or(group.Wait(), ctx.Err())
}

func (d *database) change(ctx context.Context, sw *migrate.Switch, t *timings, id int, version int64) error {
	const update = "UPDATE events SET version = ? WHERE id = ?"
	start := time.Now()
	err := sw.Write(ctx,
		func(ctx context.Context) error { _, err := d.db.ExecContext(ctx, update, version, id); return err },
		func(ctx context.Context) error { return d.session.Query(update, version, id).Exec(ctx) })
	t.mu.Lock()
	defer t.mu.Unlock()
	t.longestWrite = max(t.longestWrite, time.Since(start))
	return err
}

func (d *database) watch(ctx context.Context, t *timings, id int, version int64) error {
	committed := time.Now()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		var stored int64
		if err := d.session.Query("SELECT version FROM events WHERE id = ?", id).Scan(ctx, &stored); err != nil {
			return err
		} else if stored >= version {
			break
		}
		// At a fixed period the reads would grow with the lag, and add to it. This overstates a lag by up to a quarter.
		time.Sleep(max(20*time.Millisecond, time.Since(committed)/4))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lags = append(t.lags, time.Since(committed))
	return nil
}
