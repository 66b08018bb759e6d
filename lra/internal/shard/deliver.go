package shard

import (
	"context"
	"net/url"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
)

// leaseValidity is how long after confirming its lease a member keeps sending callbacks.
// Peers wait longer than this before they take over, so a member that was paused or
// partitioned stops first. If it does not, a callback is repeated, and no outcome changes.
const leaseValidity = 3 * time.Second

// scheduleLocked starts to deliver e's callbacks, now or when the next is due.
func (s *Shard) scheduleLocked(e *entry) {
	if e.delivering || s.stopping || s.calls == nil {
		return
	}
	if e.timer != nil {
		e.timer.Stop()
	}
	due, ok := e.Due()
	if !ok {
		e.wakeWaitersLocked()
		return
	}
	if wait := due.Sub(s.Now()); wait > 0 {
		e.timer = time.AfterFunc(wait, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.scheduleLocked(e)
		})
		return
	}
	e.delivering = true
	s.deliveries.Go(func() { s.deliverCallbacks(e) })
}

// deliverCallbacks sends each callback that is due, one at a time. Each action tree has
// its own goroutine, so a participant that hangs delays no other action.
func (s *Shard) deliverCallbacks(e *entry) {
	began := s.Now()
	for {
		call, durable, ok := s.nextCall(e, began)
		if !ok || durable.wait(s.calls) != nil || s.confirmLease() != nil {
			break
		}
		if failed := s.recordAnswer(e, call, s.Send(s.calls, call)); failed != nil {
			s.logFailure(call.UID, failed)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requestCommitLocked(e.written)
	e.delivering = false
	e.wakeWaitersLocked()
	if s.calls.Err() == nil {
		s.scheduleLocked(e)
	}
}

// nextCall returns the next callback that is due, and the commit that must finish before
// it is sent.
func (s *Shard) nextCall(e *entry, by time.Time) (call saga.Call, durable *groupCommit, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping {
		return call, nil, false
	}
	s.expireLocked(e)
	switch call, ok = e.Next(by); {
	case call.Revocable: // a new owner may have compensated already
		return call, s.requestCommitLocked(s.next), ok
	case call.Final():
		return call, s.requestCommitLocked(e.written), ok
	}
	return call, s.requestCommitLocked(e.decided), ok
}

func (s *Shard) confirmLease() error {
	for {
		s.mu.Lock()
		trusted := s.Now().Sub(s.confirmed) < leaseValidity
		s.mu.Unlock()
		if trusted {
			return nil
		}
		if err := s.flush().wait(s.calls); err != nil {
			return err
		}
	}
}

// recordAnswer applies a participant's answer. If that made an action fail, it describes the tree.
func (s *Shard) recordAnswer(e *entry, call saga.Call, answer saga.Answer) (failed *saga.Details) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := e.Failures()
	if e.Record(call, answer, s.Now()) {
		s.markDirtyLocked(e)
	}
	if e.Failures() > before {
		return e.Details(e.Root, s.Now())
	}
	return nil
}

// logFailure names the first participant that has failed. Its data, its path and its answer may hold secrets.
func (s *Shard) logFailure(uid string, d *saga.Details) {
	fields := []zap.Field{zap.String("uid", uid), zap.String("name", d.ClientID)}
	if i := slices.IndexFunc(d.Participants, func(p saga.ParticipantDetails) bool { return p.Failed() }); i >= 0 {
		p := d.Participants[i]
		fields = append(fields, zap.String("participant", p.ID), zap.Int("attempts", p.Attempts), zap.Int("status", p.LastAnswer.Code))
		if u, err := url.Parse(p.URL); err == nil {
			fields = append(fields, zap.String("host", u.Host))
		}
	}
	s.Logger.Error("an action has failed, and is kept for an operator: see cqlguard saga show", fields...)
}

func (e *entry) wakeWaitersLocked() {
	if e.delivered != nil {
		close(e.delivered)
		e.delivered = nil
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
		if e.delivered == nil {
			e.delivered = make(chan struct{})
		}
		delivered := e.delivered
		s.mu.Unlock()
		select {
		case <-delivered:
		case <-ctx.Done():
			return
		}
	}
}
