package simulator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

// The figures of the rules, which docs/simulator.md explains.
const (
	harmShare           = 0.005
	harmPerFaultProcess = 3

	trafficFactor = 1.1
	idleRequests  = 25      // a second, for each process and DC
	idleBytes     = 4 * kib // likewise

	recoveryLag = 2 * time.Second
	// recoveryCalls is the fewest calls that span more than recoveryLag at the lowest rate.
	// Fewer failures in a row are single failures, which the rule of no harm counts.
	recoveryCalls = 3

	shortestOutage = time.Second
	rise, maxRise  = 5 * time.Second, 40 * time.Second // as health.Config documents
)

// The kinds of violation: the four rules, and the ways in which a run can fail to end.
const (
	noHarm       = "no harm"
	noFalseAlarm = "no false alarm"
	recovery     = "recovery"
	truth        = "truth"
	busyLoop     = "busy loop"
	deadlock     = "deadlock"
	crash        = "crash"
)

type violation struct{ Kind, Detail string }

// comparison is the two runs of a world.
type comparison struct {
	world            *world
	control, guarded *record
	excused          []bool // by call: refused while readiness rose after a true outage
}

func compare(w *world, control, guarded *record) *comparison {
	c := &comparison{w, control, guarded, make([]bool, len(w.calls))}
	wait := rise
	for _, outage := range c.trueOutages() {
		// The control can hold a call for its deadline, and serve it when the outage ends.
		from, allowed := max(outage.from, outage.to-deadline), recoveryLag+wait+w.checkInterval
		for id, call := range w.calls {
			if call.at >= from && call.at-outage.to <= allowed && errors.Is(guarded.results[id].err, errRefused) {
				c.excused[id] = true
			}
		}
		wait = min(2*wait, maxRise)
	}
	return c
}

// trueOutages returns, in order, the times when the faults left no way to serve most of
// the ring, or the control failed every call for a second or more.
func (c *comparison) trueOutages() (merged []span) {
	outages, calls := slices.Clone(c.control.outages), c.world.calls
	for first, next := 0, 0; first < len(calls); first = next + 1 {
		for next = first; next < len(calls) && c.control.results[next].err != nil; {
			next++
		}
		if next-first >= recoveryCalls && next < len(calls) && calls[next-1].at-calls[first].at >= shortestOutage {
			outages = append(outages, span{calls[first].at, calls[next].at})
		}
	}
	slices.SortFunc(outages, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	for _, o := range outages {
		if last := len(merged) - 1; last >= 0 && o.from <= merged[last].to {
			merged[last].to = max(merged[last].to, o.to)
		} else {
			merged = append(merged, o)
		}
	}
	return merged
}

func (c *comparison) violations() (found []violation) {
	for _, v := range []violation{{noHarm, c.harm()}, {noFalseAlarm, c.falseAlarm()}, {recovery, c.lateRecovery()}, {truth, c.untruth()}} {
		if v.Detail != "" {
			found = append(found, v)
		}
	}
	return found
}

func (c *comparison) harm() string {
	var ours, theirs int
	for id, excused := range c.excused {
		if !excused && c.guarded.results[id].err != nil {
			ours++
		}
		if !excused && c.control.results[id].err != nil {
			theirs++
		}
	}
	w := c.world
	margin := int(harmShare*float64(len(w.calls))) + harmPerFaultProcess*len(w.faults)*w.processes
	if ours <= theirs+margin {
		return ""
	}
	return fmt.Sprintf("%d calls failed, against the control's %d and a margin of %d", ours, theirs, margin)
}

func (c *comparison) falseAlarm() string {
	w, a := c.world, c.guarded.alarms
	if w.hasOnlyOverload() && !w.faults[0].looksLikeSilence() && a.failovers > 0 {
		return fmt.Sprintf("%d failovers, with no fault but overload", a.failovers)
	}
	if len(w.faults) > 0 {
		return ""
	}
	if a.ejections+a.rebuilds+a.failovers+a.unready+a.shed > 0 {
		return fmt.Sprintf("%d ejections, %d rebuilds, %d failovers, %d unready processes and %d shed calls", a.ejections, a.rebuilds, a.failovers, a.unready, a.shed)
	}
	idle := float64(w.processes) * w.length.Seconds()
	if w.standby.Nodes > 0 {
		idle *= 2
	}
	ours, theirs := c.guarded.traffic, c.control.traffic
	if limit := int(trafficFactor*float64(theirs.Requests) + idleRequests*idle); ours.Requests > limit {
		return fmt.Sprintf("%d requests, against the control's %d and a limit of %d", ours.Requests, theirs.Requests, limit)
	}
	ourBytes, theirBytes := ours.Sent+ours.Received, theirs.Sent+theirs.Received
	if limit := int(trafficFactor*float64(theirBytes) + idleBytes*idle); ourBytes > limit {
		return fmt.Sprintf("%s of traffic, against the control's %s and a limit of %s", byteSize(ourBytes), byteSize(theirBytes), byteSize(limit))
	}
	return ""
}

// lateRecovery looks for failures in a row that go on for too long after the control has served one of those calls.
func (c *comparison) lateRecovery() string {
	var since time.Duration
	served := 0
	for id, call := range c.world.calls {
		if c.guarded.results[id].err == nil {
			served = 0
			continue
		}
		if c.control.results[id].err != nil {
			continue
		}
		if served++; served == 1 {
			since = call.at
		}
		if served >= recoveryCalls && call.at-since > recoveryLag && !c.excused[id] {
			return fmt.Sprintf("the control served calls from %.2f s, and every call still failed at %.2f s", since.Seconds(), call.at.Seconds())
		}
	}
	return ""
}

func (c *comparison) untruth() string {
	for id, call := range c.world.calls {
		err, applied := c.guarded.results[id].err, c.guarded.applied[id]
		saidApplied := err == nil || errors.Is(err, errLate)
		switch {
		case !call.op.writes():
		case call.op == increment && applied > 1:
			return fmt.Sprintf("the increment at %.3f s was applied %d times", call.at.Seconds(), applied)
		case errors.Is(err, session.ErrTooManyCalls) && c.guarded.arrived[id]:
			return fmt.Sprintf("the %v at %.3f s reached a node, and failed with: %v", call.op, call.at.Seconds(), err)
		case saidApplied && applied == 0:
			return fmt.Sprintf("the %v at %.3f s succeeded, and was never applied", call.op, call.at.Seconds())
		case !saidApplied && applied > 0 && !errors.Is(err, session.ErrOutcomeUnknown):
			return fmt.Sprintf("the %v at %.3f s was applied, and failed with: %v", call.op, call.at.Seconds(), err)
		}
	}
	return ""
}
