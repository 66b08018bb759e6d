package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/traffic"
	"github.com/cqlguard/cqlguard/session"
)

func (l *clientRun) callsThat(keep func(error) bool) traffic.Calls {
	return slices.DeleteFunc(slices.Clone(l.calls), func(c traffic.Call) bool { return !keep(c.Err) })
}

func (l *clientRun) served() traffic.Calls {
	return l.callsThat(func(err error) bool { return err == nil })
}

func (l *clientRun) shed() traffic.Calls {
	return l.callsThat(func(err error) bool { return errors.Is(err, session.ErrTooManyCalls) })
}

// goodput is the calls a second that succeeded during the surge. They count by their end,
// so that those which were served after it cannot lift the figure above the capacity.
func (r result) goodput(l *clientRun) float64 {
	return float64(l.served().Summary(r.during).Calls) / r.during.Length().Seconds()
}

// recovery says how long after the surge the last call started that failed.
func (r result) recovery(l *clientRun) string {
	last := r.lastFailure(l)
	if r.whole().To.Sub(last) < time.Second {
		return fmt.Sprintf("over %.0f s", (surgeTail - time.Second).Seconds())
	}
	return fmt.Sprintf("%.1f s", max(0, last.Sub(r.during.To)).Seconds())
}

func (r result) surgeTable() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s: the local datacenter can serve %.0f reads a second, and is offered %.0f.\n\n", r.name, r.capacity, surgeFactor*r.capacity)
	row, flush := markdownTable(&b)
	row("Client", "Goodput", "Failed", "Shed", "Served p50", "Served p99", "Recovery", "Longest queue", "Reads per success", "Remote", "Start lag")
	row(append([]string{"---"}, slices.Repeat([]string{"--:"}, 10)...)...)
	for _, l := range r.runs {
		var queue time.Duration
		for _, g := range l.gauges {
			queue = max(queue, g.queue)
		}
		served, all := l.served(), l.calls.Started(r.whole())
		during := served.Started(r.during)
		row(l.name, fmt.Sprintf("%.0f%%", 100*r.goodput(l)/r.capacity),
			fmt.Sprintf("%d of %d", all.Failed, all.Calls), fmt.Sprint(l.shed().Started(r.whole()).Calls),
			millis(during.P50), millis(during.P99), r.recovery(l), fmt.Sprintf("%.1f s", queue.Seconds()),
			fmt.Sprintf("%.1f", float64(l.readsRun)/float64(max(len(served), 1))),
			fmt.Sprintf("%.0f%%", 100*float64(l.remote.Load())/float64(max(l.requests.Load(), 1))), millis(l.startLag))
	}
	flush()
	for _, l := range r.runs {
		if l.remote.Load() == 0 && r.goodput(l) > 1.1*r.capacity {
			fmt.Fprintf(&b, "\nNo row is to be trusted: %q served more than the capacity, so the machine was busy when that was measured.\n", l.name)
		}
		if early := l.calls.Summary(traffic.Window{From: r.whole().From, To: r.during.From}); early.Failed > 0 {
			fmt.Fprintf(&b, "\nThe row of %q is not to be trusted: %d calls failed before the load rose.\n", l.name, early.Failed)
		}
	}
	return b.String()
}

// printSeconds gives the calls that started in each second, counted from the start of the surge.
func (r result) printSeconds(out io.Writer, l *clientRun) {
	fmt.Fprintf(out, "  %s\n", l.name)
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	defer w.Flush()
	fmt.Fprint(w, "\tsecond\tcalls\tserved\tp50\tp99\tqueue\t")
	if l.guarded {
		fmt.Fprint(w, "shed\tlimit\twaiting\t")
	}
	fmt.Fprintln(w)
	served, shed := l.served(), l.shed()
	for i, g := range l.gauges {
		from := r.whole().From.Add(time.Duration(i) * time.Second)
		second := traffic.Window{From: from, To: from.Add(time.Second)}
		s := served.Started(second)
		fmt.Fprintf(w, "\t%d\t%d\t%d\t%s\t%s\t%s\t", from.Sub(r.during.From)/time.Second, l.calls.Started(second).Calls, s.Calls, millis(s.P50), millis(s.P99), millis(g.queue))
		if l.guarded {
			fmt.Fprintf(w, "%d\t%d\t%d\t", shed.Started(second).Calls, g.callLimit, g.waiting)
		}
		fmt.Fprintln(w)
	}
}
