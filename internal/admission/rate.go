package admission

import "time"

// rate is how often something has happened in about the last second.
type rate struct {
	count float64
	since time.Time
}

func (r *rate) add(now time.Time) {
	const kept = time.Second / 2
	if span := now.Sub(r.since); span > 2*kept {
		r.count, r.since = r.count*kept.Seconds()/span.Seconds(), now.Add(-kept)
	}
	r.count++
}

func (r *rate) perSecond(now time.Time) float64 {
	return r.count / max(now.Sub(r.since), 100*time.Millisecond).Seconds()
}
