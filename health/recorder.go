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
	slotContent = 32

	// A deadline under twice the typical latency is too short to meet, so missing it is
	// the caller's fault. These constants bound that threshold.
	minShortDeadline, maxShortDeadline = 10 * time.Millisecond, 100 * time.Millisecond
)

// recorder counts the session's calls between ticks, with no lock. A call that is served allocates nothing.
type recorder struct {
	seed            maphash.Seed
	scope           atomic.Pointer[scope]
	ignoredFailures atomic.Uint32
	quorumSeen      atomic.Bool
	typicalLatency  atomic.Int64 // the latency of a recent call that was served
	slots           [slots]slot
	reservoir       reservoir
	started         time.Time
}

// scope is the datacenter and keyspace that the quorum probe covers.
type scope struct{ dc, keyspace string }

// slot counts one statement's calls. The statement's first call claims the slot, and a
// tick with no calls frees it.
type slot struct {
	statement      atomic.Uint64 // its hash, or noStatement
	served, failed atomic.Uint32
	shed           atomic.Uint32
	text           atomic.Pointer[string] // set by the first failure of a tick
	_              [cacheLine - slotContent]byte
}

func newRecorder() *recorder {
	r := &recorder{seed: maphash.MakeSeed(), started: time.Now()}
	r.scope.Store(new(scope))
	return r
}

func (r *recorder) record(_ context.Context, call session.Call) {
	scope := r.scope.Load()
	if call.Err == nil && !r.quorumSeen.Load() && provesQuorum(call.Consistency) && call.DC == scope.dc && call.Keyspace == scope.keyspace {
		r.quorumSeen.Store(true)
	}
	switch {
	case call.Background:
		// No user waits for it, and it is meant to give way. Nor may an export's many
		// successes dilute the failures of the calls that users do wait for.
		return
	case call.Err == nil:
		if r.slot(call.Statement).served.Add(1) == 1 {
			r.typicalLatency.Store(int64(call.Took))
		}
	case r.callerAtFault(call.Err, call.Took):
		return
	case errors.Is(call.Err, session.ErrTooManyCalls) && errors.Is(call.Err, session.ErrNoHostAvailable):
		r.slot(call.Statement).shed.Add(1)
		return
	case errors.Is(call.Err, session.ErrTombstones), errors.Is(call.Err, session.ErrTooManyCalls), call.DC != "" && call.DC != scope.dc:
		// The data is at fault, or the cap on calls, or a datacenter that the session has left.
		// Sending these calls to the other servers would only make them fail there.
		r.ignoredFailures.Add(1)
		return
	default:
		if s := r.slot(call.Statement); s.failed.Add(1) == 1 {
			text := call.Statement
			s.text.Store(&text)
		}
	}
	if place := r.reservoir.claim(); place != nil {
		place.fill(r.outcomeOf(&call))
	}
}

func (r *recorder) outcomeOf(call *session.Call) outcome {
	return outcome{
		began:     call.Began.Sub(r.started),
		statement: maphash.String(r.seed, call.Statement), table: maphash.String(r.seed, call.Table),
		partition: call.Partition, tokenRange: call.TokenRange,
		onePartition: call.Partition != 0 && call.BatchSize <= 1, failed: call.Err != nil,
	}
}

func (r *recorder) callerAtFault(err error, took time.Duration) bool {
	shortDeadline := min(max(2*time.Duration(r.typicalLatency.Load()), minShortDeadline), maxShortDeadline)
	return errors.Is(err, session.ErrInvalidQuery) || errors.Is(err, context.Canceled) ||
		took < shortDeadline && errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, session.ErrNoHostAvailable)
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
	return &r.slots[hash%slots] // the table is crowded, so share another statement's slot
}

// drain returns what was recorded since it was last called.
func (r *recorder) drain() sample {
	drained := sample{ignoredFailures: int(r.ignoredFailures.Swap(0)), quorumSeen: r.quorumSeen.Swap(false)}
	drained.outcomes = r.reservoir.drain()
	for i := range r.slots {
		s := &r.slots[i]
		calls := counts{served: int(s.served.Swap(0)), failed: int(s.failed.Swap(0))}
		shed := int(s.shed.Swap(0))
		if calls.total()+shed == 0 {
			s.statement.Store(noStatement)
			continue
		}
		if text := s.text.Swap(nil); text != nil {
			if drained.failedTexts == nil {
				drained.failedTexts = make(map[uint64]string)
			}
			drained.failedTexts[max(s.statement.Load(), 1)] = *text
		}
		drained.counts, drained.shed = drained.plus(calls), drained.shed+shed
		drained.statements = append(drained.statements, statementCounts{max(s.statement.Load(), 1), calls, shed})
	}
	return drained
}
