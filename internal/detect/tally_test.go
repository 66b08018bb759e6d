package detect

import (
	"math"
	"testing"
	"time"
)

func TestCountersKeepLatencyToWithinATenth(t *testing.T) {
	for latency := time.Duration(1); latency < time.Hour; latency = latency*3/2 + 1 {
		var c Counters
		c.Served(Read, latency)
		c.Served(Read, latency)
		got := c.Take(0)[Read]
		if ratio := math.Exp2(got.LogLatency/2) / float64(latency); got.Served != 2 || ratio < 0.9 || ratio > 1.1 {
			t.Errorf("two answers in %v are tallied as %+v", latency, got)
		}
	}
}

func TestOverdueAttemptsAreAnsweredOrTakenForLost(t *testing.T) {
	var c Counters
	overdue := func(now time.Duration, want int) {
		t.Helper()
		if got := c.Take(now); got[Read].Overdue != want || got[IdempotentWrite].Overdue != 0 {
			t.Fatalf("at %v the tallies are %+v, want %d overdue reads", now, got, want)
		}
	}
	c.Sent(Read, time.Second)
	c.Sent(Read, time.Hour)
	overdue(time.Second, 0)
	overdue(2*time.Second, 2)
	c.Answered(Read)
	overdue(2*time.Second, 0)

	c.Sent(Read, 0)
	for range lostAfter - 1 {
		overdue(time.Second, 1)
	}
	if !c.Take(time.Second)[Read].Lost {
		t.Error("the attempt was not taken for lost")
	}
	overdue(time.Second, 0)
}
