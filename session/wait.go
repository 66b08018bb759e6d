package session

import (
	"context"
	"time"
)

// boundWait returns a context that also ends on Close, and after limit unless ctx has a deadline.
func (s *Session) boundWait(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(limit)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	stop := context.AfterFunc(s.executor.Closed, cancel)
	return ctx, func() { stop(); cancel() }
}

// waitEnded is the error of a wait that was cut short. ctx is the caller's own.
func (s *Session) waitEnded(ctx context.Context, subject string, lacking ...error) error {
	if s.executor.Closing.Load() {
		return &callError{subject: subject, reasons: []error{ErrClosed}}
	}
	return &callError{subject: subject, reasons: append(interrupted(ctx), lacking...)}
}
