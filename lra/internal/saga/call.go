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

// A Call is a request that a participant is owed.
type Call struct {
	UID         string // of the action
	Rel         Rel
	Method, URL string
	Header      http.Header
	Body        string
	Failures    int // of this participant, in a row
	// Revocable marks a completion that a compensation may yet follow.
	Revocable bool

	participant *Participant
	// What the participant was when the call was made, in case it changes meanwhile.
	progress Progress
	link     string
}

// Final reports whether c rests on the answers to earlier calls, which must then be
// durable first.
func (c Call) Final() bool { return c.Rel == RelForget || c.Rel == RelAfter }

// owed returns the link that p is to be called on next, if any.
func (a *Action) owed(p *Participant) (rel Rel, target string) {
	switch {
	case p.Progress.pending() && p.unsure && cmp.Or(p.links[RelStatus], p.Location) != "":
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

// creditors yields those of [Action.participants] that are owed a call.
func (a *Action) creditors(yield func(*Action, *Participant) bool) {
	a.unwind(func(owner *Action, p *Participant) bool {
		_, target := owner.owed(p)
		return target == "" || yield(owner, p)
	})
}

func (a *Action) owes() bool {
	for range a.creditors {
		return true
	}
	return false
}

// Next returns a call that was due by the given time: first those that carry the
// outcome, in reverse order of joining, and then the rest.
func (f *Family) Next(by time.Time) (Call, bool) {
	for _, pending := range []bool{true, false} {
		for a, p := range f.Root.creditors {
			if p.Progress.pending() == pending && !p.retry.due.After(by) {
				return f.call(a, p), true
			}
		}
	}
	return Call{}, false
}

// Owed returns the next call of each participant that is owed one, due or not.
func (f *Family) Owed() (calls []Call) {
	for a, p := range f.Root.creditors {
		calls = append(calls, f.call(a, p))
	}
	return calls
}

func (f *Family) call(a *Action, p *Participant) Call {
	rel, target := a.owed(p)
	c := Call{
		UID: a.UID, Rel: rel, Method: http.MethodPut, URL: target, Header: http.Header{}, Failures: p.retry.failures,
		Revocable: rel == RelComplete && a.revocable(), participant: p, progress: p.Progress, link: p.Link,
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
	c.Header.Set(subject, f.ID(a))
	c.Header.Set(HeaderRecovery, f.RecoveryURL(a, p))
	if a.parent != nil {
		c.Header.Set(HeaderParent, f.ID(a.parent))
	}
	if len(p.Data) > 0 {
		c.Header.Set(HeaderData, string(p.Data))
	}
	return c
}

// Due returns when the family next has a call to make or a deadline to meet.
func (f *Family) Due() (at time.Time, ok bool) {
	consider := func(t time.Time) {
		if !ok || t.Before(at) {
			at, ok = t, true
		}
	}
	for a := range f.Actions() {
		if a.Status == Active && a.Deadline != 0 {
			consider(time.UnixMilli(a.Deadline))
		}
	}
	for _, p := range f.Root.creditors {
		consider(p.retry.due)
	}
	return at, ok
}

// Hurry cuts every wait to that of a first retry, however often it is called.
func (f *Family) Hurry() {
	for _, p := range f.Root.participants {
		if soon := p.retry.tried.Add(FirstRetry); soon.Before(p.retry.due) {
			p.retry.due = soon
		}
	}
}
