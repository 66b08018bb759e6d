package main

import (
	"fmt"
	"html"
	"math"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

// The picture is a grid of timelines: a row for each scenario, a column for each client.
const (
	margin      = 16.0
	labelWidth  = 208.0
	headHeight  = 104.0
	footHeight  = 26.0
	plotWidth   = 160.0
	plotHeight  = 36.0
	columnWidth = plotWidth + 12
	rowHeight   = plotHeight + 24

	step = 250 * time.Millisecond
)

// It has a background of its own, since a page's theme need not be the reader's system's.
const style = `<style>
text{font:12px -apple-system,"Segoe UI",Helvetica,Arial,sans-serif;fill:#1f2328}
.title{font-size:15px}.title,.strong,.bad{font-weight:600}.quiet{fill:#59636e}.quiet,.bad{font-size:11px}
.card{fill:#fff;stroke:#d1d9e0}.plot{fill:#f6f8fa}.fault{fill:#e1e6eb}.bad{fill:#cf222e}.failed{fill:#fa6a66}
.latency{fill:none;stroke:#0550ae;stroke-width:1.4;stroke-linejoin:round}
@media (prefers-color-scheme:dark){
text{fill:#f0f6fc}.quiet{fill:#9198a1}.card{fill:#0d1117;stroke:#3d444d}.plot{fill:#151b23}.fault{fill:#2a313c}
.bad{fill:#ff7b72}.failed{fill:#c93c37}.latency{stroke:#79c0ff}}
</style>
`

type canvas struct{ strings.Builder }

func (c *canvas) rect(class string, x, y, width, height float64) {
	fmt.Fprintf(c, `<rect class="%s" x="%.1f" y="%.1f" width="%.1f" height="%.1f"/>`+"\n", class, x, y, width, height)
}

func (c *canvas) text(class, anchor string, x, y float64, text string) {
	fmt.Fprintf(c, `<text class="%s" text-anchor="%s" x="%.1f" y="%.1f">%s</text>`+"\n", class, anchor, x, y, html.EscapeString(text))
}

func column(i int) float64 { return margin + labelWidth + float64(i)*columnWidth }

// picture draws one or more results as SVG.
func picture(results []result) string {
	var c canvas
	c.heading()
	runs := results[0].runs
	for i, l := range runs {
		c.text("strong", "start", column(i), headHeight-12, l.name)
	}
	c.text("quiet", "end", column(0)-5, headHeight+8, fmt.Sprintf("%.0f s", deadline.Seconds()))
	c.text("quiet", "end", column(0)-5, headHeight+plotHeight, "1 ms")
	y := headHeight
	for row, r := range results {
		c.text("strong", "start", margin, y+plotHeight/2+4, r.name)
		if r.surge {
			c.text("quiet", "start", margin, y+plotHeight+13, fmt.Sprintf("%.0f reads a second", surgeFactor*r.capacity))
		}
		for i, l := range r.runs {
			c.timeline(r, l, column(i), y)
		}
		y += rowHeight
		// Rows of the same length share the time axis below them.
		if length := r.whole().Length(); row == len(results)-1 || results[row+1].whole().Length() != length {
			for i := range runs {
				c.text("quiet", "start", column(i), y+10, "0")
				c.text("quiet", "end", column(i)+plotWidth, y+10, fmt.Sprintf("%.0f s", length.Seconds()))
			}
			y += footHeight
		}
	}
	width := column(len(runs)) + 4
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]g" height="%[2]g" viewBox="0 0 %[1]g %[2]g" role="img">
<title>Failed calls and latency of each client through each fault</title>
%[3]s<rect class="card" x=".5" y=".5" width="%[4]g" height="%[5]g" rx="6"/>
%[6]s</svg>
`, width, y, style, width-1, y-1, &c)
}

func (c *canvas) heading() {
	c.text("title", "start", margin, 30, fmt.Sprintf("Real Cassandra, %d + %d nodes: %d calls a second for each client, with a deadline of %.0f s",
		nodesPerDC, nodesPerDC, rate, deadline.Seconds()))
	const y = 56
	c.rect("fault", margin, y-10, 18, 12)
	c.text("", "start", margin+24, y, "the fault")
	c.rect("failed", 120, y-10, 18, 12)
	c.text("", "start", 144, y, "share of calls that failed")
	fmt.Fprintf(c, `<path class="latency" d="M320 %dh18"/>`+"\n", y-4)
	c.text("", "start", 344, y, fmt.Sprintf("slowest call of each %d ms, on a log scale", step.Milliseconds()))
}

func (c *canvas) timeline(r result, l *clientRun, x, y float64) {
	whole := r.whole()
	across := func(t time.Time) float64 { return x + plotWidth*float64(t.Sub(whole.From))/float64(whole.Length()) }
	c.rect("plot", x, y, plotWidth, plotHeight)
	if r.fault != nil || r.surge {
		end := r.during.To
		if r.final {
			end = whole.To
		}
		c.rect("fault", across(r.during.From), y, across(end)-across(r.during.From), plotHeight)
	}

	var bars, line strings.Builder
	for from := whole.From; from.Before(whole.To); from = from.Add(step) {
		s := l.calls.Started(traffic.Window{From: from, To: from.Add(step)})
		if s.Calls == 0 {
			continue
		}
		left, right := across(s.From), across(s.To)
		if s.Failed > 0 {
			top := y + plotHeight*(1-float64(s.Failed)/float64(s.Calls))
			fmt.Fprintf(&bars, "M%.1f %.1fV%.1fH%.1fV%.1fz", left, y+plotHeight, top, right, y+plotHeight)
		}
		// Of fewer than a hundred calls, the 99th percentile is the slowest. A surge has a few more.
		fmt.Fprintf(&line, "%.1f,%.1f ", (left+right)/2, y+plotHeight*(1-logScale(s.P99)))
	}
	if bars.Len() > 0 {
		fmt.Fprintf(c, `<path class="failed" d="%s"/>`+"\n", &bars)
	}
	fmt.Fprintf(c, `<polyline class="latency" points="%s"/>`+"\n", &line)

	if r.surge {
		// Every client must fail most calls of a surge, so what counts is how many it serves.
		c.text("quiet", "start", x, y+plotHeight+13, fmt.Sprintf("served %.0f%% of capacity", 100*r.goodput(l)/r.capacity))
		return
	}
	failed, class := l.calls.Started(whole).Failed, "quiet"
	if failed > 0 {
		class = "bad"
	}
	c.text(class, "start", x, y+plotHeight+13, fmt.Sprintf("%d failed", failed))
	c.text("quiet", "end", x+plotWidth, y+plotHeight+13, "p99 "+millis(l.calls.Started(r.during).P99))
}

// logScale places a latency between a millisecond, at 0, and the deadline, at 1.
func logScale(latency time.Duration) float64 {
	latency = min(max(latency, time.Millisecond), deadline)
	return math.Log(float64(latency)/float64(time.Millisecond)) / math.Log(float64(deadline/time.Millisecond))
}
