package saga

import (
	"net/http"
	"strings"
	"time"
)

// An Answer is what came of a Call.
type Answer struct {
	Code     int  // 0 if there was none
	Unsent   bool // the participant cannot have had the request
	Body     string
	Location string // only if it is on the origin that was called
}

// Record takes in the answer to a call, and reports whether the record has changed.
func (f *Family) Record(c Call, answer Answer, now time.Time) (changed bool) {
	p := c.participant
	if p.Progress != c.progress {
		// It was asked to complete, and its action has since been cancelled.
		p.unsure = p.unsure || !answer.Unsent && !answer.accepted()
		return false
	}
	before := *p
	var wait bool
	switch c.Rel {
	case RelStatus:
		wait = p.heardStatus(answer)
	case RelForget:
		p.Remembers = !answer.accepted()
		wait = p.Remembers
	case RelAfter:
		p.Told = answer.accepted()
		wait = !p.Told
	default:
		wait = p.heardOutcome(answer)
	}
	switch {
	case p.Link != c.link: // it has moved, and the new address is due its own try
		p.Location = ""
	case wait:
		p.retry.later(now)
	case !p.Progress.pending():
		p.retry = retry{}
	}
	f.Root.conclude(now)
	return p.Progress != before.Progress || p.Location != before.Location ||
		p.Remembers != before.Remembers || p.Told != before.Told || p.Undoing != before.Undoing
}

func (a Answer) accepted() bool {
	return a.Code == http.StatusOK || a.Code == http.StatusNoContent || a.Code == http.StatusGone
}

// progress reads the body as text or as a JSON string.
func (a Answer) progress() Progress { return Progress(strings.Trim(a.Body, "\" \t\r\n")) }

func (p *Participant) goal() (success, failure Progress) {
	if p.Progress == Completing {
		return Completed, FailedToComplete
	}
	return Compensated, FailedToCompensate
}

func (p *Participant) settle(outcome Progress, remembers bool) {
	p.Progress, p.Remembers, p.Location, p.Undoing, p.unsure = outcome, p.Remembers || remembers, "", false, false
}

// heardOutcome reads the answer to complete or compensate.
func (p *Participant) heardOutcome(answer Answer) (wait bool) {
	success, failure := p.goal()
	switch said := answer.progress(); {
	case answer.Code == http.StatusConflict && said.settled() && said != success,
		answer.Code == http.StatusOK && said.failed(): // Narayana's participants may say it in the body alone
		p.settle(failure, true)
	case answer.Code == http.StatusAccepted, answer.Code == http.StatusOK && said == p.Progress:
		p.unsure, p.Remembers, p.Location, p.Undoing = true, true, answer.Location, false
	case answer.Code == http.StatusOK && said.pending(): // busy with the opposite, so it has not taken this request
		p.unsure = true
	case answer.accepted():
		p.settle(success, false)
	default:
		p.unsure = p.unsure || !answer.Unsent
	}
	return p.Progress.pending()
}

// heardStatus reads the answer to a question about progress. The request is sent
// again only if the participant has not had it, or has no status to tell.
func (p *Participant) heardStatus(answer Answer) (wait bool) {
	success, failure := p.goal()
	switch answer.Code {
	case http.StatusOK:
	case http.StatusGone:
		p.unsure = false
		if !p.Undoing {
			p.settle(success, false)
		}
		return false
	case http.StatusAccepted, http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	default:
		p.unsure = answer.Code/100 != 2 && answer.Code/100 != 4
		return p.unsure
	}

	switch said := answer.progress(); {
	case said.pending():
		p.Undoing = p.Undoing && said != Compensating
		return true
	case said == success:
		p.settle(success, true)
	case said == failure, said.settled() && p.Progress == Completing:
		p.settle(failure, true)
	default: // Active, or the end of a completion that is now to be undone
		p.unsure = false
	}
	return false
}
