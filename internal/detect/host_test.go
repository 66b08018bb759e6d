package detect

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cqlguard/cqlguard/policy"
)

var (
	well   = Sample{Connected: true, Responded: true, OnTime: 1}
	idle   = Sample{Connected: true}
	silent = Sample{Connected: true, Waiting: true}
	late   = Sample{Connected: true, Responded: true, SlowOrFailed: 1}
	gone   = Sample{}
)

// panel is a datacenter's hosts, on a clock of its own.
type panel struct {
	now       time.Time
	roundTrip time.Duration
	hosts     []*HostDetector
}

// newPanel's breakers hold for a nanosecond, since they read the real clock.
func newPanel(hosts int) *panel {
	p := &panel{now: time.Unix(1, 0), roundTrip: time.Millisecond}
	for range hosts {
		p.hosts = append(p.hosts, NewHostDetector(policy.Breaker{After: 20 * Tick, Hold: 1}))
	}
	return p
}

func (p *panel) tick(times int, samples ...Sample) {
	for range times {
		p.now = p.now.Add(Tick)
		for i, h := range p.hosts {
			h.Record(samples[i])
		}
		Evaluate(p.now, p.hosts, p.roundTrip)
	}
}

func (p *panel) ejected() (n int) {
	for _, h := range p.hosts {
		n += count(h.ejected)
	}
	return n
}

func TestAHostIsJudgedAgainstItsPeers(t *testing.T) {
	for name, tc := range map[string]struct {
		own, peers Sample
		ticks      int
		rank       Rank
		ejected    bool
	}{
		"idle":                    {idle, well, 100, Ready, false},
		"asked a moment ago":      {silent, well, 1, Ready, false},
		"silent for a whole tick": {silent, well, 2, Suspect, false},
		"silent for six":          {silent, well, 7, Silent, false},
		"silent, nearly too long": {silent, well, 21, Silent, false},
		"silent for too long":     {silent, well, 22, Silent, true},
		"silent like its peers":   {silent, silent, 100, Silent, false},
		"late once":               {late, well, 1, Suspect, false},
		"late again and again":    {late, well, 4, Suspect, true},
		"late like its peers":     {late, late, 100, Ready, false},
		"gone":                    {gone, well, 20, Ejected, true},
		"gone like its peers":     {gone, gone, 100, Ready, false},
		"yet to be dialled":       {Sample{Dialling: true}, well, 100, Ready, false},
	} {
		p := newPanel(3)
		p.tick(tc.ticks, tc.own, tc.peers, tc.peers)
		if ejected, _ := p.hosts[0].Ejected(); p.hosts[0].Rank(0) != tc.rank || ejected != tc.ejected {
			t.Errorf("%s: rank %d, ejected %t; want %d, %t", name, p.hosts[0].Rank(0), ejected, tc.rank, tc.ejected)
		}
	}
}

func TestOnlyPassedTrialsInARowBringAHostBack(t *testing.T) {
	p := newPanel(3)
	p.tick(20, gone, well, well)
	h := p.hosts[0]
	for i, passed := range []bool{true, true, false, true, true, true} {
		p.tick(halfOpenProbeTicks, well, well, well)
		time.Sleep(time.Microsecond) // the breaker's own hold
		if !h.StartHalfOpenProbe(p.now) || h.StartHalfOpenProbe(p.now) {
			t.Fatalf("trial %d: want exactly one to start", i)
		}
		h.EndHalfOpenProbe(p.now, passed)
	}
	if p.ejected() != 0 {
		t.Error("it is still ejected")
	}
}

func TestNoWitnessIsCalledWhenNobodyMoreCanBeEjected(t *testing.T) {
	p := newPanel(3)
	if p.tick(recently, gone, gone, idle); !WantPeerPings(p.hosts) {
		t.Error("no witness is wanted against hosts that are gone")
	}
	p.tick(20, gone, gone, well)
	if p.tick(recently, gone, gone, idle); WantPeerPings(p.hosts) {
		t.Error("a witness is wanted, with half of the hosts ejected")
	}
}

func TestAtMostHalfOfTheHostsAreEjectedAndNoneThatIsWell(t *testing.T) {
	checkSeeded(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 7).Draw(t, "hosts")
		p := newPanel(n)
		for range 8 {
			samples := rapid.SliceOfN(rapid.SampledFrom([]Sample{well, idle, silent, late, gone}), n, n).Draw(t, "samples")
			samples[0] = well
			p.tick(rapid.IntRange(1, 30).Draw(t, "ticks"), samples...)
			if p.ejected() > n/2 || p.hosts[0].Rank(0) != Ready {
				t.Fatalf("%d of %d are ejected, and the well one has rank %d", p.ejected(), n, p.hosts[0].Rank(0))
			}
		}
	})
}
