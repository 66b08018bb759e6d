package traffic

import (
	"slices"
	"time"
)

// Call is one finished call.
type Call struct {
	Start   time.Time // when it was due
	Latency time.Duration
	Err     error
}

// End is when the call returned.
func (c Call) End() time.Time { return c.Start.Add(c.Latency) }

// Calls lists calls in the order that they ended.
type Calls []Call

// Window is the time from From up to, but not including, To.
//
// Except in [Calls.Started], a call belongs to the window in which it ended. So a
// window's figures are final as soon as it closes, and a fault is never blamed on
// the time before it.
type Window struct{ From, To time.Time }

// Length is how long w lasts.
func (w Window) Length() time.Duration { return w.To.Sub(w.From) }

// Summary describes the calls of one window.
type Summary struct {
	Window
	Calls, Failed int
	P50, P99      time.Duration // by nearest rank, failed calls included; zero with no calls
	LastErr       error
}

// Summary describes the calls that ended in w.
func (calls Calls) Summary(w Window) Summary { return calls.in(w).describe(w) }

// Started describes the calls that started in w, whenever they ended.
func (calls Calls) Started(w Window) Summary {
	return slices.DeleteFunc(slices.Clone(calls), func(c Call) bool {
		return c.Start.Before(w.From) || !c.Start.Before(w.To)
	}).describe(w)
}

func (calls Calls) describe(w Window) Summary {
	s := Summary{Window: w, Calls: len(calls)}
	if len(calls) == 0 {
		return s
	}
	latencies := make([]time.Duration, len(calls))
	for i, c := range calls {
		latencies[i] = c.Latency
		if c.Err != nil {
			s.Failed++
			s.LastErr = c.Err
		}
	}
	slices.Sort(latencies)
	s.P50, s.P99 = Percentile(latencies, 50), Percentile(latencies, 99)
	return s
}

// Intervals summarises w one step at a time. The last may be shorter, and a
// step that is not above zero gives none.
func (calls Calls) Intervals(w Window, step time.Duration) []Summary {
	var intervals []Summary
	for from := w.From; step > 0 && from.Before(w.To); from = from.Add(step) {
		to := from.Add(min(step, w.To.Sub(from)))
		intervals = append(intervals, calls.Summary(Window{from, to}))
	}
	return intervals
}

// Recovery is the time from the start of w to the first success that no failure
// follows within w. Successes must go on for at least hold after it, so that a
// few lucky calls at the end do not count. Otherwise recovered is false.
func (calls Calls) Recovery(w Window, hold time.Duration) (after time.Duration, recovered bool) {
	calls = calls.in(w)
	first := len(calls)
	for first > 0 && calls[first-1].Err == nil {
		first--
	}
	good := calls[first:]
	if len(good) == 0 || good[len(good)-1].End().Sub(good[0].End()) < hold {
		return 0, false
	}
	return good[0].End().Sub(w.From), true
}

func (calls Calls) in(w Window) Calls {
	calls = calls[:calls.endedBefore(w.To)]
	return calls[calls.endedBefore(w.From):]
}

func (calls Calls) endedBefore(t time.Time) int {
	n, _ := slices.BinarySearchFunc(calls, t, func(c Call, t time.Time) int { return c.End().Compare(t) })
	return n
}

// Percentile picks by nearest rank, from at least one duration.
func Percentile(sorted []time.Duration, percent int) time.Duration {
	rank := (len(sorted)*percent + 99) / 100
	return sorted[rank-1]
}
