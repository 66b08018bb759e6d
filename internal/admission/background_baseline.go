package admission

import "time"

// enoughCalls is how many calls it takes to tell a change of latency from noise.
const enoughCalls = 16

// tailKept is how much of a baseline's tail outlasts a measurement, which is too short to see rare calls.
const tailKept = 0.9

// baseline is the latency of one class of request, in nanoseconds, when background
// calls do not hold it up. A call is quiet if at most one of them ran at a time meanwhile.
type baseline struct {
	mean, peak float64
	tail       float64   // a quiet call that was slower than any measured
	calls      int       // in the mean
	measuredAt time.Time // when the measurement that started it began

	// The latest run of calls that were all faster than the mean.
	faster        int
	slowestFaster float64
}

// late reports whether a call came near to twice the class's 99th percentile, which lies
// somewhere between the mean and the peak.
func (b *baseline) late(took float64) bool { return took > max(1.65*b.mean, 1.4*max(b.peak, b.tail)) }

// observe takes in a call, and reports whether the baseline proved too high.
func (b *baseline) observe(took float64, quiet, measuring bool) (lowered bool) {
	// After the measurement, a quiet call may be slow for the queue of another process. If each
	// took that for its baseline and added a delay of its own, the queue would grow without end.
	// A class that first appears between measurements starts from its first call.
	if quiet && (measuring || b.calls < enoughCalls) || b.calls == 0 {
		b.calls++
		b.mean += (took - b.mean) / float64(b.calls)
		b.peak = max(b.peak, took)
	}

	// Load makes no call faster, so a run of fast ones shows that the baseline was measured
	// on a queue that had yet to drain, or on a statement that had to be prepared.
	if took >= 0.9*b.mean {
		b.faster, b.slowestFaster = 0, 0
		return false
	}
	b.slowestFaster = max(b.slowestFaster, took)
	if b.faster++; b.faster < enoughCalls {
		return false
	}
	peak := b.slowestFaster
	if !measuring { // no more calls will be learnt from, so the spread must be kept
		peak *= b.peak / b.mean
	}
	b.mean, b.peak, b.calls = b.slowestFaster, peak, enoughCalls
	b.faster, b.slowestFaster = 0, 0
	return true
}
