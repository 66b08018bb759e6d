package ttl

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/cqlguard/cqlguard/session"
)

const (
	minWindow, maxWindow = 100 * time.Millisecond, 366 * 24 * time.Hour
	maxNameLength        = 64
)

// store holds rows. A write that it has acknowledged is seen by every later read
// in the same datacenter, and beats every earlier write of that row.
type store interface {
	read(ctx context.Context, key string, periods []int64) ([]row, error)
	write(ctx context.Context, key string, r *row, ttl int) error
	activeDC() string
}

// keeper reads and writes the ledgers of one counter or limiter. Its callers work
// on one key one at a time.
//
// Overwriting a total is safe only for a writer that knows its last one. A keeper
// learns that from the read that starts each round, so it remembers no key. In
// another datacenter that read could miss the last write, so there it becomes a
// new writer, and its old rows stand as anyone else's do.
type keeper struct {
	grid  grid
	store store
	now   func() time.Time

	mu     sync.Mutex
	dc     string
	writer int64
}

// newKeeper checks the settings that counters and limiters share.
func newKeeper(s *session.Session, kind, tableName, name string, window time.Duration) (*keeper, error) {
	t, err := newTable(s, tableName)
	errs := []error{err}
	if window < minWindow || window > maxWindow {
		errs = append(errs, fmt.Errorf("the Window is %v: use %v to 366 days", window, minWindow))
	}
	if len(name) > maxNameLength || !utf8.ValidString(name) {
		errs = append(errs, fmt.Errorf("the Name has %d bytes: use up to %d, of UTF-8", len(name), maxNameLength))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	g := newGrid(window)
	return &keeper{grid: g, store: newCassandraStore(t, fmt.Sprintf("%s/%d/%s", kind, g.window, name)), now: time.Now}, nil
}

// identity is the writer's id in the active datacenter.
func (k *keeper) identity() int64 {
	k.mu.Lock()
	defer k.mu.Unlock()
	if dc := k.store.activeDC(); dc != k.dc || k.writer == 0 {
		k.dc, k.writer = dc, rand.Int64()|1
	}
	return k.writer
}

// open reads a key's ledger.
func (k *keeper) open(ctx context.Context, key string) (*ledger, error) {
	k.identity()
	l := &ledger{grid: k.grid, key: key, at: k.now().UnixMicro()}
	rows, err := k.store.read(ctx, key, k.grid.periods(l.at, l.at))
	l.writer = k.identity() // a new one if the read was caught by a switch
	l.adopt(rows)
	return l, err
}

// save writes the ledger's changes.
func (k *keeper) save(ctx context.Context, l *ledger) error {
	defer k.identity() // so that no switch that caught a write goes unnoticed
	for i, period := range l.changed {
		err := k.store.write(ctx, l.key, l.own(period), k.grid.ttl(period, k.now().UnixMicro()))
		if err != nil && i > 0 {
			return fmt.Errorf("%w: a part was written: %w", session.ErrOutcomeUnknown, err)
		}
		if err != nil {
			return err
		}
	}
	l.changed = nil
	return nil
}

// refresh reads the other writers' rows again.
func (k *keeper) refresh(ctx context.Context, l *ledger) error {
	tooSlow := func() bool { return k.now().UnixMicro()-l.at > slowRound.Microseconds() }
	errTooSlow := func() error {
		return fmt.Errorf("%w: the attempt took over %v to record", session.ErrOperationTimedOut, slowRound)
	}
	if tooSlow() {
		return errTooSlow()
	}
	rows, err := k.store.read(ctx, l.key, k.grid.periods(l.at, k.now().UnixMicro()))
	if err != nil {
		return err
	}
	if tooSlow() {
		return errTooSlow()
	}
	foreign := slices.DeleteFunc(rows, func(r row) bool { return r.writer == l.writer })
	own := slices.DeleteFunc(l.rows, func(r row) bool { return r.writer != l.writer })
	l.adopt(append(own, foreign...))
	return nil
}
