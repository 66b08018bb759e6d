package lra

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
)

// Action is an action as an operator sees it.
type Action struct {
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Status  Status    `json:"status"`
	Started time.Time `json:"started"`
	// StuckSince is the earliest of its participants'. It is zero if none is stuck.
	StuckSince time.Time `json:"stuck_since,omitzero"`
	// Participants is set by [Client.Show]. It has those of nested actions too, in the order that they joined.
	Participants []ParticipantState `json:"participants,omitempty"`
}

// ParticipantState is what the coordinator knows of one participant.
type ParticipantState struct {
	ID       string `json:"id"`
	ActionID string `json:"action_id"` // of the action that it joined
	// Status is one of the specification's, such as "Compensating" or "FailedToCompensate".
	Status string `json:"status"`
	URL    string `json:"url"` // where it is told the outcome
	Data   string `json:"data"`

	Attempts int `json:"attempts"`
	// StuckSince is when the first call was made, of a run that has not yet ended in an answer that settles it.
	StuckSince time.Time `json:"stuck_since,omitzero"`
	// LastCall and NextCall are "complete", "compensate", "status", "forget" or "after", or empty if there is none.
	LastCall   string    `json:"last_call,omitempty"`
	LastCallAt time.Time `json:"last_call_at,omitzero"`
	// LastCode is the HTTP status of the last answer, and LastAnswer up to 512 bytes of its text, as one
	// line without control characters. If there was no answer, the code is 0 and the text says why.
	LastCode   int       `json:"last_code"`
	LastAnswer string    `json:"last_answer"`
	NextCall   string    `json:"next_call,omitempty"`
	NextCallAt time.Time `json:"next_call_at,omitzero"`

	// ResolvedReason is the reason that was given to [Client.Resolve], if any.
	ResolvedReason string `json:"resolved_reason,omitempty"`
}

// ListOptions picks the actions that meet all its conditions. The zero value picks every one.
type ListOptions struct {
	// Name is the whole of a [StartOptions.Name], in which * stands for any text.
	Name      string
	Status    Status
	OlderThan time.Duration // since its start
	Failed    bool          // FailedToClose or FailedToCancel
	Stuck     bool          // a participant has been called, and must be called again
}

// List returns the actions that are pending or have failed, oldest first. Like Show, Retry and
// Resolve, it needs the operator's [Client.Token] where the group has one.
func (c *Client) List(ctx context.Context, options ListOptions) ([]Action, error) {
	query := url.Values{
		"ClientID": {options.Name}, "Status": {string(options.Status)}, "OlderThan": {strconv.FormatInt(options.OlderThan.Milliseconds(), 10)},
		"Failed": {strconv.FormatBool(options.Failed)}, "Stuck": {strconv.FormatBool(options.Stuck)},
	}
	found, err := getJSON[[]saga.Summary](ctx, c, "list", "/actions?"+query.Encode())
	actions := make([]Action, len(found))
	for i, a := range found {
		actions[i] = actionOf(a)
	}
	return actions, err
}

// Show returns an action with its participants. One that has finished well gives [ErrEnded].
func (c *Client) Show(ctx context.Context, id string) (Action, error) {
	if err := checkID(id); err != nil {
		return Action{}, fmt.Errorf("lra: show: %w", err)
	}
	details, err := getJSON[saga.Details](ctx, c, "show", actionPath(id)+"/details")
	action := actionOf(details.Summary)
	for _, p := range details.Participants {
		last := p.LastAnswer
		action.Participants = append(action.Participants, ParticipantState{
			ID: p.ID, ActionID: p.Action, Status: string(p.Status), URL: p.URL, Data: p.Data, Attempts: p.Attempts, StuckSince: timeOf(p.StuckSince),
			LastCall: string(last.Rel), LastCallAt: timeOf(last.Time), LastCode: last.Code, LastAnswer: last.Text,
			NextCall: string(p.NextCall), NextCallAt: timeOf(p.NextTry), ResolvedReason: p.Resolved,
		})
	}
	return action, err
}

// Retry calls an action's failed participants again, and its stuck ones at once. It returns the
// status once each has been tried, with [ErrFailed] if the action is still a failed one.
//
// A participant that failed was told to forget the action, so its 404 or 410 is another failure.
// One that gives no definite answer is called until it does, and the action stays failed meanwhile.
func (c *Client) Retry(ctx context.Context, id string) (Status, error) {
	status, err := c.status(ctx, http.MethodPut, id, "retry")
	if saga.Status(status).Failed() {
		err = fmt.Errorf("lra: retry: a participant has still %w, or has not answered yet", ErrFailed)
	}
	return status, err
}

// Resolve takes a failed or stuck participant as done, because its work has been done by hand. The
// participant, named by its [ParticipantState.ID], is not called again. The reason, of up to 1 KiB, goes
// into the coordinator's log. Resolve returns the action's status, which others may still keep failed.
func (c *Client) Resolve(ctx context.Context, id, participant, reason string) (Status, error) {
	if err := checkID(id); err != nil {
		return "", fmt.Errorf("lra: resolve: %w", err)
	}
	if participant == "" || reason == "" {
		return "", errors.New("lra: resolve: give the participant's id, which Show returns, and a reason")
	}
	status, err := c.call(ctx, clientCall{
		verb: "resolve", method: http.MethodPut, path: actionPath(id) + "/resolve?Participant=" + url.QueryEscape(participant), body: reason, takesOutcome: true,
	})
	return Status(status), err
}

func getJSON[T any](ctx context.Context, c *Client, verb, path string) (value T, err error) {
	body, err := c.call(ctx, clientCall{verb: verb, method: http.MethodGet, path: path, long: true})
	if err == nil && json.Unmarshal([]byte(body), &value) != nil {
		err = fmt.Errorf("lra: %s: the answer is not a coordinator's: check the URL", verb)
	}
	return value, err
}

func actionOf(a saga.Summary) Action {
	return Action{ID: a.ID, Name: a.ClientID, Status: Status(a.Status), Started: timeOf(a.StartTime), StuckSince: timeOf(a.StuckSince)}
}

func timeOf(unixMilli int64) time.Time {
	if unixMilli == 0 {
		return time.Time{}
	}
	return time.UnixMilli(unixMilli).UTC()
}
