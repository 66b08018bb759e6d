package execution

import (
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
)

// startupWait is for how long after Open calls wait for a first connection that
// has already failed once.
const startupWait = time.Second

// dcState is the part of a call that starts afresh in each datacenter.
type dcState struct {
	name         string
	firstAttempt int // the attempts from this one on were made here; 0 until the call has a datacenter
	firstOfRound int // and from this one on, each went to a host that the others had not

	// waitForReady is set if the call came before an outage was established. It
	// then waits for the end, while later calls fail at once and do not pile up.
	waitForReady bool

	needsRetryToken bool // the next attempt repeats work that the cluster has done
	refundOnSuccess bool // the last one took the place of one that was turned away unread
	backoffUntil    time.Time
}

// followRoute takes the call to its datacenter. It reports true, with the action,
// if the call can send nothing there at present.
func (m *Machine[H]) followRoute(route *Route, env Env[H]) (action Action[H], held bool) {
	switch {
	case route.UnknownDC != nil:
		return m.finish(BadDC, route.UnknownDC), true
	case route.Connecting:
		return m.awaitConnection(route, env), true
	case m.options.PinnedToLocalDC && route.NeedsRepair != nil:
		// A lightweight transaction could miss what was written elsewhere.
		return m.finish(NoHost, route.NeedsRepair), true
	}
	if route.DC != m.dc.name || m.dc.firstAttempt == 0 {
		m.enterDC(route)
		if !m.mayTryDC(route, env) {
			return m.finish(NoHost, route.NoQuorum), true
		}
	}
	// Sent now it would most likely be sent in vain, and a write that cannot be
	// repeated would be lost to the failover.
	return Action[H]{Kind: Wait}, route.FailoverImminent && m.canFailOver()
}

func (m *Machine[H]) awaitConnection(route *Route, env Env[H]) Action[H] {
	switch {
	case route.BadConfig:
		return m.finish(NoHost, route.ConnectErr)
	case route.ConnectErr != nil && m.times.Began.Sub(m.times.SessionOpened) >= startupWait:
		return m.finish(NoHost, route.ConnectErr)
	case env.Closing():
		return m.finish(SessionClosed, nil)
	default:
		return m.wait(WaitingToConnect)
	}
}

func (m *Machine[H]) enterDC(route *Route) {
	next := m.attempts.nextID()
	m.dc = dcState{name: route.DC, firstAttempt: next, firstOfRound: next, waitForReady: route.Down == nil}
	m.phase = WaitingForHost
}

// outwaitsStall reports whether the call should wait although others fail at once.
//
// A network that stalls for a few seconds then delivers what was sent meanwhile, so a
// call that is refused might have been served. A caller who allows more than a second
// would rather wait than fail. Such calls are refused only once the silence has lasted
// for about twice their own time. A write that cannot be repeated is never risked on a
// silent node, and its caller is told at once that it was not applied.
func (m *Machine[H]) outwaitsStall(route *Route, env Env[H]) bool {
	if route.StalledSince.IsZero() {
		return false
	}
	allowed := m.times.Deadline.Sub(m.times.Began)
	return allowed > time.Second && m.times.Began.Sub(route.StalledSince) < 2*allowed-time.Second && env.Idempotent()
}

// mayTryDC lets one new call at a time find out whether a datacenter still has no
// quorum. The rest fail without waiting for the server's timeout.
func (m *Machine[H]) mayTryDC(route *Route, env Env[H]) bool {
	if route.NoQuorum == nil || !m.options.NeedsQuorum || m.attempts.started > 0 {
		return true
	}
	m.halfOpen = env.TakeHalfOpenPermit()
	return m.halfOpen
}

func (m *Machine[H]) canFailOver() bool { return m.options.FailoverWait > 0 }

// madeHere reports whether the attempt was made since the call came to its datacenter.
func (m *Machine[H]) madeHere(a *attempt[H]) bool { return a.id >= m.dc.firstAttempt }

// giveUpUnlessFailingOver ends a call that can make no more attempts here, but
// lets one that found replicas missing wait for a failover. The half-open call
// does not wait, because the failover has had its time by then.
func (m *Machine[H]) giveUpUnlessFailingOver(now time.Time, env Env[H]) Action[H] {
	denied := m.attempts.first(func(a *attempt[H]) bool { return m.madeHere(a) && a.outcome.Failure.NoQuorum() })
	if denied == nil || m.halfOpen {
		return m.finish(Failed, nil)
	}
	waitOver := now.Sub(denied.endedAt) >= m.options.FailoverWait
	if m.phase == WaitingForFailover && m.hasExtraAttempt() && (waitOver || m.deadlineNear(now, env)) {
		// The likeliest reason that no failover came is that the replicas are back.
		if host, rank := env.Choose(nil); rank < detect.Silent && env.TakeRetryToken() {
			return m.send(now, host, LastLocal, env)
		}
	}
	if waitOver {
		return m.finish(Failed, nil)
	}
	return m.wait(WaitingForFailover)
}

// deadlineNear reports whether an attempt must go by the next tick to be answered in time.
func (m *Machine[H]) deadlineNear(now time.Time, env Env[H]) bool {
	return m.times.Deadline.Sub(now) <= env.HedgeDelay()+detect.Tick
}
