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

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/session"
)

const (
	minWindow, maxWindow = 100 * time.Millisecond, 366 * 24 * time.Hour
	maxNameLength        = 64
)

// backend holds rows. A write that it has acknowledged is seen by every later read
// in the same datacenter, and supersedes every earlier write of that row.
type backend interface {
	read(ctx context.Context, key string, periods []int64) ([]row, error)
	write(ctx context.Context, key string, r *row, ttl int) error
	activeDC() string
}

// rowStore loads and saves the state of the keys of one counter or limiter. Its callers
// must not work on the same key concurrently.
//
// Overwriting a total is safe only if the writer knows the last total that it wrote. A
// rowStore learns that from the read that starts each batch, so it caches no key. After a
// failover that read could miss the last write. The rowStore then takes a new writer id,
// and treats its old rows like those of any other writer.
type rowStore struct {
	layout  bucketLayout
	backend backend
	now     func() time.Time
	wide    wideKeyLog

	// mu guards dc and writer. The active datacenter is read under it, so that a stale
	// reading cannot overwrite a newer one. That read never blocks or runs the user's code.
	mu     sync.Mutex
	dc     string
	writer int64
}

// newRowStore checks the settings that counters and limiters share.
func newRowStore(s *session.Session, kind, tableName, name string, window time.Duration, log *zap.Logger) (*rowStore, error) {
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
	layout := newBucketLayout(window)
	rs := &rowStore{layout: layout, backend: newCassandraStore(t, fmt.Sprintf("%s/%d/%s", kind, layout.window, name)), now: time.Now}
	if log != nil {
		rs.wide.log = log.Named("cqlguard").With(zap.Stringer("table", t), zap.String(kind, name), zap.Duration("window", window))
	}
	return rs, nil
}

// writerID returns this writer's id, which changes whenever the active datacenter does.
func (rs *rowStore) writerID() int64 {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if dc := rs.backend.activeDC(); dc != rs.dc || rs.writer == 0 {
		rs.dc, rs.writer = dc, rand.Int64()|1
	}
	return rs.writer
}

// load reads a key's state.
func (rs *rowStore) load(ctx context.Context, key string) (*keyState, error) {
	rs.writerID()
	state := &keyState{bucketLayout: rs.layout, key: key, at: rs.now().UnixMicro()}
	rows, err := rs.backend.read(ctx, key, rs.layout.periods(state.at, state.at))
	state.writer = rs.writerID() // a new id if a failover happened during the read
	state.setRows(rows)
	rs.wide.observe(len(rows), state.at)
	return state, err
}

// save writes the rows that have changed.
func (rs *rowStore) save(ctx context.Context, state *keyState) error {
	defer rs.writerID() // notices a failover that happened during a write
	for i, period := range state.changed {
		err := rs.backend.write(ctx, state.key, state.own(period), rs.layout.ttl(period, rs.now().UnixMicro()))
		if err != nil && i > 0 {
			return fmt.Errorf("%w: a part was written: %w", session.ErrOutcomeUnknown, err)
		}
		if err != nil {
			return err
		}
	}
	state.changed = nil
	return nil
}

// refresh reads the other writers' rows again.
func (rs *rowStore) refresh(ctx context.Context, state *keyState) error {
	tooSlow := func() bool { return rs.now().UnixMicro()-state.at > maxBatchTime.Microseconds() }
	errTooSlow := func() error {
		return fmt.Errorf("%w: the attempt took over %v to record", session.ErrOperationTimedOut, maxBatchTime)
	}
	if tooSlow() {
		return errTooSlow()
	}
	rows, err := rs.backend.read(ctx, state.key, rs.layout.periods(state.at, rs.now().UnixMicro()))
	if err != nil {
		return err
	}
	if tooSlow() {
		return errTooSlow()
	}
	foreign := slices.DeleteFunc(rows, func(r row) bool { return r.writer == state.writer })
	own := slices.DeleteFunc(state.rows, func(r row) bool { return r.writer != state.writer })
	state.setRows(append(own, foreign...))
	return nil
}
