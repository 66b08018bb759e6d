package chaos

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func describe(schedule []injection) (lines []string) {
	for _, s := range schedule {
		lines = append(lines, fmt.Sprint(s.name, s.at, s.lasts, s.victims))
	}
	return lines
}

func TestASeedReplaysItsPlan(t *testing.T) {
	short, long, other := NewPlan(1, time.Minute, 3), NewPlan(1, time.Hour, 3), NewPlan(2, time.Minute, 3)
	for i := range short.schedules {
		got := describe(short.schedules[i])
		if want := describe(long.schedules[i])[:len(got)]; !slices.Equal(got, want) {
			t.Errorf("one seed gave %q and %q", got, want)
		}
		if slices.Equal(got, describe(other.schedules[i])) {
			t.Errorf("two seeds gave %q", got)
		}
	}
}

func TestAShortPlanHoldsEveryFault(t *testing.T) {
	for seed := range uint64(1000) {
		plan := NewPlan(seed, 30*time.Second, 3)
		injections := slices.Concat(plan.schedules[:]...)
		for _, f := range slices.Concat(processFaults(), networkFaults()) {
			if !slices.ContainsFunc(injections, func(s injection) bool { return s.name == f.name }) {
				t.Fatalf("seed %d has no %s: %q", seed, f.name, describe(injections))
			}
		}
	}
}
