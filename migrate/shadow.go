package migrate

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

const (
	// shadowTimeout is the most that a read of Cassandra may add to a call, and the most that a second look adds to that.
	shadowTimeout = 250 * time.Millisecond
	// shadowRest is for how long comparing stops after Cassandra has failed a read.
	shadowRest = time.Second
)

// Comparisons counts the reads that one process has made in the phase shadow.
type Comparisons struct {
	Matched uint64
	// Mismatched reads still differed after Cassandra had caught up, while MySQL's answer stayed
	// the same. So the copy is wrong, or the two functions do not read the same thing.
	Mismatched uint64
	// Undecided reads differed, but the data was changing, or sync was behind, or the one
	// second look that a process takes at a time was in use or ran out of time.
	Undecided uint64
	// Skipped reads were not compared, because a database failed them or had just failed another.
	Skipped uint64
	// LastMismatch names the type and the field that differed. It holds no value.
	LastMismatch string
}

// Comparisons returns the counts since OpenSwitch.
//
// Results are compared field by field. Types with an Equal method, such as time.Time, are compared
// by that, and an empty slice or map equals a nil one.
func (sw *Switch) Comparisons() Comparisons {
	sw.shadow.mu.Lock()
	defer sw.shadow.mu.Unlock()
	return sw.shadow.counts
}

type shadow struct {
	lookingAgain atomic.Bool

	mu       sync.Mutex
	counts   Comparisons
	failedAt time.Time
}

func (s *shadow) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *shadow) rest() { s.locked(func() { s.failedAt = time.Now() }) }

// shadowPatience is at most half of the time that is left, so that comparing cannot make the call fail.
func shadowPatience(ctx context.Context) time.Duration {
	return min(shadowTimeout, cassandraPatience(ctx))
}

// result is a database's answer. An error other than that of a missing row means that it gave none.
type result[T any] struct {
	value T
	err   error
}

func resultOf[T any](value T, err error) result[T] { return result[T]{value, err} }

func readInShadow[T any](ctx context.Context, sw *Switch, fromMySQL, fromCassandra func(context.Context) (T, error)) (T, error) {
	s := &sw.shadow
	truth := resultOf(fromMySQL(ctx))
	var resting bool
	s.locked(func() { resting = time.Since(s.failedAt) < shadowRest })

	count, field := &s.counts.Skipped, ""
	if answered(truth.err) && !resting {
		switch copied := resultOf(within(ctx, shadowPatience(ctx), fromCassandra)); {
		case !answered(copied.err):
			if ctx.Err() == nil {
				s.rest()
			}
		case difference(truth, copied) == "":
			count = &s.counts.Matched
		default:
			count, field = lookAgain(ctx, sw, truth, fromMySQL, fromCassandra)
		}
	}
	s.locked(func() {
		if *count++; field != "" {
			s.counts.LastMismatch = field
		}
	})
	return truth.value, truth.err
}

// lookAgain tells a wrong copy from one that was only late. It delays its caller, so one call at a time may do it.
func lookAgain[T any](ctx context.Context, sw *Switch, truth result[T],
	fromMySQL, fromCassandra func(context.Context) (T, error),
) (count *uint64, field string) {
	s := &sw.shadow
	if !s.lookingAgain.CompareAndSwap(false, true) {
		return &s.counts.Undecided, ""
	}
	defer s.lookingAgain.Store(false)
	ctx, cancel := context.WithTimeout(ctx, shadowPatience(ctx))
	defer cancel()
	if !sw.awaitCopy(ctx) {
		return &s.counts.Undecided, ""
	}
	copied := resultOf(fromCassandra(ctx))
	if !answered(copied.err) {
		if ctx.Err() != nil { // the wait for sync may have left Cassandra next to no time
			return &s.counts.Undecided, ""
		}
		s.rest()
		return &s.counts.Skipped, ""
	}
	if field = difference(truth, copied); field == "" {
		return &s.counts.Matched, ""
	}
	if now := resultOf(fromMySQL(ctx)); !answered(now.err) || difference(truth, now) != "" {
		return &s.counts.Undecided, ""
	}
	return &s.counts.Mismatched, field
}

// difference says where two answers differ, or is empty.
func difference[T any](a, b result[T]) (where string) {
	name := reflect.TypeFor[T]().String()
	// The caller has MySQL's answer, and must get it whatever Cassandra's is.
	defer func() {
		if recover() != nil {
			where = name + ": comparing the answers panicked, as an Equal method may on nil"
		}
	}()
	switch {
	case (a.err == nil) != (b.err == nil):
		return name + ": one database has no such row"
	case a.err != nil:
		return ""
	}
	var first firstDifference
	everyField := cmp.Exporter(func(reflect.Type) bool { return true })
	if cmp.Equal(a.value, b.value, everyField, cmpopts.EquateEmpty(), cmpopts.EquateNaNs(), cmp.Reporter(&first)) {
		return ""
	}
	if first.fields == "" {
		return name
	}
	return fmt.Sprintf("%s: field %s", name, first.fields)
}

// firstDifference is a cmp.Reporter. It keeps the names of fields, and not the keys of maps, which are data.
type firstDifference struct {
	path   cmp.Path
	fields string
}

func (d *firstDifference) PushStep(step cmp.PathStep) { d.path = append(d.path, step) }
func (d *firstDifference) PopStep()                   { d.path = d.path[:len(d.path)-1] }

func (d *firstDifference) Report(r cmp.Result) {
	if !r.Equal() && d.fields == "" {
		d.fields = d.path.String()
	}
}
