// Package saga holds the rules of long-running actions: what a request changes,
// which call a participant gets next, and what its answer means. It does no I/O
// and reads no clock.
package saga

import (
	"fmt"
	"net/http"
	"slices"
)

// The names of the protocol's headers, and of the path that every id holds.
const (
	HeaderAction   = "Long-Running-Action"
	HeaderEnded    = "Long-Running-Action-Ended"
	HeaderParent   = "Long-Running-Action-Parent"
	HeaderRecovery = "Long-Running-Action-Recovery"
	HeaderData     = "Narayana-LRA-Participant-Data"

	BasePath = "/lra-coordinator"
)

// Status is the state of an action.
type Status string

// The states of an action.
const (
	Active         Status = "Active"
	Closing        Status = "Closing"
	Closed         Status = "Closed"
	FailedToClose  Status = "FailedToClose"
	Cancelling     Status = "Cancelling"
	Cancelled      Status = "Cancelled"
	FailedToCancel Status = "FailedToCancel"
)

// Statuses lists every state of an action.
func Statuses() []Status {
	return []Status{Active, Closing, Closed, FailedToClose, Cancelling, Cancelled, FailedToCancel}
}

// Valid reports whether s is one of [Statuses].
func (s Status) Valid() bool { return slices.Contains(Statuses(), s) }

// Ending reports whether the outcome is chosen and some participant has yet to reach it.
func (s Status) Ending() bool { return s == Closing || s == Cancelling }

// Failed reports whether some participant could not reach the outcome.
func (s Status) Failed() bool { return s == FailedToClose || s == FailedToCancel }

func (s Status) cancels() bool { return s == Cancelling || s == Cancelled || s == FailedToCancel }

// AsParticipant is how a nested action looks to its parent.
func (s Status) AsParticipant() Progress {
	return map[Status]Progress{
		Active: Joined, Closing: Completing, Closed: Completed, FailedToClose: FailedToComplete,
		Cancelling: Compensating, Cancelled: Compensated, FailedToCancel: FailedToCompensate,
	}[s]
}

// Progress is the state of a participant.
type Progress string

// The states of a participant.
const (
	Joined             Progress = "Active"
	Completing         Progress = "Completing"
	Completed          Progress = "Completed"
	FailedToComplete   Progress = "FailedToComplete"
	Compensating       Progress = "Compensating"
	Compensated        Progress = "Compensated"
	FailedToCompensate Progress = "FailedToCompensate"
)

func (p Progress) pending() bool  { return p == Completing || p == Compensating }
func (p Progress) failed() bool   { return p == FailedToComplete || p == FailedToCompensate }
func (p Progress) terminal() bool { return p == Completed || p == Compensated || p.failed() }
func (p Progress) valid() bool    { return p == Joined || p.pending() || p.terminal() }

func (p Progress) beforeFailure() Progress {
	if p == FailedToComplete {
		return Completing
	}
	return Compensating
}

// An HTTPError rejects a request that changed nothing, with the HTTP status that says why.
type HTTPError struct {
	Code int    `json:"code"`
	Text string `json:"text"`
	// Outcome is set if the action has ended, and is still remembered.
	Outcome Status `json:"outcome,omitempty"`
}

func (r *HTTPError) Error() string { return r.Text }

// Malformed refuses a request that can never succeed.
func Malformed(format string, args ...any) error {
	return &HTTPError{Code: http.StatusBadRequest, Text: fmt.Sprintf(format, args...)}
}

// NoSuchAction refuses a request for an action that never was, or is no more.
func NoSuchAction() error {
	return &HTTPError{Code: http.StatusNotFound, Text: "no such action: it has finished, or belongs to another coordinator"}
}

func tooLate(a *Action, to string) error {
	return &HTTPError{Code: http.StatusPreconditionFailed, Text: fmt.Sprintf("the action is %s: it is too late to %s", a.Status, to)}
}
