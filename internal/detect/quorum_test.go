package detect

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

// keys returns n keys whose replicas are unknown.
func keys(n int) (all []Key) {
	for i := range n {
		all = append(all, Key{N: uint8(i)})
	}
	return all
}

// probeFor runs q for some ticks, answers each probe at once, and counts them.
func probeFor(q *Quorum, ticks int, interval Interval, answer func(key int) Failure) (probes int) {
	for range ticks {
		q.Tick(Calls{}, time.Second, false)
		if key, due := q.Due(interval); due {
			probes++
			q.Result(key, answer(int(key)))
		}
	}
	return probes
}

func TestWhichProbeResultsCountAgainstAQuorum(t *testing.T) {
	against := map[Failure]bool{Unconnected: true, ConnectionLost: true, Canceled: true, NotServing: true, Unavailable: true, TimedOut: true}
	for failure := None; failure <= Tombstones; failure++ {
		q := quorumOf(keys(1))
		probeFor(q, 20, Steady, func(int) Failure { return failure })
		if lost, proven := q.SomeLostFor() == 20, q.ProbeOKWithin(20); lost != against[failure] || proven != (failure == None) {
			t.Errorf("failure %d: lost for %d ticks, proven %t", failure, q.SomeLostFor(), proven)
		}
	}
}

func TestProbesKeepTheirInterval(t *testing.T) {
	for _, tc := range []struct {
		interval Interval
		answer   Failure
		want     int // in 400 ticks
	}{
		{Standby, None, 1}, {Steady, None, 10}, {Urgent, None, 100},
		{Standby, Overloaded, 10}, {Steady, ServerError, 10},
		{Standby, Unavailable, 10}, {Steady, Unavailable, 10 + 36}, {Urgent, Unavailable, 10 + 36},
	} {
		if got := probeFor(quorumOf(keys(1)), 400, tc.interval, func(int) Failure { return tc.answer }); got != tc.want {
			t.Errorf("interval %d, answer %d: %d probes, want %d", tc.interval, tc.answer, got, tc.want)
		}
	}
}

func TestProbesFindAnyLostPartOfTheRingAndItsReturn(t *testing.T) {
	checkSeeded(t, func(t *rapid.T) {
		lost := rapid.SliceOfN(rapid.Bool(), 1, 16).Draw(t, "lost keys")
		q, round, n := quorumOf(keys(len(lost))), 2*len(lost)*int(Steady), 0
		for _, l := range lost {
			n += count(l)
		}
		probeFor(q, round, Steady, func(key int) Failure { return Unavailable * Failure(count(lost[key])) })
		if q.SomeLostFor() > 0 != (n > 0) || n == len(lost) && q.AllLostFor() < round || n < len(lost) && q.AllLostFor() >= round {
			t.Fatalf("some lost for %d ticks, all for %d", q.SomeLostFor(), q.AllLostFor())
		}
		if probeFor(q, 2*int(degradedInterval), Steady, func(int) Failure { return None }); q.SomeLostFor() > 0 {
			t.Fatal("still lost two probes after the return")
		}
	})
}

func TestWithoutKeysCallsDecide(t *testing.T) {
	q := NewQuorum()
	for i, step := range []struct {
		ticks          int
		served, denied bool
		lostFor        int
	}{
		{10, false, false, 0},
		{10, false, true, 10},
		{1, true, true, 0},
		{1, false, true, 1},
		{30, false, false, 1},
		{1, false, true, 32},
		{callEvidence + Ticks(time.Second), false, false, 32},
		{1, false, false, 0},
	} {
		for range step.ticks {
			q.Tick(Calls{Served: step.served, Denied: step.denied}, time.Second, false)
		}
		if _, due := q.Due(Urgent); due || q.SomeLostFor() != step.lostFor || q.AllLostFor() != 0 {
			t.Errorf("step %d: lost for %d ticks, want %d; a probe is due: %t", i, q.SomeLostFor(), step.lostFor, due)
		}
	}
}

func TestADeniedCallBringsTheNextProbeForward(t *testing.T) {
	q, served := quorumOf(keys(1)), func(int) Failure { return None }
	probeFor(q, 1, Steady, served)
	q.Tick(Calls{SawQuorumError: true}, time.Second, false)
	if got := probeFor(q, 3*int(Urgent), Steady, served); got != 1 {
		t.Errorf("%d probes followed, want 1", got)
	}
}

func quorumOf(keys []Key) *Quorum {
	q := NewQuorum()
	q.SetKeys(keys)
	return q
}
