package lra

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
)

// ErrFailed is how a [Participant]'s function says that it can never succeed. It is
// not called again, and the action is kept for an operator. [Client.Close] and
// [Client.Cancel] return it for such an action.
var ErrFailed = errors.New("failed for good")

// Participant is a service's part in actions. Serve it under URL, where only the
// coordinator can reach it, and enlist it with [Client.Join].
//
// Its functions get the action's id and the data of the join. Each is called until
// it returns nil or [ErrFailed], and may be called again after that, or for work
// that was never done. So it must be idempotent. Its context ends after the
// coordinator's [Config.CallTimeout], and the next call may overlap one that goes on:
// start longer work in the background, and return an error until it is done.
type Participant struct {
	// URL is where the coordinator reaches this handler, which answers for
	// URL/compensate and URL/complete.
	URL string
	// Compensate undoes the work. In a nested action it may follow Complete.
	Compensate func(ctx context.Context, id, data string) error
	// Complete, if set, is told that the action has closed. In a nested action a
	// late copy can arrive after Compensate, and must then do nothing.
	Complete func(ctx context.Context, id, data string) error
}

func (p *Participant) link() (string, error) {
	if p == nil || p.Compensate == nil {
		return "", errors.New("the Participant needs a Compensate function")
	}
	base, err := url.Parse(p.URL)
	if err != nil || base.Host == "" {
		return "", errors.New("the Participant's URL must be like http://host:8080/path")
	}
	link := saga.FormatLink(saga.RelCompensate, base.JoinPath("compensate").String())
	if p.Complete != nil {
		link += ", " + saga.FormatLink(saga.RelComplete, base.JoinPath("complete").String())
	}
	return link, nil
}

// ServeHTTP answers the coordinator. It does not reveal the functions' errors.
func (p *Participant) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var (
		do               func(ctx context.Context, id, data string) error
		success, failure saga.Progress
	)
	switch path.Base(r.URL.Path) {
	case "compensate":
		do, success, failure = p.Compensate, saga.Compensated, saga.FailedToCompensate
	case "complete":
		do, success, failure = p.Complete, saga.Completed, saga.FailedToComplete
	}
	id := r.Header.Get(Header)
	if do == nil || r.Method != http.MethodPut || id == "" {
		http.Error(w, "this takes a PUT to compensate or complete, with the header "+Header, http.StatusBadRequest)
		return
	}
	x := exchange{w, r}
	switch err := do(r.Context(), id, r.Header.Get(saga.HeaderData)); {
	case err == nil:
		_ = x.text(http.StatusOK, string(success))
	case errors.Is(err, ErrFailed):
		_ = x.text(http.StatusConflict, string(failure))
	default:
		http.Error(w, "try again", http.StatusServiceUnavailable)
	}
}
