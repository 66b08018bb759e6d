package detect

import (
	"time"

	"github.com/cqlguard/cqlguard/policy"
)

// FailoverGrace is how much longer than Failover.After calls wait for a failover.
const FailoverGrace = 500 * time.Millisecond

const (
	// failFastAfterTicks is for how many ticks of an outage calls wait for its end.
	// From then on they fail at once, so that the application does not pile them up.
	failFastAfterTicks = 40
	// rebuildAfterTicks is for how many ticks every host must be silent before a rebuild.
	rebuildAfterTicks = 12
	// recentProbeTicks is for how many ticks a successful probe shows that
	// unanswered calls are only slow.
	recentProbeTicks = 10
)

// DCSample is what the connections to one datacenter saw during one tick.
type DCSample struct {
	Usable              int           // how many hosts can be expected to answer
	Connected           bool          // some connection is open
	Dialling            bool          // some host is being dialled for the first time
	HandshakeProgressed bool          // such a host has responded
	RoundTrip           time.Duration // the hosts' time to answer a ping that meets no queue
	Queue               time.Duration // how much longer one waits at present, in hosts that keep answering
	CallsQueue          bool          // calls are answered after such a wait, so few probes are sent

	Transferring bool // a large frame is on its way, and anything may be waiting behind it

	Calls
	Asked   bool // a call's statement was sent
	Replied bool // one was answered, however late or badly
	Ignored bool // a call that needs a quorum ran out of time without an answer
	Orphans bool // a request that nobody waits for is still unanswered
}

// DCHealth is what has been decided about one datacenter.
type DCHealth struct {
	Usable      int  // how many hosts can be expected to answer
	Down        bool // it has had no usable host for so long that calls stop waiting
	NoQuorum    bool // the same, for one whose hosts answer but find no quorum
	Unreachable bool // it is lost, or it is a standby that rejects the probe or has failed writes
	NeedsRepair bool // it was away for longer than the hint window
}

// ProbeResult is the outcome of one quorum probe.
type ProbeResult struct {
	Key     uint8
	Failure Failure
	Replied bool // the coordinator answered, if only with an error
	Latency time.Duration
	Queue   time.Duration // the hosts' queue when it was sent
}

// RebuildReason is why the session should find the cluster anew, in the words of its log.
type RebuildReason string

// The reasons for a rebuild. The zero value is none.
const (
	AllClosed RebuildReason = "no host available: every connection is closed"
	AllSilent RebuildReason = "no host available: every host is silent"
	NoReply   RebuildReason = "operations time out: hosts answer pings, but no statement"
)

// Datacenter decides whether one datacenter can serve calls. It gets its samples
// from the [Datacenters] that it belongs to, and is not safe for concurrent use.
type Datacenter struct {
	failover    policy.Failover
	timeout     time.Duration // of a call
	hasFallback bool          // calls go elsewhere once it is gone

	sample       DCSample
	health       DCHealth
	quorum       *Quorum
	probeLatency Latency
	backlog      backlog

	writes           WriteWatch
	writeVerdict     writeVerdict
	avoidedForWrites bool

	outageTicks       int // without a usable host
	graceTicksLeft    int // after an outage, to show a quorum
	noReplyTicks      int // since a statement was sent, with none answered
	unservedTicks     int // since a call last got a quorum
	rebuiltForNoReply bool

	outweighed  bool // calls were served while the probe failed
	atRiskTicks int  // for which some key has had too few healthy replicas, with no call served
}

// Health is what was decided at the last tick.
func (d *Datacenter) Health() DCHealth { return d.health }

// InOutage reports whether the last tick found no usable host.
func (d *Datacenter) InOutage() bool { return d.outageTicks > 0 }

// Overloaded reports whether its hosts have a deep queue.
func (d *Datacenter) Overloaded() bool { return d.sample.Queue >= DeepQueue }

// Writes is the watch that calls to the datacenter report to.
func (d *Datacenter) Writes() *WriteWatch { return &d.writes }

// AvoidedForWrites reports whether the session keeps away because writes failed there.
func (d *Datacenter) AvoidedForWrites() bool { return d.avoidedForWrites }

// ProbePending reports whether a key that was asked for has yet to be returned.
func (d *Datacenter) ProbePending() bool { return d.quorum.pendingTicks > 0 }

// tick takes a sample, and reports whether waiting calls must look again.
func (d *Datacenter) tick(s DCSample) (changed bool) {
	d.sample = s
	d.countCalls()
	d.countOutage()

	// Calls do not give up before a failover has had its chance.
	downAfter := failFastAfterTicks
	if len(d.failover.DCs) > 0 {
		downAfter = max(downAfter, d.lostAfter()+Ticks(FailoverGrace))
	}
	noQuorumAfter := max(downAfter, Ticks(4*s.RoundTrip))
	if d.hasFallback {
		downAfter = max(downAfter, d.goneAfter())
	}

	was := d.health
	d.health.Usable = s.Usable
	d.health.Down = d.outageTicks >= downAfter
	d.health.NoQuorum = !d.health.Down && d.graceTicksLeft == 0 && d.credited(d.quorum.AllLostFor()) >= noQuorumAfter && d.unservedTicks >= noQuorumAfter
	return d.health != was
}

func (d *Datacenter) countCalls() {
	s := d.sample
	// A coordinator's own timeout comes after its callers have left, so nobody hears it.
	s.Denied = s.Denied || s.Ignored && !s.Replied && d.noReplyTicks >= Ticks(d.timeout/2)
	d.quorum.Tick(s.Calls, d.timeout, s.Transferring)
	d.backlog.unavailable = d.backlog.unavailable && d.ProbePending()
	d.backlog.tick(s, d.quorum.keys.replicasDown())
	d.outweighed = d.outweighed || s.Served && d.ProbeFails()
	d.atRiskTicks = (d.atRiskTicks + 1) * count(!s.Served && d.quorum.keys.atRisk())

	if s.Replied {
		d.resetNoReply()
	} else if !s.Transferring && (s.Asked || d.noReplyTicks > 0) {
		d.noReplyTicks++
	}
	if d.unservedTicks++; s.Served {
		d.unservedTicks = 0
	}
}

// credited is how many ticks of the probe's failure count against the datacenter.
//
// If calls were served while the probe found no quorum anywhere, then its table is at
// fault. Calls then decide, as they do with no table, unless replicas are seen to be down.
func (d *Datacenter) credited(ticks int) int {
	ticks = d.backlog.unexplained(ticks)
	if d.outweighed {
		return min(ticks, max(d.quorum.deniedFor, d.atRiskTicks))
	}
	return ticks
}

func (d *Datacenter) someLostFor() int { return d.credited(d.quorum.SomeLostFor()) }

// ProbeFails reports whether no probe has found a quorum for longer than one should
// take. Either the datacenter or the probe's table is at fault.
func (d *Datacenter) ProbeFails() bool {
	return d.backlog.unexplained(d.quorum.twoLostFor()) > d.overdueAfter()-int(Urgent)
}

// TableReplaced forgets what a table that was at fault said of the datacenter.
func (d *Datacenter) TableReplaced() {
	d.quorum.Forget()
	d.outweighed, d.probeLatency = false, Latency{}
}

func (d *Datacenter) resetNoReply() { d.noReplyTicks, d.rebuiltForNoReply = 0, false }

func (d *Datacenter) countOutage() {
	// A first handshake takes many round trips, so a slow one is not an outage
	// while the node keeps responding.
	if d.sample.HandshakeProgressed && !d.health.Unreachable {
		d.outageTicks = 0
	}
	d.graceTicksLeft = max(d.graceTicksLeft-1, 0)
	switch {
	case d.sample.Usable == 0:
		d.outageTicks++
	case d.outageTicks > 0:
		// What went unanswered during the outage is set aside until a probe is due
		// back. It is not forgotten, because an overloaded host seems to leave and
		// return again and again.
		d.outageTicks = 0
		if !d.health.NoQuorum {
			d.graceTicksLeft = d.overdueAfter()
		}
		d.quorum.Resume()
		d.resetNoReply()
	}
}

// failingFor is for how many ticks some calls could not have been served.
func (d *Datacenter) failingFor() int {
	if d.graceTicksLeft > 0 {
		return d.outageTicks
	}
	return max(d.outageTicks, d.someLostFor())
}

// lostAfter is for how many ticks the datacenter must fail to count as lost: as long
// as Failover.After says, but no less than a probe needs to be prepared and answered.
func (d *Datacenter) lostAfter() int {
	return Ticks(max(d.failover.After, 3*d.sample.RoundTrip, min(d.probeLatency.HighEstimate(), d.timeout)))
}

// overdueAfter is for how many ticks a probe may go unanswered before it casts
// doubt: at least until a second coordinator has been asked.
func (d *Datacenter) overdueAfter() int {
	return Ticks(d.ProbeLateAfter(time.Duration(Urgent+2) * Tick))
}

// inDoubt reports whether the datacenter may be lost, although it is too soon to say.
func (d *Datacenter) inDoubt() bool {
	return d.InOutage() || d.someLostFor() >= d.overdueAfter()
}

// stalled reports whether the datacenter has lately stopped serving: it has no
// usable host, or a probe is overdue while no call succeeds.
func (d *Datacenter) stalled() bool {
	unserved := d.quorum.hasKeys() && min(d.someLostFor(), d.unservedTicks) >= d.overdueAfter()
	return (d.InOutage() || unserved) && d.failingFor() < failFastAfterTicks
}

// callsUnanswered reports whether calls have gone without an answer, and no recent
// probe shows that they are only slow.
func (d *Datacenter) callsUnanswered() bool {
	return d.noReplyTicks >= 2 && !d.quorum.ProbeOKWithin(recentProbeTicks)
}

// StartRebuild returns the reason to begin a rebuild now, if there is one. It is for
// the active datacenter, while no rebuild is under way.
func (d *Datacenter) StartRebuild() RebuildReason {
	switch {
	case !d.sample.Connected:
		return AllClosed
	case d.outageTicks >= rebuildAfterTicks:
		return AllSilent
	case d.noReplyTicks >= 2*Ticks(d.timeout) && !d.rebuiltForNoReply && d.sample.Orphans:
		// Twice the timeout lets a slow cluster answer late. If new connections
		// bring no answer either, then the connections were not at fault.
		d.rebuiltForNoReply = true
		return NoReply
	default:
		return ""
	}
}

// SetKeys gives the keys to probe, after a change of table or of ring. Without
// keys, real calls decide whether there is a quorum.
func (d *Datacenter) SetKeys(keys []Key) { d.quorum.SetKeys(keys) }

// ProbeNow brings the next probe forward.
func (d *Datacenter) ProbeNow() { d.quorum.ProbeNow() }

// RecordProbe takes the outcome of a probe that [Datacenters.StartProbe] asked for.
func (d *Datacenter) RecordProbe(r ProbeResult) {
	d.quorum.Result(r.Key, r.Failure)
	d.backlog.unavailable = d.backlog.unavailable || r.Failure == Unavailable
	if r.Failure == None {
		if d.outweighed && Ticks(r.Latency) < d.overdueAfter() {
			d.outweighed = false
			d.quorum.Forget() // or all the time for which it was set aside would now count
		}
		// The queue is allowed for while it lasts, and must not slow a failover afterwards.
		// By now it may have drained, or the hosts that had it may be gone.
		queue := max(r.Queue, d.sample.Queue)
		d.probeLatency.Observe(max(r.Latency-queuesPerProbe*queue, min(r.Latency, d.sample.RoundTrip)))
	}
	if r.Replied {
		d.resetNoReply()
	}
}

// ProbeRejected reports whether the last answer to a probe was an error that
// neither proves a quorum nor disproves it.
func (d *Datacenter) ProbeRejected() bool { return d.quorum.ProbeRejected() }

// ProbeLateAfter is the latency beyond which a probe is late, and at least floor.
func (d *Datacenter) ProbeLateAfter(floor time.Duration) time.Duration {
	return d.probeLatency.HedgeDelay(floor)
}
