package detect

import (
	"cmp"
	"sync/atomic"
	"time"
)

// defaultHedgeDelay serves until a kind of request has been answered once.
const defaultHedgeDelay = 100 * time.Millisecond

// Latency learns how long one kind of request usually takes, as TCP learns a round
// trip: a moving mean and a moving deviation. It is safe for concurrent use.
// Racing samples may overwrite each other, which an estimate can afford.
type Latency struct {
	mean, deviation atomic.Int64
}

// Observe adds the latency of a successful attempt.
func (l *Latency) Observe(d time.Duration) {
	sample, mean := max(int64(d), 1), l.mean.Load()
	if mean == 0 {
		l.mean.Store(sample)
		l.deviation.Store(sample / 2)
		return
	}
	miss, deviation := sample-mean, l.deviation.Load()
	l.mean.Store(mean + miss/16)
	l.deviation.Store(deviation + (max(miss, -miss)-deviation)/16)
}

// HighEstimate is a latency that few attempts exceed. It is zero until one has succeeded.
func (l *Latency) HighEstimate() time.Duration {
	return time.Duration(2*l.mean.Load() + 4*l.deviation.Load())
}

// HedgeDelay is the latency beyond which an attempt is late, and at least floor.
func (l *Latency) HedgeDelay(floor time.Duration) time.Duration {
	return max(floor, cmp.Or(l.HighEstimate(), defaultHedgeDelay))
}
