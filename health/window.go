package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	windowTicks = int(30 * time.Second / tick)

	// Calls are evaluated in intervals, newest first. Each interval is the shortest that
	// has this many ticks and calls. Older successes therefore do not delay detection, and
	// a handful of calls cannot decide the verdict.
	intervalTicks = int(time.Second / tick)
	intervalCalls = 10
	// badIntervals is how many intervals in a row must be bad. One burst of failures can
	// straddle two, so two are not enough.
	badIntervals = 3

	noStatement       = 0
	maxStatementShown = 500 // characters

	// minFailures is the fewest failures that can make a process unhealthy.
	minFailures = 3
	// A process is degraded when this share of its calls failed in the last
	// errorRateTicks.
	degradedErrorRate = 0.02
	errorRateTicks    = int(5 * time.Second / tick)
)

type counts struct{ served, failed int }

func (t counts) total() int { return t.served + t.failed }

func (t counts) plus(u counts) counts  { return counts{t.served + u.served, t.failed + u.failed} }
func (t counts) minus(u counts) counts { return counts{t.served - u.served, t.failed - u.failed} }

func (t counts) fails(share float64) bool {
	return t.failed > 0 && float64(t.failed) >= share*float64(t.total())
}

// sample is the calls that ended during one tick.
type sample struct {
	counts
	statements      []statementCounts
	failedTexts     map[uint64]string // of the statements that had failures, without their literals
	outcomes        []outcome         // some of the calls in counts; a window does not keep them
	ignoredFailures int               // failures that are left out of counts: they can only degrade
	shed            int               // calls refused unsent for overload; not in counts
	quorumSeen      bool              // some call reached the quorum that the probe asks for
	nodesQueue      bool              // most nodes keep pings waiting
}

type statementCounts struct {
	statement uint64
	counts
	shed int
}

// window is the latest samples, oldest first.
type window []sample

func (w window) with(s sample) window {
	s.outcomes = nil
	return append(slices.Delete(w, 0, max(0, len(w)+1-windowTicks)), s)
}

func (w window) last(n int) window { return w[max(0, len(w)-n):] }

// interval returns the shortest suffix of w that has at least the given ticks and enough
// calls to evaluate. Callers that wait on timeouts make few calls, so two failures with no
// success are also enough.
func (w window) interval(ticks int) (end window, enough bool) {
	var calls counts
	for n := 1; n <= len(w); n++ {
		calls = calls.plus(w[len(w)-n].counts)
		if n >= ticks && (calls.total() >= intervalCalls || calls.served == 0 && calls.failed >= 2) {
			return w.last(n), true
		}
	}
	return w, false
}

// failing reports whether the given share of calls has kept failing up to now, and
// would have even without the worst statement.
func (w window) failing(share float64) bool {
	streak, bad := w.badStreak(share)
	return bad && streak.without(streak.worstStatement()).failed >= minFailures
}

// badStreak returns the latest intervals if the given share of calls failed in each. The
// share must also hold without the worst statement, wherever there are others.
func (w window) badStreak(share float64) (streak window, bad bool) {
	if len(w) == 0 || w[len(w)-1].failed == 0 {
		return nil, false
	}
	var parts [badIntervals]window
	earlier := w
	for i := range parts {
		part, enough := earlier.interval(intervalTicks)
		if !enough || !part.without(noStatement).fails(share) {
			return nil, false
		}
		parts[i], earlier = part, earlier[:len(earlier)-len(part)]
	}
	streak = w[len(earlier):]
	worst := streak.worstStatement()
	for _, part := range parts {
		if rest := part.without(worst); rest.total() > 0 && !rest.fails(share) {
			return nil, false
		}
	}
	return streak, true
}

// lossReason returns a reason to be degraded if many calls fail or are shed, or "". It names
// the greater loss, because under overload a few of the calls that are sent time out too.
func (w window) lossReason() string {
	if recent := w.last(errorRateTicks); recent.shed() > recent.admitted().failed {
		return cmp.Or(w.sheddingReason(), w.errorRateReason())
	}
	return w.errorRateReason()
}

// errorRateReason returns a reason to be degraded if the error rate is high, or "".
func (w window) errorRateReason() string {
	recent, _ := w.interval(errorRateTicks)
	switch all := recent.admitted(); {
	case all.failed < 2 || !all.fails(degradedErrorRate):
		return ""
	case all == recent.without(noStatement) && recent.without(recent.worstStatement()).failed == 0:
		return reasonOneStatement
	default:
		return reasonSomeCalls
	}
}

// failingStatement returns the text of the statement that fails most, if the error
// rate is high, or "".
func (w window) failingStatement() string {
	if w.errorRateReason() == "" {
		return ""
	}
	recent, _ := w.interval(errorRateTicks)
	worst := recent.worstStatement()
	for _, s := range recent {
		if text, ok := s.failedTexts[worst]; ok {
			return fmt.Sprintf("%.*s", maxStatementShown, text)
		}
	}
	return ""
}

// serving reports whether there have recently been calls, and all were served.
func (w window) serving() bool {
	recent := w.last(errorRateTicks)
	calls := recent.without(noStatement)
	return calls.served > 0 && calls.failed == 0 && recent.shed() == 0
}

// calls adds up the samples as users see them, with every failure counted.
func (w window) calls() counts { return w.admitted().plus(counts{failed: w.shed()}) }

// admitted adds up all but the shed calls.
func (w window) admitted() (all counts) {
	for _, s := range w {
		all = all.plus(counts{s.served, s.failed + s.ignoredFailures})
	}
	return all
}

// without adds up the calls that count, less those of one statement.
func (w window) without(statement uint64) (rest counts) {
	for _, s := range w {
		rest = rest.plus(s.counts)
		for _, entry := range s.statements {
			if entry.statement == statement {
				rest = rest.minus(entry.counts)
			}
		}
	}
	return rest
}

// worstStatement is the one with the most failures.
func (w window) worstStatement() (worst uint64) {
	failures := make(map[uint64]int)
	for _, s := range w {
		for _, entry := range s.statements {
			if failures[entry.statement] += entry.failed; failures[entry.statement] > failures[worst] {
				worst = entry.statement
			}
		}
	}
	return worst
}
