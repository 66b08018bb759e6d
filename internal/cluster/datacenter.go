package cluster

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/ring"
)

// datacenter is what the manager knows of one datacenter. Manager.mu guards it.
type datacenter struct {
	name   string
	urgent atomic.Bool // it has no usable host, so dials must not back off

	// These three are shared with snapshots, so they are replaced and never edited.
	hosts  []*Host
	byNode []*Host
	rings  map[string]*ring.Ring

	detector         *detect.Datacenter
	detectors        []*detect.HostDetector // of hosts, in the same order
	roundTrip        time.Duration          // the hosts' median time to answer a ping
	fastestRoundTrip time.Duration          // the same for each host's fastest ping
	callQueue        time.Duration          // how much longer than a round trip every call takes; zero if too little to matter
	logged           detect.DCHealth        // what the log was last told

	lastCallQueue    time.Duration // the last callQueue that was not zero
	callQueueAt      time.Time     // when that was
	pingQueuedAt     time.Time     // when a ping last waited, which shows that late calls are not just slow
	failingFastSince time.Time     // zero unless it is down or has no quorum
	firstLoginAt     time.Time     // when a login last went ahead of the others

	keys       []detect.Key // the probe's synthetic keys, one for each set of replicas
	otherTable otherTable
	probeErr   error
	probeOKAt  time.Time
	turn       uint64 // takes the hosts in turn for pings and probes
}

func (dc *datacenter) setHostsLocked(hosts, byNode []*Host) {
	dc.hosts, dc.byNode, dc.detectors = hosts, byNode, make([]*detect.HostDetector, len(hosts))
	for i, h := range hosts {
		dc.detectors[i] = h.detector
	}
}

// takeSampleLocked gives each host's detector one tick's traffic, and sums it up for the datacenter's.
func (dc *datacenter) takeSampleLocked(now time.Time, linkBusy bool) (sum detect.DCSample) {
	sum.Transferring = linkBusy
	for _, h := range dc.hosts {
		t := h.Conn().TakeStats(now)
		t.Dialling = h.Conn() == nil && h.dialErr == nil
		t.LinkBusy = linkBusy
		if dc.callQueue > 0 && !t.Failed {
			t.SlowOrFailed = 0 // where every call waits, one late answer says nothing of its host
		}
		h.detector.Record(now, t.Sample)
		if t.Asked {
			h.queue.askedAt = now
		}
		if t.Responded {
			h.queue.responded(now, t.AnsweredUpTo)
		}
		if h.handshakeProgressed.Swap(false) && t.Dialling {
			sum.HandshakeProgressed = true
		}
		if dc.roundTrip == 0 && t.Connected {
			dc.roundTrip, dc.fastestRoundTrip = h.Conn().FirstAnswer, h.Conn().FirstAnswer // until a ping tells better
		}
		sum.Dialling = sum.Dialling || t.Dialling
		sum.Asked = sum.Asked || t.Asked
		sum.Replied = sum.Replied || t.Replied
		sum.Ignored = sum.Ignored || t.Ignored
		sum.Served = sum.Served || t.Served
		sum.Denied = sum.Denied || t.Denied
		sum.SawQuorumError = sum.SawQuorumError || t.SawQuorumError
	}
	detect.Evaluate(now, dc.detectors, dc.patienceLocked(now))

	sum.RoundTrip, sum.Queue, sum.CallsQueue = dc.fastestRoundTrip, dc.queueLocked(now), dc.callQueue > 0
	for _, h := range dc.hosts {
		if conn := h.Conn(); conn.Alive() {
			sum.Connected = true
			sum.Orphans = sum.Orphans || conn.Orphans() > 0
		}
		if h.Usable() {
			sum.Usable++
		}
	}
	return sum
}

// patienceLocked is the round trip by which the hosts' silence is judged.
func (dc *datacenter) patienceLocked(now time.Time) time.Duration {
	return min(max(dc.roundTrip, dc.queueLocked(now)), dc.fastestRoundTrip+maxQueuePatience)
}

func (dc *datacenter) whyNoQuorumLocked() error {
	switch {
	case dc.detector.AvoidedForWrites() && !dc.detector.ProbeFails():
		return fmt.Errorf("datacenter %s served reads but no writes: the session will try it again", dc.name)
	case dc.probeErr == nil:
		return fmt.Errorf("datacenter %s cannot reach a quorum: its replicas do not answer", dc.name)
	case dc.detector.ProbeRejected():
		return fmt.Errorf("datacenter %s refuses the quorum probe: %w: if the table is at fault, name another in Config.ProbeTable", dc.name, dc.probeErr)
	default:
		return fmt.Errorf("datacenter %s cannot reach a quorum: %w", dc.name, dc.probeErr)
	}
}

func (dc *datacenter) updateRoundTripLocked() {
	var times, fastest []time.Duration
	for _, h := range dc.hosts {
		if h.roundTrip > 0 {
			times, fastest = append(times, h.roundTrip), append(fastest, h.queue.fastest)
		}
	}
	if len(times) > 0 {
		dc.roundTrip, dc.fastestRoundTrip = median(times), median(fastest)
	}
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[(len(times)-1)/2]
}

// nextHostLocked takes the best hosts in turn. It is nil if none is usable.
func (dc *datacenter) nextHostLocked() *Host {
	dc.turn++
	if h, rank := detect.Choose(nil, dc.hosts, nil, dc.turn); rank < detect.Silent {
		return h
	}
	return nil
}
