package traffic

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

const ms = time.Millisecond

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func drive(t *testing.T, length time.Duration, call func(context.Context, int) error) Calls {
	t.Helper()
	g, err := Start(t.Context(), Load{Rate: 10, Deadline: time.Second}, call)
	if err != nil {
		t.Fatal(err)
	}
	time.Sleep(length)
	g.Stop()
	g.Stop()
	return g.Calls()
}

func TestAStalledClientIsStillCalledOnSchedule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		calls := drive(t, 2950*ms, func(ctx context.Context, _ int) error {
			<-ctx.Done()
			return ctx.Err()
		})
		if len(calls) != 20 {
			t.Fatalf("recorded %d calls, want the 20 that timed out and none that Stop cancelled", len(calls))
		}
		for n, c := range calls {
			if c.Start.Sub(began) != time.Duration(n)*100*ms || c.Latency != time.Second || !errors.Is(c.Err, context.DeadlineExceeded) {
				t.Errorf("call %d began at %v, took %v and returned %v", n, c.Start.Sub(began), c.Latency, c.Err)
			}
		}
	})
}

func TestCallsAreRecordedAsTheyEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := drive(t, 190*ms, func(_ context.Context, n int) error {
			if n == 0 {
				time.Sleep(150 * ms)
				return errFailed
			}
			return nil
		})
		if len(calls) != 2 || calls[0].Err != nil || calls[0].Latency != 0 || !errors.Is(calls[1].Err, errFailed) || calls[1].Latency != 150*ms {
			t.Errorf("got %v, want the quick success and then the slow failure", calls)
		}
	})
}

func TestTheContextEndsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 250*ms)
		defer cancel()
		g, err := Start(ctx, Load{Rate: 10, Deadline: time.Second}, func(context.Context, int) error { return nil })
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second)
		if got := len(g.Calls()); got != 3 {
			t.Errorf("recorded %d calls, want 3", got)
		}
	})
}

func TestStartRefusesAnEmptyLoad(t *testing.T) {
	for _, load := range []Load{{Rate: 1}, {Deadline: time.Second}, {Rate: -1, Deadline: time.Second}} {
		if _, err := Start(t.Context(), load, nil); err == nil {
			t.Errorf("Start accepted %+v", load)
		}
	}
}

func TestALoadWithALengthLetsItsLastCallsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, err := Start(t.Context(), Load{Rate: 10, Deadline: time.Second, Length: time.Second}, func(ctx context.Context, _ int) error {
			<-ctx.Done()
			return ctx.Err()
		})
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		g.Stop()
		if calls := g.Calls(); len(calls) != 10 {
			t.Errorf("recorded %d calls, want the 10 of the first second", len(calls))
		}
	})
}
