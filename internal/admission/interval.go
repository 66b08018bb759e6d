package admission

import (
	"math"
	"time"
)

// An interval ends when it has this many samples, and has lasted for a quarter of their latency.
const minSamples = 3

// sample is a call that has been answered, or has waited for an answer in vain.
type sample struct {
	latency time.Duration
	allowed time.Duration // from the call's start to its deadline
	ahead   int           // the calls in flight once it had started
	missed  bool

	overtakenBy time.Duration // how much has been taken off latency, because it was not spent in a queue
}

// newestAnswer is the call that was sent last, of those that have been answered.
type newestAnswer struct {
	sentAt time.Time
	ahead  int
}

// bound returns s with no more latency than a queue can explain. A queue is served in
// order, so it is no longer than the age of the newest call that has come through it.
func (n *newestAnswer) bound(now time.Time, s sample) sample {
	if sentAt := now.Add(-s.latency); sentAt.After(n.sentAt) {
		n.sentAt, n.ahead = sentAt, s.ahead
	}
	age := now.Sub(n.sentAt)
	s.latency, s.ahead, s.overtakenBy = age, n.ahead, s.latency-age
	return s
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
	overtakenSum     time.Duration
	latencySum       time.Duration // of the answers
	logAllowedSum    float64
}

// add reports whether the interval is complete.
func (i *interval) add(now time.Time, s sample) bool {
	if i.samples == 0 {
		i.began, i.quickest = now, s.allowed
	}
	i.ended = now
	i.samples++
	i.logAllowedSum += math.Log(float64(max(s.allowed, 1)))
	if !s.missed {
		i.latencySum += s.latency + s.overtakenBy
		i.overtakenSum += s.overtakenBy
		if i.answers++; i.answers == 1 || s.latency < i.quickest {
			i.quickest, i.quickestAt, i.ahead = s.latency, now, s.ahead
		}
	}
	return i.samples >= minSamples && now.Sub(i.began) > min(i.quickest/4, i.allowed()/8)
}

// allowed is a geometric mean, which a few very long or very short deadlines hardly move.
func (i *interval) allowed() time.Duration {
	return time.Duration(math.Round(math.Exp(i.logAllowedSum / float64(i.samples))))
}

// spread is how much later than the quickest the mean answer came.
func (i *interval) spread() time.Duration { return i.latencySum/time.Duration(i.answers) - i.quickest }

// outOfOrder reports whether the answers overtook each other more than separate queues explain.
func (i *interval) outOfOrder() bool { return 8*i.overtakenSum > time.Duration(i.answers)*i.quickest }

// throughput is the answers a second, in this interval and the one before.
func (i *interval) throughput(before *interval) float64 {
	span := i.ended.Sub(i.began) + before.ended.Sub(before.began)
	return float64(max(i.answers+before.answers-2, 1)) / span.Seconds()
}

// expectedWait is how long a call sent now will take, while latency is growing. Answers
// tell only of the queue as it was when they were sent. Each way to look ahead is
// noisy with few samples, so the lowest counts.
func (i *interval) expectedWait(before *interval, running int) time.Duration {
	byThroughput := float64(running) / i.throughput(before) * float64(time.Second)
	slope := float64(i.quickest-before.quickest) / float64(max(i.quickestAt.Sub(before.quickestAt), 1))
	bySlope := float64(i.quickest) / max(1-slope, 0)
	byCalls := float64(i.quickest) * float64(running) / float64(max(i.ahead, 1))
	return max(i.quickest, time.Duration(min(byThroughput, bySlope, byCalls)))
}
