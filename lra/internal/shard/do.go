package shard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
)

// deliveryWait is how long a request waits for the callbacks that it has triggered. It is
// well within the 10 s that Narayana's client waits.
const deliveryWait = 4 * time.Second

// Do carries out a request. Its errors are [ErrUnavailable], [ErrOutcomeUnknown] and
// *[saga.HTTPError]. Even a rejected request or a read waits for a commit, because a
// member that has lost the shard would otherwise answer from stale state.
func (s *Shard) Do(ctx context.Context, r Request) (Reply, error) {
	if r.Op == Recover {
		s.recover(ctx)
	}
	s.mu.Lock()
	if !s.servingLocked() {
		s.mu.Unlock()
		return Reply{}, ErrUnavailable
	}
	if err := s.admitLocked(r); err != nil {
		s.mu.Unlock()
		return Reply{}, err
	}
	var (
		reply   Reply
		httpErr error
		a       *saga.Action
		e       = s.byUID[saga.RootUID(r.UID)]
	)
	switch {
	case r.Op == List || r.Op == ListFailed || r.Op == Recover:
		reply.Actions = s.listLocked(r)
	case r.Op == Start && r.Parent == "":
		reply.Action = s.startLocked(e, r)
	case e == nil:
		httpErr = saga.NoSuchAction()
	default:
		s.expireLocked(e)
		a, reply, httpErr = s.applyLocked(e, r)
		s.scheduleLocked(e)
	}
	durable := s.awaitedCommitLocked(s.next)
	s.mu.Unlock()

	if err := durable.wait(ctx); err != nil {
		return Reply{}, err
	}
	if httpErr != nil {
		return r.dedupeRetry(httpErr)
	}
	if r.Op.ends() {
		return s.awaitEnd(ctx, e, a, reply), nil
	}
	return reply, nil
}

// dedupeRetry replaces the error of a retried request if its own earlier attempt may have
// caused that error.
func (r Request) dedupeRetry(err error) (Reply, error) {
	var httpErr *saga.HTTPError
	if r.Again && errors.As(err, &httpErr) {
		switch {
		case r.Op.ends() && httpErr.Outcome != "":
			return Reply{Action: saga.Info{Status: httpErr.Outcome}}, nil
		case r.Op.ends() && httpErr.Code == http.StatusNotFound:
			return Reply{}, &saga.HTTPError{Code: http.StatusServiceUnavailable, Text: "the outcome is unknown: the action is gone, and this request may have ended it"}
		case r.Op == Dismiss && httpErr.Code == http.StatusNotFound:
			return Reply{}, nil
		}
	}
	return Reply{}, err
}

// admitLocked rejects a request that would grow the shard past its limits.
func (s *Shard) admitLocked(r Request) error {
	full := func(of string) error {
		return &saga.HTTPError{Code: http.StatusTooManyRequests, Text: "the coordinator holds its limit of " + of + ": end some actions, or remove failed ones"}
	}
	isNew := r.Op == Start && r.Parent == "" && s.byUID[r.UID] == nil
	switch {
	case isNew && s.liveLocked() >= s.quota():
		return full(fmt.Sprint(s.MaxActions, " live actions"))
	case (isNew || r.Parent != "" || r.Op == Join) && s.bytes >= maxBytes,
		(r.Op == Move || len(r.Data) > 0) && s.bytes >= maxBytes+headroom:
		return full("links and data")
	}
	return nil
}

func (r Request) startParams() saga.StartParams {
	return saga.StartParams{UID: r.UID, ClientID: r.ClientID, Limit: r.Limit}
}

// startLocked starts a top-level action. e is not nil if an earlier attempt already did.
func (s *Shard) startLocked(e *entry, r Request) saga.Info {
	if e == nil {
		e = s.placeLocked(saga.Start(r.Base, r.startParams(), s.Now()), s.vacantSlotLocked())
		s.markDecidedLocked(e)
		s.scheduleLocked(e)
	}
	return e.Info(e.Root)
}

func (s *Shard) applyLocked(e *entry, r Request) (a *saga.Action, reply Reply, err error) {
	now := s.Now()
	if a, err = e.Find(r.UID); err != nil && r.Op == Start {
		if a, err = e.Find(r.Parent); err == nil {
			a, err = e.Nest(a, r.startParams(), now)
		}
	}
	if err != nil {
		return nil, reply, err
	}

	var p *saga.Participant
	switch r.Op {
	case Start, Describe:
	case Join:
		p, reply.Data, err = e.Join(a, r.Link, r.Data, r.Limit, now)
	case Leave:
		var found bool
		if found, err = a.Leave(r.Participant, r.Link); err == nil && !found && !r.Again {
			err = saga.Malformed("the action has no such participant: send the Link text of its join, or its recovery URL")
		}
	case Renew:
		err = a.Renew(r.Limit, now)
	case Close, Cancel:
		err = e.End(a, r.Op == Cancel, r.Link, r.Data, now)
	case ReadLink:
		p, err = a.Participant(r.Participant)
	case Move:
		if p, err = a.Participant(r.Participant); err == nil {
			err = e.Move(p, r.Link, now)
		}
	case Dismiss:
		err = e.Dismiss(a, now)
	case Inspect: // written like a change, so that what an operator has seen outlives this member
		reply.Details = e.Details(a, now)
	case Retry:
		err = a.Retry()
	case Resolve:
		err = e.Resolve(a, r.Participant, r.Reason, now)
	default:
		err = &saga.HTTPError{Code: http.StatusNotImplemented, Text: "the member that holds the action is too old for this request"}
	}
	if err != nil {
		return nil, Reply{}, err
	}
	if r.Op != Describe && r.Op != ReadLink {
		s.markDecidedLocked(e)
	}
	if reply.Action = e.Info(a); p != nil {
		reply.RecoveryURL, reply.Link = e.RecoveryURL(a, p), p.Link
	}
	return a, reply, nil
}

// awaitEnd returns a's status once each participant has been tried. If that status cannot
// be made durable in time, it returns decided, which already is.
func (s *Shard) awaitEnd(ctx context.Context, e *entry, a *saga.Action, decided Reply) Reply {
	calling, cancel := context.WithTimeout(ctx, deliveryWait)
	defer cancel()
	s.awaitCalls(calling, e, time.Time{})

	s.mu.Lock()
	reply, durable := Reply{Action: e.Info(a)}, s.awaitedCommitLocked(e.written)
	s.mu.Unlock()
	if durable.wait(ctx) != nil {
		return decided
	}
	return reply
}

// recover tries every participant that has a pending callback, whatever its backoff.
func (s *Shard) recover(ctx context.Context) {
	var pending []*entry
	s.mu.Lock()
	by := s.Now().Add(saga.FirstRetry)
	for _, e := range s.slots {
		e.ResetBackoff()
		if _, due := e.Next(by); due {
			pending = append(pending, e)
			s.scheduleLocked(e)
		}
	}
	s.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, deliveryWait)
	defer cancel()
	for _, e := range pending {
		s.awaitCalls(ctx, e, by)
	}
}

// Summaries describes the shard's actions as this member last knew them. It confirms nothing.
func (s *Shard) Summaries() []saga.Summary {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listLocked(Request{Op: List})
}

func (s *Shard) listLocked(r Request) (infos []saga.Summary) {
	for _, e := range s.slots {
		infos = append(infos, e.Summaries()...)
	}
	return slices.DeleteFunc(infos, func(info saga.Summary) bool {
		return r.Op == Recover && !info.Recovering || r.Op == ListFailed && !info.Status.Failed() || r.Status != "" && info.Status != r.Status
	})
}
