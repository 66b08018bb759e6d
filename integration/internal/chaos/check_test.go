package chaos

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

// wantVerdict checks that err holds the phrase, or is nil if that is empty.
func wantVerdict(t *testing.T, name string, err error, phrase string) {
	t.Helper()
	if (err == nil) != (phrase == "") || err != nil && !strings.Contains(err.Error(), phrase) {
		t.Errorf("%s: got %v, want %q", name, err, phrase)
	}
}

func TestCheckWrites(t *testing.T) {
	told := []outcome{acknowledged, unknown, unknown, failed}
	wantVerdict(t, "true", checkWrites(told, map[int]bool{0: true, 1: true}), "")
	wantVerdict(t, "lost", checkWrites(told, map[int]bool{1: true}), "write 0 was acknowledged")
	wantVerdict(t, "denied", checkWrites(told, map[int]bool{0: true, 3: true}), "write 3 failed")
}

func TestCheckCounters(t *testing.T) {
	told := []outcomes{{acknowledged: 2, unknown: 1, failed: 2}}
	for n, phrase := range []string{"is 0", "is 1", "", "", "is 4"} {
		wantVerdict(t, fmt.Sprint(n), checkCounters(told, map[int]int{0: n}), phrase)
	}
}

func TestCheckVersions(t *testing.T) {
	for got, phrase := range []string{"version 0", "", "", "version 3"} {
		wantVerdict(t, fmt.Sprint(got), versions{acknowledged: 1, sent: 2}.check(got), phrase)
	}
}

func TestCheckRegister(t *testing.T) {
	read := func(found int) operation { return operation{outcome: acknowledged, found: found} }
	won := func(from, to int) operation {
		return operation{from: from, to: to, outcome: acknowledged, applied: true}
	}
	lost := func(from, to, found int) operation {
		return operation{from: from, to: to, outcome: acknowledged, found: found}
	}
	ended := func(o outcome, from, to int) operation { return operation{from: from, to: to, outcome: o} }
	inTurn := func(history ...operation) []operation {
		for i := range history {
			history[i].called, history[i].returned = time.Duration(2*i), time.Duration(2*i+1)
		}
		return history
	}
	var doubts []operation
	for i := range 100 {
		doubts = append(doubts, ended(unknown, 0, 10+i))
	}

	for name, history := range map[string][]operation{
		"plain":                 inTurn(read(0), won(0, 1), lost(0, 2, 1), won(1, 3), read(3)),
		"overlapping":           {read(1), won(0, 1), read(0)},
		"unknown, applied late": inTurn(ended(unknown, 0, 1), read(0), lost(5, 2, 1)),
		"unknown, not applied":  inTurn(ended(unknown, 0, 1), won(0, 2), read(2)),
		"a failed read":         inTurn(won(0, 1), ended(failed, 0, 0), read(1)),
	} {
		wantVerdict(t, name, checkRegister(history), "")
	}
	for name, history := range map[string][]operation{
		"two winners":                 {won(0, 1), won(0, 2)},
		"a lost swap":                 inTurn(won(0, 1), read(0)),
		"a retry that met itself":     inTurn(lost(0, 1, 1), read(1)),
		"refused though it held":      inTurn(won(0, 1), lost(1, 2, 1)),
		"failed, yet applied":         inTurn(ended(failed, 0, 1), read(1)),
		"unknown, and then undone":    inTurn(ended(unknown, 0, 1), read(1), read(0)),
		"unknown, before it was sent": inTurn(read(1), ended(unknown, 0, 1)),
		"among many unknowns":         inTurn(append(doubts, won(0, 1), read(0))...),
	} {
		wantVerdict(t, name, checkRegister(history), "not linearizable")
	}
}

func TestTally(t *testing.T) {
	doubt := session.ErrOutcomeUnknown
	for name, c := range map[string]struct {
		calls  map[error]int
		phrase string
	}{
		"enough":        {map[error]int{nil: 30, doubt: 10, session.ErrNoHostAvailable: 10}, ""},
		"no calls":      {nil, "too little"},
		"few calls":     {map[error]int{nil: 29}, "too little"},
		"mostly doubt":  {map[error]int{nil: 30, doubt: 40}, "most calls"},
		"another error": {map[error]int{nil: 30, session.ErrInvalidQuery: 7}, "7 violations"},
	} {
		var tally Tally
		for err, n := range c.calls {
			for range n {
				tally.add(err, true)
			}
		}
		wantVerdict(t, name, tally.Check(15*time.Second), c.phrase)
		if got, want := tally.Unknown(), c.calls[doubt]; got != want {
			t.Errorf("%s: %d unknown, want %d", name, got, want)
		}
	}
}

func TestATallyExcusesCallsThatHadNoQuorum(t *testing.T) {
	for hadQuorum, phrase := range map[bool]string{false: "", true: "most calls"} {
		var tally Tally
		for range 172 {
			tally.add(nil, true)
		}
		for range 184 {
			tally.add(session.ErrNoHostAvailable, hadQuorum)
		}
		wantVerdict(t, fmt.Sprint("had a quorum: ", hadQuorum), tally.Check(30*time.Second), phrase)
	}
}
