package detect

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
)

// TestScenarios replays the files in testdata, whose README gives their language.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		if !strings.HasSuffix(path, ".txt") {
			return
		}
		var s *simulation
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			var err error
			switch {
			case d.Cmd == "session":
				s, err = newSimulation(d.CmdArgs, d.Input)
			case s == nil:
				err = fmt.Errorf("%s comes before the first session", d.Cmd)
			case d.Cmd == "run":
				err = s.run(d.CmdArgs, d.Input)
			case d.Cmd == "repaired" && len(d.CmdArgs) == 1:
				err = s.repaired(d.CmdArgs[0].Key)
			default:
				err = fmt.Errorf("unknown command %q: use session, run or repaired DC", d.Cmd)
			}
			if err != nil {
				d.Fatalf(t, "%v", err)
			}
			defer s.out.Reset()
			if s.out.Len() == 0 {
				return "no change"
			}
			return s.out.String()
		})
	})
}

// What the words of a scenario stand for.
var (
	hostSamples = map[string]DCSample{
		"up":          {Usable: 3, Connected: true},
		"one-up":      {Usable: 1, Connected: true},
		"silent":      {Connected: true},
		"closed":      {},
		"handshaking": {HandshakeProgressed: true},
	}
	callSamples = map[string]DCSample{
		"none":              {},
		"served":            {Asked: true, Replied: true, Calls: Calls{Served: true}},
		"unavailable":       {Asked: true, Replied: true, Calls: Calls{Denied: true, SawQuorumError: true}},
		"waiting":           {Asked: true},
		"abandoned":         {Orphans: true},
		"timing-out":        {Asked: true, Ignored: true, Orphans: true},
		"answered-late":     {Asked: true, Ignored: true, Replied: true},
		"behind-a-transfer": {Asked: true, Orphans: true, Transferring: true},
		"served-at-one":     {Asked: true, Replied: true},
	}
	// probeAnswers has the answer for each half of the ring. Nil is no answer.
	probeAnswers = map[string][]Failure{
		"ok":               {None, None},
		"unavailable":      {Unavailable, Unavailable},
		"half-unavailable": {None, Unavailable},
		"timed-out":        {TimedOut, TimedOut},
		"rejected":         {Overloaded, Overloaded},
		"cut-off":          {ConnectionLost, ConnectionLost},
		"unanswered":       nil,
	}
)

// simulation stands in for the cluster manager: it ticks, and answers probes.
type simulation struct {
	detector   *Datacenters
	dcs        []*simulatedDC
	now        time.Time
	rebuilding bool

	started time.Time // when the current command began
	out     strings.Builder
}

type simulatedDC struct {
	name         string
	hosts, calls DCSample
	answers      []Failure
	roundTrip    time.Duration
	pending      []pendingProbe
	probes       int // sent during the current command

	queue         time.Duration
	reads, writes simulatedCall
	pendingWrites []pendingWrite
}

type pendingProbe struct {
	due    time.Time
	result ProbeResult
}

func newSimulation(args []datadriven.CmdArg, input string) (*simulation, error) {
	var settings Settings
	names, timeout, probeKeys := []string{"ORD"}, 2*time.Second, keys(2)
	durations := map[string]*time.Duration{
		"timeout": &timeout, "after": &settings.Failover.After,
		"return-after": &settings.Failover.ReturnAfter, "hint-window": &settings.Failover.HintWindow,
	}
	for _, arg := range args {
		var err error
		switch {
		case arg.Key == "dcs" && len(arg.Vals) > 0:
			names = arg.Vals
		case arg.Key == "no-probe-table":
			probeKeys = nil
		case durations[arg.Key] != nil && len(arg.Vals) == 1:
			*durations[arg.Key], err = time.ParseDuration(arg.Vals[0])
		default:
			err = fmt.Errorf("unknown setting %s", arg)
		}
		if err != nil {
			return nil, err
		}
	}
	settings.Failover.DCs = names[1:]
	settings, err := settings.WithDefaults()
	if err != nil {
		return nil, err
	}

	s := &simulation{detector: NewDatacenters(settings.Failover, timeout), now: time.Unix(1, 0)}
	for i, name := range names {
		s.dcs = append(s.dcs, &simulatedDC{name: name, hosts: hostSamples["up"], answers: probeAnswers["ok"], roundTrip: time.Millisecond})
		s.detector.DC(i).SetKeys(probeKeys)
	}
	// The first ticks only bring the session to a known state, so they are not shown.
	if err := s.apply(input); err != nil {
		return nil, err
	}
	s.advance(5 * time.Second)
	s.out.Reset()
	fmt.Fprintf(&s.out, "calls go to %s\n", s.active().name)
	return s, nil
}

func (s *simulation) active() *simulatedDC { return s.dcs[s.detector.Active()] }

func (s *simulation) find(name string) (int, error) {
	i := slices.IndexFunc(s.dcs, func(dc *simulatedDC) bool { return dc.name == name })
	if i < 0 {
		return 0, fmt.Errorf("the session has no datacenter %q", name)
	}
	return i, nil
}

// apply reads lines such as "ORD hosts=silent calls=waiting".
func (s *simulation) apply(input string) error {
	for line := range strings.Lines(input) {
		name, facts, _ := strings.Cut(strings.TrimSpace(line), " ")
		i, err := s.find(name)
		if err != nil {
			return err
		}
		for fact := range strings.FieldsSeq(facts) {
			if err := s.dcs[i].set(fact); err != nil {
				return fmt.Errorf("%s: %w", fact, err)
			}
		}
	}
	return nil
}

func (dc *simulatedDC) set(fact string) (err error) {
	switch key, value, _ := strings.Cut(fact, "="); key {
	case "hosts":
		dc.hosts, err = lookUp(hostSamples, value)
	case "calls":
		dc.calls, err = lookUp(callSamples, value)
	case "probes":
		dc.answers, err = lookUp(probeAnswers, value)
	case "reads":
		dc.reads, err = lookUp(readOutcomes, value)
	case "writes":
		dc.writes, err = lookUp(writeOutcomes, value)
	case "queue":
		dc.queue, err = time.ParseDuration(value)
	case "round-trip":
		dc.roundTrip, err = time.ParseDuration(value)
	default:
		err = fmt.Errorf("%q is not hosts, calls, probes, reads, writes, queue or round-trip", key)
	}
	return err
}

func lookUp[T any](words map[string]T, word string) (T, error) {
	meaning, ok := words[word]
	if !ok {
		return meaning, fmt.Errorf("use one of %v", slices.Sorted(maps.Keys(words)))
	}
	return meaning, nil
}

func (s *simulation) run(args []datadriven.CmdArg, input string) error {
	countProbes := len(args) == 2 && args[1].Key == "count-probes"
	if len(args) != 1 && !countProbes {
		return fmt.Errorf("run takes a duration and perhaps count-probes, not %v", args)
	}
	length, err := time.ParseDuration(args[0].Key)
	if err != nil {
		return err
	}
	if err := s.apply(input); err != nil {
		return err
	}
	s.advance(length)
	if countProbes {
		for _, dc := range s.dcs {
			fmt.Fprintf(&s.out, "probes sent to %s: %d\n", dc.name, dc.probes)
		}
	}
	return nil
}

func (s *simulation) repaired(name string) error {
	i, err := s.find(name)
	if err != nil {
		return err
	}
	s.started = s.now
	before := s.decisions()
	s.detector.Repaired(s.now, i)
	s.printChanges(before)
	return nil
}

func (s *simulation) advance(length time.Duration) {
	s.started = s.now
	for _, dc := range s.dcs {
		dc.probes = 0
	}
	for range Ticks(length) {
		s.tick()
	}
}

func (s *simulation) tick() {
	s.now = s.now.Add(Tick)
	samples := make([]DCSample, len(s.dcs))
	for i, dc := range s.dcs {
		s.deliverProbes(i)
		dc.useTable(s.now, s.detector.DC(i).Writes(), dc == s.active())
		samples[i] = dc.sample()
	}
	before := s.decisions()
	changed := s.detector.Tick(s.now, samples)
	s.printChanges(before)
	if want := !slices.Equal(before.forCalls(), s.decisions().forCalls()) || before.imminent != s.detector.FailoverImminent() ||
		before.active != s.detector.Active(); changed != want {
		s.printf("BUG: Tick reported a change: %t, want %t", changed, want)
	}

	// A rebuild is over as soon as there is a host to use, or the session has moved.
	active := s.detector.Active()
	if s.rebuilding {
		s.rebuilding = active == before.active && samples[active].Usable == 0
	} else if reason := s.detector.DC(active).StartRebuild(); reason != "" {
		s.rebuilding = true
		s.printf("rebuild (%s)", reason)
	}
	for i, dc := range s.dcs {
		if key, due := s.detector.StartProbe(i); due {
			dc.sendProbe(s.now, key)
		}
	}
}

func (dc *simulatedDC) sample() DCSample {
	s := dc.calls
	s.Usable, s.Connected, s.HandshakeProgressed = dc.hosts.Usable, dc.hosts.Connected, dc.hosts.HandshakeProgressed
	s.RoundTrip, s.Queue = dc.roundTrip, dc.queue
	return s
}

func (dc *simulatedDC) sendProbe(now time.Time, key uint8) {
	dc.probes++
	if dc.answers == nil {
		return
	}
	failure := dc.answers[key]
	result := ProbeResult{Key: key, Failure: failure, Replied: failure != ConnectionLost, Latency: dc.roundTrip + 2*dc.queue, Queue: dc.queue}
	dc.pending = append(dc.pending, pendingProbe{now.Add(result.Latency), result})
}

func (s *simulation) deliverProbes(i int) {
	s.dcs[i].pending = slices.DeleteFunc(s.dcs[i].pending, func(p pendingProbe) bool {
		if p.due.After(s.now) {
			return false
		}
		s.detector.DC(i).RecordProbe(p.result)
		return true
	})
}

// decisions is all that the detector has decided at one moment.
type decisions struct {
	health   []DCHealth
	active   int
	imminent bool
}

func (s *simulation) decisions() decisions {
	d := decisions{active: s.detector.Active(), imminent: s.detector.FailoverImminent()}
	for i := range s.dcs {
		d.health = append(d.health, s.detector.DC(i).Health())
	}
	return d
}

// forCalls leaves out Unreachable, which only the log and the statistics show.
func (d decisions) forCalls() []DCHealth {
	health := slices.Clone(d.health)
	for i := range health {
		health[i].Unreachable = false
	}
	return health
}

func (s *simulation) printChanges(before decisions) {
	after := s.decisions()
	show := func(subject string, was, is bool, set, cleared string) {
		if is && !was {
			s.printf("%s %s", subject, set)
		} else if was && !is {
			s.printf("%s %s", subject, cleared)
		}
	}
	for i, dc := range s.dcs {
		was, is := before.health[i], after.health[i]
		show(dc.name, was.Unreachable, is.Unreachable, "is unreachable", "is reachable")
		show(dc.name, was.Down, is.Down, "is down: calls fail at once", "is no longer down")
		show(dc.name, was.NoQuorum, is.NoQuorum, "has no quorum: calls that need one fail at once", "no longer fails calls for want of a quorum")
		show(dc.name, was.NeedsRepair, is.NeedsRepair, "needs repair", "no longer needs repair")
	}
	if after.active != before.active {
		s.printf("calls go to %s", s.active().name)
	}
	show("failover", before.imminent, after.imminent, "is imminent", "is no longer imminent")
}

func (s *simulation) printf(format string, args ...any) {
	fmt.Fprintf(&s.out, "%-7v %s\n", s.now.Sub(s.started), fmt.Sprintf(format, args...))
}
