package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cqlguard/cqlguard/internal/admission"
	"github.com/cqlguard/cqlguard/internal/bridge"
	"github.com/cqlguard/cqlguard/internal/codec"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/driver"
	"github.com/cqlguard/cqlguard/internal/execution"
)

var errZeroQuery = fmt.Errorf("session: %w: make it with Session.Query or Session.Batch", ErrInvalidQuery)

// cursor is one run of a query: its request, and the page of the result that is
// being read. Each page is fetched by a call. Cursors are pooled.
type cursor struct {
	session   *Session
	query     Query
	statement *driver.Statement // of a batch, the first with a condition, or else the first
	level     Consistency
	request   driver.Request
	call      execution.Call
	runner    *execution.Runner
	page      codec.Page
	pages     int // fetched so far
	warnings  []Warning
	ahead     lookahead
	failure   *callError // the last that was made for the caller

	// Set for package compat/gocql alone.
	bridged       *bridge.Reply
	agreementWait time.Duration

	// Of the latest call.
	attempts    []Attempt // kept only if the call is observed
	failures    []attemptError
	failedTrace []byte // the trace id of the last attempt that was answered with an error
}

func newCursor(s *Session) *cursor {
	c := &cursor{session: s, page: codec.Page{Cache: &s.layouts}}
	c.runner = execution.NewRunner(&s.executor, &c.call, c.noteAttempt)
	return c
}

// open returns a cursor that has sent nothing yet, and must be closed.
func (q *Query) open() (*cursor, error) {
	if q.session == nil {
		return nil, errZeroQuery
	}
	c := q.session.cursors.Get().(*cursor)
	c.query = *q
	if err := c.prepare(); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// close lets go of the caller's memory, and of the reply's.
func (c *cursor) close() {
	c.abandonPrefetch()
	if c.failure != nil {
		c.noteFailure(c.failure)
	}
	c.ahead, c.failure = lookahead{}, nil
	c.query, c.statement, c.pages, c.warnings = Query{}, nil, 0, nil
	c.bridged, c.agreementWait = nil, 0
	c.request.Reset()
	c.page.Reset(nil)
	c.forgetCall()
	c.session.cursors.Put(c)
}

func (c *cursor) forgetCall() {
	c.runner.Reset()
	clear(c.attempts)
	c.attempts, c.failures, c.failedTrace = c.attempts[:0], nil, nil
}

// fetch replaces the page with the next one.
func (c *cursor) fetch(ctx context.Context) error {
	c.page.Reset(nil)
	observers, began, deadline := c.beginCall(ctx)
	permit, err := c.admit(ctx, began, deadline)
	if err == nil {
		err = c.execute(ctx, permit, began, deadline)
		c.passOnRemarks(ctx, err)
	}
	if c.call.ReportSuccess {
		c.report(ctx, observers, began, time.Since(began), err)
	}
	return err
}

func (c *cursor) beginCall(ctx context.Context) (observers []*observerEntry, began, deadline time.Time) {
	c.forgetCall()
	observers, began = c.session.observers.current(), time.Now()
	c.call.ReportSuccess = len(observers) > 0
	deadline = began.Add(c.call.Timeout)
	if sooner, ok := ctx.Deadline(); ok && sooner.Before(deadline) {
		deadline = sooner
	}
	return observers, began, deadline
}

// passOnRemarks deals with what came beside the answer. It runs the caller's code.
func (c *cursor) passOnRemarks(ctx context.Context, err error) {
	c.warn(ctx, c.runner.Answer.Reply.Warnings)
	c.noteTombstones(err)
	c.reportTrace()
}

// execute makes a call that has been admitted.
func (c *cursor) execute(ctx context.Context, permit admission.Permit, began, deadline time.Time) error {
	started := startOf(permit, began)
	defer c.release(permit, started, deadline.Sub(began))
	c.runner.Run(ctx, started, deadline)
	return c.takeAnswer(ctx)
}

// startOf is when a call that has just been admitted stopped waiting.
func startOf(permit admission.Permit, began time.Time) time.Time {
	if permit.Waited {
		return time.Now()
	}
	return began
}

// takeAnswer makes the runner's answer the page, or else the call's error.
func (c *cursor) takeAnswer(ctx context.Context) error {
	answer := &c.runner.Answer
	if answer.Ending != execution.Served {
		c.session.failures.Add(1)
		return c.failAfterAttempts(withCure(finalErrors(ctx, answer.Result), answer.Reply.Err)...)
	}
	c.pages++
	if c.bridged == nil {
		c.page.Reset(answer.Reply.Rows)
	}
	c.request.PageState = answer.Reply.PageState
	// gocql waits only after a change, and programs run many an IF NOT EXISTS as they start.
	if c.statement.Kind == cql.Schema && (c.bridged == nil || !answer.Reply.Unchanged || answer.Unknown) {
		return c.awaitAgreement(ctx)
	}
	return nil
}

// start fetches the first page for a caller who wants rows.
func (c *cursor) start(ctx context.Context) error {
	if err := c.fetch(ctx); err != nil {
		return err
	}
	if c.statement.Conditional && c.runner.Answer.Unknown {
		return c.failOutcomeUnknown()
	}
	return nil
}

func (c *cursor) morePages() bool { return len(c.request.PageState) > 0 }

// next moves to the next row. Only the paging state tells the end: a page can
// be empty when more follow.
func (c *cursor) next(ctx context.Context) (bool, error) {
	for !c.page.Next() {
		if err := c.page.Err(); err != nil || !c.morePages() {
			return false, c.wrap(err)
		}
		if err := c.turnPage(ctx); err != nil {
			return false, err
		}
	}
	if c.ahead.countdown > 0 {
		if c.ahead.countdown--; c.ahead.countdown == 0 {
			c.startPrefetch(ctx)
		}
	}
	return true, nil
}

// first moves to the first row.
func (c *cursor) first(ctx context.Context) error {
	if returnsNoRows(c.statement) {
		return c.fail(ErrInvalidQuery, errors.New("the statement returns no rows: run it with Exec"))
	}
	if err := c.start(ctx); err != nil {
		return err
	}
	found, err := c.next(ctx)
	if err == nil && !found {
		return ErrNotFound
	}
	return err
}
