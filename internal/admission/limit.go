package admission

import (
	"math"
	"math/bits"
	"time"
)

const (
	// Latency is held at minTarget of the time that calls allow, and at up to
	// maxTarget of it by a process that sheds most of its calls.
	minTarget, maxTarget = 1. / 7, 1. / 2
	// Up to headroom times the base latency is not taken for a queue, as long as
	// that leaves calls the rest of their time.
	headroom, maxBaseTarget = 1.5, 2. / 3
	// rise is how much later answers must be than before to count as later.
	rise = 1.1
	// steep is how many times the latency of the last answers the next must be
	// expected to take, for the limit to be set without a trial.
	steep = 1.5
	// minRiseAnswers is how many answers a steep rise must span if they come out of
	// order, for then fewer can rise by chance.
	minRiseAnswers = 40
	// minSilence keeps callers with short deadlines from setting a limit in a brief pause.
	minSilence = time.Second
	// maxAllowed keeps the arithmetic on a timeout of years from overflowing.
	maxAllowed = time.Hour
)

// phase is what a limit is doing.
type phase uint8

const (
	watching   phase = iota // there is no limit
	suspecting              // nor yet, but latency has crept up, so the next drain is a trial
	trying                  // that drain, after which there is a limit only if latency fell
	limiting
	draining // half of the limit is used, to measure the base latency
)

// limit learns how many calls may be in flight. Its zero value sets no limit.
//
// The usual limiters, after TCP Vegas, act as soon as latency exceeds the best that they
// have seen. They take a distant cluster for overload, give way to clients that never back
// off, and favour a process that starts late. This one is set only when latency is growing
// towards the deadline, or calls miss it. It then holds latency at a part of the deadline.
// As in BBR, it drains the queue now and then, to see how much of the wait is its own.
type limit struct {
	phase             phase
	calls             float64       // the limit
	window            float64       // how much of it has been opened
	base              time.Duration // the latency with no queue of our making; zero if unknown
	drainAt           time.Time     // when the next drain begins, or the present one began
	allowed           time.Duration // by the calls of the last interval
	spread            time.Duration // of the intervals, as a moving mean
	setAt, answeredAt time.Time
	missedSince       time.Time // when the first call began that has missed since the last answer
	demand            rate
	newest            newestAnswer

	current, previous interval
	undrained         interval      // of the calls that were sent before the drain
	riseFrom          time.Duration // the latency before the present run of rises
	riseAnswers       int           // in that run
}

func (l *limit) active() bool { return l.phase >= trying }

// value is how many calls may be in flight, if the limit is active.
func (l *limit) value() int { return max(int(math.Round(min(l.window, l.goal()))), 1) }

func (l *limit) goal() float64 {
	if l.phase == limiting {
		return l.calls
	}
	return l.calls / 2
}

// latency is the least of the latest answers.
func (l *limit) latency() time.Duration {
	if l.current.answers > 1 {
		return l.current.quickest
	}
	return l.previous.quickest
}

// scale is what a call would have taken with no more ahead of it than the limit allows.
func (l *limit) scale(latency time.Duration, ahead int) time.Duration {
	if !l.active() || float64(ahead) <= l.calls {
		return latency
	}
	return time.Duration(float64(latency) * l.calls / float64(ahead))
}

// lift removes the limit, and keeps what is known of latency.
func (l *limit) lift() {
	if l.active() {
		l.phase, l.riseFrom = watching, l.base
	}
}

// sawPromptAnswer stands for samples too quick to be worth adding one by one.
func (l *limit) sawPromptAnswer(now time.Time) {
	*l = limit{previous: interval{answers: 1, quickest: 1, quickestAt: now}, base: 1, riseFrom: 1, answeredAt: now}
}

// add takes a sample, with the number of calls in flight as it ended.
func (l *limit) add(now time.Time, s sample, running int) {
	if !s.missed {
		l.answeredAt, l.missedSince = now, time.Time{}
		// Under a limit the nodes' queues differ, and calls must survive more than the shortest.
		if !l.active() || now.Add(-s.latency).Before(l.setAt) {
			s = l.newest.bound(now, s)
		}
	} else if l.missedSince.IsZero() {
		l.missedSince = now.Add(-s.latency)
	}
	l.drainIfDue(now, running)
	l.open(s)
	if drains := l.phase == trying || l.phase == draining; drains && !s.missed && now.Add(-s.latency).Before(l.drainAt) {
		// The calls sent just before the drain tell best what it is to be compared with.
		if l.undrained.add(now, s) {
			l.previous, l.undrained = l.undrained, interval{}
		}
		return
	}
	if !l.current.add(now, s) {
		return
	}
	if l.allowed = l.current.allowed(); l.current.answers == 0 {
		l.current = interval{}
		l.halveIfUnanswered(now, running)
		return
	}
	l.spread += (l.current.spread() - l.spread) / 4
	switch {
	case l.phase == limiting && l.setInError(now):
		l.base = l.current.quickest
		l.lift()
	case l.phase == limiting:
		l.adjust(now)
	case l.active():
		l.endDrain(now)
	default:
		l.watch(now, running)
	}

	l.previous, l.current = l.current, interval{}
}

// open moves the window towards the limit, a little for each answer. Calls that started
// all at once would be answered all at once, and leave the nodes idle in between.
func (l *limit) open(s sample) {
	step := 1.0
	if s.latency > time.Duration(minTarget/2*float64(l.allowed)) && differs(s.latency, l.base) {
		step /= 3
	}
	l.window = min(l.window+step, l.goal())
}

// drainIfDue begins a drain. One process of many hardly moves the queue, so they all
// drain at the same times of day.
func (l *limit) drainIfDue(now time.Time, running int) {
	switch {
	case now.Before(l.drainAt):
		return
	case l.phase == suspecting:
		l.phase, l.calls, l.window, l.demand = trying, float64(running), float64(running), rate{since: now}
	case l.phase == limiting && !differs(l.previous.quickest, l.base):
		l.planDrain(now) // there is no queue to drain
		return
	case l.phase == limiting:
		l.phase = draining
	default:
		return
	}
	l.drainAt, l.current, l.undrained = now, interval{}, l.current
}

// planDrain takes the next multiple of a period about as long as calls allow. The
// period is a power of two, so that processes with other deadlines meet at times.
func (l *limit) planDrain(now time.Time) {
	period := time.Duration(1) << bits.Len64(uint64(l.allowed*3/4))
	l.drainAt = now.Truncate(period).Add(period)
}

// halveIfUnanswered is for calls that miss their deadline. As long as others are
// answered, it is their statement or partition that is at fault.
func (l *limit) halveIfUnanswered(now time.Time, running int) {
	if min(now.Sub(l.answeredAt), now.Sub(l.missedSince)) < max(l.allowed/2, minSilence) {
		return
	}
	calls := float64(running)
	if l.active() {
		calls = min(calls, l.calls)
	}
	l.base = 0 // whatever is answered next may be the best that can be had
	l.begin(now, calls/2)
}

// begin sets a limit without a trial.
func (l *limit) begin(now time.Time, calls float64) {
	if !l.active() {
		l.setAt, l.demand = now, rate{since: now}
	}
	l.phase, l.calls, l.window = limiting, max(calls, 1), max(calls, 1)
	l.planDrain(now.Add(l.allowed / 2))
}

// watch looks for a growing queue. Latency that has stepped up and stays is a new base.
func (l *limit) watch(now time.Time, running int) {
	latency, before := l.current.quickest, l.previous.quickest
	wait := latency
	l.riseAnswers += l.current.answers
	byChance := l.riseAnswers < minRiseAnswers && (l.current.outOfOrder() || l.previous.outOfOrder())
	switch {
	case float64(latency) < rise*float64(before):
		l.riseFrom, l.riseAnswers = latency, l.current.answers
	case !byChance && before > l.riseFrom && float64(latency) > steep*float64(l.riseFrom):
		wait = l.current.expectedWait(&l.previous, running)
	}
	if latency < l.base || float64(latency) > headroom*float64(before) {
		l.base = latency
	}

	switch {
	case wait <= l.target(1):
		l.phase = watching
	case float64(wait) > steep*float64(latency):
		l.base = 1 // what seemed to be steps was the queue
		l.begin(now, float64(running)*l.target(1).Seconds()/wait.Seconds())
	case l.phase == watching:
		l.phase = suspecting
		l.planDrain(now)
	}
}

// setInError reports whether calls that were sent before there was a limit show that
// latency had stopped growing: they met more calls in flight, and took no longer. That
// also happens when a new session reaches more nodes, so the answers must keep pace too.
func (l *limit) setInError(now time.Time) bool {
	const sameLatency, moreCalls, keepsPace = 0.03, 1.25, 2
	i, before := &l.current, &l.previous
	return i.quickestAt.Add(-i.quickest).Before(l.setAt) && float64(i.ahead) >= moreCalls*float64(before.ahead) &&
		float64(i.quickest) < (1+sameLatency)*float64(before.quickest) &&
		keepsPace*i.throughput(before) > l.demand.perSecond(now)
}

// adjust sets the limit to the calls that would be answered within the target.
func (l *limit) adjust(now time.Time) {
	latency, ahead := l.current.quickest, float64(l.current.ahead)
	if l.base == 0 || latency < l.base {
		l.base = latency
	}
	throughput := ahead / latency.Seconds()
	growth := l.target(l.demand.perSecond(now)/throughput).Seconds() / latency.Seconds()
	if growth < 1 {
		l.calls = max(ahead*growth, 1)
		return
	}
	if differs(latency, l.base) {
		growth = math.Sqrt(growth) // other processes are filling the same queue
	} else {
		growth = max(growth, maxBaseTarget*l.allowed.Seconds()/latency.Seconds())
	}
	l.calls = max(l.calls, min(ahead, l.calls)*min(growth, 2)+1)
}

// endDrain compares latency with what it was before. If half as many calls are
// answered no sooner, then the wait is not of our making.
func (l *limit) endDrain(now time.Time) {
	latency, before := l.current.quickest, l.previous.quickest
	if l.phase == trying && float64(latency)*rise > float64(before) {
		l.base = latency
		l.lift()
		return
	}
	if !differs(latency, before) || latency < l.base || l.base == 0 {
		l.base = latency
	}
	l.phase = limiting
	l.planDrain(now.Add(latency))
}

// target is the latency to aim for, given how many times its throughput this process
// is asked for. All processes see the same queue. One that serves less of its calls than
// the others aims higher and so gains on them, until each serves the same part.
func (l *limit) target(overload float64) time.Duration {
	part := min(minTarget*math.Sqrt(max(overload, 1)), maxTarget)
	base, allowed := float64(l.base), float64(l.allowed)
	// Where latency varies, the quickest of a few answers is often well above the least.
	chance := 4 * l.spread / time.Duration(max(l.current.answers-1, minSamples-1))
	return chance + time.Duration(max(part*allowed, min(headroom*base, maxBaseTarget*allowed), rise*base))
}

// differs reports whether two latencies are further apart than noise explains.
func differs(a, b time.Duration) bool { return float64(max(a, b)) > rise*float64(min(a, b)) }
