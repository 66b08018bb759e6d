package lra

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
)

// Header carries an action's id from one service to the next.
const Header = "Long-Running-Action"

// Status is the state of an action.
type Status string

// The states. Closing and Cancelling end by themselves, and their direction is certain.
const (
	Active         Status = "Active"
	Closing        Status = "Closing"
	Closed         Status = "Closed"
	FailedToClose  Status = "FailedToClose"
	Cancelling     Status = "Cancelling"
	Cancelled      Status = "Cancelled"
	FailedToCancel Status = "FailedToCancel"
)

// ErrEnded means that it is too late: the action is ending, has finished or never was.
// From [Client.Close] or [Client.Cancel], it may be ending the other way.
var ErrEnded = errors.New("the action has ended")

// Client starts, joins and ends actions, and lets an operator inspect and mend them.
// It is safe for concurrent use.
//
// A call is repeated while the coordinator cannot be reached or says 503, for up to
// 30 s. It then fails with [session.ErrNoHostAvailable], with [session.ErrOperationTimedOut]
// if time ran out, and with [session.ErrOutcomeUnknown] if it may have taken effect.
// A coordinator that holds [Config.MaxActions] gives [session.ErrTooManyCalls].
type Client struct {
	// URL is the group's [Config.URL]. Every call goes there, and never to the host
	// inside an id, so an id from a stranger's request is safe to pass.
	URL string
	// HTTP makes the calls. The default is [http.DefaultClient].
	HTTP *http.Client
	// Token, if set, is sent as "Authorization: Bearer" with every call.
	Token string
}

// StartOptions describes an action.
type StartOptions struct {
	// Name is shown to operators, as the protocol's ClientID.
	Name string
	// TimeLimit cancels the action if it is still active then. Without one, an action
	// whose starter dies stays for ever, and so a start that was sent is never repeated.
	TimeLimit time.Duration
	// Parent is the id of an action to nest this one in.
	Parent string
}

// Start begins an action, and returns its id.
func (c *Client) Start(ctx context.Context, options StartOptions) (id string, err error) {
	if options.TimeLimit < 0 {
		return "", errors.New("lra: start: the TimeLimit is negative: leave it zero for none")
	}
	limit := (options.TimeLimit + time.Millisecond - 1).Milliseconds()
	query := url.Values{"ClientID": {options.Name}, "TimeLimit": {strconv.FormatInt(limit, 10)}, "ParentLRA": {options.Parent}}
	// A start whose response was lost leaves an empty action, which its time limit ends.
	return c.call(ctx, clientCall{verb: "start", method: http.MethodPost, path: "/start?" + query.Encode(), once: limit == 0})
}

// Join enlists p in an action, and keeps data for p's callbacks: up to 8 KiB that can
// be a header's value. Join before doing the work. Joining again replaces the data.
func (c *Client) Join(ctx context.Context, id string, p *Participant, data string) error {
	link, err := p.link()
	if err = cmp.Or(err, checkID(id), checkData(data)); err != nil {
		return fmt.Errorf("lra: join: %w", err)
	}
	header := http.Header{"Link": {link}}
	header.Set(saga.HeaderData, data)
	_, err = c.call(ctx, clientCall{verb: "join", method: http.MethodPut, path: actionPath(id), header: header})
	return err
}

// Close has every participant complete, and returns once each has been tried. With no
// error the status is Closed or Closing. It also comes with [ErrEnded] if the action was
// cancelled first, as by its time limit, and with [ErrFailed].
func (c *Client) Close(ctx context.Context, id string) (Status, error) {
	return c.end(ctx, id, "close", Closing, Closed, FailedToClose)
}

// Cancel has every participant compensate, the last to join first, and returns once each has
// been tried. With no error the status is Cancelled or Cancelling. It also comes with
// [ErrEnded] if the action was closed first, and with [ErrFailed].
func (c *Client) Cancel(ctx context.Context, id string) (Status, error) {
	return c.end(ctx, id, "cancel", Cancelling, Cancelled, FailedToCancel)
}

func (c *Client) end(ctx context.Context, id, verb string, ending, ended, failed Status) (Status, error) {
	switch status, err := c.status(ctx, http.MethodPut, id, verb); {
	case err != nil, status == ending, status == ended:
		return status, err
	case status == failed:
		return status, fmt.Errorf("lra: %s: a participant has %w, and the action is kept for an operator", verb, ErrFailed)
	default:
		return status, fmt.Errorf("lra: %s: %w: it is %s", verb, ErrEnded, status)
	}
}

// Status returns an action's state. One that has finished well is soon forgotten, and gives [ErrEnded].
func (c *Client) Status(ctx context.Context, id string) (Status, error) {
	return c.status(ctx, http.MethodGet, id, "status")
}

func (c *Client) status(ctx context.Context, method, id, verb string) (Status, error) {
	if err := checkID(id); err != nil {
		return "", fmt.Errorf("lra: %s: %w", verb, err)
	}
	status, err := c.call(ctx, clientCall{verb: verb, method: method, path: actionPath(id) + "/" + verb, takesOutcome: true})
	return Status(status), err
}

func checkID(id string) error {
	if id == "" {
		return errors.New("the id is empty: pass the one from Start, which goes between services in the header " + Header)
	}
	return nil
}

// actionPath makes one segment of any id, that names no other route.
func actionPath(id string) string {
	uid := uidOf(id)
	if uid == "" || uid[0] == '.' || uid == "recovery" {
		uid = "none"
	}
	return "/" + url.PathEscape(uid)
}
