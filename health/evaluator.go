package health

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

const (
	maxRelapses = 3
	// relapseDecayTicks is how long a process must stay ready to reset its relapse count.
	relapseDecayTicks = int(2 * time.Minute / tick)

	// A reason to be degraded must last degradeTicks before it is reported, and be gone
	// for as long before it is cleared.
	degradeTicks = int(2 * time.Second / tick)
	// impairedTicks is how long a process counts as impaired after it last had no quorum
	// or failing calls. It bridges the ticks in which no call happens to fail.
	impairedTicks = int(2 * time.Second / tick)
)

// evaluator computes this process's own verdict. It does no I/O and reads no clock.
type evaluator struct {
	cfg     *Config
	verdict Verdict
	window  window
	history history
	quorum  quorum

	age            int // ticks since it last became ready or unready, or began to drain
	sinceImpaired  int
	relapses       int
	wasUnhealthy   bool
	problemTicks   int
	sinceProblem   int
	drainedUnready bool

	localFault    bool // see memberStatus.LocalFault
	isolatedTicks int  // ticks for which it has been impaired while a sibling was not
	siblingServed int  // the highest memberStatus.Served of an unimpaired sibling
}

func newEvaluator(cfg *Config) *evaluator {
	return &evaluator{cfg: cfg, verdict: Verdict{Starting, reasonStarting}}
}

// step advances the evaluator by one tick.
func (e *evaluator) step(stats *session.Stats, calls sample) {
	e.age++
	calls.nodesQueue = nodesQueue(stats)
	e.window = e.window.with(calls)
	e.history = e.history.with(calls.outcomes)
	e.quorum.step(stats, calls.quorumSeen)
	recent := e.window
	if e.verdict.Ready() {
		recent = recent.last(e.age) // failures from before the recovery must not count twice
	}
	failing := recent.failing(e.cfg.FailureShare) && e.history.widespread(e.cfg.FailureShare, e.quorum.partial) && !e.window.overloadIsNew()
	shedsAlone := recent.shedsAlone(e.cfg.FailureShare, e.siblingServed)
	// The loss of a part of the ring looks like that of all until the next probe finds a
	// quorum elsewhere. That must not start the wait for Rise afresh.
	rising := e.verdict.State == Unhealthy && e.sinceImpaired > 0 && e.quorum.lostTicks <= partialProofTicks
	if e.sinceImpaired++; failing || shedsAlone || e.quorum.lostTicks > 0 && !rising {
		e.sinceImpaired = 0
	}

	switch state := e.verdict.State; {
	case state == Draining:
	case errors.Is(stats.Err, session.ErrClosed):
		e.markUnhealthy(reasonClosed)
	case state == Starting:
		// A probe that is only ever throttled proves nothing, and no call will come to
		// prove more. So what would let an unhealthy process rise lets a new one start.
		if e.quorum.reached || e.quorum.noErrorTicks >= ticks(e.cfg.Rise) {
			e.markHealthy()
			// Stay impaired a little longer. Otherwise, at the end of an outage, siblings
			// that are still recovering would take the fault for their own.
			e.sinceImpaired = -impairedTicks
		}
	case e.quorum.lostTicks >= ticks(e.cfg.Fall):
		e.markUnhealthy(reasonNoQuorum)
	case failing && e.quorum.lostTicks == 0:
		e.markUnhealthy(reasonFailing)
	case shedsAlone && e.quorum.lostTicks == 0:
		e.markUnhealthy(reasonShedsAlone)
	case state == Unhealthy:
		if e.sinceImpaired >= ticks(e.cfg.Rise)<<e.relapses && e.quorum.lostTicks == 0 {
			e.markHealthy()
		}
	default:
		e.updateDegraded(cmp.Or(recent.lossReason(), degradedReason(stats, e.quorum.sinceProbed >= probeOverdueTicks)))
	}
}

func (e *evaluator) markUnhealthy(reason string) {
	if e.verdict.State != Unhealthy {
		if e.relapses = min(e.relapses+1, maxRelapses); !e.wasUnhealthy || e.age >= relapseDecayTicks {
			e.relapses = 0
		}
		e.wasUnhealthy, e.age = true, 0
	}
	e.verdict = Verdict{Unhealthy, reason}
}

func (e *evaluator) markHealthy() { e.verdict, e.age, e.problemTicks = Verdict{State: Healthy}, 0, 0 }

func (e *evaluator) drain() {
	if e.verdict.State != Draining {
		e.drainedUnready = !e.status().ready() && !e.status().InGrace
		e.verdict, e.age = Verdict{Draining, reasonDraining}, 0
	}
}

// updateDegraded chooses between Healthy and Degraded.
func (e *evaluator) updateDegraded(reason string) {
	if reason == "" {
		e.problemTicks = 0
		if e.sinceProblem++; e.sinceProblem >= degradeTicks {
			e.verdict = Verdict{State: Healthy}
		}
		return
	}
	e.sinceProblem = 0
	if e.problemTicks++; e.problemTicks >= degradeTicks {
		e.verdict = Verdict{Degraded, reason}
	}
}

// compare decides whether a failure is local to this process, by comparing it with its
// siblings. Call it after each step.
func (e *evaluator) compare(siblings []member) {
	e.siblingServed = 0
	for _, s := range siblings {
		if s.unimpaired() {
			e.siblingServed = max(e.siblingServed, s.Served)
		}
	}

	self := e.status()
	losesCalls := self.Reason == reasonFailing || self.Reason == reasonShedsAlone
	unready := self.State == Unhealthy || self.State == Starting
	// An idle sibling does not show that calls can succeed.
	siblingHealthier := unready && self.Impaired && slices.ContainsFunc(siblings, func(s member) bool {
		return s.unimpaired() && (s.Serving || !losesCalls)
	})
	e.localFault = siblingHealthier || e.localFault && unready && slices.ContainsFunc(siblings, member.unimpaired)

	// Once the balancer removes a process its calls stop, and so do its failures. Such a
	// process never stays impaired for long. It keeps relapsing instead.
	keepsRelapsing := e.localFault && losesCalls && e.relapses == maxRelapses
	switch {
	case keepsRelapsing:
		e.isolatedTicks = ticks(e.cfg.RestartAfter)
	case siblingHealthier:
		e.isolatedTicks++
	default:
		e.isolatedTicks = 0
	}
}

// whyRestart is empty unless a restart may help.
func (e *evaluator) whyRestart() string {
	switch {
	case e.verdict.State == Draining:
		return ""
	case e.verdict.Reason == reasonClosed:
		return reasonClosed
	case e.isolatedTicks >= ticks(e.cfg.RestartAfter):
		return reasonIsolated
	default:
		return ""
	}
}

// status returns what this process publishes to its group.
func (e *evaluator) status() memberStatus {
	transient := e.verdict.State == Starting || e.verdict.State == Draining && !e.drainedUnready
	return memberStatus{
		State: e.verdict.State, Reason: e.verdict.Reason,
		InGrace:    transient && e.age <= ticks(e.cfg.Grace),
		Impaired:   e.sinceImpaired < impairedTicks || e.verdict.State == Starting,
		Serving:    e.window.serving(),
		LocalFault: e.localFault,
		Served:     e.window.servedWithoutLoss(),
	}
}

// degradedReason returns the most serious problem of the cluster, or "" if it has none.
// The session has no error for a failing probe that its calls have outweighed.
func degradedReason(stats *session.Stats, probeFails bool) string {
	active := activeDC(stats).Name
	switch {
	case stats.Err != nil, probeFails:
		return reasonProbe
	case !stats.DCs[0].Active:
		return reasonFailedOver
	case slices.ContainsFunc(stats.Hosts, func(h session.HostStats) bool { return h.DC == active && h.State != session.HostUp }):
		return reasonHost
	case slices.ContainsFunc(stats.DCs, func(dc session.DCStats) bool { return dc.Err != nil || dc.NeedsRepair }):
		return reasonStandby
	default:
		return ""
	}
}

// activeDC is zero until the session has connected.
func activeDC(stats *session.Stats) session.DCStats {
	for _, dc := range stats.DCs {
		if dc.Active {
			return dc
		}
	}
	return session.DCStats{}
}
