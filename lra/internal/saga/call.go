package saga

import (
	"cmp"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// The wait before a participant is called again grows from the first to the last.
const (
	FirstRetry = 100 * time.Millisecond
	LastRetry  = 15 * time.Second
)

// retry is never stored, so no other machine's clock can shorten a wait.
type retry struct {
	waits      *backoff.ExponentialBackOff
	failures   int
	tried, due time.Time
}

func (r *retry) later(now time.Time) {
	if r.waits == nil {
		r.waits = backoff.NewExponentialBackOff(
			backoff.WithInitialInterval(FirstRetry), backoff.WithMaxInterval(LastRetry), backoff.WithMaxElapsedTime(0))
	}
	r.failures++
	r.tried, r.due = now, now.Add(r.waits.NextBackOff())
}

// A Call is a callback that must be sent to a participant.
type Call struct {
	UID         string // of the action
	Rel         Rel
	Method, URL string
	Header      http.Header
	Body        string
	Failures    int // of this participant, in a row
	// Revocable marks a completion that a compensation may yet follow.
	Revocable bool

	action      *Action
	participant *Participant
	// What the participant was when the call was made, in case it changes meanwhile.
	progress Progress
	link     string
}

// Final reports whether c rests on the answers to earlier calls, which must then be
// durable first.
func (c Call) Final() bool { return c.Rel == RelForget || c.Rel == RelAfter }

// nextCallback returns the link that p is to be called on next, if any.
func (a *Action) nextCallback(p *Participant) (rel Rel, target string) {
	switch {
	case p.Progress.pending() && p.maybeDelivered && (!p.Retrying || p.retryAccepted) && cmp.Or(p.links[RelStatus], p.Location) != "":
		return RelStatus, cmp.Or(p.links[RelStatus], p.Location)
	case p.Progress == Completing:
		rel = RelComplete
	case p.Progress == Compensating:
		rel = RelCompensate
	case p.Remembers && p.links[RelForget] != "" && !a.revocable():
		rel = RelForget
	case !p.Told && a.final():
		rel = RelAfter
	}
	return rel, p.links[rel]
}

// pendingCallbacks yields those of [Action.participants] that have a callback pending.
func (a *Action) pendingCallbacks(yield func(*Action, *Participant) bool) {
	a.walkBackward(func(owner *Action, p *Participant) bool {
		_, target := owner.nextCallback(p)
		return target == "" || yield(owner, p)
	})
}

func (a *Action) hasPendingCallback() bool {
	for range a.pendingCallbacks {
		return true
	}
	return false
}

// Next returns a call that was due by the given time: first those that carry the
// outcome, in reverse order of joining, and then the rest.
func (t *ActionTree) Next(by time.Time) (Call, bool) {
	for _, pending := range []bool{true, false} {
		for a, p := range t.Root.pendingCallbacks {
			if p.Progress.pending() == pending && !p.retry.due.After(by) {
				return t.call(a, p), true
			}
		}
	}
	return Call{}, false
}

// Pending returns the next call of each participant that has one pending, due or not.
func (t *ActionTree) Pending() (calls []Call) {
	for a, p := range t.Root.pendingCallbacks {
		calls = append(calls, t.call(a, p))
	}
	return calls
}

func (t *ActionTree) call(a *Action, p *Participant) Call {
	rel, target := a.nextCallback(p)
	c := Call{
		UID: a.UID, Rel: rel, Method: http.MethodPut, URL: target, Header: http.Header{}, Failures: p.retry.failures,
		Revocable: rel == RelComplete && a.revocable(), action: a, participant: p, progress: p.Progress, link: p.Link,
	}
	subject := HeaderAction
	switch rel {
	case RelStatus:
		c.Method = http.MethodGet
	case RelForget:
		c.Method = http.MethodDelete
	case RelAfter:
		subject, c.Body = HeaderEnded, string(a.Status)
	}
	c.Header.Set(subject, t.ID(a))
	c.Header.Set(HeaderRecovery, t.RecoveryURL(a, p))
	if a.parent != nil {
		c.Header.Set(HeaderParent, t.ID(a.parent))
	}
	if len(p.Data) > 0 {
		c.Header.Set(HeaderData, string(p.Data))
	}
	return c
}

// Due returns when the tree next has a call to make or a deadline to meet.
func (t *ActionTree) Due() (at time.Time, ok bool) {
	consider := func(when time.Time) {
		if !ok || when.Before(at) {
			at, ok = when, true
		}
	}
	for a := range t.Actions() {
		if a.Status == Active && a.Deadline != 0 {
			consider(time.UnixMilli(a.Deadline))
		}
	}
	for _, p := range t.Root.pendingCallbacks {
		consider(p.retry.due)
	}
	return at, ok
}

// ResetBackoff shortens every wait to that of a first retry. Calling it again does not
// shorten them further.
func (t *ActionTree) ResetBackoff() {
	for _, p := range t.Root.participants {
		if soon := p.retry.tried.Add(FirstRetry); soon.Before(p.retry.due) {
			p.retry.due = soon
		}
	}
}
