package main

import (
	"cmp"
	"fmt"
	"io"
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
	cell(rate, fastest)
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
