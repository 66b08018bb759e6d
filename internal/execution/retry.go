package execution

import (
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
)

// retryDecision is what may follow a failed attempt. The retries are in order of cost.
type retryDecision uint8

const (
	dontRetry         retryDecision = iota + 1
	retryFree                       // on another host: the cluster did no work that this repeats
	retryNextHost                   // on another host, if the budget allows
	retryAfterBackoff               // the same, after a pause
)

// decideRetry is the retry table.
func decideRetry(o detect.Outcome, idempotent, unavailableMeansNotApplied bool) retryDecision {
	switch {
	case o.Failure.NonRetryable():
		return dontRetry
	case !idempotent && o.Unknown(unavailableMeansNotApplied):
		return dontRetry
	case o.Failure == detect.Overloaded, o.Failure == detect.RateLimited:
		return retryAfterBackoff
	case o.Failure.HostFault() && o.Failure != detect.NotServing:
		return retryNextHost
	default:
		// A node that dies or stops serving drops all its calls at once.
		// Moving them adds no load that the others would not have had anyway.
		return retryFree
	}
}

// onFailure applies the retry table to an attempt of a call that is not yet done.
func (m *Machine[H]) onFailure(now time.Time, a *attempt[H], env Env[H]) {
	// Our own cancelling says nothing, and an invalid statement says more than its hedge's timeout.
	if failure := a.outcome.Failure; failure != detect.Canceled && !m.result.Failure.NonRetryable() {
		m.result.Attempt, m.result.Failure = a.id, failure
	}
	a.decision = decideRetry(a.outcome, env.Idempotent(), m.options.UnavailableMeansNotApplied)
	if m.madeHere(a) && a.decision >= retryNextHost {
		m.dc.needsRetryToken = true
	}
	if m.madeHere(a) && a.decision == retryAfterBackoff {
		m.dc.backoffUntil = now.Add(env.Backoff())
	}

	// An error never beats an attempt that may still succeed.
	if m.retriesForbidden() && m.Phase() != InFlight {
		m.finish(Failed, nil)
	}
}

// nextAttempt starts an attempt when none is in flight.
func (m *Machine[H]) nextAttempt(now time.Time, route *Route, env Env[H]) Action[H] {
	reason := Retry
	switch {
	case m.attempts.started == 0:
		reason = First
	case m.phase == WaitingForFailover:
		return m.giveUpUnlessFailingOver(now, env)
	case !m.attemptsExhausted():
	case m.mayRetryAfterReconnect(env):
		reason = AfterReconnect
	case m.awaitsReconnect(env):
		return m.wait(WaitingForHost)
	default:
		return m.giveUpUnlessFailingOver(now, env)
	}
	if now.Before(m.dc.backoffUntil) {
		m.wakeBy(m.dc.backoffUntil)
		return m.wait(Backoff)
	}

	tried := m.triedThisRound()
	host, rank := env.Choose(tried)
	switch {
	case m.attempts.full(), rank >= detect.Silent && len(tried) > 0:
		return m.endRound(now)
	case rank < detect.Silent:
	case rank == detect.Silent && route.Down == nil && reason == First && env.Idempotent():
		// Every host may merely be slow, and this call loses nothing by asking.
	case route.Down != nil && !m.dc.waitForReady:
		return m.finish(NoHost, route.Down)
	case env.Closing():
		return m.finish(SessionClosed, nil)
	default:
		return m.wait(WaitingForHost)
	}

	if m.dc.needsRetryToken && !env.TakeRetryToken() {
		return m.giveUpUnlessFailingOver(now, env)
	}
	m.dc.refundOnSuccess = m.dc.needsRetryToken && m.result.Failure == detect.Unavailable
	m.dc.needsRetryToken = false
	return m.send(now, host, reason, env)
}

func (m *Machine[H]) triedThisRound() []H {
	return m.attempts.hosts(func(a *attempt[H]) bool { return a.id >= m.dc.firstOfRound })
}

// endRound pauses a call that has tried every usable host, and then lets it try
// them again. Attempts that were never sent need no place in the log after that.
func (m *Machine[H]) endRound(now time.Time) Action[H] {
	m.attempts.forget((*attempt[H]).unsent)
	if m.attempts.full() {
		return m.finish(Failed, nil)
	}
	m.dc.firstOfRound, m.dc.backoffUntil = m.attempts.nextID(), now.Add(detect.Tick)
	return m.wait(Backoff)
}

// retriesForbidden reports whether the call may never be sent again, anywhere.
func (m *Machine[H]) retriesForbidden() bool {
	return m.attempts.has(func(a *attempt[H]) bool { return a.decision == dontRetry })
}

// attemptsExhausted reports whether the call has used its attempts in this datacenter.
func (m *Machine[H]) attemptsExhausted() bool {
	return m.attempts.count(func(a *attempt[H]) bool { return m.madeHere(a) && !a.unsent() }) >= m.options.MaxAttempts
}

// hasExtraAttempt reports whether the call still has the one attempt that it may get
// beyond its limit: after a reconnect, or after a wait for a failover.
func (m *Machine[H]) hasExtraAttempt() bool {
	used := func(a *attempt[H]) bool { return (a.reason == AfterReconnect || a.reason == LastLocal) && !a.unsent() }
	return m.options.MaxAttempts > 1 && !m.attempts.has(used) && !m.attempts.full()
}

// hasReconnectRetry is for a call that no node has answered. An outage can swallow
// all its attempts before it is noticed.
func (m *Machine[H]) hasReconnectRetry() bool {
	return m.hasExtraAttempt() && !m.attempts.has(func(a *attempt[H]) bool { return a.outcome.Failure.HostFault() })
}

func (m *Machine[H]) mayRetryAfterReconnect(env Env[H]) bool {
	newest, _ := env.NewestConnection()
	return m.hasReconnectRetry() && newest.After(m.times.Began)
}

func (m *Machine[H]) awaitsReconnect(env Env[H]) bool {
	_, anyUsable := env.NewestConnection()
	return m.hasReconnectRetry() && !anyUsable && !env.Closing()
}
