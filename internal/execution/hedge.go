package execution

import (
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
)

// maybeHedge looks at the newest attempt in flight. If that is late it may be
// hedged, and if it is cut off it is rerouted. The older ones are still waited for.
func (m *Machine[H]) maybeHedge(now time.Time, timerLag time.Duration, env Env[H]) Action[H] {
	if action, dropped := m.dropSecondCopy(now, env); dropped {
		return action
	}
	last := m.attempts.last((*attempt[H]).inFlight)
	if grace := m.options.MinHedgeDelay; timerLag > grace && last.hedgeAt.Before(now) {
		// It is this process that was slow. The answer may be waiting to be read.
		last.hedgeAt = now.Add(grace)
	}
	if !now.Before(last.hedgeAt) && env.Transferring(last.host, last.sentAt, now) {
		// A copy would only slow the bytes that it is waiting for.
		last.waitingSince, last.hedgeAt = now, now.Add(env.HedgeDelay())
	}
	late := !now.Before(last.hedgeAt)
	if !late {
		m.wakeBy(last.hedgeAt)
	}
	switch {
	case m.retriesForbidden(), m.attempts.full():
	case m.cutOff(last, late, env):
		return m.reroute(now, last, env)
	case late && !env.Idempotent():
		return m.takeBackForBetterHost(last, env)
	case late && m.options.MayHedge:
		return m.hedge(now, last, env)
	}
	return Action[H]{Kind: Wait}
}

// dropSecondCopy cancels a read's other attempts once one seems to be getting a huge
// reply. No event tells of that, so it is looked for often while the copy is young.
func (m *Machine[H]) dropSecondCopy(now time.Time, env Env[H]) (action Action[H], dropped bool) {
	inFlight := (*attempt[H]).inFlight
	if m.options.Writes || m.attempts.count(inFlight) < 2 {
		return action, false
	}
	m.wakeBy(now.Add(max(time.Millisecond, (now.Sub(m.attempts.last(inFlight).sentAt) / 8).Truncate(time.Millisecond))))
	receiving := m.attempts.first(func(a *attempt[H]) bool {
		return a.inFlight() && env.HugeReplySince(a.host, a.sentAt) && env.Transferring(a.host, a.sentAt, now)
	})
	if receiving == nil {
		return action, false
	}
	other := m.attempts.last(func(a *attempt[H]) bool { return a.inFlight() && a != receiving })
	return Action[H]{Kind: Cancel, Attempt: other.id}, true
}

// cutOff reports whether an attempt is unlikely ever to be answered. A connection
// that has been replaced still drains, so that counts only once the attempt is late.
func (m *Machine[H]) cutOff(a *attempt[H], late bool, env Env[H]) bool {
	return !m.madeHere(a) || env.Rank(a.host) >= detect.Silent || late && !onPresentConnection(a, env)
}

func onPresentConnection[H comparable](a *attempt[H], env Env[H]) bool {
	return a.connectedAt.Equal(env.ConnectedAt(a.host))
}

// reroute replaces an attempt that is cut off. That takes nothing from the budget,
// because the cluster is not working on the first.
func (m *Machine[H]) reroute(now time.Time, last *attempt[H], env Env[H]) Action[H] {
	host, rank := env.Choose(m.triedThisRound())
	if rank >= detect.Silent && m.mayRevisitHosts(now) {
		host, rank = env.Choose(m.attempts.hosts(func(a *attempt[H]) bool { return a.inFlight() && onPresentConnection(a, env) }))
	}
	reason := Reroute
	switch {
	case rank >= detect.Silent:
		return Action[H]{Kind: Wait}
	case !env.Idempotent():
		return Action[H]{Kind: CancelIfUnsent, Attempt: last.id}
	case !m.attemptsExhausted():
	case m.mayRetryAfterReconnect(env):
		reason = AfterReconnect
	default:
		return Action[H]{Kind: Wait}
	}
	if action, full := m.makeRoom(); full {
		return action
	}
	return m.send(now, host, reason, env)
}

// takeBackForBetterHost is all that can be done for a late write that cannot be
// repeated. One that is still being prepared can be taken back with nothing sent.
func (m *Machine[H]) takeBackForBetterHost(last *attempt[H], env Env[H]) Action[H] {
	if _, rank := env.Choose(m.triedThisRound()); env.Rank(last.host) > max(rank, detect.SlowStart) {
		return Action[H]{Kind: CancelIfUnsent, Attempt: last.id}
	}
	return Action[H]{Kind: Wait}
}

// hedge races a late attempt with a copy on another host. A call gets one such
// copy, and more only for an attempt that is taken for lost: a network fault too
// short to mark a host down can still swallow a request.
func (m *Machine[H]) hedge(now time.Time, last *attempt[H], env Env[H]) Action[H] {
	lost := !now.Before(m.lostAt(last))
	hedged := m.attempts.has(func(a *attempt[H]) bool { return a.reason == Hedge })
	if hedged && !lost || m.attemptsExhausted() {
		return Action[H]{Kind: Wait}
	}
	host, rank := env.Choose(m.triedThisRound())
	if rank >= detect.Silent && lost && m.mayRevisitHosts(now) {
		host, rank = env.Choose(nil)
	}
	if rank >= detect.Silent {
		return Action[H]{Kind: Wait}
	}
	if action, full := m.makeRoom(); full {
		return action
	}
	// If every host is as slow, or this process is, a hedge would only queue.
	if env.Overloaded(now) || !lost && (!env.KeepingUp(host, last.waitingSince, now) || env.Saturated() || !m.options.Writes && !env.TakeHedgePermit(last.host, host, now)) {
		// The longer it has been late, the less a prompt hedge gains. But other reads
		// must hear at every tick that it is late.
		m.wakeBy(now.Add(min(max(m.options.MinHedgeDelay, (now.Sub(last.hedgeAt)/8).Truncate(time.Millisecond)), detect.Tick)))
		if !lost {
			m.wakeBy(m.lostAt(last))
		}
		return Action[H]{Kind: Wait}
	}
	if !env.TakeRetryToken() {
		return Action[H]{Kind: Wait}
	}
	return m.send(now, host, Hedge, env)
}

// lostAt is when an attempt is taken for lost.
func (m *Machine[H]) lostAt(a *attempt[H]) time.Time {
	return a.waitingSince.Add(m.options.Timeout / 3)
}

// mayRevisitHosts keeps a call from spinning on a host that refuses it unsent,
// which uses up none of its attempts.
func (m *Machine[H]) mayRevisitHosts(now time.Time) bool {
	return !m.attempts.has(func(a *attempt[H]) bool { return a.unsent() && now.Sub(a.endedAt) < detect.Tick })
}

// makeRoom gives up the oldest attempt if no more may be in flight.
func (m *Machine[H]) makeRoom() (action Action[H], full bool) {
	inFlight := (*attempt[H]).inFlight
	return Action[H]{Kind: Cancel, Attempt: m.attempts.first(inFlight).id}, m.attempts.count(inFlight) == maxInFlight
}
