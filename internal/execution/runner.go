package execution

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/internal/cluster"
	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
)

// The first attempt runs unwatched for as long as its statement usually takes,
// within these bounds. The least is also the longest that a cancelled context can
// go unnoticed.
const (
	minWatchdogDelay = 5 * time.Millisecond
	MaxWatchdogDelay = 200 * time.Millisecond
)

// Call is what a runner is asked to do.
type Call struct {
	Options
	Request *driver.Request

	DC               string // the one datacenter allowed, if any
	TracksHostHealth bool   // slowness or failure says something of the coordinator
	ReportSuccess    bool   // attempts that succeed are reported too
	OftenCanceled    bool   // so it is worth watching the context from the start
}

// Report is an attempt that has ended.
type Report struct {
	Host    *cluster.Host
	DC      string
	Reason  Reason
	Began   time.Time
	Took    time.Duration
	Err     error
	Outcome detect.Outcome
	TraceID []byte // nil unless it was traced and answered
}

// Answer is what came of a call.
type Answer struct {
	Result
	DC          string // where it was last routed
	Deadline    time.Time
	Coordinator *cluster.Host // the host of Result.Attempt
	Reply       driver.Result // of that attempt
	RepliedAt   time.Time
}

// Runner runs one call at a time on a Machine, and can be used again.
//
// The first attempt runs on the caller's goroutine, so a healthy call starts no
// other. All else happens in runLoop, which the caller runs if that attempt fails
// quickly, and which the watchdog timer runs if it is slow. One goroutine at a time
// owns the fields.
type Runner struct {
	Answer Answer // valid from the end of Run until Reset

	machine   Machine[*cluster.Host]
	env       liveEnv
	onAttempt func(Report)

	ctx      context.Context
	wakeAt   time.Time
	inFlight []running
	raced    bool // two attempts of the call have been in flight at once
	reusable *driver.Attempt
	bindHost *cluster.Host // whose prepared types the values did not fit
	bindErr  error

	results       chan attemptResult // has room for every attempt in flight
	watchdog      *time.Timer
	watchdogDone  chan struct{}
	wakeWatchdog  func()
	watchdogWoken chan struct{}
}

type running struct {
	id      int
	attempt *driver.Attempt
	host    *cluster.Host
	dc      string
	reason  Reason
	began   time.Time
}

type attemptResult struct {
	id     int
	result driver.Result
}

// NewRunner returns a runner for whatever call holds when Run is called. onAttempt
// is told of each attempt that fails, and of the others if Call.ReportSuccess is set.
func NewRunner(executor *Executor, call *Call, onAttempt func(Report)) *Runner {
	r := &Runner{
		env: liveEnv{executor: executor, call: call}, onAttempt: onAttempt,
		results: make(chan attemptResult, maxInFlight), watchdogDone: make(chan struct{}, 1), watchdogWoken: make(chan struct{}, 1),
	}
	r.watchdog = time.AfterFunc(time.Hour, func() {
		r.runLoop(Action[*cluster.Host]{Kind: Wait, WakeAt: time.Now()})
		r.watchdogDone <- struct{}{}
	})
	r.watchdog.Stop()
	r.wakeWatchdog = func() {
		if r.watchdog.Stop() {
			r.watchdog.Reset(0)
		}
		r.watchdogWoken <- struct{}{}
	}
	return r
}

// Reset lets go of the last call's answer.
func (r *Runner) Reset() { r.Answer = Answer{} }

// Run returns when the call is done and none of its attempts is running.
func (r *Runner) Run(ctx context.Context, now, deadline time.Time) {
	executor, call := r.env.executor, r.env.call
	r.ctx, r.wakeAt, r.Answer.Deadline, r.env.turn = ctx, now, deadline, executor.Calls.Add(1)
	r.machine.Reset(call.Options, Times{SessionOpened: executor.Opened, Began: now, Deadline: deadline})
	executor.Budget.Deposit()
	r.env.class = call.Request.Class()

	if action := r.step(Event{Kind: Start}, now); action.Kind == Send {
		r.runFirst(action, now)
	} else {
		r.runLoop(action)
	}
	if r.bindHost != nil && r.machine.Result().Ending != Served && r.refreshSchema() {
		r.Answer.Reply = driver.Result{}
		r.runLoop(r.step(Event{Kind: SchemaChanged}, time.Now()))
	}

	r.Answer.Result, r.Answer.DC = r.machine.Result(), r.machine.DC()
	r.env.release()
	r.machine.Release() // a pooled runner must not keep hosts alive
	r.ctx, r.bindHost, r.bindErr, r.raced = nil, nil, nil, false
}

// step feeds the machine one event, along with any interruption of the call.
func (r *Runner) step(event Event, now time.Time) Action[*cluster.Host] {
	r.env.refresh()
	switch err := r.ctx.Err(); {
	case errors.Is(err, context.Canceled):
		event.With = Canceled
	case err != nil:
		now = later(now, r.Answer.Deadline) // a context may expire sooner than it said
	case r.env.executor.Closed.Err() != nil:
		event.With = Closed
	}
	event.TimerLag = now.Sub(r.wakeAt)
	action := r.machine.Step(now, event, &r.env)
	r.wakeAt = action.CalmUntil
	return action
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// runFirst runs an attempt on the caller's goroutine, under the watchdog.
func (r *Runner) runFirst(action Action[*cluster.Host], now time.Time) {
	ctx, attempt := r.ctx, r.startAttempt(action, now)
	usual := min(max(r.env.class.HighEstimate(), minWatchdogDelay), MaxWatchdogDelay)
	delay := min(usual, action.HedgeDelay, r.Answer.Deadline.Sub(now))
	r.wakeAt = now.Add(delay)
	r.watchdog.Reset(delay)

	first := attemptResult{id: action.Attempt}
	if delay <= minWatchdogDelay && !r.env.call.OftenCanceled || ctx.Done() == nil {
		first.result = attempt.Run()
	} else {
		stop := context.AfterFunc(ctx, r.wakeWatchdog)
		if first.result = attempt.Run(); !stop() {
			<-r.watchdogWoken
		}
	}

	if r.watchdog.Stop() {
		r.runLoop(r.onResult(&first))
	} else {
		r.results <- first
		<-r.watchdogDone
	}
}

// runLoop carries out actions until the call is done, beginning with the one given.
func (r *Runner) runLoop(action Action[*cluster.Host]) {
	var timer *time.Timer
	for action.Kind != Finish {
		r.perform(action)
		if len(r.results) > 0 { // an answer that is here beats a deadline that is too
			ended := <-r.results
			action = r.onResult(&ended)
			continue
		}
		if timer == nil {
			timer = time.NewTimer(time.Hour)
		}
		var trouble <-chan struct{}
		if action.CalmUntil.After(action.WakeAt) {
			trouble = r.env.executor.Cluster.Trouble()
		}
		timer.Reset(time.Until(later(action.WakeAt, action.CalmUntil)))
		event := Event{Kind: Timer}
		select {
		case ended := <-r.results:
			action = r.onResult(&ended)
			continue
		case <-r.env.snapshot.Changed():
			event.Kind = ClusterChanged
		case <-timer.C:
		case <-trouble:
		case <-r.ctx.Done(): // step tells a cancelled context from one that has expired
		case <-r.env.executor.Closed.Done():
			event.Kind = Closed
		}
		action = r.step(event, time.Now())
	}
	r.awaitLosers()
}

func (r *Runner) perform(action Action[*cluster.Host]) {
	switch action.Kind {
	case Send:
		id, attempt := action.Attempt, r.startAttempt(action, time.Now())
		go func() { r.results <- attemptResult{id, attempt.Run()} }()
	case Cancel:
		loser := r.inFlight[r.indexOf(action.Attempt)]
		r.refuseSecondCopy(loser)
		loser.attempt.Abort()
	case CancelIfUnsent:
		r.inFlight[r.indexOf(action.Attempt)].attempt.CancelIfUnsent()
	}
}

// awaitLosers stops the attempts that are left. Waiting for them is what keeps
// them off the caller's values.
func (r *Runner) awaitLosers() {
	for _, loser := range r.inFlight {
		if ending := r.machine.Result().Ending; ending == Expired || ending == ExpiredNoHost {
			loser.attempt.Expire()
		}
		r.refuseSecondCopy(loser)
		loser.attempt.Abort()
	}
	for len(r.inFlight) > 0 {
		ended := <-r.results
		r.onResult(&ended)
	}
}

// refuseSecondCopy keeps a read's reply from coming twice, if another attempt has shown it to be huge.
func (r *Runner) refuseSecondCopy(loser running) {
	huge := func(a running) bool { return a.id != loser.id && a.host.Conn().HugeReplySince(a.began) }
	if !r.env.call.Writes && (r.Answer.Reply.Huge() || slices.ContainsFunc(r.inFlight, huge)) {
		loser.host.Conn().RefuseHugeOrphans()
	}
}

// learnFromRace tells the request's class of a reply to a call that was sent twice.
func (r *Runner) learnFromRace(reply *driver.Result) {
	if reply.Huge() {
		r.env.class.SawHugeReply(time.Now())
	} else {
		r.env.class.SawSmallReply(time.Now())
	}
}

// startAttempt readies an attempt, which the caller must run.
func (r *Runner) startAttempt(action Action[*cluster.Host], now time.Time) *driver.Attempt {
	attempt, call := r.reusable, r.env.call
	if r.reusable = nil; attempt == nil {
		attempt = driver.NewAttempt()
	}
	var lateAfter time.Duration
	if call.TracksHostHealth {
		lateAfter = action.HedgeDelay
	}
	attempt.Start(r.ctx, action.Host.Conn(), call.Request, now, lateAfter)
	r.inFlight = append(r.inFlight, running{action.Attempt, attempt, action.Host, r.machine.DC(), action.Reason, now})
	r.raced = r.raced || len(r.inFlight) > 1

	switch action.Reason {
	case First:
	case Hedge:
		r.env.executor.Hedges.Add(1)
	default:
		r.env.executor.Retries.Add(1)
	}
	return attempt
}

func (r *Runner) indexOf(id int) int {
	return slices.IndexFunc(r.inFlight, func(a running) bool { return a.id == id })
}

// onResult reports an attempt's end to the caller and to the machine.
func (r *Runner) onResult(ended *attemptResult) Action[*cluster.Host] {
	i, result := r.indexOf(ended.id), &ended.result
	a := r.inFlight[i]
	r.inFlight = slices.Delete(r.inFlight, i, i+1)
	if a.attempt.Reusable() {
		r.reusable = a.attempt
	}
	if r.raced && (result.Failure == detect.None || result.Failure.HostFault()) {
		r.learnFromRace(result)
	}
	if result.BindError {
		r.bindHost, r.bindErr = a.host, result.Err
	}
	if result.Err != nil || r.env.call.ReportSuccess {
		r.onAttempt(Report{Host: a.host, DC: a.dc, Reason: a.reason, Began: a.began, Took: result.Latency, Err: result.Err, Outcome: result.Outcome, TraceID: result.TraceID()})
	}

	var action Action[*cluster.Host]
	if event := (Event{Kind: AttemptEnded, Attempt: a.id, Outcome: result.Outcome}); result.Failure == detect.None {
		// A success ends the call whatever else has happened, so a healthy call is
		// spared a look at the clock and at the cluster.
		action = r.machine.Step(a.began.Add(result.Latency), event, &r.env)
	} else {
		action = r.step(event, time.Now())
	}
	if r.machine.Result().Attempt == a.id {
		r.Answer.Coordinator, r.Answer.Reply, r.Answer.RepliedAt = a.host, *result, a.began.Add(result.Latency)
		if result.Failure == detect.None {
			if r.env.class.HighEstimate() == 0 { // a statement's first call learns its size on the way
				r.env.class = r.env.call.Request.Class()
			}
			r.env.class.Observe(result.Latency)
		}
	}
	return action
}

// refreshSchema reports whether the request was prepared for a schema that has
// since changed, and brings it up to date. A node cannot say so by itself, for
// values that do not fit are never sent.
func (r *Runner) refreshSchema() bool {
	ctx, cancel := context.WithDeadline(r.ctx, r.Answer.Deadline)
	defer cancel()
	return r.env.executor.Cluster.RecheckSchema(ctx, r.bindHost, r.env.call.Request, r.bindErr)
}
