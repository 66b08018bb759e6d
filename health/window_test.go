package health

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

// repeated is so many ticks, in each of which statements 1, 2 and so on have these calls.
func repeated(ticks int, calls ...counts) (w window) {
	var s sample
	for i, c := range calls {
		s.counts, s.statements = s.plus(c), append(s.statements, statementCounts{statement: uint64(i + 1), counts: c})
	}
	for range ticks {
		w = append(w, s)
	}
	return w
}

func TestWhatCountsAsFailing(t *testing.T) {
	bad, good, half := counts{0, 10}, counts{10, 0}, counts{5, 5}
	for name, test := range map[string]struct {
		window window
		want   bool
	}{
		"two statements":                 {repeated(12, half, half), true},
		"a rare statement beside a busy": {repeated(12, counts{50, 50}, counts{1, 1}), true},
		"not for long enough":            {append(repeated(9, good, good), repeated(8, bad, bad)...), false},
		"no longer":                      {append(repeated(12, bad, bad), repeated(1)...), false},
		"too few calls":                  {repeated(12, counts{0, 1}, counts{1, 0})[:6], false},
		"few calls, and some served":     {append(append(repeated(10, counts{1, 0}, counts{0, 0}), repeated(5, counts{0, 0})...), repeated(3, counts{0, 1}, counts{0, 1})...), false},
		"one statement, and strays":      {repeated(12, counts{0, 90}, counts{19, 1}), false},
		"one statement, and a burst":     {append(repeated(8, counts{0, 20}, good), repeated(4, counts{0, 20}, bad)...), false},
		"two rare statements":            {repeated(12, counts{0, 1}, counts{0, 1}, counts{50, 0}), false},
	} {
		testutil.Equal(t, name, test.window.failing(0.25), test.want)
	}
}

func TestWhatFailedBeforeTheRiseIsPaidFor(t *testing.T) {
	cfg, err := Config{}.withDefaults()
	testutil.Must(t, err)
	j, stats := newEvaluator(&cfg), &session.Stats{DCs: []session.DCStats{{Active: true, ProbeTable: "t", ProvenAt: time.Now()}}}
	play := func(w window) State {
		for _, s := range w {
			j.step(stats, s)
		}
		return j.verdict.State
	}
	testutil.Equal(t, "at first", play(repeated(14, counts{0, 9}, counts{0, 9})), Unhealthy)
	testutil.Equal(t, "with no traffic", play(repeated(21)), Healthy)
	testutil.Equal(t, "after one more failure", play(repeated(1, counts{0, 1})), Healthy)
}

func TestHowACallIsRecorded(t *testing.T) {
	missed := errors.Join(session.ErrOperationTimedOut, context.DeadlineExceeded)
	for name, test := range map[string]struct {
		edit    func(*session.Call)
		want    counts
		vouches bool
	}{
		"served":              {func(*session.Call) {}, counts{1, 0}, true},
		"in another keyspace": {func(c *session.Call) { c.Keyspace = "system" }, counts{1, 0}, false},
		"background":          {func(c *session.Call) { c.Background = true }, counts{}, true},
		"background, failed":  {func(c *session.Call) { c.Background, c.Err = true, session.ErrNoHostAvailable }, counts{}, false},
		"in another DC":       {func(c *session.Call) { c.DC = "DFW" }, counts{1, 0}, false},
		"a hasty deadline":    {func(c *session.Call) { c.Err, c.Took = missed, 30*time.Millisecond }, counts{}, false},
		"a tight deadline":    {func(c *session.Call) { c.Err, c.Took = missed, 50*time.Millisecond }, counts{0, 1}, false},
		"hasty, with no host": {func(c *session.Call) { c.Err = errors.Join(missed, session.ErrNoHostAvailable) }, counts{0, 1}, false},
	} {
		r := newRecorder()
		r.scope.Store(&scope{"ORD", "app"})
		call := session.Call{Keyspace: "app", DC: "ORD", Consistency: session.LocalQuorum, Took: 20 * time.Millisecond}
		r.record(t.Context(), call)
		r.drain()
		test.edit(&call)
		r.record(t.Context(), call)
		got := r.drain()
		testutil.Equal(t, name, got.counts, test.want)
		testutil.Equal(t, name+" vouches", got.quorumSeen, test.vouches)
	}
}
