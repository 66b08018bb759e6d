package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

// clientRun is a client's place in the report.
type clientRun struct {
	name  string
	calls func() traffic.Calls
}

// report prints plain ASCII, a line at a time, to read the same in a terminal
// and in a log.
type report struct {
	out  io.Writer
	runs []clientRun
}

func (r report) terms() {
	fmt.Fprintf(r.out, `
One program runs twice, and only this line of it differs:

   plain gocql   import "github.com/gocql/gocql"
   cqlguard      import "github.com/cqlguard/cqlguard/compat/gocql"

Each is sent %d calls a second, however it copes: half reads and half writes,
on %d replicas, with a context deadline of %v. The program keeps gocql's
defaults, which are QUORUM, round robin and no retries. gocql's other policies
can be turned on, and are not measured here.

Each line counts the calls that ended in that second:  # served   x failed
`, rate, nodes, deadline)
}

func (r report) scenarioBegins(s scenario) {
	fmt.Fprintf(r.out, "\n== %s: %s\n", strings.ToUpper(s.name), s.description)
	r.timelineRow("time", func(l clientRun) (_, _, _, _ string) { return l.name, "ok", "failed", "p99" })
}

func (r report) second(elapsed int, w traffic.Window) {
	r.timelineRow(fmt.Sprintf("%d s", elapsed), func(l clientRun) (_, _, _, _ string) {
		s := l.calls().Summary(w)
		return bar(s), fmt.Sprint(s.Calls - s.Failed), fmt.Sprint(s.Failed), p99(s)
	})
}

func (r report) timelineRow(label string, cells func(clientRun) (title, ok, failed, p99 string)) {
	line := fmt.Sprintf("%5s", label)
	for _, l := range r.runs {
		title, ok, failed, p99 := cells(l)
		line += fmt.Sprintf(" | %-11s %4s %6s %9s", title, ok, failed, p99)
	}
	fmt.Fprintln(r.out, line)
}

func (r report) scenarioEnds(p phase) {
	for _, l := range r.runs {
		if err := l.calls().Summary(p.Window).LastErr; err != nil {
			fmt.Fprintf(r.out, "   last error from %s:\n     %s\n", l.name, shorten(err.Error()))
		}
	}
}

func (r report) table(phases []phase) {
	const row = "%-16s %-12s %6v %7v %10s  %s\n"
	fmt.Fprint(r.out, "\n== MEASURED IN THIS RUN\n")
	fmt.Fprintf(r.out, row, "phase", "client", "calls", "failed", "p99", "time to recover")
	for _, p := range phases {
		name := p.name
		for _, l := range r.runs {
			calls := l.calls()
			s := calls.Summary(p.Window)
			fmt.Fprintf(r.out, row, name, l.name, s.Calls, s.Failed, p99(s), recovery(calls, p))
			name = ""
		}
	}
	fmt.Fprintf(r.out, `
A call counts in the phase in which it ended, so one that waits out a fault
counts in the next. p99 includes failed calls, however fast they failed.
Time to recover runs from the start of the phase to the first success that no
failure follows, with at least %v of successes after it.
`, hold)
}

// bar draws the shares of calls served and failed. One failure is enough to show.
func bar(s traffic.Summary) string {
	const width = 10
	if s.Calls == 0 {
		return "(waiting)"
	}
	served := (s.Calls - s.Failed) * width / s.Calls
	return strings.Repeat("#", served) + strings.Repeat("x", width-served)
}

func shorten(message string) string {
	const limit = 72
	if len(message) <= limit {
		return message
	}
	return fmt.Sprintf("%.*s...", limit, message)
}

func p99(s traffic.Summary) string {
	if s.Calls == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f ms", float64(s.P99)/float64(time.Millisecond))
}

func recovery(calls traffic.Calls, p phase) string {
	if p.begin == nil {
		return "-"
	}
	after, recovered := calls.Recovery(p.Window, hold)
	if !recovered {
		return fmt.Sprintf("not within %.0f s", p.Length().Seconds())
	}
	return fmt.Sprintf("%.2f s", after.Seconds())
}
