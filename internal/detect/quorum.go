package detect

import (
	"math"
	"time"
)

// Interval is how often a datacenter's quorum is probed, in ticks.
type Interval int

// The intervals. A datacenter in doubt is probed more often than its interval says.
const (
	Urgent  Interval = 4    // a decision hangs on the answer
	Steady  Interval = 40   // in use, or awaited
	Standby Interval = 1200 // not needed at present

	degradedInterval Interval = 10

	// callEvidence is how many ticks a real call's failure stands when there is
	// no probe to confirm it, beyond the time that the next call may take to fail.
	callEvidence = 80
)

// Calls is what real calls saw in a datacenter during one tick.
type Calls struct {
	Served         bool // one got a quorum of the watched replicas
	Denied         bool // one did not
	SawQuorumError bool // one was denied or ran out of time, whatever its replicas
}

// Quorum tracks whether one datacenter can reach a quorum all round the ring.
//
// It follows one pending key at a time. That key counts as failing from the moment
// it is asked for until any coordinator returns it, so silence counts at once, long
// before the server's own timeout or gossip. One answer clears it, so a large
// datacenter recovers as fast as a small one. Without keys, real calls decide.
type Quorum struct {
	keys probeKeys

	pendingKey    uint8
	pendingTicks  int  // ticks since the pending key was asked for in vain; 0 if there is none
	allFor        int  // the same for every key that was asked for
	secondFor     int  // and since the second of those was, which asked where a quorum is likeliest
	excused       bool // the pending probe may be waiting behind a large frame
	focused       bool // the last probe went where the trouble is likeliest
	probeNow      bool
	probeRejected bool
	sinceProbe    int
	sinceProbeOK  int

	deniedFor   int // ticks from the first denial to the last, with no call served
	sinceDenial int
}

// NewQuorum returns a tracker that knows nothing yet.
func NewQuorum() *Quorum {
	return &Quorum{keys: newProbeKeys(nil), sinceProbe: int(Standby), sinceProbeOK: math.MaxInt32}
}

// SetKeys follows a change of table or of ring. What is known of the datacenter stands.
func (q *Quorum) SetKeys(keys []Key) {
	if q.keys = newProbeKeys(keys); len(keys) == 0 {
		q.pendingTicks, q.allFor, q.probeRejected = 0, 0, false
	}
}

func (q *Quorum) hasKeys() bool { return len(q.keys) > 0 }

// ProbeNow brings the next probe forward.
func (q *Quorum) ProbeNow() { q.probeNow = true }

// Forget drops what the probes have shown, and asks anew.
func (q *Quorum) Forget() {
	q.pendingTicks, q.allFor, q.probeRejected, q.sinceProbe = 0, 0, false, int(Standby)
}

// Resume follows an outage. The pending key is asked for at once, and no earlier proof stands.
func (q *Quorum) Resume() {
	q.focused, q.sinceProbe, q.sinceProbeOK, q.deniedFor = false, int(Standby), math.MaxInt32, 0
}

// Tick takes what real calls saw, once the hosts have been evaluated. timeout is that of
// a call. transferring says that a probe may be waiting behind a large frame.
func (q *Quorum) Tick(calls Calls, timeout time.Duration, transferring bool) {
	q.excused = transferring && q.pendingTicks > 0 && !q.keys.failing(q.pendingKey)
	q.sinceProbe++
	q.sinceDenial++
	q.sinceProbeOK = min(q.sinceProbeOK+1, math.MaxInt32-1)
	if !q.excused {
		q.pendingTicks += count(q.pendingTicks > 0)
		q.allFor += count(q.allFor > 0)
		q.secondFor += count(q.secondFor > 0)
	}
	q.probeNow = q.probeNow || calls.SawQuorumError
	q.keys.tick()

	switch {
	case calls.Served, !calls.Denied && q.sinceDenial > callEvidence+Ticks(timeout):
		q.deniedFor = 0
	case calls.Denied && q.deniedFor == 0:
		q.deniedFor, q.sinceDenial = 1, 0
	case calls.Denied:
		q.deniedFor, q.sinceDenial = q.deniedFor+q.sinceDenial, 0
	}
}

// Due returns the key to probe now, if it is time for one.
func (q *Quorum) Due(interval Interval) (key uint8, due bool) {
	if !q.hasKeys() {
		return 0, false
	}
	suspect := q.keys.suspect()
	switch {
	case q.excused, interval == Standby && (q.pendingTicks > 0 || q.probeRejected):
		interval = Steady
	case q.allFor > int(Steady) && q.keys.allReplicasDown():
		// Each probe holds one of a survivor's threads until its read timeout, and those
		// are all that calls at ONE have left. Pings show when the replicas are back.
		interval = Steady
	case q.pendingTicks > int(Steady):
		interval = degradedInterval
	case q.pendingTicks > 0, q.probeNow, suspect:
		interval = Urgent
	}
	if q.sinceProbe < int(interval) {
		return 0, false
	}

	// Every other probe looks for trouble or confirms it through another
	// coordinator. The rest show whether anything else is, or is not, lost.
	switch q.focused = !q.focused; {
	case q.pendingTicks > 0 && q.focused:
		key = q.pendingKey
	case q.pendingTicks > 0:
		key = q.keys.ask(safest)
	case suspect:
		key = q.keys.ask(mostSuspect)
	case q.focused:
		key = q.keys.ask(riskiest)
	default:
		key = q.keys.ask(anyKey)
	}
	if q.pendingTicks == 0 {
		q.keys.forgetSuccesses()
		q.pendingKey, q.pendingTicks = key, 1
	}
	if q.allFor == 0 {
		q.secondFor = 0
	} else {
		q.secondFor = max(q.secondFor, 1)
	}
	q.sinceProbe, q.probeNow, q.allFor = 0, false, max(q.allFor, 1)
	return key, true
}

// Result takes the outcome of a probe.
func (q *Quorum) Result(key uint8, f Failure) {
	// Throttling, and a table that is unhealthy or dropped, say nothing against the replicas.
	rejected := f == Overloaded || f == RateLimited || f == ServerError || f.NonRetryable()
	lost := f != None && !rejected
	if q.keys.record(key, lost, f == None); lost {
		return
	}
	if f == None {
		q.sinceProbeOK = 0
	}
	if key == q.pendingKey {
		q.pendingTicks = 0
	}
	q.allFor, q.probeRejected = 0, rejected && q.hasKeys()
}

// SomeLostFor is for how many ticks some part of the ring has had no quorum.
func (q *Quorum) SomeLostFor() int {
	if !q.hasKeys() {
		return q.deniedFor
	}
	return q.pendingTicks
}

// AllLostFor is for how many ticks no probe has found one, though half of them
// ask where it is likeliest.
func (q *Quorum) AllLostFor() int { return q.allFor }

// twoLostFor is for how many ticks two probes in a row have found none. One alone may
// have asked for a part of the ring that is known to be lost.
func (q *Quorum) twoLostFor() int { return min(q.secondFor, q.allFor) }

// ProbeRejected reports whether the last answer to a probe was an error that neither
// proves a quorum nor disproves it.
func (q *Quorum) ProbeRejected() bool { return q.probeRejected }

// ProbeOKWithin reports whether a probe succeeded in the last so many ticks.
// Without keys nothing can be proven, so nothing is demanded.
func (q *Quorum) ProbeOKWithin(ticks int) bool {
	return !q.hasKeys() || q.sinceProbeOK < ticks
}
