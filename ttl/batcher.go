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
	// linger lets the callers of a busy key come back in time for the next round.
	// Without it they settle into two halves that take turns.
	linger = time.Millisecond
)

// ErrBadKey means that a key is empty or longer than 1,024 bytes. It is the
// caller's input that is at fault, so it is never a reason to fail open.
var ErrBadKey = errors.New("bad key")

// lanes serves each key's requests in rounds, one at a time, so that those which
// arrive during a round share the round trips of the next.
//
// A key has a lane, and a goroutine, only while it has requests. A round goes on
// when its callers leave, for it may have a claim to give back. The session's
// timeout bounds it, and closing the session ends it.
type lanes struct {
	// round answers each request that has not been abandoned, or returns it for the next round.
	round func(ctx context.Context, key string, b batch) (again batch)

	mu     sync.Mutex
	queues map[string]batch
	held   int
}

// do waits until r has been served. Its results may be read only if that succeeds.
func (l *lanes) do(ctx context.Context, key string, r *request) error {
	r.ctx, r.answered = ctx, make(chan struct{})
	err := l.join(key, r)
	if err == nil {
		err = r.await()
	}
	if err != nil {
		return fmt.Errorf("ttl: %s: %w", r.verb, err)
	}
	return nil
}

func (l *lanes) join(key string, r *request) error {
	if key == "" || len(key) > maxKeyLength {
		return fmt.Errorf("%w: it has %d bytes, so use 1 to %d, or a hash of a longer one", ErrBadKey, len(key), maxKeyLength)
	}
	if r.ctx.Err() != nil {
		return interrupted(r.ctx)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held == maxWaiting {
		return fmt.Errorf("%w: %d are waiting, so shed load", session.ErrTooManyCalls, maxWaiting)
	}
	if l.queues == nil {
		l.queues = make(map[string]batch)
	}
	queue, served := l.queues[key]
	l.queues[key] = append(queue, r)
	l.held++
	if !served {
		go l.serve(key)
	}
	return nil
}

func (l *lanes) serve(key string) {
	for b := l.next(key, nil, 0); len(b) > 0; {
		// The first caller's context lends its values, such as a trace.
		again := l.round(context.WithoutCancel(b[0].ctx), key, b)
		finished := len(b) - len(again)
		if finished > 1 {
			time.Sleep(linger)
		}
		b = l.next(key, again, finished)
	}
}

// next returns the batch for the next round, or closes the lane.
func (l *lanes) next(key string, again batch, finished int) batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := slices.Concat(again, l.queues[key])
	b := slices.DeleteFunc(all, func(r *request) bool { return r.state.Load() == abandoned })
	l.held -= finished + len(all) - len(b)
	if l.queues[key] = nil; len(b) == 0 {
		delete(l.queues, key)
	}
	return b
}
