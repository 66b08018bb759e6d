package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

const failoverTarget = 2 * time.Second

// printOutcome gives a scenario's outcome as soon as it is known, with the errors that the
// table has no room for.
func (r result) printOutcome(out io.Writer) {
	for _, l := range r.runs {
		s := l.calls.Started(r.whole())
		fmt.Fprintf(out, "  %-22s %3d of %d failed", l.name, s.Failed, s.Calls)
		if s.LastErr != nil {
			fmt.Fprintf(out, ", last with: %.160s", s.LastErr)
		}
		fmt.Fprintln(out)
	}
}

// tables gives one table for all the faults, and one for each surge.
func tables(results []result) (text string) {
	faults, surges := splitSurges(results)
	if len(faults) > 0 {
		text = table(faults) + "\n"
	}
	for _, r := range surges {
		text += r.surgeTable() + "\n"
	}
	return text
}

// markdownTable is padded to read as well in a terminal, once it is flushed.
func markdownTable(out io.Writer) (row func(cells ...string), flush func()) {
	w := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	return func(cells ...string) { fmt.Fprintf(w, "| %s\t|\n", strings.Join(cells, "\t| ")) }, func() { w.Flush() }
}

func table(results []result) string {
	var b strings.Builder
	row, flush := markdownTable(&b)
	row("Fault", "Client", "Failed", "p50", "p99", "Requests per call", "Remote", "Notes")
	row("---", "---", "--:", "--:", "--:", "--:", "--:", "---")
	for _, r := range results {
		name := r.name
		for _, l := range r.runs {
			during := l.calls.Started(r.during)
			requests := float64(l.requests.Load())
			row(name, l.name,
				fmt.Sprint(l.calls.Started(r.whole()).Failed), millis(during.P50), millis(during.P99),
				fmt.Sprintf("%.2f", requests/float64(max(during.Calls, 1))),
				fmt.Sprintf("%.0f%%", 100*float64(l.remote.Load())/max(requests, 1)),
				strings.Join(r.notes(l), "; "))
			name = ""
		}
	}
	flush()
	return b.String()
}

func (r result) notes(l *clientRun) (notes []string) {
	if l.left {
		notes = append(notes, fmt.Sprintf("failed over in %.2f s", l.leftAfter.Seconds()))
	}
	if r.increments {
		notes = append(notes, fmt.Sprintf("%d applied twice", l.audit.Doubled))
	}
	if l.audit.Untrue > 0 {
		notes = append(notes, fmt.Sprintf("%d misreported", l.audit.Untrue))
	}
	// These say that the machine was too busy for the row to be trusted.
	if early := l.calls.Summary(traffic.Window{From: r.whole().From, To: r.during.From}); early.Failed > 0 {
		notes = append(notes, fmt.Sprintf("%d failed before the fault", early.Failed))
	}
	late := l.calls.Started(traffic.Window{From: r.during.To, To: r.whole().To})
	if late.Failed > 0 && r.fault != nil && !r.final {
		notes = append(notes, fmt.Sprintf("%d failed up to %.2f s after the heal", late.Failed, r.lastFailure(l).Sub(r.during.To).Seconds()))
	}
	return notes
}

// lastFailure is when the last call started that was measured and failed.
func (r result) lastFailure(l *clientRun) (last time.Time) {
	for _, c := range l.calls {
		if c.Err != nil && c.Start.After(last) && c.Start.Before(r.whole().To) {
			last = c.Start
		}
	}
	return last
}

func millis(d time.Duration) string {
	ms := float64(d) / float64(time.Millisecond)
	if ms < 10 {
		return fmt.Sprintf("%.1f ms", ms)
	}
	return fmt.Sprintf("%.0f ms", ms)
}

// describeSetup says what the figures were measured on.
func describeSetup(cassandra string, took time.Duration) string {
	cpu := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo") // without it, the architecture will do
	if model := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); model != nil {
		cpu = string(model[1])
	}
	load := "unknown"
	averages, _ := os.ReadFile("/proc/loadavg") // over 1, 5 and 15 minutes
	if fields := strings.Fields(string(averages)); len(fields) > 1 {
		load = fields[1]
	}
	return fmt.Sprintf("One run of `make drill`, which took %.0f s: Cassandra %s and %s, with all nodes and clients on %d cores\n(%s). The load average over its last five minutes was %s.\n",
		took.Seconds(), cassandra, runtime.Version(), runtime.NumCPU(), cpu, load)
}

// checkGuarantees holds cqlguard to the promises that do not depend on a quiet machine,
// and to the time that a failover may take.
func checkGuarantees(results []result) error {
	var broken []error
	for _, r := range results {
		for _, l := range r.runs {
			check := func(wrong bool, format string, args ...any) {
				if wrong && l.guarded {
					broken = append(broken, fmt.Errorf("%s: %s: %s", r.name, l.name, fmt.Sprintf(format, args...)))
				}
			}
			mustLeave := l.failsOver && r.losesDC
			check(l.audit.Doubled > 0, "%d increments were applied twice", l.audit.Doubled)
			check(l.audit.Untrue > 0, "%d increments were misreported", l.audit.Untrue)
			check(!l.failsOver && l.remote.Load() > 0, "%d requests left the local DC", l.remote.Load())
			check(l.left && (!mustLeave || l.leftAfter < 0), "failed over without cause")
			check(mustLeave && !l.left, "never failed over")
			check(mustLeave && l.leftAfter > failoverTarget, "failover took %.2f s, and the target is %v", l.leftAfter.Seconds(), failoverTarget)
		}
	}
	return errors.Join(broken...)
}
