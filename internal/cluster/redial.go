package cluster

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/cqlguard/cqlguard/internal/driver"
)

const (
	// urgentDialInterval is about the longest gap between dials during an outage. It is
	// what bounds the time from the nodes' return to the first success.
	urgentDialInterval = 300 * time.Millisecond
	// slowDialInterval is the longest gap at other times, and the shortest after a wrong
	// password or the like.
	slowDialInterval = 2 * time.Second
	// stalledAfter is how long a handshake may stand still before another is
	// started beside it.
	stalledAfter = 500 * time.Millisecond
)

// redialer dials until it has a connection.
//
// A dial into a black hole hangs even after the hole is gone, while a dial over
// a slow network must be given its time. So two may be under way: a primary,
// which has the whole connect timeout, and a backup, which is replaced each
// round. No new one starts while either is making progress.
type redialer struct {
	dial   func(ctx context.Context, onProgress func()) (*driver.Conn, error)
	failed func(error)
	wanted func() bool // false ends the run
	urgent func() bool
}

// dialAttempt is one dial. A nil *dialAttempt is none.
type dialAttempt struct {
	cancel     context.CancelFunc
	progressAt atomic.Pointer[time.Time] // when a node last answered it
	done       chan struct{}
	conn       *driver.Conn
	err        error
}

func (r redialer) start(ctx context.Context) *dialAttempt {
	ctx, cancel := context.WithCancel(ctx)
	t := &dialAttempt{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(t.done)
		defer cancel()
		t.conn, t.err = r.dial(ctx, func() {
			now := time.Now()
			t.progressAt.Store(&now)
		})
	}()
	return t
}

func (t *dialAttempt) ended() <-chan struct{} {
	if t == nil {
		return nil
	}
	return t.done
}

func (t *dialAttempt) answered() bool { return t != nil && t.progressAt.Load() != nil }

func (t *dialAttempt) answering() bool {
	return t.answered() && time.Since(*t.progressAt.Load()) < stalledAfter
}

func (t *dialAttempt) abandon() {
	if t == nil {
		return
	}
	t.cancel()
	if <-t.done; t.conn != nil {
		t.conn.Close()
	}
}

// run returns nil if ctx ends or the connection is no longer wanted.
func (r redialer) run(ctx context.Context) *driver.Conn {
	delays := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(50*time.Millisecond),
		backoff.WithMultiplier(2),
		backoff.WithMaxInterval(slowDialInterval),
		backoff.WithMaxElapsedTime(0),
	)
	var primary, backup *dialAttempt
	defer func() { primary.abandon(); backup.abandon() }()

	var due, notBefore time.Time
	for r.wanted() {
		if now := time.Now(); !now.Before(notBefore) && (!now.Before(due) || r.urgent()) && !primary.answering() && !backup.answering() {
			if backup.answered() && !primary.answered() { // it may only be a slow login
				primary, backup = backup, primary
			}
			if primary == nil {
				primary = r.start(ctx)
			} else {
				backup.abandon()
				backup = r.start(ctx)
			}
			due = now.Add(max(delays.NextBackOff(), urgentDialInterval))
			notBefore = now.Add(jitter(urgentDialInterval))
		}

		wait := time.Until(notBefore)
		if wait <= 0 {
			wait = jitter(urgentDialInterval)
		}
		var ended *dialAttempt
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
			continue
		case <-primary.ended():
			ended, primary = primary, nil
		case <-backup.ended():
			ended, backup = backup, nil
		}
		if ended.err == nil || ctx.Err() != nil {
			return ended.conn
		}
		r.failed(ended.err)
		if driver.IsMisconfigured(ended.err) {
			notBefore = time.Now().Add(slowDialInterval + rand.N(slowDialInterval/2))
		}
	}
	return nil
}

// jitter keeps many clients from dialling in step.
func jitter(d time.Duration) time.Duration { return d*2/3 + rand.N(d*2/3) }
