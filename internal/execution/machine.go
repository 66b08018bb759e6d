package execution

import (
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
)

// Phase is what a call is waiting for.
type Phase uint8

// The phases.
const (
	WaitingToConnect   Phase = iota // the session has no datacenter yet
	WaitingForHost                  // none is usable at present
	InFlight                        // at least one attempt is out
	Backoff                         // a pause before the next attempt
	WaitingForFailover              // replicas are missing here, and the call has no attempt left
	Done
)

// Options are what a call may do on the way to an answer.
type Options struct {
	Timeout       time.Duration
	MaxAttempts   int // in each datacenter
	MinHedgeDelay time.Duration
	// FailoverWait is how long after finding replicas missing the call waits for a
	// failover. It is zero if a failover would not bring it a quorum.
	FailoverWait time.Duration

	Writes                     bool
	UnavailableMeansNotApplied bool // see detect.Outcome.Unknown
	MayHedge                   bool
	NeedsQuorum                bool // of the replicas whose quorum the session watches
	PinnedToLocalDC            bool // it is a lightweight transaction that must not follow a failover
}

// Times are the fixed points of a call.
type Times struct {
	SessionOpened, Began, Deadline time.Time
}

// Machine is the state of one call. H identifies a host.
type Machine[H comparable] struct {
	options Options
	times   Times

	phase    Phase // apart from attempts in flight, of which the log tells
	attempts attemptLog[H]
	dc       dcState
	result   Result

	halfOpen bool      // it is the one call that may try a datacenter without a quorum
	wakeAt   time.Time // of the step under way
}

// Reset readies m for a new call, and keeps its memory.
func (m *Machine[H]) Reset(options Options, times Times) {
	m.attempts.reset()
	m.options, m.times = options, times
	m.phase, m.dc, m.result, m.halfOpen = WaitingToConnect, dcState{}, Result{}, false
}

// Release lets go of the hosts and errors of a call that is done.
func (m *Machine[H]) Release() {
	m.attempts.reset()
	m.result.Cause = nil
}

// Phase is what the call is waiting for.
func (m *Machine[H]) Phase() Phase {
	if m.phase != Done && m.attempts.has((*attempt[H]).inFlight) {
		return InFlight
	}
	return m.phase
}

// DC is where the call was last routed. It is empty if nowhere.
func (m *Machine[H]) DC() string { return m.dc.name }

// Result is what has come of the call so far.
func (m *Machine[H]) Result() Result { return m.result }

// Step takes one event, and returns what to do about it.
func (m *Machine[H]) Step(now time.Time, event Event, env Env[H]) Action[H] {
	switch event.Kind {
	case AttemptEnded:
		m.onResult(now, event, env)
	case SchemaChanged:
		m.restart()
	}
	if m.phase == Done {
		return Action[H]{Kind: Finish}
	}

	m.wakeAt = m.times.Deadline
	action := m.decide(now, event, env)
	// A host's rank changes with no event, so the call looks again at every tick.
	tick := now.Add(detect.Tick)
	if action.Kind == Wait && m.wakeAt.After(tick) {
		action.CalmUntil = m.calmUntil(now, env)
	}
	m.wakeBy(tick)
	action.WakeAt, action.CalmUntil = m.wakeAt, later(action.CalmUntil, m.wakeAt)
	return action
}

// calmUntil is how long a call that only awaits an answer can sleep while every host is
// well. One that is late looks again at twice its age, as the budget may allow a hedge by then.
func (m *Machine[H]) calmUntil(now time.Time, env Env[H]) time.Time {
	if route := env.Route(); m.Phase() != InFlight || route.Down != nil || route.NoQuorum != nil {
		return now
	}
	if last := m.attempts.last((*attempt[H]).inFlight); !now.Before(last.hedgeAt) {
		m.wakeBy(later(now.Add(now.Sub(last.sentAt)), now.Add(detect.Tick)))
		if lostAt := m.lostAt(last); lostAt.After(now) {
			m.wakeBy(later(lostAt, now.Add(detect.Tick)))
		}
	}
	return m.wakeAt
}

func (m *Machine[H]) decide(now time.Time, event Event, env Env[H]) Action[H] {
	route := env.Route()
	switch {
	case event.is(Canceled):
		return m.finish(CallerGone, nil)
	case !now.Before(m.times.Deadline):
		return m.expire(&route, env)
	case event.is(Closed):
		return m.finish(SessionClosed, nil)
	}
	if m.outwaitsStall(&route, env) {
		route.Down, route.NoQuorum = nil, nil
	}
	if action, held := m.followRoute(&route, env); held {
		return action
	}
	if m.Phase() == InFlight {
		return m.maybeHedge(now, event.TimerLag, env)
	}
	return m.nextAttempt(now, &route, env)
}

// onResult takes the end of an attempt. The first success serves the call, even
// one that comes after the call has given up.
func (m *Machine[H]) onResult(now time.Time, event Event, env Env[H]) {
	a := m.attempts.end(event.Attempt, event.Outcome, now)
	switch {
	case a.outcome.Failure != detect.None:
		if m.options.Writes && a.outcome.Unknown(m.options.UnavailableMeansNotApplied) {
			m.result.Unknown = true
		}
		if m.phase != Done {
			m.onFailure(now, a, env)
		}
	case m.result.Ending == Served:
		m.result.Unknown = m.options.Writes
	default:
		m.result.Attempt = a.id
		m.finish(Served, nil)
		if m.dc.refundOnSuccess {
			env.ReturnRetryToken()
		}
	}
}

// restart gives a call whose values did not fit a fresh set of attempts. What its
// earlier attempts may have applied still stands.
func (m *Machine[H]) restart() {
	m.attempts.forget(func(a *attempt[H]) bool { return a.outcome.Failure.NonRetryable() })
	if m.retriesForbidden() {
		return
	}
	m.phase, m.result = WaitingForHost, Result{Unknown: m.result.Unknown}
	m.dc.firstAttempt, m.dc.firstOfRound = m.attempts.nextID(), m.attempts.nextID()
}

// send logs a new attempt.
func (m *Machine[H]) send(now time.Time, host H, reason Reason, env Env[H]) Action[H] {
	delay := env.HedgeDelay()
	a := m.attempts.add()
	a.host, a.reason, a.connectedAt = host, reason, env.ConnectedAt(host)
	a.sentAt, a.waitingSince, a.hedgeAt = now, now, now.Add(delay)
	m.phase = WaitingForHost // once no attempt is in flight
	m.wakeBy(a.hedgeAt)
	return Action[H]{Kind: Send, Attempt: a.id, Host: host, Reason: reason, HedgeDelay: delay}
}

func (m *Machine[H]) wait(phase Phase) Action[H] {
	m.phase = phase
	return Action[H]{Kind: Wait}
}

func (m *Machine[H]) wakeBy(t time.Time) {
	if t.Before(m.wakeAt) {
		m.wakeAt = t
	}
}

func (m *Machine[H]) finish(ending Ending, cause error) Action[H] {
	m.phase, m.result.Ending, m.result.Cause = Done, ending, cause
	return Action[H]{Kind: Finish}
}

// expire ends a call at its deadline, and says so if an outage is what took the time.
func (m *Machine[H]) expire(route *Route, env Env[H]) Action[H] {
	if !m.times.Began.Before(m.times.Deadline) {
		return m.finish(Expired, nil) // it came with no time, which is not the cluster's fault
	}
	if route.Connecting {
		return m.finish(ExpiredNoHost, route.ConnectErr)
	}
	switch _, anyUsable := env.NewestConnection(); {
	case !anyUsable:
		return m.finish(ExpiredNoHost, route.Down)
	case m.options.NeedsQuorum && route.NoQuorum != nil:
		return m.finish(ExpiredNoHost, route.NoQuorum)
	case m.result.Failure == detect.Unavailable:
		return m.finish(ExpiredNoHost, nil)
	default:
		return m.finish(Expired, nil)
	}
}
