package saga

import (
	"cmp"
	"net/http"
	"slices"
	"time"
)

// Info is what the protocol calls LRA data.
type Info struct {
	ID         string `json:"lraId"`
	ClientID   string `json:"clientId"`
	Status     Status `json:"status"`
	StartTime  int64  `json:"startTime"`
	FinishTime int64  `json:"finishTime"`
	HTTPStatus int    `json:"httpStatus"`
	TopLevel   bool   `json:"topLevel"`
	Recovering bool   `json:"recovering"`
}

// Info describes a. It is recovering while it, or a descendant, has a callback pending.
func (t *ActionTree) Info(a *Action) Info {
	info := Info{
		ID: t.ID(a), ClientID: a.ClientID, Status: a.Status, StartTime: a.Started, FinishTime: a.Ended,
		HTTPStatus: http.StatusOK, TopLevel: a.parent == nil, Recovering: a.hasPendingCallback(),
	}
	switch {
	case a.Status == Active:
		info.FinishTime, info.HTTPStatus = a.Deadline, http.StatusNoContent
	case a.Status.Ending():
		info.FinishTime, info.HTTPStatus = a.Deadline, http.StatusAccepted
	case a.Status.Failed():
		info.HTTPStatus = http.StatusPreconditionFailed
	}
	return info
}

// Failures counts the actions that have failed, and are not being retried.
func (t *ActionTree) Failures() (n int) {
	for a := range t.Actions() {
		if a.Status.Failed() && a.participant(func(p *Participant) bool { return p.Retrying }) == nil {
			n++
		}
	}
	return n
}

// Summary is an action in an operator's list.
type Summary struct {
	Info
	// StuckSince is the earliest of its participants', and of its descendants'.
	StuckSince int64 `json:"stuckSince,omitempty"`
}

// Summaries describes every action that is not over.
func (t *ActionTree) Summaries() (summaries []Summary) {
	for a := range t.Actions() {
		if !a.Over {
			summaries = append(summaries, Summary{t.Info(a), a.stuckSince()})
		}
	}
	return summaries
}

// Details is all that an operator can learn of an action.
type Details struct {
	Summary
	// Participants has those of its descendants too, in the order that they joined.
	Participants []ParticipantDetails `json:"participants"`
}

// ParticipantDetails describes a participant.
type ParticipantDetails struct {
	ID          string   `json:"id"`
	Action      string   `json:"lraId"`
	Status      Progress `json:"status"`
	URL         string   `json:"url"`
	Link        string   `json:"link"`
	RecoveryURL string   `json:"recoveryUrl"`
	Data        string   `json:"data"`
	History
	NextCall Rel    `json:"nextCall,omitempty"`
	NextTry  int64  `json:"nextTry,omitempty"`
	Resolved string `json:"resolved,omitempty"`
}

// Details describes a and its participants.
func (t *ActionTree) Details(a *Action, now time.Time) *Details {
	d := &Details{Summary{t.Info(a), a.stuckSince()}, []ParticipantDetails{}}
	for owner, p := range a.participants {
		details := ParticipantDetails{
			ID: p.ID, Action: t.ID(owner), Status: p.Progress, URL: cmp.Or(p.links[RelCompensate], p.links[RelAfter]), Link: p.Link,
			RecoveryURL: t.RecoveryURL(owner, p), Data: string(p.Data), History: p.History, Resolved: p.Resolved,
		}
		if owner.Status != Active && !owner.Status.cancels() {
			details.URL = cmp.Or(p.links[RelComplete], details.URL)
		}
		if rel, target := owner.nextCallback(p); target != "" {
			details.NextCall, details.NextTry = rel, max(p.retry.due.UnixMilli(), now.UnixMilli())
		} else {
			details.StuckSince = 0
		}
		d.Participants = append(d.Participants, details)
	}
	slices.Reverse(d.Participants)
	return d
}

// Failed reports whether the participant has failed for good.
func (d *ParticipantDetails) Failed() bool { return d.Status.failed() }
