package health

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

const (
	maxRelapses = 3
	// forgiveTicks of being ready cancel the record of relapses.
	forgiveTicks = int(2 * time.Minute / tick)

	// A worry must last degradeTicks to show, and be gone for as long to clear.
	degradeTicks = int(2 * time.Second / tick)
	// troubleTicks is for how long bad evidence counts as present. Failed calls do
	// not come in every tick.
	troubleTicks = int(2 * time.Second / tick)
)

// judge reaches this process's own verdict. It does no I/O and reads no clock.
type judge struct {
	cfg     *Config
	verdict Verdict
	window  window

	age          int // ticks since it last became ready or unready, or began to drain
	lostFor      int // ticks without a quorum, by the probe and by calls
	sinceTrouble int
	relapses     int
	hasFallen    bool
	worriedFor   int
	sinceWorry   int
	drainedSick  bool

	blamed      bool // see standing
	strandedFor int  // ticks of trouble beside a sibling that has none
}

func newJudge(cfg *Config) *judge {
	return &judge{cfg: cfg, verdict: Verdict{Starting, reasonStarting}}
}

// step takes one tick's evidence.
func (j *judge) step(stats *session.Stats, calls sample) {
	j.age++
	j.window = j.window.with(calls)
	if j.lostFor++; stats.Err == nil || calls.vouched {
		j.lostFor = 0
	}
	judged := j.window
	if j.verdict.Ready() {
		judged = judged.last(j.age) // what failed before it rose has been paid for
	}
	failing := judged.failing(j.cfg.FailureShare)
	if j.sinceTrouble++; failing || j.lostFor > 0 {
		j.sinceTrouble = 0
	}

	switch state := j.verdict.State; {
	case state == Draining:
	case errors.Is(stats.Err, session.ErrClosed):
		j.fall(reasonClosed)
	case state == Starting:
		if calls.vouched || proven(stats) {
			j.rise()
			// At the end of an outage it must not look well before its siblings can.
			j.sinceTrouble = -troubleTicks
		}
	case j.lostFor >= ticks(j.cfg.Fall):
		j.fall(reasonNoQuorum)
	case failing && j.lostFor == 0:
		j.fall(reasonFailing)
	case state == Unhealthy:
		if j.sinceTrouble >= ticks(j.cfg.Rise)<<j.relapses {
			j.rise()
		}
	default:
		j.weigh(cmp.Or(judged.amiss(), worry(stats)))
	}
}

func (j *judge) fall(reason string) {
	if j.verdict.State != Unhealthy {
		if j.relapses = min(j.relapses+1, maxRelapses); !j.hasFallen || j.age >= forgiveTicks {
			j.relapses = 0
		}
		j.hasFallen, j.age = true, 0
	}
	j.verdict = Verdict{Unhealthy, reason}
}

func (j *judge) rise() { j.verdict, j.age, j.worriedFor = Verdict{State: Healthy}, 0, 0 }

func (j *judge) drain() {
	if j.verdict.State != Draining {
		j.drainedSick = !j.standing().ready() && !j.standing().Excused
		j.verdict, j.age = Verdict{Draining, reasonDraining}, 0
	}
}

// weigh chooses between Healthy and Degraded.
func (j *judge) weigh(worry string) {
	if worry == "" {
		j.worriedFor = 0
		if j.sinceWorry++; j.sinceWorry >= degradeTicks {
			j.verdict = Verdict{State: Healthy}
		}
		return
	}
	j.sinceWorry = 0
	if j.worriedFor++; j.worriedFor >= degradeTicks {
		j.verdict = Verdict{Degraded, worry}
	}
}

// compare sets this process beside its siblings, after each step.
func (j *judge) compare(siblings []member) {
	self := j.standing()
	sick := self.State == Unhealthy || self.State == Starting
	// An idle sibling says nothing of whether calls can succeed.
	outdone := sick && self.Troubled && slices.ContainsFunc(siblings, func(s member) bool {
		return s.well() && (s.Serving || self.Reason != reasonFailing)
	})
	j.blamed = outdone || j.blamed && sick && slices.ContainsFunc(siblings, member.well)

	// Failing calls stop with the traffic, so such a process never stays troubled.
	// It keeps relapsing instead.
	incurable := j.blamed && self.Reason == reasonFailing && j.relapses == maxRelapses
	switch {
	case incurable:
		j.strandedFor = ticks(j.cfg.RestartAfter)
	case outdone:
		j.strandedFor++
	default:
		j.strandedFor = 0
	}
}

// whyRestart is empty unless a restart may help.
func (j *judge) whyRestart() string {
	switch {
	case j.verdict.State == Draining:
		return ""
	case j.verdict.Reason == reasonClosed:
		return reasonClosed
	case j.strandedFor >= ticks(j.cfg.RestartAfter):
		return reasonStranded
	default:
		return ""
	}
}

// standing is what the group is told of this process.
func (j *judge) standing() standing {
	passing := j.verdict.State == Starting || j.verdict.State == Draining && !j.drainedSick
	return standing{
		State: j.verdict.State, Reason: j.verdict.Reason,
		Excused:  passing && j.age <= ticks(j.cfg.Grace),
		Troubled: j.sinceTrouble < troubleTicks || j.verdict.State == Starting,
		Serving:  j.window.serving(),
		Blamed:   j.blamed,
	}
}

// proven reports whether the session has reached a quorum. With no table to probe,
// a node that answers is all the proof to be had.
func proven(stats *session.Stats) bool {
	dc := activeDC(stats)
	if stats.Err != nil || dc.ProbeTable != "" {
		return stats.Err == nil && !dc.ProvenAt.IsZero()
	}
	return slices.ContainsFunc(stats.Hosts, func(h session.HostStats) bool { return h.DC == dc.Name && h.State == session.HostUp })
}

// worry returns the gravest thing about the cluster that an operator should see.
func worry(stats *session.Stats) string {
	active := activeDC(stats).Name
	switch {
	case stats.Err != nil:
		return reasonProbe
	case !stats.DCs[0].Active:
		return reasonFailedOver
	case slices.ContainsFunc(stats.Hosts, func(h session.HostStats) bool { return h.DC == active && h.State != session.HostUp }):
		return reasonHost
	case slices.ContainsFunc(stats.DCs, func(dc session.DCStats) bool { return dc.Err != nil || dc.NeedsRepair }):
		return reasonStandby
	default:
		return ""
	}
}

// activeDC is zero until the session has connected.
func activeDC(stats *session.Stats) session.DCStats {
	for _, dc := range stats.DCs {
		if dc.Active {
			return dc
		}
	}
	return session.DCStats{}
}
