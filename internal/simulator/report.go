package simulator

import (
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

// tally counts the calls that began in some span of time.
type tally struct {
	calls, failed, refused, shed int // failed includes the other two
	slowest                      time.Duration
}

func (r *record) tally(w *world, during span) (t tally) {
	for id, call := range w.calls {
		if call.at < during.from || call.at >= during.to {
			continue
		}
		t.calls++
		switch result := r.results[id]; {
		case result.err == nil:
			t.slowest = max(t.slowest, result.took)
		case errors.Is(result.err, errRefused):
			t.refused++
			t.failed++
		case errors.Is(result.err, session.ErrTooManyCalls):
			t.shed++
			t.failed++
		default:
			t.failed++
		}
	}
	return t
}

// controlSuffers reports whether the control failed more calls than a world with no fault would be allowed.
func (c *comparison) controlSuffers() bool {
	t := c.control.tally(c.world, span{0, c.world.length})
	return float64(t.failed) > harmShare*float64(t.calls)
}

// figures sums up both runs.
func (c *comparison) figures() string {
	var b strings.Builder
	line := func(name string, r *record) {
		t := r.tally(c.world, span{0, c.world.length})
		fmt.Fprintf(&b, "%-10s %d failed, of which %d refused; %d requests, %s, %d dials", name,
			t.failed, t.refused, r.traffic.Requests, byteSize(r.traffic.Sent+r.traffic.Received), r.traffic.Dials)
	}
	line("control:", c.control)
	b.WriteString("\n")
	line("cqlguard:", c.guarded)
	a := c.guarded.alarms
	fmt.Fprintf(&b, "; %d shed, %d hedges, %d retries, %d ejections, %d rebuilds, %d failovers, %d unready", a.shed, a.hedges, a.retries, a.ejections, a.rebuilds, a.failovers, a.unready)
	if a.unready > 0 {
		fmt.Fprintf(&b, " (%s)", a.unreadyReason)
	}
	for _, o := range c.trueOutages() {
		fmt.Fprintf(&b, "\noutage:    %.2f s to %.2f s", o.from.Seconds(), min(o.to, c.world.length).Seconds())
	}
	for id, result := range c.guarded.results {
		if result.err != nil && !errors.Is(result.err, errRefused) && c.control.results[id].err == nil {
			fmt.Fprintf(&b, "\nfirst loss: %.300s", c.describeFailure(c.guarded, id))
			break
		}
	}
	return b.String()
}

func (c *comparison) describeFailure(r *record, id int) string {
	call, result := c.world.calls[id], r.results[id]
	size := ""
	if call.large {
		size = "large "
	}
	return fmt.Sprintf("%.3f p%d %s%v of key %d, after %v: %v", call.at.Seconds(), result.process, size, call.op, call.key, result.took.Round(ms), result.err)
}

// replay gives all that is known of both runs.
func (c *comparison) replay() string {
	return fmt.Sprintf("== Log of the control\n%v\n== Errors of the control\n%s\n== Log of cqlguard\n%v\n== Errors of cqlguard\n%s\n== Each second, as control/cqlguard\n%s",
		c.control.journal, c.sampleErrors(c.control), c.guarded.journal, c.sampleErrors(c.guarded), c.timeline())
}

// sampleErrors gives the first few failures of each second. A star marks a call that the other run served.
func (c *comparison) sampleErrors(r *record) string {
	const perSecond = 2
	type group struct {
		second time.Duration
		mark   string
	}
	var b strings.Builder
	shown := map[group]int{}
	for id, result := range r.results {
		if result.err == nil || errors.Is(result.err, errRefused) {
			continue
		}
		g := group{c.world.calls[id].at.Truncate(time.Second), " "}
		if c.control.results[id].err == nil || c.guarded.results[id].err == nil {
			g.mark = "*"
		}
		if shown[g]++; shown[g] <= perSecond {
			fmt.Fprintln(&b, g.mark, c.describeFailure(r, id))
		}
	}
	return b.String()
}

func (c *comparison) timeline() string {
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "second\tcalls\tfailed\trefused\tshed\tslowest ms\tin rotation\trequests\tKiB\tdials\tlogins\t")
	for i := range c.control.seconds {
		second := span{time.Duration(i) * time.Second, time.Duration(i+1) * time.Second}
		columns := func(r *record) []int {
			t, s := r.tally(c.world, second), r.seconds[i]
			if i > 0 {
				s = s.since(r.seconds[i-1])
			}
			return []int{t.failed, t.refused, t.shed, int(t.slowest / ms), s.inRotation, s.traffic.Requests, (s.traffic.Sent + s.traffic.Received) / kib, s.traffic.Dials, s.logins}
		}
		fmt.Fprintf(table, "%d\t%d\t", i, c.control.tally(c.world, second).calls)
		ours := columns(c.guarded)
		for column, theirs := range columns(c.control) {
			fmt.Fprintf(table, "%d/%d\t", theirs, ours[column])
		}
		fmt.Fprintln(table)
	}
	table.Flush()
	return b.String()
}
