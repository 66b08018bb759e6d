package main

import (
	"math"
	"testing"
)

func TestTheRatioComparesEachRoundWithItself(t *testing.T) {
	rates := func(rates ...float64) (r result) {
		for _, rate := range rates {
			r.samples = append(r.samples, sample{rate: rate})
		}
		return r
	}
	// The machine slows tenfold, and the ratio is 1.1 and 1/1.1 in turn. Student's t for three degrees is 3.18.
	ratio, margin := rates(110, 100, 11, 10).rateRatio(rates(100, 110, 10, 11))
	if want := 3.18 * math.Log(1.1) / math.Sqrt(3); math.Abs(ratio-1) > 1e-9 || math.Abs(margin/want-1) > 0.02 {
		t.Errorf("got %v ± %v, want 1 ± %v", ratio, margin, want)
	}
}
