package admission

import (
	"math"
	"time"
)

const (
	// An interval ends when it has this many samples, and has lasted for half their latency.
	minSamples = 4
	// rise is how much later answers must be than in the interval before to count as later.
	rise = 1.1
	// step is the change in latency that is taken for a new level, not for noise.
	step = 1.25
	// slowGrowthSpan is how far above a cut the limit grows slowly. An overloaded
	// cluster draws the next cut before that.
	slowGrowthSpan = 3
)

// The queue on the nodes is kept between these parts of the time that calls allow.
func shortQueue(allowed time.Duration) time.Duration { return allowed / 8 }
func longQueue(allowed time.Duration) time.Duration  { return allowed / 4 }

// sample is a call that has been answered, or has waited for an answer in vain.
type sample struct {
	latency time.Duration
	allowed time.Duration // from the call's start to its deadline
	missed  bool
}

// interval sums up the samples of a short time.
//
// Only its quickest answer counts. A queue on the nodes delays every call, so a slow
// statement, partition or node does not look like one while other calls are prompt.
type interval struct {
	began    time.Time
	samples  int
	answers  int
	quickest time.Duration
	allowed  time.Duration // the sum
}

// limit learns how many calls may be in flight. Its zero value sets no limit.
//
// It does not compare latency with the best that was ever seen, as limiters modelled on
// TCP Vegas do. Those take a distant cluster, or a queue kept by other clients, for
// overload, and favour a process that starts late. This one is cut only when latency
// is growing towards the deadline, or calls miss it. In between it always grows.
type limit struct {
	calls     float64   // zero if there is no limit
	slowBelow float64   // up to where it grows slowly
	cutAt     time.Time // calls sent before this say nothing of the present limit
	aim       time.Duration

	current    interval
	previous   time.Duration // the latency of the interval before
	rises      int           // how many intervals in a row were later than the one before
	level      time.Duration // the least latency since the last cut or step; zero if unknown
	throughput float64       // answers a second, in the interval before
}

func (l *limit) active() bool { return l.calls > 0 }

// lift removes the limit, and keeps what is known of latency.
func (l *limit) lift() { l.calls = 0 }

// sawPromptAnswer stands for samples too quick to be worth adding one by one.
func (l *limit) sawPromptAnswer() { l.current, l.previous, l.level, l.rises = interval{}, 1, 1, 0 }

// add takes a sample, with the number of calls in flight as it ended.
func (l *limit) add(now time.Time, s sample, running int) {
	current := !now.Add(-s.latency).Before(l.cutAt)
	if l.active() && !s.missed && 2*float64(running) >= l.calls {
		l.grow(s, current)
	}
	if !current {
		return
	}

	i := &l.current
	if i.samples == 0 {
		i.began, i.quickest = now, s.allowed
	}
	i.samples++
	i.allowed += s.allowed
	if !s.missed {
		if i.answers++; i.answers == 1 || s.latency < i.quickest {
			i.quickest = max(s.latency, 1)
		}
	}
	allowed, span := i.allowed/time.Duration(i.samples), now.Sub(i.began)
	if i.samples >= minSamples && span > min(i.quickest/2, shortQueue(allowed)) {
		l.endInterval(now, span, allowed, running)
		l.current = interval{}
	}
}

// grow adds to the limit for one answer. Adding one doubles it in a round trip.
func (l *limit) grow(s sample, current bool) {
	switch {
	case s.latency < shortQueue(s.allowed)/2, current && l.calls >= l.slowBelow:
		l.calls++
	case current:
		// A small limit grows faster than a large one, so processes come to equal shares.
		l.calls += 0.1 + 0.5/math.Sqrt(l.calls)
	}
}

func (l *limit) endInterval(now time.Time, span, allowed time.Duration, running int) {
	if l.current.answers == 0 {
		l.cut(now, 1, allowed)
		return
	}
	latency, throughput := l.current.quickest, float64(l.current.answers-1)/span.Seconds()
	if l.level == 0 && l.active() && latency > l.aim*3/2 {
		l.slowBelow = 0 // the cut did not shorten the wait, so that is not of our making
	}
	if l.rises++; l.previous == 0 || float64(latency) < rise*float64(l.previous) {
		l.rises = 0
	}
	if l.level == 0 || latency < l.level || !l.active() && float64(latency) > step*float64(l.previous) {
		l.level = latency
	}

	// Answers tell of the queue as it was when they were sent. If that has been
	// growing, the calls now in flight will wait as long as it takes to answer them.
	wait, rate := latency, (throughput+l.throughput)/2
	if l.rises >= 2 && rate > 0 {
		wait = max(wait, time.Duration(float64(running)/rate*float64(time.Second)))
	}
	l.previous, l.throughput = latency, throughput
	if wait > longQueue(allowed) && float64(wait) > step*float64(l.level) {
		aim := max(shortQueue(allowed), latency/2)
		calls := float64(running) * aim.Seconds() / wait.Seconds()
		l.cut(now, calls, aim)
	}
}

// cut lowers the limit to a number of calls that should be answered within aim.
func (l *limit) cut(now time.Time, calls float64, aim time.Duration) {
	if l.active() {
		calls = min(calls, l.calls)
	}
	calls = max(calls, 1)
	*l = limit{calls: calls, slowBelow: slowGrowthSpan * calls, cutAt: now, aim: aim}
}
