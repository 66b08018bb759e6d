package health

import (
	_ "embed"
	"html/template"
	"time"
)

//go:embed status.html
var pageSource string

func parsePage() *template.Template {
	return template.Must(template.New("status").Funcs(template.FuncMap{
		"statusOf":     statusOf,
		"statusOfHost": statusOfHost,
		"clock":        func(t time.Time) string { return t.UTC().Format(time.TimeOnly) },
		"dateAndClock": func(t time.Time) string { return t.UTC().Format(time.DateTime) },
		"rounded":      func(d time.Duration) time.Duration { return d.Round(10 * time.Microsecond) },
	}).Parse(pageSource))
}

// chart is the window as one bar a second.
type chart struct {
	Seconds, Peak  int
	Served, Failed int
	Bars           []bar
}

// bar stands at X, in seconds from the chart's left edge. Its failed calls sit on
// top of those that were served.
type bar struct{ X, Served, Failed int }

// Chart lays out the window, with the present at the right.
func (r *report) Chart() chart {
	const perSecond = int(time.Second / tick)
	all := r.window.calls()
	c := chart{Seconds: windowTicks / perSecond, Peak: 1, Served: all.served, Failed: all.failed}
	for w, x := r.window, c.Seconds-1; len(w) > 0; w, x = w[:max(0, len(w)-perSecond)], x-1 {
		calls := w.last(perSecond).calls()
		c.Bars = append(c.Bars, bar{x, calls.served, calls.failed})
		c.Peak = max(c.Peak, calls.total())
	}
	return c
}
