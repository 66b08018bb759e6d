package saga

import (
	"net/http"
	"strings"
	"time"
)

// An Answer is the result of a Call.
type Answer struct {
	Code       int  // 0 if there was none, and then Body says why
	Unsent     bool // the participant cannot have had the request
	Distrusted bool // it is [Answer.Doubtful], and is to be taken for no answer
	Body       string
	Location   string // only if it is on the origin that was called
}

// Record applies the answer to a call, and reports whether the record has changed.
func (t *ActionTree) Record(c Call, answer Answer, now time.Time) (changed bool) {
	p := c.participant
	if p.Progress != c.progress || p.Resolved != "" || c.action.dismissed() {
		// Its action has been cancelled since it was asked to complete, or an operator has stepped in.
		p.maybeDelivered = p.maybeDelivered || !answer.Unsent && !answer.accepted()
		return false
	}
	before := *p
	var wait bool
	switch c.Rel {
	case RelStatus:
		wait = p.onStatusAnswer(answer)
	case RelForget:
		p.Remembers = !answer.accepted()
		wait = p.Remembers
	case RelAfter:
		p.Told = answer.accepted() && c.Body == string(c.action.Status) // an operator may have changed that
		wait = !answer.accepted()
	default:
		wait = p.onOutcomeAnswer(answer)
	}
	switch {
	case p.Link != c.link: // it has moved, and the new address is due its own try
		p.Location = ""
	case wait:
		p.retry.later(now)
	case !p.Progress.pending():
		p.retry = retry{}
	}
	noted := p.note(c, answer, wait, now)
	if before.Retrying && !p.hasFailed() {
		c.action.reopen()
	}
	t.Root.advance(now)
	return noted || p.Progress != before.Progress || p.Location != before.Location ||
		p.Remembers != before.Remembers || p.Told != before.Told || p.Undoing != before.Undoing
}

func (a Answer) accepted() bool {
	return a.Code == http.StatusOK && !a.Distrusted || a.Code == http.StatusNoContent || a.Code == http.StatusGone
}

// Doubtful reports whether a is a 200 whose body is neither empty nor a status, as a proxy's maintenance page is.
func (a Answer) Doubtful() bool {
	body := a.progress()
	return a.Code == http.StatusOK && body != "" && !body.valid() && !Status(body).Valid()
}

// progress reads the body as text or as a JSON string.
func (a Answer) progress() Progress { return Progress(strings.Trim(a.Body, "\" \t\r\n")) }

func (p *Participant) goal() (success, failure Progress) {
	if p.Progress == Completing || p.Progress == FailedToComplete {
		return Completed, FailedToComplete
	}
	return Compensated, FailedToCompensate
}

func (p *Participant) finish(outcome Progress, remembers bool) {
	p.Progress, p.Remembers, p.Location, p.Undoing, p.maybeDelivered = outcome, p.Remembers || remembers, "", false, false
	p.Retrying = false
}

// onOutcomeAnswer reads the answer to complete or compensate.
func (p *Participant) onOutcomeAnswer(answer Answer) (wait bool) {
	success, failure := p.goal()
	switch reported := answer.progress(); {
	case answer.Code == http.StatusConflict && reported.valid(), // the specification lets it name any status
		answer.Code == http.StatusOK && reported.failed(): // Narayana's participants may say it in the body alone
		p.finish(failure, true)
	case answer.Code == http.StatusInternalServerError && reported.valid(), // Narayana's way, in which no forget follows
		p.Retrying && (answer.Code == http.StatusNotFound || answer.Code == http.StatusGone): // it has forgotten, as it was told to
		p.finish(failure, false)
	case answer.Code == http.StatusAccepted, answer.Code == http.StatusOK && reported == p.Progress:
		p.maybeDelivered, p.Remembers, p.Location, p.Undoing = true, true, answer.Location, false
		p.retryAccepted = true
	case answer.Code == http.StatusOK && reported.pending(): // busy with the opposite, so it has not taken this request
		p.maybeDelivered = true
	case answer.accepted():
		p.finish(success, false)
	default:
		p.maybeDelivered = p.maybeDelivered || !answer.Unsent
	}
	return p.Progress.pending()
}

// onStatusAnswer reads the answer to a question about progress. The request is sent
// again only if the participant has not had it, or has no status to tell.
func (p *Participant) onStatusAnswer(answer Answer) (wait bool) {
	success, failure := p.goal()
	switch answer.Code {
	case http.StatusOK:
	case http.StatusGone:
		p.maybeDelivered = false
		if !p.Undoing {
			p.finish(success, false)
		}
		return false
	case http.StatusAccepted, http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	default:
		p.maybeDelivered = answer.Code/100 != 2 && answer.Code/100 != 4
		return p.maybeDelivered
	}

	switch reported := answer.progress(); {
	case reported.pending():
		p.Undoing = p.Undoing && reported != Compensating
		return true
	case reported == success:
		p.finish(success, true)
	case reported == failure, reported.terminal() && p.Progress == Completing:
		p.finish(failure, true)
	default: // Active, or the end of a completion that is now to be undone
		p.maybeDelivered = false
	}
	return false
}
