package admission

import (
	"context"
	"errors"
	"flag"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

const gateTimeout = 2 * time.Second

// gateCall is a call that has come to a gate.
type gateCall struct {
	cancel   context.CancelFunc
	deadline time.Time
	decided  chan struct{} // closed once permit and err are set
	permit   Permit
	err      error
}

// arriveAt makes a call as a session does, and returns once it runs, waits or has been refused.
func arriveAt(ctx context.Context, g *Gate, call Call, allowed time.Duration) *gateCall {
	call.Began, call.Deadline = time.Now(), time.Now().Add(allowed)
	ctx, cancel := context.WithCancel(ctx)
	c := &gateCall{cancel: cancel, deadline: call.Deadline, decided: make(chan struct{})}
	go func() {
		defer close(c.decided)
		defer cancel()
		var ok bool
		if c.permit, ok = g.TryAcquire(); !ok {
			c.permit, c.err = g.Acquire(ctx, call)
		}
	}()
	synctest.Wait()
	return c
}

func (c *gateCall) waits() bool {
	synctest.Wait()
	select {
	case <-c.decided:
		return false
	default:
		return true
	}
}

func (c *gateCall) runs() bool { return !c.waits() && c.err == nil }

func (c *gateCall) refusedWith(reason error) bool { return !c.waits() && errors.Is(c.err, reason) }

// limitedGate returns a gate whose limit of one is taken by the call returned.
func limitedGate(t *testing.T, maxCalls int) (*Gate, *gateCall) {
	g := NewGate(Config{MaxCalls: maxCalls, Timeout: gateTimeout})
	g.mu.Lock()
	g.limit.begin(time.Now(), 1)
	g.heldAt = time.Now()
	g.unlock()
	return g, arriveAt(t.Context(), g, Call{}, gateTimeout)
}

func TestAGateRefusesAtOncePastMaxCalls(t *testing.T) {
	for _, off := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			g := NewGate(Config{MaxCalls: 4, Timeout: gateTimeout, Off: off})
			for range 4 {
				arriveAt(t.Context(), g, Call{}, gateTimeout)
			}
			if !arriveAt(t.Context(), g, Call{}, gateTimeout).refusedWith(ErrFull) {
				t.Error("the fifth call was not refused")
			}
			if got, want := g.Stats(), (Stats{Running: 4, Limit: 4, Shed: 1}); got != want {
				t.Errorf("Stats is %+v, want %+v", got, want)
			}
			if !arriveAt(Exempt(t.Context()), g, Call{}, gateTimeout).runs() {
				t.Error("an exempt call was held back")
			}
		})
	}
}

func TestAFreedPlaceGoesToTheOldestForegroundCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, running := limitedGate(t, 8)
		defer g.Close()
		background := arriveAt(t.Context(), g, Call{Background: true}, gateTimeout)
		older := arriveAt(t.Context(), g, Call{}, gateTimeout)
		newer := arriveAt(t.Context(), g, Call{}, gateTimeout)
		for i, next := range []*gateCall{older, newer, background} {
			if !next.waits() {
				t.Fatalf("call %d did not wait for its turn", i)
			}
			g.Release(running.permit, Outcome{})
			if running = next; !next.runs() || !next.permit.Waited {
				t.Fatalf("call %d did not get the place", i)
			}
		}
	})
}

func TestAWaitEndsWithItsReason(t *testing.T) {
	for reason, test := range map[error]struct {
		end  func(*Gate, *gateCall)
		shed uint64
	}{
		context.Canceled: {func(_ *Gate, c *gateCall) { c.cancel() }, 0},
		ErrClosed:        {func(g *Gate, _ *gateCall) { g.Close() }, 0},
		ErrOverloaded:    {func(_ *Gate, c *gateCall) { time.Sleep(time.Until(c.deadline)) }, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			g, _ := limitedGate(t, 8)
			c := arriveAt(t.Context(), g, Call{}, gateTimeout/16)
			if test.end(g, c); !c.refusedWith(reason) {
				t.Errorf("the wait did not end with %q", reason)
			}
			if stats := g.Stats(); stats.Running != 1 || stats.Waiting != 0 || stats.Shed != test.shed {
				t.Errorf("after %q, Stats is %+v", reason, stats)
			}
		})
	}
}

func TestAFullGateShedsABackgroundCallFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, _ := limitedGate(t, 3)
		defer g.Close()
		older := arriveAt(t.Context(), g, Call{}, gateTimeout)
		background := arriveAt(t.Context(), g, Call{Background: true}, gateTimeout)
		newer := arriveAt(t.Context(), g, Call{}, gateTimeout)
		if !background.refusedWith(ErrOverloaded) || !older.waits() || !newer.waits() {
			t.Error("it was not the background call that made room")
		}
	})
}

// gateModel keeps its own account of the calls that have come to a gate.
type gateModel struct {
	gate             *Gate
	waiting, running []*gateCall
	shed             uint64
}

func (m *gateModel) step(t *rapid.T) {
	millis := func(label string, most int) time.Duration {
		return time.Duration(rapid.IntRange(1, most).Draw(t, label)) * time.Millisecond
	}
	switch action := rapid.SampledFrom([]string{"arrive", "end", "arrive", "sleep", "cancel"}).Draw(t, "action"); {
	case action == "arrive":
		call := Call{
			Statement: rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "statement"), Background: rapid.Bool().Draw(t, "background"),
			Token: rapid.Int64Range(0, 2).Draw(t, "token"), HasToken: rapid.Bool().Draw(t, "has token"),
		}
		allowed := millis("allowed", 4000)
		for range rapid.IntRange(1, 8).Draw(t, "calls") {
			m.waiting = append(m.waiting, arriveAt(context.Background(), m.gate, call, allowed))
		}
	case action == "end" && len(m.running) > 0:
		i := rapid.IntRange(0, len(m.running)-1).Draw(t, "call")
		m.gate.Release(m.running[i].permit, Outcome{Latency: millis("latency", 2000), Allowed: gateTimeout, Missed: rapid.Bool().Draw(t, "missed")})
		m.running = slices.Delete(m.running, i, i+1)
	case action == "cancel" && len(m.waiting) > 0:
		m.waiting[rapid.IntRange(0, len(m.waiting)-1).Draw(t, "call")].cancel()
	default:
		time.Sleep(millis("sleep", 1000))
	}
}

// check collects the verdicts that have been given, and compares the gate with the model.
func (m *gateModel) check(t *rapid.T) {
	m.waiting = slices.DeleteFunc(m.waiting, func(c *gateCall) bool {
		switch {
		case c.waits():
			if time.Now().After(c.deadline) {
				t.Fatal("a call waits past its deadline")
			}
			return false
		case c.permit.ticket != nil && len(c.permit.ticket.verdict) > 0:
			t.Fatal("a call was given two verdicts")
		case c.err == nil:
			m.running = append(m.running, c)
		case errors.Is(c.err, ErrFull), errors.Is(c.err, ErrOverloaded):
			m.shed++
		}
		return true
	})
	stats, cfg := m.gate.Stats(), m.gate.cfg
	if stats.Running != len(m.running) || stats.Waiting != len(m.waiting) || stats.Shed != m.shed {
		t.Fatalf("Stats is %+v, but %d run, %d wait and %d were shed", stats, len(m.running), len(m.waiting), m.shed)
	}
	if stats.Running+stats.Waiting > cfg.MaxCalls || stats.Limit < 1 {
		t.Fatalf("Stats is %+v, with MaxCalls %d", stats, cfg.MaxCalls)
	}
	// The last places of MaxCalls are kept from a flow that has many, so they do not count as free.
	free := stats.Running < stats.Limit && stats.Running < placesPerFreePlace*(cfg.MaxCalls-stats.Running)
	if stats.Waiting > 0 && (free || cfg.Off) {
		t.Fatalf("a call waits while a place is free: %+v", stats)
	}
}

func TestAGateAccountsForEveryCall(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		if err := seed.Value.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			g := NewGate(Config{MaxCalls: rapid.IntRange(1, 40).Draw(t, "MaxCalls"), Timeout: gateTimeout, Off: rapid.IntRange(0, 4).Draw(t, "off") == 4})
			defer g.Close()
			m := &gateModel{gate: g}
			for range 80 {
				m.step(t)
				m.check(t)
			}
			for len(m.running) > 0 {
				g.Release(m.running[0].permit, Outcome{})
				m.running = m.running[1:]
				m.check(t)
			}
			if q := &g.queue; q.calls != 0 || q.waiting != 0 || len(q.flows)+len(q.partitions)+len(q.backlogged) > 0 {
				t.Fatalf("every call has ended, but the queue holds %+v", *q)
			}
		})
	})
}
