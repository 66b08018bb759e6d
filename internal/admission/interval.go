package admission

import "time"

// An interval ends when it has this many samples, and has lasted for a quarter of their latency.
const minSamples = 3

// sample is a call that has been answered, or has waited for an answer in vain.
type sample struct {
	latency time.Duration
	allowed time.Duration // from the call's start to its deadline
	ahead   int           // the calls in flight once it had started
	missed  bool
}

// interval sums up the samples of a short time.
//
// Only its quickest answer counts. A queue on the nodes delays every call, so a slow
// statement, partition or node does not look like one while other calls are prompt.
type interval struct {
	began, ended     time.Time
	samples, answers int
	quickest         time.Duration
	quickestAt       time.Time
	ahead            int // of the quickest
	allowedSum       time.Duration
}

// add reports whether the interval is complete.
func (i *interval) add(now time.Time, s sample) bool {
	if i.samples == 0 {
		i.began, i.quickest = now, s.allowed
	}
	i.ended = now
	i.samples++
	i.allowedSum += s.allowed
	if !s.missed {
		if i.answers++; i.answers == 1 || s.latency < i.quickest {
			i.quickest, i.quickestAt, i.ahead = s.latency, now, s.ahead
		}
	}
	return i.samples >= minSamples && now.Sub(i.began) > min(i.quickest/4, i.allowed()/8)
}

func (i *interval) allowed() time.Duration { return i.allowedSum / time.Duration(i.samples) }

// expectedWait is how long a call sent now will take, while latency is growing. Answers
// tell only of the queue as it was when they were sent. Each of the two ways to look
// ahead is noisy with few samples, so the lower counts.
func (i *interval) expectedWait(before *interval, running int) time.Duration {
	span := i.ended.Sub(i.began) + before.ended.Sub(before.began)
	byThroughput := float64(running) * float64(span) / float64(max(i.answers+before.answers-2, 1))
	slope := float64(i.quickest-before.quickest) / float64(max(i.quickestAt.Sub(before.quickestAt), 1))
	bySlope := float64(i.quickest) / max(1-slope, 0)
	return max(i.quickest, time.Duration(min(byThroughput, bySlope)))
}
