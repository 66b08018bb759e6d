package shard

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
)

// leaseTrust is how long after proving its lease a member goes on calling. It is
// less than peers wait before they take over, so one that was paused or cut off
// falls silent first. If that fails, a call is repeated, and no outcome changes.
const leaseTrust = 3 * time.Second

// schedule starts a pass over e now, or when one will be due. It needs s.mu.
func (s *Shard) schedule(e *entry) {
	if e.passing || s.stopping || s.calls == nil {
		return
	}
	if e.timer != nil {
		e.timer.Stop()
	}
	due, ok := e.Due()
	if !ok {
		e.endWaits()
		return
	}
	if wait := due.Sub(s.Now()); wait > 0 {
		e.timer = time.AfterFunc(wait, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.schedule(e)
		})
		return
	}
	e.passing = true
	s.passes.Go(func() { s.pass(e) })
}

// pass makes each call that is due, one at a time. Each family has its own, so a
// participant that hangs delays no other action.
func (s *Shard) pass(e *entry) {
	began := s.Now()
	for {
		call, durable, ok := s.nextCall(e, began)
		if !ok || durable.wait(s.calls) != nil || s.proveLease() != nil {
			break
		}
		s.record(e, call, s.Send(s.calls, call))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.demand(e.written)
	e.passing = false
	e.endWaits()
	if s.calls.Err() == nil {
		s.schedule(e)
	}
}

// nextCall also returns the round that must come first.
func (s *Shard) nextCall(e *entry, by time.Time) (call saga.Call, durable *round, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping {
		return call, nil, false
	}
	s.expire(e)
	switch call, ok = e.Next(by); {
	case call.Revocable: // an heir may have compensated already
		return call, s.demand(s.next), ok
	case call.Final():
		return call, s.demand(e.written), ok
	}
	return call, s.demand(e.decided), ok
}

func (s *Shard) proveLease() error {
	for {
		s.mu.Lock()
		trusted := s.Now().Sub(s.confirmed) < leaseTrust
		s.mu.Unlock()
		if trusted {
			return nil
		}
		if err := s.last().wait(s.calls); err != nil {
			return err
		}
	}
}

func (s *Shard) record(e *entry, call saga.Call, answer saga.Answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := e.Failures()
	if e.Record(call, answer, s.Now()) {
		s.changed(e)
	}
	if e.Failures() > before {
		s.Logger.Error("an action has failed, and is kept for an operator", zap.String("uid", call.UID))
	}
}

func (e *entry) endWaits() {
	if e.passed != nil {
		close(e.passed)
		e.passed = nil
	}
}

// awaitCalls returns once e has made every call that was due by the given time, or ctx ends.
func (s *Shard) awaitCalls(ctx context.Context, e *entry, by time.Time) {
	for {
		s.mu.Lock()
		if _, due := e.Next(by); !due || s.stopping {
			s.mu.Unlock()
			return
		}
		if e.passed == nil {
			e.passed = make(chan struct{})
		}
		passed := e.passed
		s.mu.Unlock()
		select {
		case <-passed:
		case <-ctx.Done():
			return
		}
	}
}
