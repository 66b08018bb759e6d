package admission

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// pacerIdle is how long after its last background call a pacer forgets what it has learnt.
const pacerIdle = 10 * time.Second

// Pacer holds background calls to a pace that leaves other calls their latency. They pass
// it before the [Gate], in order of arrival. It is safe for concurrent use.
type Pacer struct {
	maxWaiting, maxRunning int
	watching               atomic.Bool

	mu      sync.Mutex
	limit   backgroundLimit
	waiting list.List   // of *pacedCall, oldest first
	timer   *time.Timer // ends a measurement that a slow call holds up; runs only while calls wait
	usedAt  time.Time   // when a background call last ended
	closed  bool
	shed    uint64
}

type pacedCall struct {
	place   *list.Element // nil once it has its verdict
	verdict chan error    // given nil when it may start
}

// NewPacer returns a pacer that lets background calls take half of maxCalls. As many as
// maxCalls more may wait, and those do not count against the gate.
func NewPacer(maxCalls int) *Pacer {
	p := &Pacer{maxWaiting: maxCalls, maxRunning: max(1, maxCalls/2), limit: newBackgroundLimit()}
	p.timer = time.AfterFunc(time.Hour, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.dispatchLocked(time.Now())
	})
	p.timer.Stop()
	return p
}

// Watching reports whether foreground calls should be given to End. It is false, at the cost
// of one atomic load, in a session that has run no background call of late.
func (p *Pacer) Watching() bool { return p.watching.Load() }

// Acquire returns when a background call may start, or can no longer meet its deadline.
// It fails as [Gate.Acquire] does. A call that may start must be given to End.
func (p *Pacer) Acquire(ctx context.Context, deadline time.Time) error {
	call, maxWait, err := p.arrive(deadline)
	if call == nil {
		return err
	}
	timer := time.NewTimer(maxWait)
	defer timer.Stop()
	reason := ErrOverloaded
	select {
	case err := <-call.verdict:
		return err
	case <-timer.C:
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.Canceled) {
			reason = ctx.Err()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if call.place != nil {
		p.endWaitLocked(call, reason)
	}
	return <-call.verdict
}

// arrive starts or refuses a call, or else queues it and says how long it may wait.
func (p *Pacer) arrive(deadline time.Time) (call *pacedCall, maxWait time.Duration, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.forgetIfIdleLocked(now)
	p.watching.Store(true)
	switch {
	case p.closed:
		return nil, 0, ErrClosed
	case p.waiting.Len() == 0 && p.tryStartLocked(now):
		return nil, 0, nil
	case p.waiting.Len() >= p.maxWaiting:
		p.shed++
		return nil, 0, ErrFull
	}
	call = &pacedCall{verdict: make(chan error, 1)}
	call.place = p.waiting.PushBack(call)
	p.dispatchLocked(now)
	// A write that is sent too late has an unknown outcome, which is worse than being shed.
	// Yet however slow the answers have been, the call is given a while.
	left := deadline.Sub(now)
	return call, left - min(2*p.limit.usual+left/10, left*3/4), nil
}

// End takes in a background call that Acquire let start, or a foreground call.
func (p *Pacer) End(s Sample) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if s.Background {
		p.usedAt = now
	}
	p.limit.end(now, s)
	p.dispatchLocked(now)
	p.forgetIfIdleLocked(now)
}

// Close refuses the calls that wait, and any that come later.
func (p *Pacer) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for p.waiting.Len() > 0 {
		p.endWaitLocked(p.waiting.Front().Value.(*pacedCall), ErrClosed)
	}
}

// Stats returns how many calls wait now, and how many have been shed.
func (p *Pacer) Stats() (waiting int, shed uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waiting.Len(), p.shed
}

func (p *Pacer) tryStartLocked(now time.Time) bool {
	return p.limit.inFlight < p.maxRunning && p.limit.tryStart(now)
}

func (p *Pacer) dispatchLocked(now time.Time) {
	for p.waiting.Len() > 0 && p.tryStartLocked(now) {
		p.endWaitLocked(p.waiting.Front().Value.(*pacedCall), nil)
	}
	if left := p.limit.measureDeadline().Sub(now); p.waiting.Len() > 0 && p.limit.measuring && left > 0 {
		p.timer.Reset(left)
	}
}

func (p *Pacer) endWaitLocked(call *pacedCall, verdict error) {
	p.waiting.Remove(call.place)
	call.place = nil
	call.verdict <- verdict
	if errors.Is(verdict, ErrOverloaded) {
		p.shed++
	}
	if p.waiting.Len() == 0 {
		p.timer.Stop()
	}
}

func (p *Pacer) forgetIfIdleLocked(now time.Time) {
	if p.limit.inFlight == 0 && p.waiting.Len() == 0 && now.Sub(p.usedAt) >= pacerIdle {
		p.limit = newBackgroundLimit()
		p.watching.Store(false)
	}
}
