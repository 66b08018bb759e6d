package detect

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cqlguard/cqlguard/policy"
)

func threeDCs() *Failover {
	return NewFailover(policy.Failover{DCs: []string{"DFW", "SYD"}, ReturnAfter: time.Minute, HintWindow: time.Hour})
}

// statuses reads one letter per datacenter: P for ProbeOK, L for Lost, or ? for neither.
func statuses(letters string) (all []DCStatus) {
	for _, letter := range letters {
		all = append(all, DCStatus{Lost: letter == 'L', ProbeOK: letter == 'P'})
	}
	return all
}

func TestFailoverScenarios(t *testing.T) {
	type step struct {
		seconds int
		state   string // or "repaired", of the local datacenter
		active  int
	}
	for name, steps := range map[string][]step{
		"in order":                    {{1, "PPP", 0}, {1, "LPP", 1}, {1, "LLP", 2}},
		"past a lost one":             {{1, "LLP", 2}},
		"only to a proven one":        {{9, "L??", 0}, {1, "L?P", 2}},
		"not for mere doubt":          {{9, "?PP", 0}},
		"back after ReturnAfter":      {{1, "LPP", 1}, {1, "LPP", 1}, {60, "PPP", 1}, {1, "PPP", 0}},
		"a relapse restarts it":       {{2, "LPP", 1}, {59, "PPP", 1}, {1, "LPP", 1}, {60, "PPP", 1}, {1, "PPP", 0}},
		"back only with proof":        {{2, "LPP", 1}, {99, "?PP", 1}, {1, "PPP", 0}},
		"back early if need be":       {{2, "LPP", 1}, {5, "PPP", 1}, {1, "PLP", 0}},
		"up one step":                 {{2, "LLP", 2}, {61, "LPP", 1}},
		"our own network returns":     {{9, "LLL", 0}, {1, "LPP", 0}, {1, "PPP", 0}},
		"past the hint window":        {{3602, "LPP", 1}, {99, "PPP", 1}, {9, "PLL", 1}, {1, "repaired", 1}, {1, "PPP", 0}},
		"a standby needs repair too":  {{3602, "PLP", 0}, {99, "PPP", 0}, {1, "LPP", 2}},
		"no repair if it never moved": {{3602, "LLL", 0}, {1, "PPP", 0}},
	} {
		f, now := threeDCs(), time.Unix(1, 0)
		for i, s := range steps {
			for range s.seconds {
				if now = now.Add(time.Second); s.state == "repaired" {
					f.Repaired(now, 0)
				} else {
					f.Step(now, statuses(s.state))
				}
			}
			if f.Active() != s.active {
				t.Errorf("%s, step %d: datacenter %d is active, want %d", name, i, f.Active(), s.active)
			}
		}
	}
}

func TestAFailoverHasACauseAndASoundDestination(t *testing.T) {
	checkSeeded(t, func(t *rapid.T) {
		f, now := threeDCs(), time.Unix(1, 0)
		var lostAt [3]time.Time
		for range 40 {
			now = now.Add(rapid.SampledFrom([]time.Duration{Tick, time.Second, time.Minute, time.Hour}).Draw(t, "wait"))
			state, from := statuses(rapid.StringOfN(rapid.SampledFrom([]rune("PL?")), 3, 3, 3).Draw(t, "state")), f.Active()
			f.Step(now, state)
			switch to := f.Active(); {
			case to == from:
			case !state[to].ProbeOK, f.NeedsRepair(to):
				t.Fatalf("moved to %d, which is unsound", to)
			case !state[from].Lost && (to > from || now.Sub(lostAt[to]) < time.Minute):
				t.Fatalf("left %d for %d without cause", from, to)
			}
			for dc, c := range state {
				if c.Lost {
					lostAt[dc] = now
				}
			}
		}
	})
}
