package saga

import (
	"encoding/json"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// The limits of one family.
const (
	MaxSteps = 256       // participants and nested actions
	MaxDepth = 8         // levels below the top
	MaxBytes = 512 << 10 // of links and data
	MaxData  = 8 << 10   // of one participant

	// stepBytes is counted for each step's ids and states.
	stepBytes = 256
)

// A Family is a top-level action with all that is nested in it. It is stored as one
// record, so that a parent and its children change together or not at all.
//
// The JSON of these types is the stored format: never change a field. A member
// drops fields that it does not know, so one that must survive needs a new format.
type Family struct {
	// Base is the coordinator's URL when the family began. Participants know the
	// action by its whole id, so that must outlast a change of address.
	Base string  `json:"base"`
	Root *Action `json:"root"`
}

// An Action is one long-running action. Its times are Unix milliseconds.
type Action struct {
	UID      string `json:"uid"`
	ClientID string `json:"client,omitempty"`
	Status   Status `json:"status"`
	Started  int64  `json:"started"`
	Deadline int64  `json:"deadline,omitempty"`
	Ended    int64  `json:"ended,omitempty"`
	Steps    []Step `json:"steps,omitempty"` // in the order that they joined
	// Over means that nobody is owed a call, and no operator need look.
	Over bool `json:"over,omitempty"`

	parent *Action
}

// A Step is a participant or a nested action.
type Step struct {
	Participant *Participant `json:"participant,omitempty"`
	Child       *Action      `json:"child,omitempty"`
}

// A Participant is a service that has joined an action.
type Participant struct {
	ID       string   `json:"id"`
	Link     string   `json:"link"`
	Data     []byte   `json:"data,omitempty"`
	Progress Progress `json:"progress"`
	// Location is where its 202 said to ask, for want of a status link.
	Location string `json:"location,omitempty"`
	// Remembers means that it keeps a record until it is told to forget.
	Remembers bool `json:"remembers,omitempty"`
	// Undoing means that it was asked to complete, and is not known to have had the
	// compensate since. If its status is gone, it may be the completion that it forgot.
	Undoing bool `json:"undoing,omitempty"`
	// Told means that its after link has heard the outcome.
	Told bool `json:"told,omitempty"`

	links Links
	// unsure means that it may have had the request to complete or compensate.
	unsure bool
	retry  retry
}

// NestedUID returns a uid in the parent's family, given a random token.
func NestedUID(parent, token string) string { return RootUID(parent) + "_" + token }

// RootUID returns the uid of the top-level action of uid's family.
func RootUID(uid string) string {
	root, _, _ := strings.Cut(uid, "_")
	return root
}

// Encode returns the family's record.
func (f *Family) Encode() string {
	record, _ := json.Marshal(f) // strings and numbers always encode
	return string(record)
}

// ErrDamaged means that a record is not one that [Family.Encode] can have made.
var ErrDamaged = errors.New("a record is damaged: let nothing else write to the table")

// Decode reads a record. Its writer may have died in the middle of any call, so
// no pending participant is taken to be unaware.
func Decode(record string) (*Family, error) {
	f := new(Family)
	if json.Unmarshal([]byte(record), f) != nil || !f.Root.restore(nil) {
		return nil, ErrDamaged
	}
	return f, nil
}

func (a *Action) restore(parent *Action) bool {
	if a == nil || !a.Status.Valid() {
		return false
	}
	a.parent = parent
	for _, step := range a.Steps {
		p := step.Participant
		if p == nil {
			if !step.Child.restore(a) {
				return false
			}
			continue
		}
		links, err := ParseLinks(p.Link)
		if err != nil || step.Child != nil {
			return false
		}
		p.links, p.unsure = links, p.Progress.pending()
	}
	return true
}

// Find returns the action with the uid, or a 404.
func (f *Family) Find(uid string) (*Action, error) {
	for a := range f.Actions() {
		if a.UID != uid {
			continue
		}
		if a.Over {
			return nil, &Refusal{Code: http.StatusNotFound, Text: "the action has finished as " + string(a.Status), Outcome: a.Status}
		}
		return a, nil
	}
	return nil, NoSuchAction()
}

// Actions yields every action, parents first.
func (f *Family) Actions() iter.Seq[*Action] {
	return func(yield func(*Action) bool) { f.Root.descend(yield) }
}

func (a *Action) descend(yield func(*Action) bool) bool {
	return yield(a) && !slices.ContainsFunc(a.Steps, func(s Step) bool { return s.Child != nil && !s.Child.descend(yield) })
}

// participants yields those of a and its descendants, the last to join first.
func (a *Action) participants(yield func(*Action, *Participant) bool) {
	a.unwind(yield)
}

func (a *Action) unwind(yield func(*Action, *Participant) bool) bool {
	for _, step := range slices.Backward(a.Steps) {
		if step.Child != nil && !step.Child.unwind(yield) || step.Child == nil && !yield(a, step.Participant) {
			return false
		}
	}
	return true
}

func (a *Action) participant(match func(*Participant) bool) *Participant {
	for _, step := range a.Steps {
		if step.Participant != nil && match(step.Participant) {
			return step.Participant
		}
	}
	return nil
}

// Size returns the number of steps, and about how many bytes they hold.
func (f *Family) Size() (steps, bytes int) {
	for a := range f.Actions() {
		steps += len(a.Steps)
		bytes += stepBytes + len(a.ClientID)
	}
	for _, p := range f.Root.participants {
		bytes += stepBytes + len(p.Link) + len(p.Data) + len(p.Location)
	}
	return steps, bytes
}

func (f *Family) makeRoom(moreSteps, moreBytes int) error {
	switch steps, bytes := f.Size(); {
	case steps+moreSteps > MaxSteps:
		return Malformed("an action may hold %d participants and nested actions in all: split the work", MaxSteps)
	case moreBytes > 0 && bytes+moreBytes > MaxBytes:
		return Malformed("an action may hold %d KiB of links and data in all: keep the data with the participants", MaxBytes>>10)
	}
	return nil
}

// ID is the URL by which clients know a. Narayana's filter reads the parent from it.
func (f *Family) ID(a *Action) string {
	if a.parent == nil {
		return f.Base + "/" + a.UID
	}
	return f.Base + "/" + a.UID + "?ParentLRA=" + url.QueryEscape(f.ID(a.parent))
}

// RecoveryURL is where p can read and change its links.
func (f *Family) RecoveryURL(a *Action, p *Participant) string {
	return f.Base + "/recovery/" + a.UID + "/" + p.ID
}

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

// Info describes a. It is recovering while it, or a descendant, owes a call.
func (f *Family) Info(a *Action) Info {
	info := Info{
		ID: f.ID(a), ClientID: a.ClientID, Status: a.Status, StartTime: a.Started, FinishTime: a.Ended,
		HTTPStatus: http.StatusOK, TopLevel: a.parent == nil, Recovering: a.owes(),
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

// Failures counts the actions that have failed.
func (f *Family) Failures() (n int) {
	for a := range f.Actions() {
		if a.Status.Failed() {
			n++
		}
	}
	return n
}

// Infos describes every action that is not over.
func (f *Family) Infos() (infos []Info) {
	for a := range f.Actions() {
		if !a.Over {
			infos = append(infos, f.Info(a))
		}
	}
	return infos
}
