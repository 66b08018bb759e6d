package health

import (
	"cmp"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

// Status describes the verdict and all that it rests on: to a browser as a page
// that refreshes itself, and to anything else as application/health+json. Its
// status code is that of [Monitor.Ready].
//
// It shows addresses, statements and the servers' error messages, so keep it from the public.
func (m *Monitor) Status() http.Handler {
	page := parsePage()
	return readOnly(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Vary", "Accept")
		w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:")
		report := m.report()
		var body strings.Builder
		var contentType string
		var err error
		if strings.Contains(r.Header.Get("Accept"), "text/html") {
			contentType, err = "text/html; charset=utf-8", page.Execute(&body, report)
		} else {
			contentType, err = "application/health+json", report.writeJSON(&body)
		}
		if err != nil {
			http.Error(w, "health: "+err.Error(), http.StatusInternalServerError)
			return
		}
		respond(w, r, report.Verdict.Ready(), contentType, body.String())
	})
}

// report is a copy of all that a monitor knows.
type report struct {
	Verdict   Verdict
	Cause     string // the errors behind it, which may name hosts
	At        time.Time
	Stats     session.Stats
	Processes []member // this one first
	Events    events
	window    window
}

func (m *Monitor) report() *report {
	m.mu.Lock()
	r := &report{
		Verdict: m.Verdict(), At: time.Now(), Stats: m.stats,
		Processes: append([]member{{os.Getpid(), m.evaluator.status()}}, m.siblings...),
		Events:    slices.Clone(m.events), window: slices.Clone(m.evaluator.window),
	}
	cause := cmp.Or(m.stats.Err, m.groupErr)
	m.mu.Unlock()
	if cause != nil {
		r.Cause = cause.Error()
	}
	return r
}

// FailingStatement is the statement that fails most, while calls fail.
func (r *report) FailingStatement() string { return r.window.failingStatement() }

// listedStatements is how many failing statements a report shows.
const listedStatements = 10

// Failing lists the statements that failed within the window, those with most failures first.
// They may be the application's own mistakes, which no verdict counts.
func (r *report) Failing() []session.FailureStats {
	recent := slices.DeleteFunc(slices.Clone(r.Stats.Failing), func(f session.FailureStats) bool {
		return r.At.Sub(f.Last) > time.Duration(windowTicks)*tick
	})
	slices.SortFunc(recent, func(a, b session.FailureStats) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), a.First.Compare(b.First))
	})
	return recent[:min(len(recent), listedStatements)]
}

// Hosts lists the hosts of one datacenter.
func (r *report) Hosts(dc string) []session.HostStats {
	return slices.DeleteFunc(slices.Clone(r.Stats.Hosts), func(h session.HostStats) bool { return h.DC != dc })
}
