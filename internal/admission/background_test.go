package admission

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAPacerWatchesTheForegroundOnlyAroundBackgroundCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPacer(8)
		defer p.Close()
		watches := func(when string, want bool) {
			t.Helper()
			if p.Watching() != want {
				t.Errorf("%s, Watching is %v", when, !want)
			}
		}
		watches("at first", false)
		if err := p.Acquire(t.Context(), time.Now().Add(time.Minute)); err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * pacerIdle)
		p.End(Sample{})
		watches("during a long background call", true)
		p.End(Sample{Background: true})
		watches("just after it", true)
		time.Sleep(pacerIdle)
		p.End(Sample{})
		watches("long after it", false)
	})
}
