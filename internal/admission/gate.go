package admission

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// Why a call is refused. It is the context's error if that is cancelled.
var (
	ErrFull       = errors.New("the session holds as many calls as it may")
	ErrOverloaded = errors.New("the cluster is overloaded")
	ErrClosed     = errors.New("the session is closing")
)

const (
	// A flow may hold this many places for each one that is still free, so a flood
	// of one statement leaves some of MaxCalls to the others.
	placesPerFreePlace = 16
	// With fewer than fewCalls in flight, an answer within 1/promptPart of the time
	// allowed shows that all is well, and takes no lock.
	fewCalls, promptPart = 256, 128
	// minQueue is the shortest wait that is taken for a queue. A busy Go scheduler causes shorter ones.
	minQueue = 5 * time.Millisecond
	// A deadline counts as at least minAllowedFactor times the latency with no queue. A target
	// taken from a tighter one would be so near that latency that noise would set a limit.
	minAllowedFactor = 3
	// startsPerTimeout is how many calls may start in one timeout, however low the limit.
	startsPerTimeout = 8
)

// Config is the settings of a [Gate].
type Config struct {
	MaxCalls int           // running and waiting together
	Timeout  time.Duration // that of most calls
	Off      bool          // only MaxCalls applies
}

// Call is what the gate knows of a call that may have to wait.
type Call struct {
	Statement       string // without literals
	Token           int64  // of its partition
	HasToken        bool
	Background      bool
	LaterPage       bool
	InOutage        bool // it will most likely fail unsent, and should not wait to be told so
	Began, Deadline time.Time
}

// Permit is the right to run one call.
type Permit struct {
	ticket *ticket
	ahead  int // the calls in flight once it had started
	Waited bool
}

// Outcome is what a call has shown of the cluster. The zero value is nothing.
type Outcome struct {
	Latency time.Duration // of its answer, or of its wait for one
	Allowed time.Duration // from its start to its deadline
	Missed  bool          // no answer came in time, although [Gate.CanMeet] says that one could have
}

// Stats is the state of a gate.
type Stats struct {
	Running, Limit, Waiting int
	Shed                    uint64
}

// Gate admits the calls of one session. It is safe for concurrent use, starts no
// goroutine, and takes no lock while the cluster keeps up.
type Gate struct {
	cfg     Config
	closing chan struct{}

	running   atomic.Int64
	unchecked atomic.Int64 // up to this many may run without a ticket; zero while any must wait
	prompt    atomic.Bool  // an answer has passed the limit by

	mu                sync.Mutex
	limit             limit
	queue             queue
	latency           time.Duration // what the next call will take, going by the last
	startedAt, heldAt time.Time     // when a call last started, and had to wait
	shed              uint64
}

// NewGate returns a gate with no limit but cfg.MaxCalls.
func NewGate(cfg Config) *Gate {
	g := &Gate{cfg: cfg, closing: make(chan struct{}), queue: newQueue()}
	g.publishLocked()
	return g
}

// Close refuses the calls that wait, and those that would have to. Call it once.
func (g *Gate) Close() { close(g.closing) }

// Stats describes the gate now.
func (g *Gate) Stats() Stats {
	g.mu.Lock()
	defer g.unlock()
	g.liftIfUnusedLocked(time.Now())
	return Stats{Running: int(g.running.Load()), Limit: g.limitLocked(), Waiting: g.queue.waiting, Shed: g.shed}
}

// Lateness is the least that calls have lately taken. It is zero if some are prompt, or
// if the answers have stopped, which a queue does not explain.
func (g *Gate) Lateness(now time.Time) time.Duration {
	if g.prompt.Load() {
		return 0
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	latency := g.limit.latency()
	if now.Sub(g.limit.answeredAt) > min(2*latency, latency+g.cfg.Timeout/8) {
		return 0
	}
	return latency
}

// Limited reports whether the limit is holding calls back.
func (g *Gate) Limited() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.limit.active() && g.queue.waiting > 0
}

// CanMeet reports whether a call that allows so long could be answered if there were no queue.
// If not, its miss tells of its caller's hurry, and nothing of the cluster.
func (g *Gate) CanMeet(allowed time.Duration) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return allowed >= g.unqueuedLatencyLocked()
}

func (g *Gate) unqueuedLatencyLocked() time.Duration { return max(g.limit.base, minQueue) }

// TryAcquire admits a call if there is plenty of room. If not, call Acquire.
func (g *Gate) TryAcquire() (Permit, bool) {
	for {
		running := g.running.Load()
		if running >= g.unchecked.Load() {
			return Permit{}, false
		}
		if g.running.CompareAndSwap(running, running+1) {
			return Permit{ahead: int(running) + 1}, true
		}
	}
}

// Acquire returns when the call may start, or can no longer meet its deadline.
func (g *Gate) Acquire(ctx context.Context, call Call) (Permit, error) {
	if isExempt(ctx) {
		return Permit{ahead: int(g.running.Add(1))}, nil
	}
	t, waits, err := g.arrive(call)
	if waits {
		err = g.wait(ctx, t)
	}
	return Permit{ticket: t, ahead: t.ahead, Waited: waits}, err
}

// Release ends a call that was admitted.
func (g *Gate) Release(p Permit, o Outcome) {
	running := g.running.Add(-1)
	if p.ticket == nil && g.unchecked.Load() > 0 {
		if o.Latency == 0 && !o.Missed || g.cfg.Off {
			return
		}
		if !o.Missed && running < fewCalls && o.Latency < max(min(o.Allowed, g.cfg.Timeout)/promptPart, minQueue) {
			if !g.prompt.Load() {
				g.prompt.Store(true)
			}
			return
		}
	}

	g.mu.Lock()
	defer g.unlock()
	now := time.Now()
	if o.Latency > 0 && !g.cfg.Off {
		g.learnLocked(now, p, o, int(running)+1)
	}
	if t := p.ticket; t != nil {
		t.flow.running--
		g.queue.leave(t)
	}
	g.dispatchLocked(now)
}

func (g *Gate) learnLocked(now time.Time, p Permit, o Outcome, running int) {
	if g.prompt.Swap(false) && !g.limit.active() {
		g.limit.sawPromptAnswer(now)
	}
	wasActive := g.limit.active()
	allowed := max(o.Allowed, min(minAllowedFactor*g.unqueuedLatencyLocked(), g.cfg.Timeout))
	g.limit.add(now, sample{latency: o.Latency, allowed: min(allowed, maxAllowed), ahead: p.ahead, missed: o.Missed}, running)
	if !wasActive {
		g.heldAt = now
	}
	if g.latency = g.limit.scale(o.Latency, p.ahead); p.ticket == nil {
		return
	}
	if f := p.ticket.flow; f.latency == 0 {
		f.latency = g.latency
	} else {
		f.latency += (g.latency - f.latency) / 4
	}
}

// arrive starts, queues or refuses a call.
func (g *Gate) arrive(call Call) (t *ticket, waits bool, err error) {
	g.mu.Lock()
	defer g.unlock()
	now := time.Now()
	g.liftIfUnusedLocked(now)
	g.unchecked.Store(0) // from here on, a call that ends looks for one to start

	g.limit.demand.add(now)
	t = g.queue.enter(call)
	g.queue.push(t)
	if int(g.running.Load())+g.queue.waiting > g.cfg.MaxCalls {
		g.makeRoomLocked(t)
	}
	g.dispatchLocked(now)
	if t.place != nil {
		g.heldAt = now
		return t, true, nil
	}
	return t, false, <-t.verdict
}

// makeRoomLocked refuses one call of the flow with the weakest claim.
func (g *Gate) makeRoomLocked(newest *ticket) {
	switch f := g.queue.toShed(); {
	case g.limit.active() && g.queue.waiting > 1:
		f.newestFirstUntil = time.Now().Add(g.cfg.Timeout / 2) // the oldest are the ones that make room
		g.shedLocked(f.waiting.Front().Value.(*ticket), ErrOverloaded)
	case yieldsTo(f, newest.flow):
		g.shedLocked(f.waiting.Back().Value.(*ticket), ErrFull)
	default:
		g.shedLocked(newest, ErrFull)
	}
}

// wait returns the verdict on a waiting call.
func (g *Gate) wait(ctx context.Context, t *ticket) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		var reason error
		select {
		case err := <-t.verdict:
			return err
		case <-timer.C:
		case <-g.closing:
			reason = ErrClosed
		case <-ctx.Done():
			if reason = ctx.Err(); !errors.Is(reason, context.Canceled) {
				reason = ErrOverloaded
			}
		}
		timeLeft, waits := g.review(t, reason)
		if !waits {
			return <-t.verdict
		}
		timer.Reset(timeLeft)
	}
}

// review ends a call's wait if there is a reason to, or it is out of time.
func (g *Gate) review(t *ticket, reason error) (timeLeft time.Duration, waits bool) {
	g.mu.Lock()
	defer g.unlock()
	now := time.Now()
	if reason == nil {
		g.dispatchLocked(now)
	}
	timeLeft = t.lastStart(g.latency).Sub(now)
	switch {
	case t.place == nil:
	case errors.Is(reason, ErrClosed), errors.Is(reason, context.Canceled):
		g.refuseLocked(t, reason)
	case reason != nil || timeLeft <= 0:
		g.shedLocked(t, ErrOverloaded)
	}
	if due := g.startedAt.Add(g.cfg.Timeout / startsPerTimeout).Sub(now); due > 0 && g.queue.waiting <= fewCalls {
		timeLeft = min(timeLeft, due) // with more, one arrives or gives up often enough
	}
	return timeLeft, t.place != nil
}

// dispatchLocked starts as many waiting calls as may run.
func (g *Gate) dispatchLocked(now time.Time) {
	for {
		t := g.queue.next(now)
		if t == nil || !g.mayStartLocked(now, t) {
			return
		}
		if g.limit.active() && now.After(t.lastStart(g.latency)) && t.Began.Before(t.Deadline) {
			g.shedLocked(t, ErrOverloaded)
			continue
		}
		g.queue.remove(t)
		t.flow.running++
		t.ahead, g.startedAt = int(g.running.Add(1)), now
		t.verdict <- nil
	}
}

func (g *Gate) mayStartLocked(now time.Time, t *ticket) bool {
	running, limit := int(g.running.Load()), g.limitLocked()
	switch free := g.cfg.MaxCalls - running; {
	case free <= 0:
		return false
	case g.cfg.Off, t.InOutage:
		return true
	case t.flow.running/placesPerFreePlace >= free:
		return false
	case running < limit:
		return true
	case t.flow.running == 0 && !t.Background && running < 2*limit+2:
		return true // or it would wait for the calls of a slower statement to end
	default:
		// Calls that hang must not keep out the one whose answer would raise the limit.
		return now.Sub(g.startedAt) >= g.cfg.Timeout/startsPerTimeout
	}
}

func (g *Gate) shedLocked(t *ticket, reason error) {
	g.shed++
	t.flow.noteShed(time.Now(), t, g.latency)
	g.refuseLocked(t, reason)
}

func (g *Gate) refuseLocked(t *ticket, reason error) {
	g.queue.remove(t)
	g.queue.leave(t)
	t.verdict <- reason
}

func (g *Gate) limitLocked() int {
	if !g.limit.active() {
		return g.cfg.MaxCalls
	}
	return min(g.limit.value(), g.cfg.MaxCalls)
}

// liftIfUnusedLocked drops a limit that has held no call back for a while, so that it
// does not meet a burst long after the overload.
func (g *Gate) liftIfUnusedLocked(now time.Time) {
	if g.queue.waiting == 0 && now.Sub(g.heldAt) >= g.cfg.Timeout {
		g.limit.lift()
	}
}

func (g *Gate) publishLocked() {
	switch {
	case g.limit.active() || g.queue.waiting > 0:
		g.unchecked.Store(0)
	case g.cfg.Off:
		g.unchecked.Store(int64(g.cfg.MaxCalls))
	default:
		g.unchecked.Store(int64(g.cfg.MaxCalls - g.cfg.MaxCalls/2))
	}
}

func (g *Gate) unlock() {
	g.publishLocked()
	g.mu.Unlock()
}
