package detect

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestAnUnknownLatencyHasAGenerousHedgeDelay(t *testing.T) {
	var l Latency
	if low, high := l.HedgeDelay(time.Millisecond), l.HedgeDelay(time.Second); low != 100*time.Millisecond || high != time.Second {
		t.Errorf("limits %v and %v, want 100ms and 1s", low, high)
	}
}

func TestTheHedgeDelaySettlesAtTwiceASteadyLatency(t *testing.T) {
	checkSeeded(t, func(t *rapid.T) {
		var l Latency
		for _, past := range rapid.SliceOf(rapid.Int64Range(-1, int64(time.Minute))).Draw(t, "history") {
			if l.Observe(time.Duration(past)); l.HedgeDelay(time.Millisecond) < time.Millisecond {
				t.Fatal("the limit is under its floor")
			}
		}
		steady := time.Duration(rapid.IntRange(1, 1000).Draw(t, "ms")) * time.Millisecond
		for range 400 {
			l.Observe(steady)
		}
		if got := l.HedgeDelay(0); (got - 2*steady).Abs() > steady/100 {
			t.Fatalf("limit %v for a steady %v", got, steady)
		}
	})
}

func TestTheHedgeDelayAllowsForJitter(t *testing.T) {
	var l Latency
	for i := range 200 {
		l.Observe([]time.Duration{30, 2, 2, 2}[i%4] * time.Millisecond)
	}
	if got := l.HedgeDelay(0); got < 30*time.Millisecond {
		t.Errorf("limit %v makes a quarter of usual answers late", got)
	}
}

func TestEachClassHasAnEstimateOfItsOwn(t *testing.T) {
	var latencies RequestClasses
	for class := range uint32(maxClasses) {
		latencies.Of(class + 1).Observe(time.Duration(class+1) * time.Millisecond)
	}
	for class := range uint32(maxClasses) {
		if got, want := latencies.Of(class+1).HighEstimate(), 4*time.Duration(class+1)*time.Millisecond; got != want {
			t.Errorf("class %d: %v, want %v", class+1, got, want)
		}
	}
	if got := latencies.Of(1000).HighEstimate(); got != 0 {
		t.Errorf("a class past the bound starts with %v, which is another's", got)
	}
}
