package simulator

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
)

const (
	localDC, standbyDC = "local", "standby"

	// deadline is that of every call, and the session's default.
	deadline = 2 * time.Second

	// usualCost keeps the mean world cheap. A dearer one is kept only now and then, so
	// that every size occurs, and large products of sizes are rare.
	usualCost = 115 * ms

	rackAwareShare = 0.2 // of the worlds with several racks
)

// world is everything that the two runs of a seed have in common.
type world struct {
	seed   uint64
	length time.Duration // over which calls begin

	local, standby fake.DC // standby has no nodes if failover is off
	vnodes         int
	capacity       fake.Capacity
	logins         fake.Capacity // zero if there are no passwords
	gossip         time.Duration

	processes     int
	link          fake.LinkConfig
	sharedLink    bool
	rackAware     bool          // each process prefers the rack that it runs in
	checkInterval time.Duration // of the balancer

	workload workload
	calls    []call // in order of time
	faults   []fault
}

func newWorld(seed uint64) *world {
	d := newDice(seed, worldStream)
	w := &world{seed: seed}
	for kept := false; !kept; kept = d.chance(math.Pow(usualCost.Seconds()/w.cost(), 1.2)) {
		*w = world{seed: seed, length: d.duration(12*time.Second, 25*time.Second).Round(time.Second), workload: drawWorkload(d)}
		w.drawFleet(d)
	}
	w.calls = w.workload.drawCalls(d, w.length)
	w.provision(d)
	for range d.weighted([]float64{33, 32, 23, 12}) {
		w.faults = append(w.faults, w.drawFault(d))
	}
	if d := newDice(seed, overloadStream); d.chance(overloadShare) {
		w.drawOverload(d)
	}
	w.rackAware = w.local.Racks > 1 && newDice(seed, rackStream).chance(rackAwareShare)
	return w
}

// cost estimates the seconds of CPU time that both runs take. Its factors were measured.
func (w *world) cost() float64 {
	const perProcessSecond, perConnection, perCall, perMiB = 1.3e-3, 1.6e-3, 80e-6, 3e-3
	l, seconds := &w.workload, w.length.Seconds()
	calls := l.rate * seconds
	if l.burst > 0 {
		calls += float64(l.burst) * seconds / l.burstEvery.Seconds()
	}
	_, bytes := l.meanCost()
	traffic := calls*bytes + float64(min(4*l.large.count*l.large.bytes(), largeBytes))
	return float64(w.processes)*(seconds*perProcessSecond+float64(w.local.Nodes+w.standby.Nodes)*perConnection) + calls*perCall + traffic/mib*perMiB
}

func (w *world) drawFleet(d dice) {
	w.local = fake.DC{Name: localDC, Racks: oneOf(d, 1, 3, 3), RoundTrip: d.duration(200*time.Microsecond, 3*ms)}
	w.local.Nodes, w.processes = d.size(3, 60), d.size(1, 100)
	if d.chance(0.35) {
		w.standby = fake.DC{Name: standbyDC, Nodes: d.size(3, w.local.Nodes), Racks: w.local.Racks, RoundTrip: d.duration(10*ms, 150*ms)}
	}
	if w.vnodes = oneOf(d, 1, 4, 16); w.local.Nodes > 12 {
		w.vnodes = min(w.vnodes, 4) // gocql's replica map takes time by the square of the tokens
	}
	if d.chance(0.5) {
		w.logins = fake.Capacity{Threads: oneOf(d, 1, 2, 4), Each: d.duration(50*ms, 200*ms)}
	}
	w.gossip = d.duration(5*time.Second, 15*time.Second)
	w.checkInterval = oneOf(d, 250*ms, 500*ms, time.Second)
	w.sharedLink = d.chance(0.5)
}

// provision sizes nodes and links for the workload, with headroom that is drawn. Any
// one node or link can carry all of it, since skew or the balancer may ask that of it.
func (w *world) provision(d dice) {
	l := &w.workload
	statements, bytes := l.meanCost()
	peakRate := l.rate + float64(l.burst)/(deadline/4).Seconds()

	each := d.duration(200*time.Microsecond, 3*ms)
	busyThreads := (peakRate*statements + float64(w.processes)) * each.Seconds()
	w.capacity = fake.Capacity{Threads: max(4, int(math.Ceil(busyThreads*d.scale(2, 30)))), Each: each, PerMiB: d.duration(2*ms, 10*ms)}

	const slowest, fastest = 400 * kib, 1250e6
	needed := float64(l.large.count*l.large.bytes())/(deadline*2/3).Seconds() + 2*peakRate*bytes
	if w.sharedLink {
		needed += float64(w.processes*(w.local.Nodes+w.standby.Nodes)) * 2 * kib // to connect all at once
	}
	rate := int(min(max(needed, slowest)*d.scale(1, 10)*oneOf(d, 1.0, 1, 30), fastest))
	w.link = fake.LinkConfig{Up: rate, Down: rate, SocketBuffer: d.size(128*kib, 4*mib)}
}

// rackOf returns the rack that a process prefers, or "" if it has no preference.
func (w *world) rackOf(process int) string {
	if !w.rackAware {
		return ""
	}
	return fmt.Sprint("rack", process%w.local.Racks+1)
}

func (w *world) hasPasswords() bool { return w.logins.Threads > 0 }

func (w *world) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "cluster:   %d nodes in %d racks, %d tokens each, %v away; %d threads at %v; gossip takes %v",
		w.local.Nodes, w.local.Racks, w.vnodes, w.local.RoundTrip, w.capacity.Threads, w.capacity.Each, w.gossip)
	if w.standby.Nodes > 0 {
		fmt.Fprintf(&b, "; failover to %d nodes %v away", w.standby.Nodes, w.standby.RoundTrip)
	}
	if w.hasPasswords() {
		fmt.Fprintf(&b, "; logins take %v on %d threads", w.logins.Each, w.logins.Threads)
	}
	link := "a link each"
	if w.sharedLink {
		link = "one link"
	}
	fmt.Fprintf(&b, "\nprocesses: %d, checked every %v, on %s of %s/s with buffers of %s",
		w.processes, w.checkInterval, link, byteSize(w.link.Up), byteSize(w.link.SocketBuffer))
	if w.rackAware {
		b.WriteString("; each prefers its own rack")
	}
	fmt.Fprintf(&b, "\nworkload:  %d calls in %v; %v", len(w.calls), w.length, &w.workload)
	for _, f := range w.faults {
		fmt.Fprintf(&b, "\nfault:     %v", f)
	}
	return b.String()
}

func byteSize(n int) string {
	switch {
	case n >= mib:
		return fmt.Sprintf("%.1f MiB", float64(n)/mib)
	case n >= kib:
		return fmt.Sprintf("%.1f KiB", float64(n)/kib)
	}
	return fmt.Sprintf("%d B", n)
}
