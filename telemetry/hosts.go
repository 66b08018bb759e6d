package telemetry

import (
	"maps"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/cqlguard/cqlguard/session"
)

const (
	// maxHosts bounds the counts of a process whose hosts come and go while nothing collects.
	maxHosts = 4096

	hostKey    = attribute.Key("cqlguard.host")
	outcomeKey = attribute.Key("cqlguard.outcome")
)

func hostStates() [4]session.HostState {
	return [...]session.HostState{session.HostUp, session.HostSuspect, session.HostEjected, session.HostDown}
}

// hosts reports each node that the session knows now. Its counters are observed, because
// the SDK would keep the series of a recorded one for ever after its node had left.
type hosts struct {
	state, attempts, unanswered metric.Int64Observable
	roundTrip                   metric.Float64Observable

	mu     sync.RWMutex // guards counts
	counts map[string]*attemptCounts
}

type attemptCounts struct{ served, refused, unanswered atomic.Int64 }

func newHosts(set *instruments) *hosts {
	return &hosts{
		state:      set.level("cqlguard.host.state", "{host}", "1 for the state that a host is in, and 0 for the others."),
		attempts:   set.total("cqlguard.host.attempts", "{attempt}", "Attempts sent to a host, by how they ended."),
		unanswered: set.level("cqlguard.host.unanswered", "{request}", "Requests that a host has yet to answer."),
		roundTrip:  set.seconds("cqlguard.host.round_trip", "How long a host took to answer its last ping."),
		counts:     make(map[string]*attemptCounts),
	}
}

func (h *hosts) record(attempts []session.Attempt) {
	for i := range attempts {
		switch counts, err := h.countsOf(attempts[i].Host), attempts[i].Err; {
		case err == nil:
			counts.served.Add(1)
		case statusCode(err) != "":
			counts.refused.Add(1)
		default:
			counts.unanswered.Add(1)
		}
	}
}

func (h *hosts) countsOf(addr string) *attemptCounts {
	h.mu.RLock()
	counts := h.counts[addr]
	h.mu.RUnlock()
	if counts != nil {
		return counts
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if counts = h.counts[addr]; counts == nil {
		counts = new(attemptCounts)
		if len(h.counts) < maxHosts {
			h.counts[addr] = counts
		}
	}
	return counts
}

func (h *hosts) collect(o observer, stats *session.Stats) {
	h.forgetAllBut(stats.Hosts)
	for _, host := range stats.Hosts {
		dc, addr, counts := dcKey.String(host.DC), hostKey.String(host.Addr), h.countsOf(host.Addr)
		for _, state := range hostStates() {
			o.observe(h.state, oneIf(host.State == state), dc, addr, stateKey.String(string(state)))
		}
		o.observe(h.attempts, counts.served.Load(), dc, addr, outcomeKey.String("served"))
		o.observe(h.attempts, counts.refused.Load(), dc, addr, outcomeKey.String("error"))
		o.observe(h.attempts, counts.unanswered.Load(), dc, addr, outcomeKey.String("no_answer"))
		o.observe(h.unanswered, int64(host.Unanswered), dc, addr)
		if host.RoundTrip > 0 { // zero would make a silent host look the fastest
			o.observeFloat(h.roundTrip, host.RoundTrip.Seconds(), dc, addr)
		}
	}
}

func (h *hosts) forgetAllBut(current []session.HostStats) {
	known := make(map[string]bool, len(current))
	for _, host := range current {
		known[host.Addr] = true
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.counts, func(addr string, _ *attemptCounts) bool { return !known[addr] })
}
