package bulk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/cqlguard/cqlguard/internal/sentinel"
	"github.com/cqlguard/cqlguard/session"
)

// writers is the most writes in flight, and as many again may be queued. The session's
// pacer decides how many of them the cluster gets at once.
const writers = 256

var errNotSent = errors.New("it was not sent, because the stream had been stopped")

// Exec runs a stream of writes side by side, as background work. It returns nil only if it reached
// the end of the stream and every write was applied. Any other result is an [*ExecError].
//
// At the first failure it takes no more writes, and lets those in flight finish. A write is
// sent again only as by [session.Query.Exec], when that is safe.
//
// Writes arrive in no order, but each takes its timestamp as it leaves the stream. So of two
// writes to one cell, the later in the stream wins. That does not order conditional writes,
// appends to a list, or writes that have a timestamp of their own.
//
// The stream runs on the caller's goroutine, and should itself end with ctx if it can block. Values
// are read later and on other goroutines, so the stream must not reuse a slice, map or pointer.
func Exec(ctx context.Context, writes iter.Seq[session.Query]) error {
	if writes == nil {
		return &ExecError{cause: fmt.Errorf("%w: the stream is nil: pass one, such as slices.Values(queries)", session.ErrInvalidQuery)}
	}
	sending, stop := context.WithCancel(ctx)
	defer stop()
	w := &writer{queue: make(chan Write, writers), workers: crew{stop: stop}}
	w.feed(ctx, sending, writes)

	// A stream that watches ctx ends early and says nothing, which must not pass for its end.
	result := &w.result
	if result.cause = cmp.Or(result.cause, sentinel.Interrupted(ctx)); result.cause == nil {
		return nil
	}
	byIndex := func(a, b Write) int { return cmp.Compare(a.Index, b.Index) }
	slices.SortFunc(result.NotApplied, byIndex)
	slices.SortFunc(result.Unknown, byIndex)
	return result
}

// writer is one run of Exec. Its calls are made with the caller's context, and its waits
// with sending, which a failure ends too: to cancel a call would make its outcome unknown.
type writer struct {
	queue   chan Write
	workers crew

	mu     sync.Mutex // guards result, but for Taken, which is the feeder's
	result ExecError
}

// feed returns once every write that it took has an outcome.
func (w *writer) feed(ctx, sending context.Context, writes iter.Seq[session.Query]) {
	defer func() {
		close(w.queue)
		w.workers.wait()
	}()
	if ctx.Err() != nil {
		return
	}
	var l *link
	for q := range writes {
		write := Write{Index: w.result.Taken, Query: q}
		w.result.Taken++
		if l == nil {
			if l, write.Err = linkOf(ctx, q); write.Err != nil {
				w.fail(write)
				return
			}
		}
		if write.Index < workersFor(l, writers) {
			w.workers.start(func() { w.work(ctx, sending) })
		}
		write.Query = l.Stamp(q)
		select {
		case w.queue <- write:
		case <-sending.Done():
			write.Err = errNotSent
			w.fail(write)
		}
		if sending.Err() != nil {
			return
		}
	}
}

func (w *writer) work(ctx, sending context.Context) {
	for write := range w.queue {
		if write.Err = errNotSent; sending.Err() == nil {
			q := write.Query.Background()
			var last error
			write.Err = persist(sending, 0, func() error {
				last = q.Exec(ctx)
				return last
			})
			if ctx.Err() == nil && errors.Is(last, session.ErrTooManyCalls) && !errors.Is(write.Err, session.ErrTooManyCalls) {
				write.Err = errNotSent // it was waiting after being shed, and the caller cancelled nothing
			}
		}
		if write.Err != nil {
			w.fail(write)
		}
	}
}

func (w *writer) fail(write Write) {
	unknown := errors.Is(write.Err, session.ErrOutcomeUnknown)
	w.mu.Lock()
	defer w.mu.Unlock()
	if unknown {
		w.result.Unknown = append(w.result.Unknown, write)
	} else {
		w.result.NotApplied = append(w.result.NotApplied, write)
	}
	if w.result.cause == nil && !errors.Is(write.Err, errNotSent) {
		w.result.cause = fmt.Errorf("write %d: %w", write.Index, write.Err)
	}
	w.workers.stop()
}
