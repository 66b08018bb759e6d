package admission

import (
	"cmp"
	"math"
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
)

const (
	// backgroundQueue is the wait on the servers that background calls aim for when they run alone.
	backgroundQueue = 30 * time.Millisecond
	// foregroundMemory is for how long one foreground call makes them aim for less.
	foregroundMemory = 2 * time.Second

	// The ceiling settles where lateShare of the foreground's calls are late, and lapses
	// after ceilingMemory without one.
	lateShare, ceilingMemory = 0.005, 20 * time.Second
	// One late call takes ceilingCut off the ceiling, and those of one round trip at most maxCeilingCut.
	ceilingCut, maxCeilingCut = 1.0 / 16, 0.2

	firstBackgroundLimit = 8

	// Baselines are measured at each multiple of measureEvery on the wall clock. Processes
	// that share a cluster then pause together, and none takes another's queue for normal.
	measureEvery = 10 * time.Second
	// A measurement lasts minMeasure, or up to maxMeasure to see measureCalls foreground calls.
	minMeasure, maxMeasure, measureCalls = 100 * time.Millisecond, 500 * time.Millisecond, 100
	// drainTime is how long the foreground takes to work off what queued behind background calls.
	drainTime = 2 * backgroundQueue
	// A measurement is given up if background calls overstay their usual latency by measureGrace.
	measureGrace = time.Second

	// maxBaselines bounds the classes that are told apart. The others share a baseline.
	maxBaselines = 256
)

// Sample is a call that has ended.
type Sample struct {
	Class      *detect.RequestClass // nil unless it was served
	Size       int                  // from [Fullness], for a class whose answers differ widely
	Background bool
	Overloaded bool // it timed out, or a node said that it was overloaded
	Sent       time.Time
}

// Fullness sorts a page of a scan by how full it is, in steps of about a fifth. A range ends in
// a page of any length, and a full one that was judged by an empty one would pass for a queue.
func Fullness(rows, most int) int {
	return int(4 * math.Log2(1+32*float64(rows)/float64(max(most, 1))))
}

// backgroundLimit decides how many background calls may be in flight. It reads no clock.
//
// Now and then it lets only one run, to measure the baseline latency of each class. In
// between, it keeps two bounds. The window follows the delay of background calls over their
// baseline, as in LEDBAT, and keeps the servers' queues short. The ceiling follows the
// share of foreground calls that are late, since a queue that is short for a batch can
// be long for a point read.
type backgroundLimit struct {
	inFlight        int
	window, ceiling float64
	delay           float64       // a moving mean, as a share of the delay allowed
	usual           time.Duration // a moving mean of the latency of background calls
	cost            float64       // the baseline of the last of them
	baselines       map[baselineKey]*baseline

	floor        float64 // of the ceiling, for calls sent before cutAt
	cutAt        time.Time
	foregroundAt time.Time // when a foreground call last ended
	quietSince   time.Time // when inFlight last fell to one

	measuring   bool
	measurement measurement // the current one, or the last
	measureAt   time.Time
}

type measurement struct {
	began                  time.Time
	foreground, background int  // quiet calls seen
	withForeground         bool // the session had a foreground by its end
}

type baselineKey struct {
	class      *detect.RequestClass
	size       int
	background bool
}

func newBackgroundLimit() backgroundLimit {
	return backgroundLimit{window: firstBackgroundLimit, ceiling: math.Inf(1), baselines: make(map[baselineKey]*baseline)}
}

// tryStart counts one more background call as in flight, if there is room.
func (l *backgroundLimit) tryStart(now time.Time) bool {
	switch {
	case l.measuring && l.measured(now):
		l.endMeasurement(now)
	case !l.measuring && !now.Before(l.measureAt):
		l.beginMeasurement(now)
	}
	if l.inFlight >= l.limit() {
		return false
	}
	l.inFlight++
	return true
}

func (l *backgroundLimit) limit() int {
	if l.measuring {
		return 1
	}
	return int(min(l.window, l.ceiling))
}

func (l *backgroundLimit) hasForeground(now time.Time) bool {
	return now.Sub(l.foregroundAt) < foregroundMemory
}

// quiet reports whether the call met no queue of background calls.
func (l *backgroundLimit) quiet(s Sample) bool {
	since := l.quietSince
	if !s.Background {
		since = since.Add(drainTime)
	}
	return l.inFlight <= 1 && !s.Sent.Before(since)
}

// end takes in a foreground call, or a background call that tryStart let through.
func (l *backgroundLimit) end(now time.Time, s Sample) {
	quiet := l.quiet(s)
	if s.Background {
		if l.inFlight--; l.inFlight == 1 {
			l.quietSince = now
		}
	} else if l.foregroundAt = now; !l.measuring && !l.measurement.withForeground {
		// All that this foreground has seen so far is the background's queue.
		l.window = 1
		l.beginMeasurement(now)
	}
	if now.Sub(l.cutAt) > ceilingMemory || !l.hasForeground(now) {
		l.ceiling = math.Inf(1)
	}
	if s.Class == nil {
		if s.Overloaded {
			l.window = max(1, l.window-0.5)
		}
		return
	}

	took, base := max(now.Sub(s.Sent), 1), l.baselineOf(s)
	if s.Background {
		l.usual = cmp.Or(l.usual, took)
		l.usual += (took - l.usual) / 16
	}
	switch {
	case l.measuring && quiet && s.Background:
		l.measurement.background++
	case l.measuring && quiet:
		l.measurement.foreground++
	case l.measuring || base.mean == 0: // there is no baseline to judge it by
	case s.Background:
		l.moveWindow(now, float64(took), base)
	case quiet && base.late(float64(took)):
		// No lower limit could have helped this call, so the measurement missed the class's slowest.
		base.tail, l.ceiling = float64(took), math.Inf(1)
	default:
		l.moveCeiling(now, s.Sent, float64(took), base)
	}
	if quiet && l.measuring && !base.measuredAt.Equal(l.measurement.began) {
		*base = baseline{measuredAt: l.measurement.began, tail: base.tail * tailKept}
	}
	if base.observe(float64(took), quiet, l.measuring) && l.measuring {
		l.measurement.foreground = 0 // the queue is still draining
	}
}

// moveWindow takes one step for each answer, so a step of one doubles the window in a round trip.
func (l *backgroundLimit) moveWindow(now time.Time, took float64, base *baseline) {
	alone := !l.hasForeground(now)
	allowed := max(float64(backgroundQueue), base.mean/5)
	if !alone {
		allowed = min(allowed, base.mean/2)
	}
	delay := took - base.mean
	l.cost = base.mean
	l.delay += (min(delay/allowed, 2) - l.delay) / 8

	// Half of the way to the window that would give the delay allowed. A whole step would
	// overshoot, since its effect shows a round trip later.
	step := max(-0.5, (allowed-delay)/(base.mean+allowed)/2)
	if alone && l.delay < 0.25 {
		step = 1
	}
	// A window that is not used proves nothing by its good latency.
	if step < 0 || l.window < 2*float64(l.inFlight+1) {
		l.window = max(1, l.window+step)
	}
}

func (l *backgroundLimit) moveCeiling(now, sent time.Time, took float64, base *baseline) {
	// A background call holds a thread for no longer than it takes, so a delay far beyond that has another cause.
	if !base.late(took) || took > base.peak+2*l.cost {
		l.ceiling *= 1 + lateShare*ceilingCut
		return
	}
	// One queue makes many calls late, so those that were sent before a cut add little to it.
	ceiling := min(l.ceiling, l.window)
	if sent.After(l.cutAt) {
		l.cutAt, l.floor = now, max(1, ceiling*(1-maxCeilingCut))
	}
	l.ceiling = max(l.floor, ceiling*(1-ceilingCut))
}

func (l *backgroundLimit) baselineOf(s Sample) *baseline {
	key := baselineKey{s.Class, s.Size, s.Background}
	if l.baselines[key] == nil && len(l.baselines) >= maxBaselines {
		key.class, key.size = nil, 0
	}
	if l.baselines[key] == nil {
		l.baselines[key] = new(baseline)
	}
	return l.baselines[key]
}

func (l *backgroundLimit) beginMeasurement(now time.Time) {
	l.measuring, l.measurement = true, measurement{began: now}
	if len(l.baselines) >= maxBaselines {
		clear(l.baselines)
	}
}

func (l *backgroundLimit) measured(now time.Time) bool {
	m, need := &l.measurement, minMeasure
	if l.hasForeground(now) && m.foreground < measureCalls {
		need = maxMeasure
	}
	return m.background > 0 && min(now.Sub(m.began), now.Sub(l.quietSince)) >= need || !now.Before(l.measureDeadline())
}

// measureDeadline leaves time for the calls in flight to end, and for another to run.
func (l *backgroundLimit) measureDeadline() time.Time {
	return l.measurement.began.Add(measureGrace + 3*l.usual)
}

func (l *backgroundLimit) endMeasurement(now time.Time) {
	l.measuring, l.measurement.withForeground = false, l.hasForeground(now)
	// Slow calls make for long measurements, which must stay a small part of the time.
	l.measureAt = now.Add(30 * l.usual).Truncate(measureEvery).Add(measureEvery)
	// The whole window, sent at one instant, would be a queue in itself.
	l.window, l.delay = min(l.window, max(l.window/4, firstBackgroundLimit)), 0
}
