package migrate

import (
	"context"
	"database/sql"
	"errors"
	"math/bits"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/session"
)

// Read returns what one of the two functions reads. They run on the caller's goroutine, one
// at a time, and either may run more than once.
//
//   - In the phase mysql, it calls fromMySQL.
//   - In the phase shadow, it returns what fromMySQL gives, and compares that with what
//     fromCassandra gives. See [Switch.Comparisons].
//   - In the phase cassandra, it calls fromCassandra. It falls back on MySQL if that fails,
//     or if Cassandra is more than a second behind.
//   - After the cut-over, it calls fromCassandra alone.
//
// In every phase it sees each [Switch.Write] that has returned before its context ended, in any process.
//
// The databases have different errors for a missing row, sql.ErrNoRows and session.ErrNotFound.
// Either counts as an answer, and is returned as it is.
func Read[T any](ctx context.Context, sw *Switch, fromMySQL, fromCassandra func(context.Context) (T, error)) (T, error) {
	var zero T
	if sw == nil || sw.readState == nil || fromMySQL == nil || fromCassandra == nil {
		return zero, errIncomplete
	}
	state, err := sw.state(ctx)
	switch {
	case err != nil:
		return zero, err
	case state.CutOver:
		return fromCassandra(ctx)
	case state.Reads == control.Shadow:
		return readInShadow(ctx, sw, fromMySQL, fromCassandra)
	case state.cassandraIsFresh():
		// MySQL still has the answer, so a Cassandra that hangs must leave it some time.
		patience := cassandraPatience(ctx)
		if !sw.hanging.mayTry(patience) {
			break
		}
		began := time.Now()
		value, err := within(ctx, patience, fromCassandra)
		if ctx.Err() == nil { // a read that its caller gave up says nothing about Cassandra
			sw.hanging.record(patience, !answered(err) && time.Since(began) >= min(slowFailure, patience))
		}
		if answered(err) || ctx.Err() != nil {
			return value, err
		}
	}
	return fromMySQL(ctx)
}

// cassandraIsFresh reports whether every write that has returned is in Cassandra. Writes
// wait for that for up to MaxStaleness, from a lease after the phase began.
func (o *observed) cassandraIsFresh() bool {
	lag := o.Now.Sub(o.AppliedThrough) // negative if MySQL's clock has stepped back, and then it says nothing
	return o.Reads == control.Cassandra && o.Now.Sub(o.ReadsChangedAt) >= control.MaxStaleness+control.Lease &&
		lag >= 0 && lag+time.Since(o.asked) < control.MaxStaleness
}

const (
	longestPatience = 2 * time.Second
	// A read that fails sooner costs its caller little, and may be one faulty query among good ones.
	slowFailure = 250 * time.Millisecond
)

// hanging keeps reads from each waiting for a Cassandra that sync can reach and this process cannot.
//
// A read that runs out of 1 ms says nothing about one that can wait for 100. So reads are ranked
// by their haste, and each decides only for its own rank and the hastier ones.
type hanging struct {
	mu      sync.Mutex
	nextTry [hasteRanks]time.Time // zero while Cassandra answers
}

const hasteRanks = 10

// haste is 0 for a patience above slowFailure, and one more for each halving of that.
func haste(patience time.Duration) int {
	return min(bits.Len64(uint64(slowFailure/max(patience, 1))), hasteRanks-1)
}

// mayTry lets one read of a rank at a time find out whether the hang is over.
func (h *hanging) mayTry(patience time.Duration) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	now, nextTry := time.Now(), &h.nextTry[haste(patience)]
	if now.Before(*nextTry) {
		return false
	}
	if !nextTry.IsZero() {
		*nextTry = now.Add(longestPatience)
	}
	return true
}

func (h *hanging) record(patience time.Duration, hung bool) {
	var nextTry time.Time
	if hung {
		nextTry = time.Now().Add(time.Second)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for rank := haste(patience); rank < hasteRanks; rank++ {
		h.nextTry[rank] = nextTry
	}
}

func cassandraPatience(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(time.Until(deadline)/2, longestPatience)
	}
	return longestPatience
}

func within[T any](ctx context.Context, limit time.Duration, read func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return read(ctx)
}

func answered(err error) bool { return err == nil || notFound(err) }

func notFound(err error) bool {
	return errors.Is(err, sql.ErrNoRows) || errors.Is(err, session.ErrNotFound)
}
