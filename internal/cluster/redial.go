package cluster

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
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
	// maxLogins bounds the logins that one redialer has under way.
	maxLogins = 3
)

// errLoginNotNeeded ends a dial that has nothing wrong with it.
var errLoginNotNeeded = errors.New("another connection has made this login needless")

// redialer dials until it has a connection.
//
// A dial costs a node little until it logs in. One into a black hole hangs even after
// the hole is gone, while one over a slow network must be given its time. So two may
// be on their way to the login: a primary, which is kept, and a backup, which is
// replaced each round. No new one starts while any is making progress.
//
// A login is expensive, and a node goes on checking it after its client has left. So
// one that has been sent is left to finish. Another is sent only if the node has gone
// silent on the first, or after a pause if the first has failed.
type redialer struct {
	tasks  *sync.WaitGroup // waits for the dials that are abandoned
	dial   dialFunc
	failed func(error)
	wanted func() bool // false ends the run, once no login is under way
	urgent func() bool

	// These may be nil.
	paused      func() bool                    // true puts off dials and logins
	progressed  func()                         // a node has answered a dial
	beforeLogin func(ctx context.Context) bool // false refuses the login

	logins atomic.Int64 // admitted so far

	mu       sync.Mutex     // guards attempts, which only run changes
	attempts []*dialAttempt // oldest first
}

// run returns nil if ctx ends or the connection is no longer wanted.
func (r *redialer) run(ctx context.Context) *driver.Conn {
	defer r.abandon(func(*dialAttempt) bool { return true })
	dialDelays, loginDelays := newBackoff(50*time.Millisecond, slowDialInterval), newBackoff(urgentDialInterval, slowDialInterval*2/3)
	ended := make(chan struct{}, 1)

	var due, notBefore time.Time
	for r.wanted() || r.loggingIn() {
		if now := time.Now(); !now.Before(notBefore) && (!now.Before(due) || r.urgent()) && r.needsDial() {
			r.startDial(ctx, func() { notify(ended) })
			due = now.Add(max(dialDelays.NextBackOff(), urgentDialInterval))
			notBefore = now.Add(jitter(urgentDialInterval))
		}

		wait := time.Until(notBefore)
		if wait <= 0 {
			wait = jitter(urgentDialInterval / 2)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		case <-ended:
		}
		for t := r.takeEnded(); t != nil; t = r.takeEnded() {
			if t.err == nil || ctx.Err() != nil {
				return t.conn
			}
			if errors.Is(t.err, errLoginNotNeeded) {
				continue
			}
			r.failed(t.err)
			switch {
			case driver.IsMisconfigured(t.err):
				notBefore = time.Now().Add(slowDialInterval + rand.N(slowDialInterval/2))
			case t.hasSentLogin():
				notBefore = time.Now().Add(loginDelays.NextBackOff())
			}
		}
	}
	return nil
}

func (r *redialer) isPaused() bool { return r.paused != nil && r.paused() }

func (r *redialer) needsDial() bool {
	if !r.wanted() || r.isPaused() {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.mayLogInLocked() && !slices.ContainsFunc(r.attempts, func(t *dialAttempt) bool { return t.answering(1) })
}

// mayLogInLocked reports whether every login under way seems lost. The more there
// are, the longer the silence that this takes.
func (r *redialer) mayLogInLocked() bool {
	logins := slices.DeleteFunc(slices.Clone(r.attempts), func(t *dialAttempt) bool { return !t.hasSentLogin() })
	return len(logins) < maxLogins && !slices.ContainsFunc(logins, func(t *dialAttempt) bool { return t.answering(len(logins)) })
}

// loggingIn reports whether a node is at work on a login.
func (r *redialer) loggingIn() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.attempts, func(t *dialAttempt) bool { return t.hasSentLogin() && t.answering(1) })
}

// startDial starts a dial, in place of the backup if there is one.
func (r *redialer) startDial(ctx context.Context, onEnd func()) {
	var primary *dialAttempt
	r.mu.Lock()
	for _, t := range r.attempts {
		if !t.hasSentLogin() && (primary == nil || t.answered() && !primary.answered()) {
			primary = t
		}
	}
	r.mu.Unlock()
	r.abandon(func(t *dialAttempt) bool { return t != primary && !t.hasSentLogin() && !t.ended() })

	gate := &loginGate{redialer: r}
	gate.attempt = newDialAttempt(gate)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.attempts = append(r.attempts, gate.attempt)
	gate.attempt.start(ctx, r.dial, onEnd)
}

func (r *redialer) abandon(unwanted func(*dialAttempt) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.attempts = slices.DeleteFunc(r.attempts, func(t *dialAttempt) bool {
		if !unwanted(t) {
			return false
		}
		r.tasks.Go(t.abandon)
		return true
	})
}

// takeEnded removes a dial that has ended, and is nil if none has.
func (r *redialer) takeEnded() *dialAttempt {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.attempts, (*dialAttempt).ended)
	if i < 0 {
		return nil
	}
	t := r.attempts[i]
	r.attempts = slices.Delete(r.attempts, i, i+1)
	return t
}

// loginGate supervises one dial of a redialer. When an outage ends, the primary and
// the backup get through together, and it lets only one of them log in.
type loginGate struct {
	*redialer
	attempt *dialAttempt
}

func (g *loginGate) Progressed() {
	if g.progressed != nil {
		g.progressed()
	}
}

func (g *loginGate) AdmitLogin(ctx context.Context) error {
	if g.beforeLogin != nil && !g.beforeLogin(ctx) || g.isPaused() {
		return errLoginNotNeeded
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	// A dial of the contact points is admitted once, and may log in to each of them.
	if !slices.Contains(g.attempts, g.attempt) || !g.attempt.hasSentLogin() && !g.mayLogInLocked() {
		return errLoginNotNeeded
	}
	g.logins.Add(1)
	g.attempt.markLoginSent() // under the lock, so that the next to ask sees it
	return nil
}

// newBackoff doubles from first to longest, and varies each delay by half.
func newBackoff(first, longest time.Duration) backoff.BackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(first),
		backoff.WithMultiplier(2),
		backoff.WithMaxInterval(longest),
		backoff.WithMaxElapsedTime(0),
	)
}

// jitter keeps many clients from dialling in step.
func jitter(d time.Duration) time.Duration { return d*2/3 + rand.N(d*2/3) }
