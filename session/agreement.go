package session

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/internal/cluster"
	"github.com/cqlguard/cqlguard/internal/driver"
)

const usablePoll = 50 * time.Millisecond

// AwaitSchemaAgreement waits until every node that the session can use has the same
// schema, and up to 5 s for those that it does not dial. It is for a change that
// another client made, since [Query.Exec] waits for its own. If ctx has no deadline
// it gives up after 30 s, with [ErrOperationTimedOut].
func (s *Session) AwaitSchemaAgreement(ctx context.Context) error {
	const subject = "schema agreement"
	bounded, cancel := s.boundWait(ctx, schemaTimeout)
	defer cancel()
	var lacking []error
	for going := bounded.Err() == nil; going && !s.executor.Closing.Load(); going = cluster.Sleep(bounded, usablePoll) {
		snapshot := s.cluster.Snapshot()
		if driver.IsMisconfigured(snapshot.Err) {
			return &callError{subject: subject, reasons: []error{ErrNoHostAvailable, snapshot.Err}}
		}
		host := snapshot.AnyUsable()
		if host == nil {
			lacking = []error{ErrNoHostAvailable}
			continue
		}
		err := s.agreeWith(bounded, host)
		if err == nil {
			return nil
		}
		// Its text alone: the ping's own deadline is not the caller's.
		lacking = []error{errors.New("not every node is known to have the same schema (" + err.Error() + "): wait longer, or compare the nodes with nodetool describecluster")}
	}
	return s.waitEnded(ctx, subject, lacking...)
}

// agreeWith waits for the others to have host's schema. It gives up if host is lost,
// because that may be the one that was behind, and the others would never go back.
func (s *Session) agreeWith(ctx context.Context, host *cluster.Host) error {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watcher.Go(func() {
		defer cancel()
		for host.Usable() {
			if !cluster.Sleep(ctx, usablePoll) {
				return
			}
		}
	})
	return s.cluster.AwaitAgreement(ctx, host)
}

func (c *cursor) awaitAgreement(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.agreementWait, time.Until(c.runner.Answer.Deadline)))
	defer cancel()
	defer context.AfterFunc(c.session.executor.Closed, cancel)()
	err := c.session.cluster.AwaitAgreement(ctx, c.runner.Answer.Coordinator)
	if err == nil {
		return nil
	}
	reasons := []error{ErrOutcomeUnknown}
	if c.session.executor.Closed.Err() != nil {
		reasons = append(reasons, ErrClosed)
	} else if ctx.Err() != nil {
		reasons = append(reasons, interrupted(ctx)...)
	}
	// Its text alone: the ping's own deadline is not the caller's.
	return c.fail(append(reasons, errors.New("the change was made, but not every node is known to have it: "+err.Error()))...)
}
