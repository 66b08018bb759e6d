package syncer

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
)

const (
	// Beats are quick while the application's calls may be waiting for them.
	quickBeat, slowBeat        = 10 * time.Millisecond, 100 * time.Millisecond
	savePeriod, idleSavePeriod = 250 * time.Millisecond, 5 * time.Second
	// rateMemory is about how far back the rate of the copy looks.
	rateMemory = 5 * time.Second
)

// keeper tells MySQL how far sync has come. It writes through the lock, so a sync that has lost that writes nothing.
type keeper struct {
	waits *waits

	writing sync.Mutex // held while the lock's connection is in use
	lock    control.Lock
	saved   struct {
		at         time.Time
		copied     int64
		rate       float64
		checkpoint control.Checkpoint
	}

	mu      sync.Mutex // guards the fields below
	reached control.Checkpoint
	beat    int64 // the token of the last beat that has been applied
}

func newKeeper(lock control.Lock, c control.Checkpoint, waits *waits) *keeper {
	c.Stopped = ""
	k := &keeper{lock: lock, reached: c, waits: waits}
	k.saved.at, k.saved.copied = time.Now(), copiedRows(&c)
	return k
}

// reach records that Cassandra has acknowledged all before c, and before the beat if that is not 0.
func (k *keeper) reach(c *control.Checkpoint, beat int64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.reached = *c; beat != 0 {
		k.beat = beat
	}
}

func (k *keeper) snapshot() control.Checkpoint {
	k.mu.Lock()
	defer k.mu.Unlock()
	c := k.reached
	c.Tables = slices.Clone(c.Tables)
	return c
}

// run beats and saves until ctx ends. Its statements use the longer context, because one that is cancelled takes the lock with it.
func (k *keeper) run(ctx, longer context.Context) error {
	var sent, applied int64
	var sentAt time.Time
	for period, savedAt := slowBeat, time.Now(); ; {
		k.mu.Lock()
		applied = k.beat
		k.mu.Unlock()
		beatDue, saveDue := (sent == 0 || applied == sent) && time.Since(sentAt) >= period, time.Since(savedAt) >= savePeriod
		if saveDue {
			savedAt = time.Now()
		}
		if saveDue && !k.idle() {
			if err := k.save(longer); err != nil {
				return err
			}
		}
		if beatDue || saveDue {
			next := sent
			if beatDue {
				next, sentAt = 1+rand.Int64N(1<<62), time.Now()
				k.waits.end()
			}
			state, err := k.exchange(longer, sent, next)
			if err != nil {
				return err
			}
			if sent, period = next, slowBeat; state.Reads != control.MySQL || state.Now < state.CuttingUntil {
				period = quickBeat
			}
		}
		if err := control.Pause(ctx, quickBeat/2); err != nil {
			return err
		}
	}
}

// exchange writes the next beat, unless that is the one sent, and reads the state.
func (k *keeper) exchange(ctx context.Context, sent, next int64) (state control.State, err error) {
	k.writing.Lock()
	defer k.writing.Unlock()
	if next != sent {
		err = control.Beat(ctx, k.lock, sent, next)
	}
	if err == nil {
		state, err = control.ReadState(ctx, k.lock)
	}
	switch {
	case err != nil:
	case state.CutOver:
		err = errCutOver
	case !state.Started:
		err = control.Stopf("the move's tables in MySQL have been dropped or emptied: %s", control.StartAgain)
	}
	return state, err
}

// confirmLock fails if another sync may have taken over.
func (k *keeper) confirmLock(ctx context.Context) error {
	k.writing.Lock()
	defer k.writing.Unlock()
	return k.lock.PingContext(ctx)
}

func (k *keeper) save(ctx context.Context) error {
	k.writing.Lock()
	defer k.writing.Unlock()
	c, now := k.snapshot(), time.Now()
	if elapsed := now.Sub(k.saved.at); elapsed >= savePeriod {
		rate := float64(copiedRows(&c)-k.saved.copied) / elapsed.Seconds()
		if k.saved.rate > 0 {
			rate = k.saved.rate + (rate-k.saved.rate)*min(elapsed.Seconds()/rateMemory.Seconds(), 1)
		}
		k.saved.at, k.saved.copied, k.saved.rate = now, copiedRows(&c), rate
	}
	c.Rate, c.Waiting = k.saved.rate, k.waits.current()
	k.saved.checkpoint = c
	return control.Save(ctx, k.lock, &c)
}

// idle reports whether only beats have passed since a recent save. Each save goes whole into the log.
func (k *keeper) idle() bool {
	k.writing.Lock()
	defer k.writing.Unlock()
	c, last := k.snapshot(), &k.saved.checkpoint
	return last.Copied() && c.Changes == last.Changes && c.Position.File == last.Position.File &&
		k.waits.current() == last.Waiting && time.Since(k.saved.at) < idleSavePeriod
}

func copiedRows(c *control.Checkpoint) (rows int64) {
	for _, t := range c.Tables {
		rows += t.Copied
	}
	return rows
}
