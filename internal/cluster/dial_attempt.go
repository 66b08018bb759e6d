package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/internal/driver"
)

// stalledAfter is the least time for which a dial must stand still before another is
// started beside it.
const stalledAfter = 500 * time.Millisecond

// dialFunc opens a connection, and reports to supervisor on the way.
type dialFunc func(ctx context.Context, supervisor driver.Supervisor) (*driver.Conn, error)

// dialAttempt is one dial, on a goroutine of its own.
type dialAttempt struct {
	cancel context.CancelFunc
	done   chan struct{}
	conn   *driver.Conn // set before done is closed, as is err
	err    error

	mu         sync.Mutex // guards the rest
	parent     driver.Supervisor
	progressAt time.Time // when the node last answered
	answers    int
	roundTrip  time.Duration // between the first answer and the second
	loginSent  bool
}

func newDialAttempt(parent driver.Supervisor) *dialAttempt {
	return &dialAttempt{parent: parent, done: make(chan struct{})}
}

func (t *dialAttempt) start(ctx context.Context, dial dialFunc, onEnd func()) {
	ctx, t.cancel = context.WithCancel(ctx)
	go func() {
		defer onEnd()
		defer close(t.done)
		defer t.cancel()
		t.conn, t.err = dial(ctx, t)
	}()
}

// Progressed implements driver.Supervisor.
func (t *dialAttempt) Progressed() {
	t.mu.Lock()
	now, parent := time.Now(), t.parent
	if t.answers++; t.answers == 2 {
		t.roundTrip = now.Sub(t.progressAt)
	}
	t.progressAt = now
	t.mu.Unlock()
	parent.Progressed()
}

// AdmitLogin implements driver.Supervisor.
func (t *dialAttempt) AdmitLogin(ctx context.Context) error {
	t.mu.Lock()
	parent := t.parent
	t.mu.Unlock()
	err := parent.AdmitLogin(ctx)
	if err == nil {
		t.markLoginSent()
	}
	return err
}

func (t *dialAttempt) markLoginSent() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.loginSent = true
}

func (t *dialAttempt) hasSentLogin() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.loginSent
}

func (t *dialAttempt) answered() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.answers > 0
}

// answering reports whether the node has answered of late, for one so far away.
// patience multiplies the silence that is allowed.
func (t *dialAttempt) answering(patience int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.answers > 0 && time.Since(t.progressAt) < time.Duration(patience)*max(stalledAfter, 4*t.roundTrip)
}

func (t *dialAttempt) ended() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// takeOver is a dialFunc that waits for t in place of a new dial.
func (t *dialAttempt) takeOver(ctx context.Context, supervisor driver.Supervisor) (*driver.Conn, error) {
	t.mu.Lock()
	t.parent = supervisor
	t.mu.Unlock()
	supervisor.Progressed()
	if t.hasSentLogin() {
		_ = supervisor.AdmitLogin(ctx) // only to let it know, as it is too late to refuse
	}
	defer context.AfterFunc(ctx, t.cancel)()
	<-t.done
	return t.conn, t.err
}

// abandon ends the dial, and closes its connection if it got one.
func (t *dialAttempt) abandon() {
	t.cancel()
	if <-t.done; t.conn != nil {
		t.conn.Close()
	}
}
