package saga

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"
)

// Retry calls the failed participants of a and its descendants again, and the stuck ones at once.
// A failed action stays so until they have succeeded.
func (a *Action) Retry() error {
	found := false
	for owner, p := range a.participants {
		if p.Progress.failed() {
			p.Progress, p.Retrying, p.retryAccepted = p.Progress.beforeFailure(), true, false
		}
		if _, target := owner.nextCallback(p); target != "" {
			p.retry, found = retry{}, true
		}
	}
	if !found {
		return conflict("the action is " + string(a.Status) + ", and has no failed or stuck participant to retry")
	}
	return nil
}

// Resolve takes a participant of a or its descendants as done, and stops all calls to it.
func (t *ActionTree) Resolve(a *Action, id, reason string, now time.Time) error {
	for owner, p := range a.participants {
		if p.ID != id {
			continue
		}
		if _, target := owner.nextCallback(p); target == "" && !p.Progress.failed() && p.Resolved == "" {
			return conflict("the participant is " + string(p.Progress) + ", and neither failed nor stuck")
		}
		hadFailed := p.hasFailed()
		if success, _ := p.goal(); hadFailed || p.Progress.pending() {
			p.finish(success, false)
		}
		p.Remembers, p.Told = false, true // which leaves no callback pending, in any version
		if p.Resolved, p.History.StuckSince = reason, 0; hadFailed {
			owner.reopen()
		}
		t.Root.advance(now)
		return nil
	}
	return Malformed("the action has no such participant: take its id from the action's details")
}

// Dismiss drops a failed action that an operator has dealt with.
func (t *ActionTree) Dismiss(a *Action, now time.Time) error {
	if !a.Status.Failed() || !a.final() {
		return &HTTPError{Code: http.StatusPreconditionFailed, Text: string(a.Status)}
	}
	a.Steps, a.Over = nil, true
	t.Root.advance(now)
	return nil
}

// dismissed reports whether a has been dropped, by itself or with an ancestor.
func (a *Action) dismissed() bool { return a != nil && (a.Over || a.parent.dismissed()) }

func conflict(text string) error { return &HTTPError{Code: http.StatusConflict, Text: text} }

func (p *Participant) hasFailed() bool { return p.Progress.failed() || p.Retrying }

// reopen lets a and its ancestors end again, if their last failure has been mended. Their listeners hear the new end.
func (a *Action) reopen() {
	for ; a != nil && a.Status.Failed(); a = a.parent {
		if slices.ContainsFunc(a.Steps, func(s Step) bool {
			return s.Child != nil && s.Child.Status == a.Status || s.Child == nil && s.Participant.hasFailed()
		}) {
			return
		}
		a.Status, a.Ended = map[Status]Status{FailedToClose: Closing, FailedToCancel: Cancelling}[a.Status], 0
		for _, step := range a.Steps {
			if step.Child == nil && step.Participant.Resolved == "" {
				step.Participant.Told = false
			}
		}
	}
}

// MarshalJSON stores a participant that is being retried as failed. A member too old to know of
// retries then leaves it so, and does not take its 410 for a success.
func (p *Participant) MarshalJSON() ([]byte, error) {
	type fields Participant
	stored := fields(*p)
	if p.Retrying {
		_, stored.Progress = p.goal()
	}
	return json.Marshal(stored)
}
