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

// The limits of one tree.
const (
	MaxSteps = 256       // participants and nested actions
	MaxDepth = 8         // levels below the top
	MaxBytes = 512 << 10 // of links and data
	MaxData  = 8 << 10   // of one participant

	// stepBytes is counted for each step's ids and states.
	stepBytes = 256
)

// An ActionTree is a top-level action with all that is nested in it. It is stored as one
// record, so that a parent and its children change together or not at all.
//
// The JSON of these types is the stored format: never change a field. A member drops
// fields that it does not know, so one whose loss could change an outcome needs a new format.
type ActionTree struct {
	// Base is the coordinator's URL when the tree began. Participants know the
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
	// Over means that no callback is pending, and no operator needs to look.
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
	// Told means that its after link has been sent the outcome.
	Told bool `json:"told,omitempty"`

	// Retrying means that it has failed, and an operator has asked for another try.
	Retrying bool `json:"retrying,omitempty"`
	// Resolved is the reason that an operator gave for taking it as done.
	Resolved string  `json:"resolved,omitempty"`
	History  History `json:"history,omitzero"`

	links Links
	// maybeDelivered means that it may have received the request to complete or
	// compensate.
	maybeDelivered bool
	// retryAccepted means that it has answered 202 since an operator's retry. Until then its status
	// may be that of the old failure, or of an action that it has forgotten.
	retryAccepted bool
	retry         retry
}

// NestedUID returns a uid in the parent's tree, given a random token.
func NestedUID(parent, token string) string { return RootUID(parent) + "_" + token }

// RootUID returns the uid of the top-level action of uid's tree.
func RootUID(uid string) string {
	root, _, _ := strings.Cut(uid, "_")
	return root
}

// Encode returns the tree's record.
func (t *ActionTree) Encode() string {
	record, _ := json.Marshal(t) // strings and numbers always encode
	return string(record)
}

// ErrDamaged means that a record is not one that [ActionTree.Encode] can have made.
var ErrDamaged = errors.New("a record is damaged: let nothing else write to the table")

// Decode reads a record. Its writer may have died in the middle of any call, so every
// pending participant may already have received its callback.
func Decode(record string) (*ActionTree, error) {
	t := new(ActionTree)
	if json.Unmarshal([]byte(record), t) != nil || !t.Root.restore(nil) {
		return nil, ErrDamaged
	}
	return t, nil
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
		if p.Retrying {
			p.Progress = p.Progress.beforeFailure()
		}
		p.links, p.maybeDelivered = links, p.Progress.pending()
	}
	return true
}

// Find returns the action with the uid, or a 404.
func (t *ActionTree) Find(uid string) (*Action, error) {
	for a := range t.Actions() {
		if a.UID != uid {
			continue
		}
		if a.Over {
			return nil, &HTTPError{Code: http.StatusNotFound, Text: "the action has finished as " + string(a.Status), Outcome: a.Status}
		}
		return a, nil
	}
	return nil, NoSuchAction()
}

// Actions yields every action, parents first.
func (t *ActionTree) Actions() iter.Seq[*Action] {
	return func(yield func(*Action) bool) { t.Root.walk(yield) }
}

func (a *Action) walk(yield func(*Action) bool) bool {
	return yield(a) && !slices.ContainsFunc(a.Steps, func(s Step) bool { return s.Child != nil && !s.Child.walk(yield) })
}

// participants yields those of a and its descendants, the last to join first.
func (a *Action) participants(yield func(*Action, *Participant) bool) {
	a.walkBackward(yield)
}

func (a *Action) walkBackward(yield func(*Action, *Participant) bool) bool {
	for _, step := range slices.Backward(a.Steps) {
		if step.Child != nil && !step.Child.walkBackward(yield) || step.Child == nil && !yield(a, step.Participant) {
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
func (t *ActionTree) Size() (steps, bytes int) {
	for a := range t.Actions() {
		steps += len(a.Steps)
		bytes += stepBytes + len(a.ClientID)
	}
	for _, p := range t.Root.participants {
		bytes += stepBytes + len(p.Link) + len(p.Data) + len(p.Location) + len(p.History.LastAnswer.Text) + len(p.Resolved)
	}
	return steps, bytes
}

func (t *ActionTree) checkLimits(moreSteps, moreBytes int) error {
	switch steps, bytes := t.Size(); {
	case steps+moreSteps > MaxSteps:
		return Malformed("an action may hold %d participants and nested actions in all: split the work", MaxSteps)
	case moreBytes > 0 && bytes+moreBytes > MaxBytes:
		return Malformed("an action may hold %d KiB of links and data in all: keep the data with the participants", MaxBytes>>10)
	}
	return nil
}

// ID is the URL by which clients know a. Narayana's filter reads the parent from it.
func (t *ActionTree) ID(a *Action) string {
	if a.parent == nil {
		return t.Base + "/" + a.UID
	}
	return t.Base + "/" + a.UID + "?ParentLRA=" + url.QueryEscape(t.ID(a.parent))
}

// RecoveryURL is where p can read and change its links.
func (t *ActionTree) RecoveryURL(a *Action, p *Participant) string {
	return t.Base + "/recovery/" + a.UID + "/" + p.ID
}
