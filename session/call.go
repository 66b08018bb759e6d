package session

import (
	"context"
	"time"

	"github.com/cqlguard/cqlguard/internal/cluster"
	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/driver"
)

const (
	// The first attempt runs unwatched for as long as its statement usually takes,
	// within these bounds. The least is also the longest that a cancelled context
	// can go unnoticed.
	minUnwatched, maxUnwatched = 5 * time.Millisecond, 200 * time.Millisecond
	// maxFlights bounds a call's attempts that are unanswered at once.
	maxFlights = 4
)

// call gets one answer to a request, by as many attempts as its terms allow.
//
// The first attempt runs on the caller's goroutine, so a healthy call starts no
// other. All else happens in pursue, which the caller runs if that attempt fails
// quickly, and which the escort timer runs if it is slow. One goroutine at a time
// owns the fields.
type call struct {
	session *Session
	request *driver.Request
	terms   terms

	escort  *time.Timer
	landed  chan landing  // has room for every flight
	settled chan struct{} // the escort is done
	hurry   func()        // starts the escort now
	hurried chan struct{} // hurry has run
	spare   *driver.Attempt
	flights []flight // oldest first
	tried   []*cluster.Host

	attempts []Attempt // that have landed, if the call is observed

	progress
}

// progress is the part of a call that starts from zero each time.
type progress struct {
	ctx      context.Context
	latency  *detect.Latency
	turn     uint64
	began    time.Time
	deadline time.Time
	wakeAt   time.Time
	observed bool

	dc        string // where its attempts go at present
	sent      int    // how many did, there
	launched  bool
	hedged    bool
	refused   bool // some attempt ended in an error that was not the network's
	reprieved bool // it has had its one attempt beyond Retry.Attempts
	patient   bool // it began before an outage was established, and waits for the end
	scout     bool // it holds Session.scouting
	mustPay   bool // the next attempt draws on the budget
	refund    bool // the last one did, in place of one that was turned away unread
	notBefore time.Time
	deniedAt  time.Time // when replicas were first found missing

	over    bool
	server  *cluster.Host // who answered; nil if the call failed
	misfit  *cluster.Host // whose prepared types the values did not fit
	answer  driver.Result
	failure detect.Failure // of the last attempt that the cluster ended
	unknown bool           // some attempt other than the answered one may have been applied
	reasons []error
	tries   []attemptError
}

// flight is an attempt under way.
type flight struct {
	attempt *driver.Attempt
	host    *cluster.Host
	conn    *driver.Conn
	dc      string
	hedge   bool
	sentAt  time.Time
	lateAt  time.Time
	lostAt  time.Time // when it is taken for lost, although its host answers others
}

func (c *call) init(s *Session, request *driver.Request) {
	c.session, c.request = s, request
	c.landed, c.settled = make(chan landing, maxFlights), make(chan struct{}, 1)
	c.escort = time.AfterFunc(time.Hour, func() {
		c.pursue()
		c.settled <- struct{}{}
	})
	c.escort.Stop()
	c.hurried = make(chan struct{}, 1)
	c.hurry = func() {
		if c.escort.Stop() {
			c.escort.Reset(0)
		}
		c.hurried <- struct{}{}
	}
}

func (c *call) reset() {
	clear(c.tried)
	clear(c.attempts)
	c.tried, c.attempts, c.progress = c.tried[:0], c.attempts[:0], progress{}
}

// run returns when the call is over and none of its attempts is running.
func (c *call) run(ctx context.Context, latency *detect.Latency) {
	s, now := c.session, c.began
	c.ctx, c.latency, c.turn, c.deadline = ctx, latency, s.calls.Add(1), now.Add(c.terms.timeout)
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(c.deadline) {
		c.deadline = deadline
	}
	s.budget.Deposit()

	if attempt := c.step(s.cluster.Snapshot(), now); attempt != nil {
		first := landing{attempt, c.runFirst(attempt)}
		if c.escort.Stop() {
			c.land(first)
			c.pursue()
		} else {
			c.landed <- first
			<-c.settled
		}
	} else {
		c.pursue()
	}
	if c.server == nil && c.misfit != nil && c.learnSchema() {
		c.over, c.reasons, c.failure, c.tried, c.sent = false, nil, detect.None, c.tried[:0], 0
		c.pursue()
	}
	if c.scout {
		s.halfOpenTaken.Store(false)
	}
}

// runFirst starts the escort's timer, and runs the attempt.
func (c *call) runFirst(attempt *driver.Attempt) driver.Result {
	usual := min(max(c.latency.HighEstimate(), minUnwatched), maxUnwatched)
	ctx, wait := c.ctx, min(usual, c.flights[0].lateAt.Sub(c.began), c.deadline.Sub(c.began))
	c.wakeAt = c.began.Add(wait)
	c.escort.Reset(wait)
	if wait <= minUnwatched || ctx.Done() == nil {
		return attempt.Run()
	}
	stop := context.AfterFunc(ctx, c.hurry)
	result := attempt.Run()
	if !stop() {
		<-c.hurried
	}
	return result
}

// learnSchema reports whether the request was prepared for a schema that has
// since changed, and brings it up to date. A node cannot say so by itself, for
// values that do not fit are never sent.
func (c *call) learnSchema() bool {
	ctx, cancel := context.WithDeadline(c.ctx, c.deadline)
	defer cancel()
	prepared := c.request.Schema
	c.request.Schema = c.session.cluster.RecheckSchema(ctx, c.misfit)
	return c.request.Schema != prepared
}

// pursue sees the call through to its end.
func (c *call) pursue() {
	var alarm *time.Timer
	for !c.over {
		if len(c.landed) > 0 { // an answer that is here beats a deadline that is too
			c.land(<-c.landed)
			continue
		}
		view, now := c.session.cluster.Snapshot(), time.Now()
		if attempt := c.step(view, now); attempt != nil {
			go func() { c.landed <- landing{attempt, attempt.Run()} }()
		}
		if c.over {
			break
		}
		if alarm == nil {
			alarm = time.NewTimer(time.Hour)
		}
		alarm.Reset(c.wakeAt.Sub(now))
		select {
		case l := <-c.landed:
			c.land(l)
		case <-alarm.C:
		case <-view.Changed():
		case <-c.ctx.Done():
		case <-c.session.ctx.Done():
		}
	}

	// Waiting for the losers is what keeps them off the caller's values.
	for _, f := range c.flights {
		f.attempt.Abort()
	}
	for len(c.flights) > 0 {
		c.land(<-c.landed)
	}
}

// launch readies an attempt, which the caller must run.
func (c *call) launch(host *cluster.Host, now time.Time) *driver.Attempt {
	attempt := c.spare
	if c.spare = nil; attempt == nil {
		attempt = driver.NewAttempt()
	}
	usual := c.latency.HedgeDelay(c.session.cfg.Hedge.MinDelay)
	f := flight{attempt: attempt, host: host, conn: host.Conn(), dc: c.dc, sentAt: now, lateAt: now.Add(usual)}
	f.lostAt = now.Add(max(usual, c.terms.timeout/3))
	if !c.terms.judgesHost {
		usual = 0
	}
	attempt.Start(c.ctx, f.conn, c.request, now, usual)
	c.flights, c.tried = append(c.flights, f), append(c.tried, host)
	c.sent++
	c.launched = true
	c.wakeBy(f.lateAt)
	return attempt
}

func (c *call) wakeBy(t time.Time) {
	if t.Before(c.wakeAt) {
		c.wakeAt = t
	}
}

func (c *call) idempotent() bool { return !c.terms.once && c.request.Idempotent() }
