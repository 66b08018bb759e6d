package health

import (
	"errors"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

func TestForHowLongTheWholeRingHasHadNoQuorum(t *testing.T) {
	// span is so many ticks that are alike.
	type span struct {
		ticks                          int
		err, probed, served, hostsDown bool
	}
	healthy, lost := span{ticks: 4, probed: true}, span{ticks: 10, err: true}
	probedElsewhere := span{ticks: 1, err: true, probed: true}
	for name, test := range map[string]struct {
		spans []span
		want  int
	}{
		"all is lost":                        {[]span{lost}, 10},
		"a probe came just before the fault": {[]span{probedElsewhere, lost}, 11},
		"a probe succeeds elsewhere":         {[]span{lost, probedElsewhere, lost}, 0},
		"a call succeeds elsewhere":          {[]span{lost, {ticks: 1, err: true, served: true}, lost}, 0},
		"calls succeed and probes do not":    {[]span{{ticks: probeOverdueTicks, served: true}, lost}, 0},
		"that was long ago":                  {[]span{lost, probedElsewhere, {ticks: partialLossTicks + 2, err: true}}, 3},
		"then every host goes":               {[]span{lost, probedElsewhere, {ticks: 3, err: true, hostsDown: true}}, 3},
		"the loss is a new one":              {[]span{lost, probedElsewhere, healthy, lost}, 10},
	} {
		var q quorum
		dc := session.DCStats{Active: true, ProbeTable: "t"}
		for _, s := range append([]span{healthy}, test.spans...) {
			for range s.ticks {
				if s.probed {
					dc.ProvenAt = dc.ProvenAt.Add(time.Second)
				}
				stats := session.Stats{DCs: []session.DCStats{dc}}
				if s.err {
					stats.Err = errors.New("no quorum")
				}
				if !s.hostsDown {
					stats.Hosts = []session.HostStats{{State: session.HostUp}}
				}
				q.step(&stats, s.served)
			}
		}
		testutil.Equal(t, name, q.lostTicks, test.want)
	}
}
