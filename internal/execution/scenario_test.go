package execution

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/cqlguard/cqlguard/internal/detect"
)

// The words of the scenario files, in the order of the constants that they stand for.
const (
	failureNames = "none unconnected connection-lost cancelled not-serving unavailable overloaded timed-out server-error invalid tombstones"
	rankNames    = "ready busy slow-start failing ejected suspect silent unreachable"
	reasonNames  = "first retry hedge reroute after-reconnect last-local"
	phaseNames   = "waiting-to-connect waiting-for-a-host in-flight backoff waiting-for-failover done"
	endingNames  = "- served failed no-host bad-datacenter expired expired-with-no-host caller-gone session-closed"
)

func nameOf[T ~uint8](names string, value T) string { return strings.Fields(names)[value] }

// TestScenarios runs the files in testdata, whose README explains them.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata/scenarios", func(t *testing.T, path string) {
		var s scenario
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s.t, s.line, s.output = t, d, nil
			s.run()
			return cmp.Or(strings.Join(s.output, "\n"), "nothing")
		})
	})
}

// scenario plays the runner's part, on a clock of its own.
type scenario struct {
	t      *testing.T
	line   *datadriven.TestData
	output []string

	machine     Machine[string]
	world       *world
	options     Options
	sessionAge  time.Duration
	began, now  time.Time
	wakeAt      time.Time
	inFlight    []int
	lastPrinted string
}

func (s *scenario) run() {
	if s.world == nil && s.line.Cmd != "call" {
		s.refuse("the file must begin with call, and have no byte-order mark, but begins with %q", s.line.Cmd)
	}
	switch s.line.Cmd {
	case "call":
		s.start()
	case "set":
		s.applySettings(s.line.CmdArgs)
		s.step(Event{Kind: ClusterChanged})
	case "wait":
		until := s.now.Add(s.duration(s.word(0)))
		for s.machine.Phase() != Done && !s.wakeAt.After(until) {
			s.now = s.wakeAt
			s.step(Event{Kind: Timer})
		}
		s.now = until
	case "freeze":
		s.now = s.now.Add(s.duration(s.word(0)))
		s.step(Event{Kind: Timer, TimerLag: s.now.Sub(s.wakeAt)})
	case "answer":
		s.end(detect.Outcome{Sent: true})
	case "fail":
		failure := detect.Failure(s.oneOf(failureNames, s.word(1)))
		s.end(detect.Outcome{Failure: failure, Sent: !s.line.HasArg("unsent")})
	case "cancel":
		s.step(Event{Kind: Canceled})
	case "close":
		s.step(Event{Kind: Closed})
	case "schema-changed":
		s.step(Event{Kind: SchemaChanged})
	case "repeat":
		s.repeat()
	default:
		s.refuse("%q is not a command: use call, set, wait, freeze, answer, fail, cancel, close, schema-changed or repeat", s.line.Cmd)
	}
}

// repeat runs the lines below its own, and keeps the output of the last round.
func (s *scenario) repeat() {
	line, body := *s.line, s.line.Input
	for range s.number(s.word(0)) {
		s.output = nil
		for text := range strings.Lines(body) {
			var err error
			if line.Cmd, line.CmdArgs, err = datadriven.ParseLine(strings.TrimSpace(text)); err != nil {
				s.refuse("%v", err)
			}
			s.line = &line
			s.run()
		}
	}
}

func (s *scenario) start() {
	s.began = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	s.world, s.now, s.sessionAge, s.inFlight, s.lastPrinted = newWorld(), s.began, time.Hour, nil, ""
	s.options = Options{
		Timeout: 2 * time.Second, MaxAttempts: 3, MinHedgeDelay: 10 * time.Millisecond,
		UnavailableMeansNotApplied: true, MayHedge: true, NeedsQuorum: true,
	}
	kind := s.word(0)
	s.oneOf("read write increment lwt", kind)
	s.options.Writes, s.world.idempotent = kind != "read", kind == "read" || kind == "write"
	if kind == "lwt" {
		s.options.MayHedge, s.options.UnavailableMeansNotApplied, s.options.PinnedToLocalDC = false, false, true
	}
	s.applySettings(s.line.CmdArgs[1:])
	s.machine.Reset(s.options, Times{SessionOpened: s.began.Add(-s.sessionAge), Began: s.began, Deadline: s.began.Add(s.options.Timeout)})
	s.step(Event{Kind: Start})
}

func (s *scenario) applySettings(args []datadriven.CmdArg) {
	for _, arg := range args {
		value := strings.Join(arg.Vals, ",")
		if s.line.Cmd != "call" || !s.setOption(arg.Key, value) {
			s.setWorld(arg.Key, value)
		}
	}
}

func (s *scenario) setOption(key, value string) (known bool) {
	switch o := &s.options; key {
	case "attempts":
		o.MaxAttempts = s.number(value)
	case "timeout":
		o.Timeout = s.duration(value)
	case "failover-wait":
		o.FailoverWait = s.duration(value)
	case "hedge":
		o.MayHedge = s.yes(value)
	case "needs-quorum":
		o.NeedsQuorum = s.yes(value)
	case "session-age":
		s.sessionAge = s.duration(value)
	default:
		return false
	}
	return true
}

func (s *scenario) setWorld(key, value string) {
	errorIfYes := func(err error) error {
		if s.yes(value) {
			return err
		}
		return nil
	}
	switch w := s.world; key {
	case "a", "b", "c", "x", "y", "z":
		w.ranks[key] = detect.Rank(s.oneOf(rankNames, value))
	case "all":
		for _, host := range hostsOf(w.route.DC) {
			s.setWorld(host, value)
		}
	case "reconnected":
		s.oneOf("a b c x y z", value)
		w.ranks[value], w.reconnected[value] = detect.Ready, s.now
	case "dc":
		w.route = [...]Route{{DC: "east"}, {DC: "west"}, {Connecting: true}, {UnknownDC: errUnknownDC}, {}}[s.oneOf("east west none unknown unnamed", value)]
	case "connect-failed":
		w.route.ConnectErr = errorIfYes(errConnect)
	case "bad-config":
		w.route.ConnectErr, w.route.BadConfig = errorIfYes(errConnect), s.yes(value)
	case "down":
		w.route.Down = errorIfYes(errDown)
	case "no-quorum":
		w.route.NoQuorum = errorIfYes(errNoQuorum)
	case "stalled-for":
		w.route.StalledSince = s.now.Add(-s.duration(value))
	case "needs-repair":
		w.route.NeedsRepair = errorIfYes(errNeedsRepair)
	case "failover-imminent":
		w.route.FailoverImminent = s.yes(value)
	case "budget":
		w.budget = s.number(value)
	case "hedge-delay":
		w.hedgeDelay = s.duration(value)
	case "idempotent":
		w.idempotent = s.yes(value)
	case "transferring":
		w.transferring = s.yes(value)
	case "huge-reply-from":
		s.oneOf("a b c x y z", value)
		w.hugeReplyFrom = value
	case "hedge-permit-taken":
		w.hedgePermitTaken = s.yes(value)
	case "queued":
		w.queued = s.yes(value)
	case "overloaded":
		w.overloaded = s.yes(value)
	case "saturated":
		w.saturated = s.yes(value)
	case "closing":
		w.closing = s.yes(value)
	case "permit-taken":
		w.permitTaken = s.yes(value)
	default:
		s.refuse("%q is not a setting of this command", key)
	}
}

func (s *scenario) end(outcome detect.Outcome) {
	var id int
	if word := s.word(0); word == "newest" && len(s.inFlight) > 0 {
		id = slices.Max(s.inFlight)
	} else {
		id = s.number(word)
	}
	i := slices.Index(s.inFlight, id)
	if i < 0 {
		s.refuse("attempt %d is not in flight; these are: %v", id, s.inFlight)
	}
	s.inFlight = slices.Delete(s.inFlight, i, i+1)
	event := Event{Kind: AttemptEnded, Attempt: id, Outcome: outcome}
	if s.line.HasArg("with-cancel") {
		event.With = Canceled
	}
	s.step(event)
}

func (s *scenario) step(event Event) {
	budget := s.world.budget
	action := s.machine.Step(s.now, event, s.world)
	if s.wakeAt = action.WakeAt; action.Kind != Finish && !s.wakeAt.After(s.now) {
		s.refuse("the machine asks to be woken at once, which is a busy loop")
	}
	if (action.Kind == Finish) != (s.machine.Phase() == Done) {
		s.refuse("the action does not fit the phase, which is %s", nameOf(phaseNames, s.machine.Phase()))
	}
	text := s.describe(action)
	if spent := budget - s.world.budget; spent > 0 {
		text += ", from the budget"
	} else if spent < 0 {
		text += ", and the budget is refunded"
	}
	if action.Kind == Send {
		s.inFlight = append(s.inFlight, action.Attempt)
	}
	if text != "" && (text != s.lastPrinted || action.Kind == Finish) {
		s.output, s.lastPrinted = append(s.output, fmt.Sprintf("%v: %s", s.now.Sub(s.began), text)), text
	}
}

func (s *scenario) describe(action Action[string]) string {
	switch result := s.machine.Result(); {
	case action.Kind == Send:
		return fmt.Sprintf("send %d to %s (%s)", action.Attempt, action.Host, nameOf(reasonNames, action.Reason))
	case action.Kind == Cancel:
		return fmt.Sprintf("cancel %d", action.Attempt)
	case action.Kind == CancelIfUnsent:
		return fmt.Sprintf("cancel %d if it is unsent", action.Attempt)
	case action.Kind == Finish:
		return "done: " + describeResult(result)
	case s.machine.Phase() == InFlight:
		return ""
	default:
		return nameOf(phaseNames, s.machine.Phase())
	}
}

func describeResult(result Result) string {
	text := nameOf(endingNames, result.Ending)
	switch {
	case result.Ending == Served:
		text += fmt.Sprintf(" by %d", result.Attempt)
	case result.Ending == Failed:
		text += fmt.Sprintf(" as %d did (%s)", result.Attempt, nameOf(failureNames, result.Failure))
	case result.Cause != nil:
		text += fmt.Sprintf(" (%v)", result.Cause)
	}
	if result.Unknown && result.Ending == Served {
		text += ", and another attempt may have been applied too"
	} else if result.Unknown {
		text += ", outcome unknown"
	}
	return text
}

func (s *scenario) refuse(format string, args ...any) {
	s.t.Helper()
	s.line.Fatalf(s.t, format+" (see testdata/README.md)", args...)
}

func (s *scenario) word(i int) string {
	if i >= len(s.line.CmdArgs) {
		s.refuse("a word is missing after %s", s.line.Cmd)
	}
	return s.line.CmdArgs[i].Key
}

func (s *scenario) oneOf(names, word string) int {
	i := slices.Index(strings.Fields(names), word)
	if i < 0 {
		s.refuse("%q is not one of: %s", word, names)
	}
	return i
}

// yes takes a bare setting for yes.
func (s *scenario) yes(word string) bool { return s.oneOf("no yes", cmp.Or(word, "yes")) == 1 }

func (s *scenario) number(word string) int {
	n, err := strconv.Atoi(word)
	if err != nil {
		s.refuse("%q is not a number", word)
	}
	return n
}

func (s *scenario) duration(word string) time.Duration {
	d, err := time.ParseDuration(word)
	if err != nil {
		s.refuse("%q is not a duration, such as 10ms", word)
	}
	return d
}
