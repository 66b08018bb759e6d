package ttl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

const (
	maxKeyLength = 1024
	// maxWaiting bounds the requests that one counter or limiter holds.
	maxWaiting = 1 << 16
	// linger gives the callers of a busy key time to join the next batch. Without it they
	// split into two halves that take turns.
	linger = time.Millisecond
)

// ErrBadKey means that a key is empty or longer than 1,024 bytes. It is the
// caller's input that is at fault, so it is never a reason to fail open.
var ErrBadKey = errors.New("bad key")

// keyBatcher serves each key's requests in batches, one batch at a time. Requests that
// arrive during a batch share the round trips of the next. These are batches of requests,
// not CQL batches.
//
// A key has a queue and a goroutine only while it has requests. A batch continues after
// its callers leave, because it may have a reservation to release. The session's timeout
// bounds it, and closing the session ends it.
type keyBatcher struct {
	// serveBatch answers each request that has not been abandoned, or returns it for the
	// next batch. It runs without mu.
	serveBatch func(ctx context.Context, key string, b batch) (again batch)

	mu      sync.Mutex       // guards queues and pending
	queues  map[string]batch // a key is present while its goroutine runs
	pending int              // requests that are queued or being served
}

// do waits until r has been served. Its results may be read only if that succeeds.
func (kb *keyBatcher) do(ctx context.Context, key string, r *request) error {
	r.ctx, r.answered = ctx, make(chan struct{})
	err := kb.enqueue(key, r)
	if err == nil {
		err = r.await()
	}
	if err != nil {
		return fmt.Errorf("ttl: %s: %w", r.op, err)
	}
	return nil
}

// sync has a batch run for the key, without waiting for it. If too many requests
// are waiting already, the key's next batch must do.
func (kb *keyBatcher) sync(ctx context.Context, key string) {
	_ = kb.enqueue(key, &request{op: opSync, ctx: context.WithoutCancel(ctx), answered: make(chan struct{})})
}

func (kb *keyBatcher) enqueue(key string, r *request) error {
	if key == "" || len(key) > maxKeyLength {
		return fmt.Errorf("%w: it has %d bytes, so use 1 to %d, or a hash of a longer one", ErrBadKey, len(key), maxKeyLength)
	}
	if r.ctx.Err() != nil {
		return interrupted(r.ctx)
	}
	kb.mu.Lock()
	defer kb.mu.Unlock()
	if kb.pending == maxWaiting {
		return fmt.Errorf("%w: %d are waiting, so shed load", session.ErrTooManyCalls, maxWaiting)
	}
	if kb.queues == nil {
		kb.queues = make(map[string]batch)
	}
	queue, served := kb.queues[key]
	kb.queues[key] = append(queue, r)
	kb.pending++
	if !served {
		go kb.serve(key)
	}
	return nil
}

func (kb *keyBatcher) serve(key string) {
	for b := kb.next(key, nil, 0); len(b) > 0; {
		// The first caller's context lends its values, such as a trace.
		again := kb.serveBatch(context.WithoutCancel(b[0].ctx), key, b)
		finished := len(b) - len(again)
		if finished > 1 {
			time.Sleep(linger)
		}
		b = kb.next(key, again, finished)
	}
}

// next returns the key's next batch. If there is none, it removes the key's queue.
func (kb *keyBatcher) next(key string, again batch, finished int) batch {
	kb.mu.Lock()
	defer kb.mu.Unlock()
	all := slices.Concat(again, kb.queues[key])
	b := slices.DeleteFunc(all, func(r *request) bool { return r.state.Load() == abandoned })
	kb.pending -= finished + len(all) - len(b)
	if kb.queues[key] = nil; len(b) == 0 {
		delete(kb.queues, key)
	}
	return b
}
