package saga

import (
	"crypto/rand"
	"net/http"
	"slices"
	"time"
)

// StartParams holds a client's parameters for a new action.
type StartParams struct {
	UID, ClientID string
	Limit         time.Duration // none if it is not positive
}

func (params StartParams) action(parent *Action, now time.Time) *Action {
	return &Action{
		UID: params.UID, ClientID: params.ClientID, Status: Active, Started: now.UnixMilli(), Deadline: deadline(params.Limit, now), parent: parent,
	}
}

func deadline(limit time.Duration, now time.Time) int64 {
	if limit <= 0 {
		return 0
	}
	return now.Add(limit).UnixMilli()
}

// Start begins an action tree.
func Start(base string, params StartParams, now time.Time) *ActionTree {
	return &ActionTree{Base: base, Root: params.action(nil, now)}
}

// Nest starts an action inside parent.
func (t *ActionTree) Nest(parent *Action, params StartParams, now time.Time) (*Action, error) {
	if parent.Status != Active {
		return nil, tooLate(parent, "nest another in it")
	}
	depth := 0
	for a := parent; a != nil; a = a.parent {
		depth++
	}
	if depth > MaxDepth {
		return nil, Malformed("actions nest at most %d deep", MaxDepth)
	}
	if err := t.checkLimits(1, stepBytes+len(params.ClientID)); err != nil {
		return nil, err
	}
	child := params.action(parent, now)
	parent.Steps = append(parent.Steps, Step{Child: child})
	return child, nil
}

// Join enlists a participant, or finds it if it has joined before. It returns the
// data that it had, which any new data replaces. A limit can only hasten the deadline.
func (t *ActionTree) Join(a *Action, link string, data []byte, limit time.Duration, now time.Time) (p *Participant, previous []byte, err error) {
	links, err := ParseLinks(link)
	if err != nil {
		return nil, nil, err
	}
	if links.identity() == "" {
		return nil, nil, Malformed(`a participant needs a Link with rel "compensate" or "after"`)
	}
	p = a.participant(func(p *Participant) bool { return p.links.identity() == links.identity() })
	listens := links[RelCompensate] == "" && links[RelComplete] == ""
	switch {
	case a.Status == Active:
	case listens && !a.final():
	case p != nil && a.revocable(): // Narayana's filter joins again on its way to cancel a closed child
	default:
		return nil, nil, tooLate(a, "join it")
	}

	if p == nil {
		if err := t.checkLimits(1, stepBytes+len(link)+len(data)); err != nil {
			return nil, nil, err
		}
		p = &Participant{ID: rand.Text(), Link: link, Progress: Joined, links: links}
		a.Steps = append(a.Steps, Step{Participant: p})
	}
	previous = p.Data
	if err := t.setData(p, data); err != nil {
		return nil, nil, err
	}
	if due := deadline(limit, now); due != 0 && (a.Deadline == 0 || due < a.Deadline) {
		a.Deadline = due
	}
	return p, previous, nil
}

func (t *ActionTree) setData(p *Participant, data []byte) error {
	err := t.checkLimits(0, len(data)-len(p.Data))
	if err == nil && len(data) > 0 {
		p.Data = data
	}
	return err
}

// named finds a participant by its id or, if that is empty, by its Link text.
func (a *Action) named(id, link string) *Participant {
	links, _ := ParseLinks(link) // one that is malformed matches no participant
	return a.participant(func(p *Participant) bool { return p.ID == id || p.links.identity() == links.identity() })
}

// Leave removes the participant with the id or the Link text, and reports whether there was one.
func (a *Action) Leave(id, link string) (found bool, err error) {
	if a.Status != Active {
		return false, tooLate(a, "leave it")
	}
	p := a.named(id, link)
	if p != nil {
		a.Steps = slices.DeleteFunc(a.Steps, func(s Step) bool { return s.Participant == p })
	}
	return p != nil, nil
}

// Renew sets the deadline anew.
func (a *Action) Renew(limit time.Duration, now time.Time) error {
	if a.Status != Active {
		return tooLate(a, "renew it")
	}
	a.Deadline = deadline(limit, now)
	return nil
}

// Participant returns the one with the id, or a 404.
func (a *Action) Participant(id string) (*Participant, error) {
	if p := a.named(id, ""); p != nil {
		return p, nil
	}
	return nil, &HTTPError{Code: http.StatusNotFound, Text: "the action has no such participant"}
}

// Move gives p new links, and makes its next call due at once. If the new text lacks a
// compensate, complete or after link, p keeps the old one, so that no callback is lost.
// The old status and forget links are dropped, because they refer to the old service's
// records.
func (t *ActionTree) Move(p *Participant, link string, now time.Time) error {
	links, err := ParseLinks(link)
	if err != nil {
		return err
	}
	if len(links) == 0 {
		return Malformed("the body needs the participant's new Link text")
	}
	for _, rel := range []Rel{RelCompensate, RelComplete, RelAfter} {
		if links[rel] == "" && p.links[rel] != "" {
			link += ", " + FormatLink(rel, p.links[rel])
		}
	}
	if links, err = ParseLinks(link); err != nil {
		return err
	}
	if err := t.checkLimits(0, len(link)-len(p.Link)); err != nil {
		return err
	}
	p.Link, p.links, p.Location, p.retry = link, links, "", retry{}
	t.Root.advance(now) // the old forget link may have been the only callback pending
	return nil
}

// End closes or cancels a, and first gives new data to the participant with the Link
// text, if there is one. An action that is already ending keeps its direction,
// except that a nested one may be cancelled until its top-level action closes.
func (t *ActionTree) End(a *Action, cancel bool, link string, data []byte, now time.Time) error {
	if a.final() {
		return &HTTPError{Code: http.StatusPreconditionFailed, Text: string(a.Status), Outcome: a.Status}
	}
	if p := a.named("", link); p != nil {
		if err := t.setData(p, data); err != nil {
			return err
		}
	}
	switch {
	case !cancel:
		a.close()
	case a.Status == Active || a.revocable():
		a.cancel()
	}
	t.Root.advance(now)
	return nil
}

// Expire cancels the actions whose time is up, and reports whether there were any.
func (t *ActionTree) Expire(now time.Time) (expired bool) {
	for a := range t.Actions() {
		if a.Status == Active && a.Deadline != 0 && a.Deadline <= now.UnixMilli() {
			a.cancel()
			expired = true
		}
	}
	if expired {
		t.Root.advance(now)
	}
	return expired
}

// revocable reports whether a has been asked to close, and can yet be cancelled.
func (a *Action) revocable() bool {
	root := a
	for root.parent != nil {
		root = root.parent
	}
	return root.Status == Active && a.Status != Active && !a.Status.cancels()
}

// final reports whether a's status will never change again.
func (a *Action) final() bool { return a.Status != Active && !a.Status.Ending() && !a.revocable() }

func (a *Action) close() {
	if a.Status != Active {
		return
	}
	a.Status = Closing
	for _, step := range a.Steps {
		if p := step.Participant; p != nil {
			p.begin(RelComplete, Completing, Completed)
			p.Remembers = a.revocable() // it must stay able to compensate
		} else {
			step.Child.close()
		}
	}
}

func (a *Action) cancel() {
	if a.Status.cancels() {
		return
	}
	closed := a.Status != Active
	a.Status, a.Ended = Cancelling, 0
	for _, step := range a.Steps {
		if p := step.Participant; p != nil {
			p.Undoing = closed && p.links[RelComplete] != "" && p.links[RelCompensate] != ""
			p.begin(RelCompensate, Compensating, Compensated)
			p.Remembers = false // until its answer to this says otherwise
		} else {
			step.Child.cancel()
		}
	}
}

func (p *Participant) begin(rel Rel, pending, done Progress) {
	p.Progress, p.Location, p.retry = pending, "", retry{}
	p.Retrying, p.Resolved, p.Told, p.History = false, "", false, History{}
	if p.links[rel] == "" {
		p.Progress = done
	}
}

// advance ends the actions whose steps have all finished, drops those that are
// over, and reports whether any is still ending.
func (a *Action) advance(now time.Time) (ending bool) {
	failure, success := FailedToClose, Closed
	if a.Status.cancels() {
		failure, success = FailedToCancel, Cancelled
	}
	outcome := success
	for _, step := range a.Steps {
		var failed bool
		if p := step.Participant; p != nil {
			ending, failed = ending || p.Progress.pending() && !p.Retrying, p.hasFailed()
		} else {
			ending = step.Child.advance(now) || ending
			failed = step.Child.Status == failure // a child that cancelled by itself does not fail a close
		}
		if failed {
			outcome = failure
		}
	}
	if a.Status.Ending() && !ending {
		a.Status, a.Ended = outcome, now.UnixMilli()
	}

	a.Steps = slices.DeleteFunc(a.Steps, func(s Step) bool { return s.Child != nil && s.Child.Over })
	hasChild := slices.ContainsFunc(a.Steps, func(s Step) bool { return s.Child != nil })
	if a.Status == success && a.final() && !hasChild && !a.hasPendingCallback() {
		a.Steps, a.Over = nil, true
	}
	return ending
}
