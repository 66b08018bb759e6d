package control

import "testing"

func TestCaughtUpOnlyPastALaterBeat(t *testing.T) {
	first := &State{Now: 1000, AppliedThrough: 800, BeatAt: 900}
	steppedBack := &State{Now: 100, AppliedThrough: 800, BeatAt: 900}
	for _, c := range []struct {
		name    string
		first   *State
		applied Time
		want    bool
	}{
		{"nothing more is applied", first, 800, false},
		{"the beat that was on its way", first, 900, false},
		{"the next beat", first, 1010, true},
		{"old beats, after the clock stepped back", steppedBack, 900, false},
		{"the next beat, after the clock stepped back", steppedBack, 110, true},
	} {
		if got := (&State{AppliedThrough: c.applied}).CaughtUpSince(c.first); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
