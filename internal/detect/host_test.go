package detect

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cqlguard/cqlguard/policy"
)

var (
	healthy = Sample{Connected: true, Responded: true, OnTime: 1}
	idle    = Sample{Connected: true}
	silent  = Sample{Connected: true, Waiting: true}
	late    = Sample{Connected: true, Responded: true, SlowOrFailed: 1}
	gone    = Sample{}

	onBusyLink = Sample{Connected: true, Waiting: true, LinkBusy: true}
)

// testDC is a datacenter's hosts, on a clock of its own.
type testDC struct {
	now       time.Time
	roundTrip time.Duration
	hosts     []*HostDetector
}

// newTestDC's breakers hold for a nanosecond, since they read the real clock.
func newTestDC(hosts int) *testDC {
	dc := &testDC{now: time.Unix(1, 0), roundTrip: time.Millisecond}
	for range hosts {
		dc.hosts = append(dc.hosts, NewHostDetector(policy.Breaker{After: 20 * Tick, Hold: 1}))
	}
	return dc
}

func (dc *testDC) tick(times int, samples ...Sample) {
	for range times {
		dc.now = dc.now.Add(Tick)
		for i, h := range dc.hosts {
			h.Record(dc.now, samples[i])
		}
		Evaluate(dc.now, dc.hosts, dc.roundTrip)
	}
}

func (dc *testDC) ejected() (n int) {
	for _, h := range dc.hosts {
		n += count(h.ejected)
	}
	return n
}

func TestAHostIsComparedWithItsPeers(t *testing.T) {
	for name, tc := range map[string]struct {
		own, peers Sample
		ticks      int
		rank       Rank
		ejected    bool
	}{
		"idle":                     {idle, healthy, 100, Ready, false},
		"asked a moment ago":       {silent, healthy, 1, Ready, false},
		"silent for a whole tick":  {silent, healthy, 2, Suspect, false},
		"silent for six":           {silent, healthy, 7, Silent, false},
		"silent, nearly too long":  {silent, healthy, 21, Silent, false},
		"silent for too long":      {silent, healthy, 22, Silent, true},
		"silent like its peers":    {silent, silent, 100, Silent, false},
		"late once":                {late, healthy, 1, Suspect, false},
		"late for a moment":        {late, healthy, 15, Suspect, false},
		"late again and again":     {late, healthy, 16, Suspect, true},
		"behind a large frame":     {Sample{Connected: true, Waiting: true, Transferring: true}, healthy, 100, Ready, false},
		"on a busy link":           {onBusyLink, healthy, 100, Ready, false},
		"overtaken on a busy link": {onBusyLink, Sample{Connected: true, Responded: true, AnsweredUpTo: time.Unix(2, 0)}, 22, Silent, true},
		"failing again and again":  {Sample{Connected: true, Responded: true, SlowOrFailed: 1, Failed: true}, healthy, 4, Suspect, true},
		"late like its peers":      {late, late, 100, Ready, false},
		"gone":                     {gone, healthy, 20, Ejected, true},
		"gone like its peers":      {gone, gone, 100, Ready, false},
		"yet to be dialled":        {Sample{Dialling: true}, healthy, 100, Ready, false},
	} {
		dc := newTestDC(3)
		dc.tick(tc.ticks, tc.own, tc.peers, tc.peers)
		if ejected, _ := dc.hosts[0].Ejected(); dc.hosts[0].Rank(0) != tc.rank || ejected != tc.ejected {
			t.Errorf("%s: rank %d, ejected %t; want %d, %t", name, dc.hosts[0].Rank(0), ejected, tc.rank, tc.ejected)
		}
	}
}

func TestOnlyPassedProbesInARowBringAHostBack(t *testing.T) {
	dc := newTestDC(3)
	dc.tick(20, gone, healthy, healthy)
	h := dc.hosts[0]
	for i, passed := range []bool{true, true, false, true, true, true} {
		dc.tick(halfOpenProbeTicks, healthy, healthy, healthy)
		time.Sleep(time.Microsecond) // the breaker's own hold
		if !h.StartHalfOpenProbe(dc.now) || h.StartHalfOpenProbe(dc.now) {
			t.Fatalf("probe %d: want exactly one to start", i)
		}
		h.EndHalfOpenProbe(dc.now, passed)
	}
	if dc.ejected() != 0 {
		t.Error("it is still ejected")
	}
}

func TestNoPeerIsPingedWhenNobodyMoreCanBeEjected(t *testing.T) {
	dc := newTestDC(3)
	if dc.tick(recently, gone, gone, idle); !WantPeerPings(dc.hosts) {
		t.Error("no peer ping is wanted for hosts that are gone")
	}
	dc.tick(20, gone, gone, healthy)
	if dc.tick(recently, gone, gone, idle); WantPeerPings(dc.hosts) {
		t.Error("a peer ping is wanted, with half of the hosts ejected")
	}
}

func TestAtMostHalfOfTheHostsAreEjectedAndNoneThatIsHealthy(t *testing.T) {
	checkSeeded(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 7).Draw(t, "hosts")
		dc := newTestDC(n)
		for range 8 {
			samples := rapid.SliceOfN(rapid.SampledFrom([]Sample{healthy, idle, silent, late, gone}), n, n).Draw(t, "samples")
			samples[0] = healthy
			dc.tick(rapid.IntRange(1, 30).Draw(t, "ticks"), samples...)
			if dc.ejected() > n/2 || dc.hosts[0].Rank(0) != Ready {
				t.Fatalf("%d of %d are ejected, and the healthy one has rank %d", dc.ejected(), n, dc.hosts[0].Rank(0))
			}
		}
	})
}
