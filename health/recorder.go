package health

import (
	"context"
	"errors"
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

const (
	// slots bounds how many statements are told apart within one tick.
	slots       = 256
	slotsToTry  = 8
	cacheLine   = 64
	slotContent = 16

	// Missing a deadline is the caller's own doing if it is under twice the usual
	// latency, within these bounds.
	minHasty, maxHasty = 10 * time.Millisecond, 100 * time.Millisecond
)

// recorder counts the session's calls between ticks, with no lock and no allocation.
type recorder struct {
	seed    maphash.Seed
	scope   atomic.Pointer[scope]
	excused atomic.Uint32
	vouched atomic.Bool
	usual   atomic.Int64 // the latency of a recent call that was served
	slots   [slots]slot
}

// scope is what the quorum probe speaks for.
type scope struct{ dc, keyspace string }

// slot counts one statement's calls. It is claimed by the first, and freed by a
// tick without any.
type slot struct {
	statement      atomic.Uint64 // its hash, or noStatement
	served, failed atomic.Uint32
	_              [cacheLine - slotContent]byte
}

func newRecorder() *recorder {
	r := &recorder{seed: maphash.MakeSeed()}
	r.scope.Store(new(scope))
	return r
}

func (r *recorder) record(_ context.Context, call session.Call) {
	scope := r.scope.Load()
	switch {
	case call.Err == nil:
		if r.slot(call.Statement).served.Add(1) == 1 {
			r.usual.Store(int64(call.Took))
		}
		if !r.vouched.Load() && provesQuorum(call.Consistency) && call.DC == scope.dc && call.Keyspace == scope.keyspace {
			r.vouched.Store(true)
		}
	case r.callersOwn(call.Err, call.Took):
	case errors.Is(call.Err, session.ErrTombstones), call.DC != "" && call.DC != scope.dc:
		// The data is at fault, or a datacenter that the session has left. Every
		// other server would fail these calls too.
		r.excused.Add(1)
	default:
		r.slot(call.Statement).failed.Add(1)
	}
}

func (r *recorder) callersOwn(err error, took time.Duration) bool {
	hasty := min(max(2*time.Duration(r.usual.Load()), minHasty), maxHasty)
	return errors.Is(err, session.ErrInvalidQuery) || errors.Is(err, context.Canceled) ||
		took < hasty && errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, session.ErrNoHostAvailable)
}

func provesQuorum(level session.Consistency) bool {
	switch level {
	case session.LocalQuorum, session.LocalSerial, session.EachQuorum, session.AllReplicas:
		return true
	default:
		return false
	}
}

func (r *recorder) slot(statement string) *slot {
	hash := max(maphash.String(r.seed, statement), 1)
	for i := range uint64(slotsToTry) {
		s := &r.slots[(hash+i)%slots]
		if s.statement.Load() == noStatement {
			s.statement.CompareAndSwap(noStatement, hash)
		}
		if s.statement.Load() == hash {
			return s
		}
	}
	return &r.slots[hash%slots] // with so many in use, one more statement's identity is no loss
}

// drain returns what was recorded since it was last called.
func (r *recorder) drain() sample {
	drained := sample{excused: int(r.excused.Swap(0)), vouched: r.vouched.Swap(false)}
	for i := range r.slots {
		s := &r.slots[i]
		calls := tally{served: int(s.served.Swap(0)), failed: int(s.failed.Swap(0))}
		if calls.total() == 0 {
			s.statement.Store(noStatement)
			continue
		}
		drained.tally = drained.plus(calls)
		drained.statements = append(drained.statements, statementTally{max(s.statement.Load(), 1), calls})
	}
	return drained
}
