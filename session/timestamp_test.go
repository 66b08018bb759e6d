package session_test

import (
	"testing"
	"time"
)

func TestAClockThatStepsBackKeepsOrderAndIsReported(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startCluster(t, dcs("ORD"))
		cfg := configFor(c)
		logs := captureLogs(&cfg)
		s := open(t, cfg)
		var last int64
		write := func() {
			t.Helper()
			for range 20 {
				must(t, s.Query(writeName, 1, "ada").Exec(t.Context()))
				stamp := latestSent(t, c, 1)[0].Timestamp
				equal(t, "in order", stamp > last, true)
				last = stamp
			}
		}
		warnings := func() int { return logs.FilterMessageSnippet("the clock has stepped back").Len() }

		write()
		equal(t, "drift after a burst", s.Stats().TimestampDrift, 0)
		equal(t, "warnings after a burst", warnings(), 0)

		for i, step := range []time.Duration{time.Hour, 5 * time.Second} {
			time.Sleep(time.Second)
			ahead := time.Now().Add(step)
			s.StampWriteAt(ahead)
			last = ahead.UnixMicro()
			write()
			equal(t, "drift", s.Stats().TimestampDrift, step)
			time.Sleep(2 * time.Second)
			write()
			equal(t, "drift 2s later", s.Stats().TimestampDrift, step-2*time.Second)
			equal(t, "warnings", warnings(), i+1)

			s.StampWriteAt(time.Now().Add(-time.Second)) // as when the rest of the step has passed
			last = 0
			write()
			equal(t, "drift at the end", s.Stats().TimestampDrift, 0)
			equal(t, "notices of the end", logs.FilterMessageSnippet("has caught up").Len(), i+1)
		}
	})
}
