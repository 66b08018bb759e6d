package detect

import (
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/policy"
)

// maxFallbackSilence is the longest that a silent datacenter is waited for.
const maxFallbackSilence = 5 * time.Second

// NewFallback returns datacenters that follow gocql's rule in place of a failover's: calls go
// elsewhere only while the local one has no usable host. Its quorum and its load do not
// count, and nothing delays the return. settings names no datacenter: see [Datacenters.AddFallback].
func NewFallback(settings policy.Failover, timeout time.Duration) *Datacenters {
	s := NewDatacenters(settings, timeout)
	s.fallback = true
	return s
}

// AddFallback appends a datacenter, as the least preferred.
func (s *Datacenters) AddFallback() {
	local, f := s.dcs[0], s.failover
	s.dcs = append(s.dcs, newDatacenter(local.failover, local.timeout))
	f.dcs, f.writes = append(f.dcs, outage{}), append(f.writes, writeOutage{})
	for _, d := range s.dcs {
		d.hasFallback = true
	}
}

func (s *Datacenters) chooseFallback() int {
	first := slices.IndexFunc(s.dcs, func(d *Datacenter) bool { return d.health.Usable > 0 })
	if active := s.dcs[s.Active()]; first != 0 && active.outageTicks < active.goneAfter() {
		return s.Active()
	}
	return max(first, 0)
}

// goneAfter is for how many ticks the datacenter must be without a usable host to be left.
//
// gocql leaves at once when the sockets close, but waits out a silence, which may be a pause
// or a queue. Leaving changes what LOCAL_QUORUM means, so a silence gets half of a call's
// time. The calls that were held meanwhile have the other half.
func (d *Datacenter) goneAfter() int {
	if !d.sample.Connected && !d.sample.Dialling {
		return 1
	}
	return max(failFastAfterTicks, Ticks(min(d.timeout/2, maxFallbackSilence)))
}
