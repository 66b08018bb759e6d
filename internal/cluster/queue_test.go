package cluster

import (
	"testing"
	"time"
)

func TestANodeThatGoesQuietBehindAPingIsPingedAgain(t *testing.T) {
	start := time.Unix(1, 0)
	at := func(ms int) time.Time { return start.Add(time.Duration(ms) * time.Millisecond) }
	var g queueGauge
	expect := func(ms int, want bool, why string) {
		t.Helper()
		if got := g.wantsPing(at(ms)); got != want {
			t.Errorf("at %d ms, wantsPing is %t: %s", ms, got, why)
		}
	}

	expect(0, true, "nothing is known of the queue")
	g.pingSent(at(0))
	expect(600, false, "the ping under way shows the silence")

	g.responded(at(700), at(-300))
	expect(1100, false, "the node has only just answered")
	expect(1200, true, "the ping is older than the last answer, so it shows no silence")
	g.pingSent(at(1200))
	expect(3000, false, "the second ping shows the silence")

	g.pingEnded(at(0), 3*time.Second, true)
	g.pingEnded(at(1200), 2*time.Second, true)
	expect(3600, false, "the queue has only just been measured")
	expect(3700, true, "the measurement is old")
}
