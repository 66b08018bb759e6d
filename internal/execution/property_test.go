package execution

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cqlguard/cqlguard/internal/detect"
)

// randomCall is a call in a cluster where anything may happen at any time. It keeps
// its own account of what was sent, apart from the machine's log.
type randomCall struct {
	t       *rapid.T
	machine Machine[string]
	world   *world
	options Options

	now, deadline, wakeAt time.Time
	inFlight              []int
	sentIn                map[int]int // by attempt, the visit to a datacenter in which it was made
	visits                int
	dc                    string
	reachedWire           map[int]int // by visit
	startedNow            int         // attempts since time last passed
	mayBeApplied          int         // attempts
	served                bool
}

func pick[T any](t *rapid.T, label string, from ...T) T {
	return rapid.SampledFrom(from).Draw(t, label)
}

func TestPropertiesOfACall(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			c := newRandomCall(t)
			c.step(Event{Kind: Start})
			for events := 0; c.machine.Phase() != Done || len(c.inFlight) > 0; events++ {
				c.happen(events > 200)
			}
			c.checkResult()
		}
	})
}

func newRandomCall(t *rapid.T) *randomCall {
	c := &randomCall{t: t, world: newWorld(), now: time.Unix(1e9, 0), sentIn: map[int]int{}, reachedWire: map[int]int{}}
	c.options = Options{
		Timeout: pick(t, "timeout", 50*time.Millisecond, 2*time.Second), MinHedgeDelay: 10 * time.Millisecond,
		MaxAttempts: pick(t, "attempts", 3, 1, 10), FailoverWait: pick(t, "failover wait", 0, time.Second),
		Writes: pick(t, "writes", true, false), MayHedge: pick(t, "may hedge", true, false), NeedsQuorum: true,
		UnavailableMeansNotApplied: rapid.Bool().Draw(t, "checked whole"),
	}
	c.world.idempotent = !c.options.Writes || rapid.Bool().Draw(t, "idempotent")
	c.world.budget, c.deadline = pick(t, "budget", 20, 0, 1), c.now.Add(c.options.Timeout)
	c.machine.Reset(c.options, Times{Began: c.now, Deadline: c.deadline})
	return c
}

// happen delivers one event. With onlyTime, the call is left to reach its deadline.
func (c *randomCall) happen(onlyTime bool) {
	t, w := c.t, c.world
	what := "time"
	if c.machine.Phase() == Done {
		what = "end"
	} else if !onlyTime {
		what = pick(t, "event", "time", "end", "time", "end", "rank", "reconnect", "route", "long wait")
	}
	host := pick(t, "host", "a", "b", "c", "x", "y", "z")
	switch {
	case what == "end" && len(c.inFlight) > 0:
		c.endAttempt()
	case what == "rank":
		w.ranks[host] = pick(t, "rank", detect.Silent, detect.Unreachable, detect.Suspect, detect.Ready)
		c.step(Event{Kind: ClusterChanged})
	case what == "reconnect":
		w.ranks[host], w.reconnected[host] = detect.Ready, c.now
		c.step(Event{Kind: ClusterChanged})
	case what == "route":
		w.route = Route{
			DC: pick(t, "dc", "east", "west"), FailoverImminent: pick(t, "imminent", false, false, true),
			Down: pick(t, "down", nil, nil, errDown), NoQuorum: pick(t, "no quorum", nil, nil, errNoQuorum),
		}
		c.step(Event{Kind: ClusterChanged})
	case what == "long wait":
		for until := c.now.Add(c.options.Timeout / 3); c.now.Before(until) && c.machine.Phase() != Done; {
			c.wake()
		}
	default:
		c.wake()
	}
}

func (c *randomCall) wake() {
	c.now, c.startedNow = c.wakeAt, 0
	c.step(Event{Kind: Timer})
}

func (c *randomCall) endAttempt() {
	i := rapid.IntRange(0, len(c.inFlight)-1).Draw(c.t, "attempt")
	id, failure := c.inFlight[i], detect.Tombstones-detect.Failure(rapid.IntRange(0, int(detect.Tombstones)).Draw(c.t, "failure"))
	if failure.NonRetryable() && rapid.Bool().Draw(c.t, "go on instead") {
		failure = detect.Unconnected
	}
	outcome := detect.Outcome{Failure: failure, Sent: failure == detect.None || failure != detect.Unconnected && rapid.Bool().Draw(c.t, "sent")}
	c.inFlight = slices.Delete(c.inFlight, i, i+1)

	refused := failure == detect.NotServing || failure.NonRetryable() || failure == detect.Unavailable && c.options.UnavailableMeansNotApplied
	if outcome.Sent {
		c.reachedWire[c.sentIn[id]]++
	}
	if outcome.Sent && !refused && c.options.Writes {
		c.mayBeApplied++
	}
	c.served = c.served || failure == detect.None
	c.step(Event{Kind: AttemptEnded, Attempt: id, Outcome: outcome})
}

func (c *randomCall) step(event Event) {
	action := c.machine.Step(c.now, event, c.world)
	if dc := c.machine.DC(); dc != c.dc {
		c.dc, c.visits = dc, c.visits+1
	}
	if c.wakeAt = action.WakeAt; action.Kind != Finish && (!c.wakeAt.After(c.now) || c.wakeAt.After(c.deadline)) {
		c.t.Fatalf("with %v to its deadline, the call is not done and asks to be woken in %v", c.deadline.Sub(c.now), c.wakeAt.Sub(c.now))
	}
	if action.Kind != Send {
		return
	}
	if !c.world.idempotent && (c.mayBeApplied > 0 || len(c.inFlight) > 0) {
		c.t.Fatalf("a write that cannot be repeated is sent while an earlier attempt may have been applied")
	}
	c.inFlight, c.sentIn[action.Attempt] = append(c.inFlight, action.Attempt), c.visits
	if c.startedNow++; len(c.inFlight) > maxInFlight || c.startedNow > maxLogged {
		c.t.Fatalf("%d attempts are in flight, and %d were started with no time passing", len(c.inFlight), c.startedNow)
	}
}

func (c *randomCall) checkResult() {
	result, others := c.machine.Result(), c.mayBeApplied
	if c.served && c.options.Writes {
		others--
	}
	if result.Unknown != (others > 0) || c.served != (result.Ending == Served) {
		c.t.Fatalf("the result is %q, but served is %t and %d other attempts may have been applied", describeResult(result), c.served, others)
	}
	for _, sent := range c.reachedWire {
		if sent > c.options.MaxAttempts+1 { // the one more follows a reconnect, or a wait for a failover
			c.t.Fatalf("%d attempts were sent in one datacenter, and the limit is %d", sent, c.options.MaxAttempts)
		}
	}
}

func TestTheMachineHasNoClockGoroutineOrIO(t *testing.T) {
	allowed := []string{`"slices"`, `"time"`, `"github.com/cqlguard/cqlguard/internal/detect"`}
	for _, name := range []string{"machine.go", "step.go", "attempt_log.go", "route.go", "retry.go", "hedge.go"} {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.ImportSpec:
				if !slices.Contains(allowed, node.Path.Value) {
					t.Errorf("%s imports %s", name, node.Path.Value)
				}
			case *ast.GoStmt:
				t.Errorf("%s starts a goroutine", name)
			case *ast.CallExpr:
				if function, ok := node.Fun.(*ast.SelectorExpr); ok {
					if pkg, ok := function.X.(*ast.Ident); ok && pkg.Name == "time" {
						t.Errorf("%s calls time.%s", name, function.Sel.Name)
					}
				}
			}
		}
	}
}
