package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/internal/admission"
	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/execution"
)

// shedLogPeriod is how often the log says that calls are being shed.
const shedLogPeriod = time.Minute

var errOverloadHint = errors.New("the cluster is overloaded, so the call was not sent: try again later, or add capacity")

// admit waits for the call's turn. The permit must be given to release.
func (c *cursor) admit(ctx context.Context, began, deadline time.Time) (permit admission.Permit, err error) {
	if err = c.session.acquire(); err != nil {
		return permit, c.fail(err)
	}
	if permit, err = c.awaitTurn(ctx, began, deadline); err != nil {
		return permit, c.refusal(ctx, err)
	}
	return permit, nil
}

// awaitTurn is admit for a call that the session has already counted. Its error is the gate's.
func (c *cursor) awaitTurn(ctx context.Context, began, deadline time.Time) (permit admission.Permit, err error) {
	if c.paced() {
		permit, err = c.admitPaced(ctx, began, deadline)
	} else {
		permit, err = c.passGate(ctx, began, deadline)
	}
	if err != nil {
		c.session.release()
	}
	return permit, err
}

func (c *cursor) passGate(ctx context.Context, began, deadline time.Time) (admission.Permit, error) {
	s := c.session
	if permit, ok := s.gate.TryAcquire(); ok {
		return permit, nil
	}
	call := admission.Call{
		Statement: c.statement.Redacted(), Background: c.query.background, LaterPage: c.pages > 0, Began: began, Deadline: deadline,
	}
	if dc := s.cluster.Snapshot().Active; dc != nil {
		call.InOutage = dc.Down != nil || dc.NoQuorum != nil
	}
	_, call.Token, call.HasToken = c.request.Route()
	return s.gate.Acquire(ctx, call)
}

// refusal turns the gate's reason into the call's error.
func (c *cursor) refusal(ctx context.Context, reason error) error {
	switch s := c.session; {
	case errors.Is(reason, admission.ErrClosed):
		return c.fail(ErrClosed)
	case errors.Is(reason, admission.ErrFull):
		return c.fail(fmt.Errorf("%w: the limit is %d, so shed load or raise Config.MaxCalls", ErrTooManyCalls, s.cfg.MaxCalls))
	case errors.Is(reason, admission.ErrOverloaded):
		if !c.query.background {
			s.logShedding()
		}
		return c.fail(ErrTooManyCalls, ErrNoHostAvailable, errOverloadHint)
	default:
		return c.fail(interrupted(ctx)...)
	}
}

func (s *Session) logShedding() {
	now, last := time.Now().UnixMilli(), s.loggedShedAt.Load()
	if now-last >= shedLogPeriod.Milliseconds() && s.loggedShedAt.CompareAndSwap(last, now) {
		stats := s.gate.Stats()
		s.log.Warn("the cluster is overloaded, so calls are being shed", zap.Int("limit", stats.Limit), zap.Uint64("shed", stats.Shed))
	}
}

// release ends an admitted call, and tells the gate what it showed of the cluster's queue.
// An outage, a quick error or a deadline that could never be met shows nothing.
func (c *cursor) release(permit admission.Permit, started time.Time, allowed time.Duration) {
	outcome := admission.Outcome{Allowed: allowed}
	switch answer := &c.runner.Answer; {
	case !c.statement.Prepared():
	case answer.Ending == execution.Served:
		outcome.Latency = max(answer.RepliedAt.Sub(started), 1)
	case answer.Ending == execution.Expired, answer.Ending == execution.Failed && answer.Failure == detect.TimedOut:
		if waited := time.Since(started); waited > allowed/4 && c.session.gate.CanMeet(allowed) {
			outcome.Latency, outcome.Missed = waited, true
		}
	}
	c.session.gate.Release(permit, outcome)
	if c.session.pacer.Watching() {
		c.tellPacer(started, outcome.Missed)
	}
	c.session.release()
}
