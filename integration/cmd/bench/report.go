package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
)

// result is one client's samples of one workload.
type result struct {
	client  string
	samples []sample
}

func (r result) median(of func(sample) float64) float64 {
	values := make([]float64, len(r.samples))
	for i, s := range r.samples {
		values[i] = of(s)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// rateRatio is the mean of r's rate over the peer's in the same round, and the half-width of
// its 95% confidence interval. The margin is NaN after a single round.
func (r result) rateRatio(peer result) (ratio, margin float64) {
	var sum, squares float64
	for i, s := range r.samples {
		logRatio := math.Log(s.rate / peer.samples[i].rate)
		sum, squares = sum+logRatio, squares+logRatio*logRatio
	}
	n := float64(len(r.samples))
	freedom := n - 1
	studentT := 1.96 + 2.4/freedom + 3.3/(freedom*freedom) // within 2% from four rounds on
	ratio = math.Exp(sum / n)
	return ratio, ratio * studentT * math.Sqrt(max(squares-sum*sum/n, 0)/freedom/n)
}

func printHeader(out io.Writer) {
	fmt.Fprintln(out, "| Workload | Client | Fastest peer | Calls/s | p50, µs | p99, µs | CPU, µs | Allocations | Hedges and ejections |")
	fmt.Fprintln(out, "|---|---|---|--:|--:|--:|--:|--:|--:|")
}

// printRow gives the medians of one of our clients, each with its ratio to the
// best that any peer has in that column.
func printRow(out io.Writer, s server, w workload, ours result, peers []result) {
	by := func(of func(sample) float64) func(a, b result) int {
		return func(a, b result) int { return cmp.Compare(a.median(of), b.median(of)) }
	}
	cell := func(of func(sample) float64, best result) {
		fmt.Fprintf(out, " %.0f (%.2fx) |", ours.median(of), ours.median(of)/best.median(of))
	}
	rate := func(s sample) float64 { return s.rate }
	fastest := slices.MaxFunc(peers, by(rate))
	fmt.Fprintf(out, "| %s/%s | %s | %s |", s, w, ours.client, fastest.client)
	ratio, margin := ours.rateRatio(fastest)
	fmt.Fprintf(out, " %.0f (%.2fx ±%.2f) |", ours.median(rate), ratio, margin)
	for _, cost := range []func(sample) float64{
		func(s sample) float64 { return s.p50 },
		func(s sample) float64 { return s.p99 },
		func(s sample) float64 { return s.cpu },
		func(s sample) float64 { return s.allocs },
	} {
		cell(cost, slices.MinFunc(peers, by(cost)))
	}
	var alarms uint64
	var calls int
	for _, s := range ours.samples {
		alarms, calls = alarms+s.alarms, calls+s.calls
	}
	fmt.Fprintf(out, " %d in %d |\n", alarms, calls)
}
