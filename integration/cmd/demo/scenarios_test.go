package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

func TestTheReportShowsWhatHappened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var broken atomic.Bool
		g, err := traffic.Start(t.Context(), traffic.Load{Rate: 10, Deadline: deadline}, func(context.Context, int) error {
			time.Sleep(50 * time.Millisecond)
			if broken.Load() {
				return errors.New("refused")
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		defer g.Stop()
		var out strings.Builder
		r := report{out: &out, runs: []clientRun{{"app", g.Calls}}}
		phases, err := runScenarios(t.Context(), r, []scenario{
			{"well", "", 1, nil},
			{"broken", "", 4, func() error { broken.Store(true); return nil }},
			{"mended", "", 3, func() error { broken.Store(false); return nil }},
		})
		if err != nil {
			t.Fatal(err)
		}
		r.table(phases)

		words := strings.Join(strings.Fields(out.String()), " ")
		for _, want := range []string{
			"1 s | ########## 10 0 50.0 ms",
			"5 s | xxxxxxxxxx 0 10 50.0 ms last error from app: refused",
			"well app 10 0 50.0 ms -",
			"broken app 40 40 50.0 ms not within 4 s",
			"mended app 30 0 50.0 ms 0.05 s",
		} {
			if !strings.Contains(words, want) {
				t.Errorf("no %q in:\n%s", want, &out)
			}
		}
	})
}

func TestAFaultThatCannotBeStagedEndsTheRun(t *testing.T) {
	cause := errors.New("address in use")
	_, err := runScenarios(t.Context(), report{out: io.Discard}, []scenario{{begin: func() error { return cause }}})
	if !errors.Is(err, cause) {
		t.Errorf("got %v, want %v", err, cause)
	}
}
