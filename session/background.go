package session

import (
	"context"
	"time"

	"github.com/cqlguard/cqlguard/internal/admission"
	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/execution"
)

// paced reports whether the call must pass the pacer before the gate.
func (c *cursor) paced() bool { return c.query.background && !c.session.cfg.Admission.Off }

// admitPaced waits for a background call's turn at the pacer, and then at the gate.
func (c *cursor) admitPaced(ctx context.Context, began, deadline time.Time) (admission.Permit, error) {
	pacer := c.session.pacer
	if err := pacer.Acquire(ctx, deadline); err != nil {
		return admission.Permit{}, err
	}
	permit, err := c.passGate(ctx, began, deadline)
	if err != nil {
		pacer.End(admission.Sample{Background: true})
	}
	permit.Waited = true // its latency must not include the wait for the pacer
	return permit, err
}

// tellPacer reports the end of a call that was admitted, in the background or not.
func (c *cursor) tellPacer(started time.Time, missed bool) {
	answer := &c.runner.Answer
	sample := admission.Sample{Background: c.query.background, Sent: started, Overloaded: missed || answer.Failure == detect.Overloaded}
	if answer.Ending == execution.Served && c.statement.Prepared() {
		sample.Class = c.request.Class()
		if c.request.RangeToken != nil && answer.Reply.Rows != nil {
			sample.Size = admission.Fullness(answer.Reply.Rows.NumRows(), c.request.PageSize)
		}
	}
	c.session.pacer.End(sample)
}
