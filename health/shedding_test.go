package health

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

// shedding is so many ticks, in each of which statements 1, 2 and so on have ten calls
// served and these numbers shed.
func shedding(ticks int, shed ...int) window {
	var s sample
	for i, n := range shed {
		s.served, s.shed = s.served+10, s.shed+n
		s.statements = append(s.statements, statementCounts{uint64(i + 1), counts{served: 10}, n})
	}
	return slices.Repeat(window{s}, ticks)
}

func TestWhenAProcessShedsAlone(t *testing.T) {
	const ownServed = 20 * errorRateTicks
	for name, test := range map[string]struct {
		window        window
		siblingServed int
		want          bool
	}{
		"beside a sibling as busy":   {shedding(40, 10, 10), ownServed, true},
		"its only statement":         {shedding(40, 10), ownServed, true},
		"beside a lighter sibling":   {shedding(40, 10, 10), ownServed - 1, false},
		"beside an idle sibling":     {shedding(40, 10, 10), 0, false},
		"a small share":              {shedding(40, 3, 3), ownServed, false},
		"one statement among others": {shedding(40, 100, 0), ownServed, false},
		"not for long enough":        {append(shedding(40, 0, 0), shedding(8, 10, 10)...), ownServed, false},
		"no longer":                  {append(shedding(40, 10, 10), shedding(1, 0, 0)...), ownServed, false},
	} {
		testutil.Equal(t, name, test.window.shedsAlone(0.25, test.siblingServed), test.want)
	}
}

func TestCallsMayFailForAWhileWhenOverloadBegins(t *testing.T) {
	const prompt, queued = time.Millisecond, 2 * time.Second
	for name, test := range map[string]struct {
		shed         int
		pings        [3]time.Duration
		unreadyAfter time.Duration
	}{
		"it sheds, and most nodes queue": {10, [3]time.Duration{queued, queued, prompt}, 10 * time.Second},
		"one node queues":                {10, [3]time.Duration{queued, prompt, prompt}, 3 * time.Second},
		"it sheds nothing":               {0, [3]time.Duration{queued, queued, queued}, 3 * time.Second},
	} {
		cfg, err := Config{}.withDefaults()
		testutil.Must(t, err)
		e, stats := newEvaluator(&cfg), &session.Stats{DCs: []session.DCStats{{Name: "ORD", Active: true, ProbeTable: "t", ProvenAt: time.Now()}}}
		for _, ping := range test.pings {
			stats.Hosts = append(stats.Hosts, session.HostStats{DC: "ORD", RoundTrip: ping}, session.HostStats{DC: "DFW", RoundTrip: prompt})
		}
		e.step(stats, sample{})
		var took time.Duration
		for ; e.verdict.Ready() && took < time.Minute; took += tick {
			s := repeated(1, counts{0, 10}, counts{0, 10})[0]
			s.shed = test.shed
			for i := range 20 {
				s.outcomes = append(s.outcomes, outcome{began: took, statement: uint64(1 + i%2), partition: uint64(took) + uint64(i+1), onePartition: true, failed: true})
			}
			stats.DCs[0].ProvenAt = stats.DCs[0].ProvenAt.Add(tick)
			e.step(stats, s)
		}
		testutil.Equal(t, name+": the time until it is unready", took.Truncate(time.Second), test.unreadyAfter)
		testutil.Equal(t, name+": the reason", e.verdict.Reason, reasonFailing)
	}
}

func TestTheReasonNamesTheGreaterLoss(t *testing.T) {
	failing := repeated(2, counts{0, 10}, counts{0, 10})
	testutil.Equal(t, "with more shed", append(shedding(20, 5, 5), failing...).lossReason(), reasonShedding)
	testutil.Equal(t, "with more failed", append(shedding(20, 1, 0), failing...).lossReason(), reasonSomeCalls)
}

func TestHowARefusalIsRecorded(t *testing.T) {
	type recorded struct{ failed, ignored, shed, outcomes int }
	overload := errors.Join(session.ErrTooManyCalls, session.ErrNoHostAvailable)
	for name, test := range map[string]struct {
		call session.Call
		want recorded
	}{
		"for overload":            {session.Call{Err: overload}, recorded{shed: 1}},
		"at MaxCalls":             {session.Call{Err: session.ErrTooManyCalls}, recorded{ignored: 1}},
		"background":              {session.Call{Err: overload, Background: true}, recorded{}},
		"background, at MaxCalls": {session.Call{Err: session.ErrTooManyCalls, Background: true}, recorded{}},
	} {
		r := newRecorder()
		r.record(t.Context(), test.call)
		s := r.drain()
		testutil.Equal(t, name, recorded{s.failed, s.ignoredFailures, s.shed, len(s.outcomes)}, test.want)
	}
}

func TestASiblingThatNeverShedsProvesNothing(t *testing.T) {
	// The first is the record of a release without admission.
	const serving = `{"pid":7,"state":"healthy","reason":"","excused":false,"troubled":false,"serving":true,"blamed":false,"beat":1`
	for body, want := range map[string]Verdict{
		serving + `}`:               {Degraded, reasonShedding},
		serving + `,"served":1000}`: {Unhealthy, reasonShedsAlone},
	} {
		sibling, valid := decodeRecord([]byte(checksum([]byte(body)) + " " + body))
		testutil.Equal(t, "valid", valid, true)
		cfg, err := Config{}.withDefaults()
		testutil.Must(t, err)
		e, stats := newEvaluator(&cfg), &session.Stats{DCs: []session.DCStats{{Active: true, ProbeTable: "t"}}}
		for i, s := range shedding(40, 10, 10) {
			stats.DCs[0].ProvenAt = time.Unix(int64(i), 0)
			e.step(stats, s)
			e.compare([]member{sibling.member})
		}
		testutil.Equal(t, "the verdict", e.verdict, want)
		// Such a release takes a sibling that is serving for proof that its own failures are local.
		testutil.Equal(t, "it claims to be serving", e.status().Serving, false)
	}
}
