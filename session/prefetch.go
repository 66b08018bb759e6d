package session

import (
	"context"
	"time"

	"github.com/cqlguard/cqlguard/internal/execution"
)

// rowsBeforePrefetch spares the cluster a page for a caller who wants only the first few rows.
const rowsBeforePrefetch = 100

// lookahead decides when a cursor fetches its next page early. The zero value never does.
type lookahead struct {
	on        bool
	countdown int // calls of next until a prefetch starts; zero if none is due
	received  int // rows in the pages so far
	maxRows   int // if not zero, the caller stops once it has more
	pending   *prefetch
}

// prefetch is a call that runs while the caller reads the page before. Until done is
// closed, its goroutine owns the cursor's request, call, runner and attempts. It runs
// none of the caller's code, and its outcome is counted and reported only by turnPage.
type prefetch struct {
	cancel    context.CancelFunc
	done      chan struct{}
	observers []*observerEntry
	began     time.Time

	// Valid once done is closed.
	took    time.Duration
	refusal error // why it was not admitted
}

// readAhead is for a cursor that has its first page, and whose caller may want them all.
func (c *cursor) readAhead() {
	if c.morePages() && !c.statement.Writes() && c.statement.Prepared() {
		c.ahead.on, c.ahead.countdown, c.ahead.received = true, rowsBeforePrefetch+1, c.page.Unread()
	}
}

// turnPage replaces the page with the next one, which may be on its way already.
func (c *cursor) turnPage(ctx context.Context) error {
	c.page.Reset(nil)
	taken, err := c.takePrefetch(ctx)
	if !taken {
		err = c.fetch(ctx)
	}
	if a := &c.ahead; a.on {
		if a.received > 0 { // empty pages do not show that the caller wants many rows
			a.countdown = 1
		}
		a.received += c.page.Unread()
	}
	return err
}

func (c *cursor) startPrefetch(ctx context.Context) {
	s := c.session
	if !c.morePages() || c.ahead.maxRows > 0 && c.ahead.received > c.ahead.maxRows {
		return
	}
	// A page that may never be read must not crowd out a call that somebody waits for.
	if s.gate.Limited() || s.inFlight.Load() >= int64(s.cfg.MaxCalls/2) || ctx.Err() != nil || s.acquire() != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	observers, began, deadline := c.beginCall(ctx)
	p := &prefetch{cancel: cancel, done: make(chan struct{}), observers: observers, began: began}
	c.ahead.pending, c.call.OftenCanceled = p, true
	c.request.Freeze()
	go func() {
		defer close(p.done)
		defer cancel() // Rows may never be closed
		p.refusal = c.runPrefetch(ctx, began, deadline)
		p.took = time.Since(began)
	}()
}

// runPrefetch gives back its permit as soon as the page has come, however slow the caller is.
func (c *cursor) runPrefetch(ctx context.Context, began, deadline time.Time) (refusal error) {
	permit, err := c.awaitTurn(ctx, began, deadline)
	if err != nil {
		return err
	}
	started := startOf(permit, began)
	defer c.release(permit, started, deadline.Sub(began))
	c.runner.Run(ctx, started, deadline)
	return nil
}

// takePrefetch ends a prefetch as fetch ends a call. If taken is false, the page is still to be fetched.
func (c *cursor) takePrefetch(ctx context.Context) (taken bool, err error) {
	p := c.ahead.pending
	if p == nil {
		return false, nil
	}
	if ctx.Err() != nil || c.session.executor.Closing.Load() { // these stop a loop at the end of its page
		c.abandonPrefetch()
		return false, nil //nolint:nilerr // The fetch that follows gives the error.
	}
	var early bool
	select {
	case <-p.done:
		early = true
	default:
	}
	mustMarshal := c.awaitPrefetch()
	switch {
	case p.refusal != nil && early: // there may be room by now
		return false, nil
	case p.refusal != nil:
		err = c.refusal(ctx, p.refusal)
	case mustMarshal && c.runner.Answer.Ending != execution.Served:
		return false, nil
	default:
		err = c.takeAnswer(ctx)
		c.passOnRemarks(ctx, err)
	}
	if c.call.ReportSuccess {
		c.report(ctx, p.observers, p.began, p.took, err)
	}
	return true, err
}

// abandonPrefetch returns once nothing is using the cursor.
func (c *cursor) abandonPrefetch() {
	if p := c.ahead.pending; p != nil {
		p.cancel()
		c.awaitPrefetch()
	}
}

// awaitPrefetch reports whether a node wanted the values marshalled again, for other types.
func (c *cursor) awaitPrefetch() (mustMarshal bool) {
	<-c.ahead.pending.done
	c.ahead.pending, c.call.OftenCanceled = nil, false
	return c.request.Thaw()
}
