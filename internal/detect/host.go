package detect

import (
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker"

	"github.com/cqlguard/cqlguard/policy"
)

const (
	// recently is how many ticks an answer counts as a sign that the rest of the cluster is healthy.
	recently = 8
	// silentAfter is the fewest ticks without any answer that make a host Silent.
	silentAfter = 6
	// redialAfter is the fewest after which its connection is taken for dead.
	redialAfter = 20
	// maxSlowWeight bounds how many of the ticks before it a tick of late or failed
	// answers stands for. Such ticks are sparse, for the host gets few calls meanwhile.
	maxSlowWeight = 5

	probesToClose      = 3
	halfOpenProbeTicks = 4  // ticks
	slowStartTicks     = 80 // from a trickle of calls to a full share
	maxEjectionCount   = 6
	decayAfter         = 2400 // healthy ticks that take one off the ejection count
)

// AnswersBadly is the reason for ejecting a host that does answer.
const AnswersBadly = "it answers late or with errors while its peers do not"

// Sample is what a host's connection saw during one tick.
type Sample struct {
	Connected      bool
	Dialling       bool // for the first time, so that nothing is known of it yet
	Responded      bool // something was answered
	Waiting        bool // something asked since the last answer is still unanswered
	SawQuorumError bool // a call found replicas missing, or ran out of time
	OnTime         int  // statements answered within their usual latency
	SlowOrFailed   int  // statements answered late, or with the host's failure
	Failed         bool // some of those were failures

	Calls Tallies // by kind

	Transferring bool      // a large frame is on its way on this connection
	LinkBusy     bool      // or on any of the session's
	AnsweredUpTo time.Time // when the request that was last answered began
}

// HostDetector tracks the health of one host. Rank and RankFor are safe for concurrent use.
// The rest, unless it says otherwise, belongs to whoever calls [Evaluate].
type HostDetector struct {
	rank               atomic.Uint32
	slowStartTicksLeft atomic.Uint32 // until it gets a full share of calls
	errors             [kinds]errorRecord
	rack               rackState

	settings      policy.Breaker
	breaker       *gobreaker.TwoStepCircuitBreaker
	ejected       bool
	reason        string
	nextProbeAt   time.Time // the earliest time for the next half-open probe
	endProbe      func(passed bool)
	ejectionCount int
	healthyTicks  int

	sample               Sample
	silentFor            int
	waitingSince         time.Time // by when it was asked what it has left unanswered
	slowWeight           int
	sinceResponse        int
	sinceOnTime          int
	sinceSlow            int
	quorumErrorTicksLeft int // ticks for which its last such sample still counts
}

// NewHostDetector returns the detector of a healthy host.
func NewHostDetector(settings policy.Breaker) *HostDetector {
	limit := uint32(Ticks(min(settings.After, time.Hour)))
	return &HostDetector{
		settings:    settings,
		sinceOnTime: recently,
		sinceSlow:   recently,
		breaker: gobreaker.NewTwoStepCircuitBreaker(gobreaker.Settings{
			MaxRequests: probesToClose,
			Interval:    20 * min(settings.After, time.Hour), // scattered hiccups must not add up
			Timeout:     settings.Hold,
			ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= limit },
		}),
	}
}

// Rank is the host's rank for the call with the given turn. A host that is
// back from ejection is Ready for a growing share of turns.
func (h *HostDetector) Rank(turn uint64) Rank {
	rank := Rank(h.rank.Load())
	if left := h.slowStartTicksLeft.Load(); rank == Ready && left > 0 && scatter(turn)%slowStartTicks < uint64(left) {
		return SlowStart
	}
	return rank
}

// Ejected reports whether the host's breaker is open, and why it opened.
func (h *HostDetector) Ejected() (ejected bool, reason string) { return h.ejected, h.reason }

// Breaker names the state of the host's breaker: closed, open or half-open.
func (h *HostDetector) Breaker() string { return h.breaker.State().String() }

// Record takes one tick's sample. [Evaluate] follows once every host has its own.
func (h *HostDetector) Record(now time.Time, s Sample) {
	h.sinceResponse++
	h.sinceOnTime++
	h.sinceSlow++
	if s.Responded {
		h.sinceResponse, h.silentFor = 0, 0
	}
	if s.Responded || !h.sample.Waiting {
		h.waitingSince = now
	}
	if s.OnTime > s.SlowOrFailed {
		h.sinceOnTime = 0
	} else if s.SlowOrFailed > s.OnTime {
		// A burst makes a healthy host late for a moment, so lateness must last. Errors need not.
		h.slowWeight, h.sinceSlow = min(h.sinceSlow+count(s.Failed)*maxSlowWeight, maxSlowWeight), 0
	}
	if h.quorumErrorTicksLeft = max(h.quorumErrorTicksLeft-1, 0); s.SawQuorumError {
		h.quorumErrorTicksLeft = int(Steady)
	}
	h.sample = s
}

// risk is how much the host's state speaks against the quorum of its keys.
func (h *HostDetector) risk() int {
	switch rank := Rank(h.rank.Load()); {
	case h.sample.Dialling:
		return 0
	case !h.sample.Connected, rank == Silent:
		return downRisk
	case rank != Ready:
		return suspectRisk
	default:
		return quorumErrorRisk * count(h.quorumErrorTicksLeft > 0)
	}
}

// QuietFor is for how many ticks a host that is thought healthy has not been heard from.
func (h *HostDetector) QuietFor() int {
	return h.sinceResponse * count(h.sample.Connected && h.risk() < suspectRisk)
}

// Reconnected tells of a new connection, which starts with a clean record.
func (h *HostDetector) Reconnected() {
	h.sample, h.silentFor, h.sinceResponse = Sample{Connected: true}, 0, 0
	h.publish(0, false)
}

// Evaluate compares the hosts of one datacenter with each other, after each
// tick. roundTrip is their usual answer time for a ping.
func Evaluate(now time.Time, hosts []*HostDetector, roundTrip time.Duration) {
	var responded, onTime, degraded, ejected int
	var answeredUpTo time.Time
	for _, h := range hosts {
		if h.sample.AnsweredUpTo.After(answeredUpTo) {
			answeredUpTo = h.sample.AnsweredUpTo
		}
		responded += count(h.sinceResponse < recently)
		onTime += count(h.sinceOnTime < recently)
		degraded += count(h.sinceSlow < recently)
		ejected += count(h.ejected)
	}
	for _, h := range hosts {
		h.silentFor += count(h.silent(now, answeredUpTo))
		peersResponded := responded > count(h.sinceResponse < recently)
		peersOnTime := onTime > count(h.sinceOnTime < recently)
		// When some statements fail everywhere, each host has good ticks and bad.
		peersDegraded := 2*(degraded-count(h.sinceSlow < recently)) > len(hosts)-1
		slow := h.sample.SlowOrFailed > h.sample.OnTime && peersOnTime && !peersDegraded
		if !h.ejected && mayEject(ejected, len(hosts)) {
			h.score(now, roundTrip, peersResponded, slow)
			ejected += count(h.ejected)
		}
		h.age()
		h.publish(roundTrip, slow)
	}
	compareErrors(hosts)
	compareRacks(hosts)
}

// silent reports whether the host has kept a request waiting through the whole tick,
// with no sign of life and no excuse. A large frame on its own connection is one.
// So is a large frame on another, until some peer answers a later request and so shows
// that the link has room.
func (h *HostDetector) silent(now, peersAnsweredUpTo time.Time) bool {
	overtaken := !peersAnsweredUpTo.Before(h.waitingSince)
	return h.sample.Waiting && h.waitingSince.Before(now) && !h.sample.Transferring && (!h.sample.LinkBusy || overtaken)
}

// mayEject stops at half, past which the fault is more likely ours or the cluster's.
func mayEject(ejected, hosts int) bool { return ejected < hosts/2 }

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (h *HostDetector) score(now time.Time, roundTrip time.Duration, peersResponded, slow bool) {
	switch {
	case h.sample.Dialling:
	case !h.sample.Connected && peersResponded:
		h.recordFailure(now, 1, "it has no connection")
	case h.silentFor > suspectAfter(roundTrip) && peersResponded: // by then a ping has gone unanswered too
		h.recordFailure(now, 1, "it is silent while its peers answer")
	case slow:
		h.recordFailure(now, h.slowWeight, AnswersBadly)
	case h.sample.OnTime > 0:
		h.report(true)
	}
}

func (h *HostDetector) report(good bool) {
	if done, err := h.breaker.Allow(); err == nil {
		done(good)
	}
}

func (h *HostDetector) recordFailure(now time.Time, weight int, reason string) {
	for range weight {
		h.report(false)
	}
	if h.breaker.State() == gobreaker.StateClosed {
		return
	}
	h.ejected, h.reason = true, reason
	h.nextProbeAt = now.Add(min(h.settings.Hold, time.Hour) << h.ejectionCount)
	h.ejectionCount = min(h.ejectionCount+1, maxEjectionCount)
	h.healthyTicks = 0
}

func (h *HostDetector) age() {
	if h.ejected {
		return
	}
	if left := h.slowStartTicksLeft.Load(); left > 0 {
		h.slowStartTicksLeft.Store(left - 1)
	}
	if h.healthyTicks++; h.healthyTicks%decayAfter == 0 {
		h.ejectionCount = max(h.ejectionCount-1, 0)
	}
}

// suspectAfter is how many ticks of silence are more than the network explains.
func suspectAfter(roundTrip time.Duration) int { return max(1, Ticks(2*roundTrip)) }

func (h *HostDetector) publish(roundTrip time.Duration, slow bool) {
	rank := Ready
	switch {
	case h.silentFor >= max(silentAfter, Ticks(4*roundTrip)):
		rank = Silent
	case h.silentFor >= suspectAfter(roundTrip), slow:
		rank = Suspect
	case h.ejected:
		rank = Ejected
	}
	h.rank.Store(uint32(rank))
}

// WantsPing reports whether a ping would tell a silent host from a slow
// statement. Pings thin out as the silence lasts.
func (h *HostDetector) WantsPing() bool {
	n := h.silentFor
	return h.sample.Connected && n > 0 && (n == 1 || n == 10 || n%redialAfter == 0)
}

// WantPeerPings reports whether some host looks bad while none has answered of
// late, so that pings to its peers would settle whose fault that is.
func WantPeerPings(hosts []*HostDetector) bool {
	var ejected, suspects, responded int
	for _, h := range hosts {
		ejected += count(h.ejected)
		suspects += count(!h.ejected && !h.sample.Dialling && (!h.sample.Connected || h.silentFor > 1))
		responded += count(h.sinceResponse < recently/2)
	}
	return suspects > 0 && responded == 0 && mayEject(ejected, len(hosts))
}

// WantsRedial reports whether the silence has lasted so long that the
// connection may be dead where a new one would work.
func (h *HostDetector) WantsRedial(roundTrip time.Duration) bool {
	return h.silentFor >= max(redialAfter, Ticks(8*roundTrip))
}

// StartHalfOpenProbe reports whether an ejected host is due a probe. If so,
// EndHalfOpenProbe must follow. Only these probes close a breaker, so that no
// user's call is risked on the test.
func (h *HostDetector) StartHalfOpenProbe(now time.Time) bool {
	if !h.ejected || h.endProbe != nil || !h.sample.Connected || h.silentFor > 0 || now.Before(h.nextProbeAt) {
		return false
	}
	done, err := h.breaker.Allow()
	h.endProbe = done
	return err == nil
}

// EndHalfOpenProbe takes the result of the probe that StartHalfOpenProbe asked for.
func (h *HostDetector) EndHalfOpenProbe(now time.Time, passed bool) {
	h.endProbe(passed)
	h.endProbe, h.nextProbeAt = nil, now.Add(halfOpenProbeTicks*Tick)
	if h.breaker.State() == gobreaker.StateClosed {
		h.ejected, h.reason = false, ""
		h.slowStartTicksLeft.Store(slowStartTicks * 9 / 10)
	}
}
