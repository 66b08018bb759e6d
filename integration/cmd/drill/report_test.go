package main

import (
	"encoding/xml"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/traffic"
	"github.com/cqlguard/cqlguard/session"
)

// sampleResult is a scenario in which calls take 5 ms, but for those from 7 s into the
// fault until half a second after it, which fail in 900 ms.
func sampleResult() result {
	from := time.Unix(100, 0)
	l := &clientRun{candidate: candidate{name: "a <b> & c", guarded: true, failsOver: true}, left: true, leftAfter: 750 * time.Millisecond}
	for at := -lead; at < faultLength+tail; at += time.Second / rate {
		c := traffic.Call{Start: from.Add(at), Latency: 5 * time.Millisecond}
		if at >= 7*time.Second && at <= faultLength+time.Second/2 {
			c.Latency, c.Err = 900*time.Millisecond, errors.New("lost")
		}
		l.calls = append(l.calls, c)
	}
	l.requests.Store(400)
	l.remote.Store(100)
	return result{
		scenario: scenario{name: "Trouble", fault: silence, losesDC: true, increments: true},
		during:   traffic.Window{From: from, To: from.Add(faultLength)},
		runs:     []*clientRun{l},
	}
}

func TestTheTableShowsWhatHappened(t *testing.T) {
	const want = "| Trouble | a <b> & c | 61 | 5.0 ms | 900 ms | 1.25 | 25% | " +
		"failed over in 0.75 s; 0 applied twice; 21 failed up to 0.50 s after the heal |"
	if got := table([]result{sampleResult()}); !strings.Contains(strings.Join(strings.Fields(got), " "), want) {
		t.Errorf("no %q in:\n%s", want, got)
	}
}

func TestThePictureShowsWhatHappened(t *testing.T) {
	var svg struct {
		Texts []string `xml:"text"`
		Paths []struct {
			Class string `xml:"class,attr"`
			Steps string `xml:"d,attr"`
		} `xml:"path"`
	}
	if err := xml.Unmarshal([]byte(picture([]result{sampleResult()})), &svg); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"Trouble", "a <b> & c", "61 failed", "p99 900 ms"} {
		if !slices.Contains(svg.Texts, want) {
			t.Errorf("no %q in %q", want, svg.Texts)
		}
	}
	bars := svg.Paths[len(svg.Paths)-1]
	first := fmt.Sprintf("M%.1f %.1fV%.1f", column(0)+plotWidth*9/13, headHeight+plotHeight, headHeight)
	if bars.Class != "failed" || strings.Count(bars.Steps, "M") != 7 || !strings.HasPrefix(bars.Steps, first) {
		t.Errorf("got %+v, want 7 bars that begin with %s", bars, first)
	}
}

// sampleSurge serves 100 reads a second. During the surge one call in four succeeds and the rest
// are shed. For 3 s after it, every call times out.
func sampleSurge() result {
	from := time.Unix(100, 0)
	l := &clientRun{candidate: candidate{name: "a"}, readsRun: 6300, startLag: 12 * time.Millisecond, gauges: []gauge{{queue: 2500 * time.Millisecond}, {}}}
	for at, n := -lead, 0; at < surgeLength+surgeTail; at, n = at+10*time.Millisecond, n+1 {
		c := traffic.Call{Start: from.Add(at), Latency: 5 * time.Millisecond}
		switch {
		case at >= 0 && at < surgeLength && n%4 > 0:
			c.Err = session.ErrTooManyCalls
		case at >= surgeLength && at < surgeLength+3*time.Second:
			c.Err = session.ErrOperationTimedOut
		}
		l.calls = append(l.calls, c)
	}
	return result{
		scenario: scenario{name: "Surge", surge: true}, capacity: 100,
		during: traffic.Window{From: from, To: from.Add(surgeLength)}, runs: []*clientRun{l},
	}
}

func TestASurgeIsShownBesideTheFaults(t *testing.T) {
	results := []result{sampleResult(), sampleSurge()}
	got := strings.Join(strings.Fields(tables(results)+picture(results)), " ")
	for _, want := range []string{
		"| Trouble |", "| a | 25% | 1425 of 3700 | 1125 | 5.0 ms | 5.0 ms | 3.0 s | 2.5 s | 2.8 | 0% | 12 ms |",
		">61 failed<", ">served 25% of capacity<", ">13 s<", ">37 s<",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, tables(results))
		}
	}
}

func TestACapacityThatWasExceededIsDoubted(t *testing.T) {
	for capacity, want := range map[float64]bool{25: false, 20: true} {
		r := sampleSurge()
		r.capacity = capacity
		if got := strings.Contains(r.surgeTable(), "No row is to be trusted"); got != want {
			t.Errorf("at a capacity of %v:\n%s", capacity, r.surgeTable())
		}
	}
}

func TestAClientThatFailsToTheEndHasNotRecovered(t *testing.T) {
	r := sampleSurge()
	l := r.runs[0]
	l.calls[len(l.calls)-10].Err = session.ErrOperationTimedOut
	if got := r.recovery(l); got != "over 19 s" {
		t.Errorf("the recovery is %q", got)
	}
}

func TestEvaluator(t *testing.T) {
	if err := checkGuarantees([]result{sampleResult()}); err != nil {
		t.Errorf("a sound run: %v", err)
	}
	for want, spoil := range map[string]func(*result, *clientRun){
		"applied twice":     func(_ *result, l *clientRun) { l.audit.Doubled = 1 },
		"misreported":       func(_ *result, l *clientRun) { l.audit.Untrue = 1 },
		"left the local DC": func(_ *result, l *clientRun) { l.failsOver, l.left = false, false },
		"without cause":     func(r *result, _ *clientRun) { r.losesDC = false },
		"never failed over": func(_ *result, l *clientRun) { l.left = false },
		"took 2.01 s":       func(_ *result, l *clientRun) { l.leftAfter = 2010 * time.Millisecond },
	} {
		r := sampleResult()
		spoil(&r, r.runs[0])
		if err := checkGuarantees([]result{r}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		r.runs[0].guarded = false
		if err := checkGuarantees([]result{r}); err != nil {
			t.Errorf("a peer was checked: %v", err)
		}
	}
}

func TestNoScenarioFollowsAFinalOne(t *testing.T) {
	scenarios, surges := splitSurges(allScenarios())
	if slices.ContainsFunc(surges, func(s scenario) bool { return !s.surge }) {
		t.Error("a fault follows a surge")
	}
	for _, s := range scenarios[:len(scenarios)-1] {
		if s.final {
			t.Errorf("%q is final, and not the last", s.name)
		}
	}
}
