package lra

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/cenkalti/backoff/v4"

	"github.com/cqlguard/cqlguard/session"
)

// clientRetryTimeout is long enough for a takeover, and for a balancer to notice it.
const clientRetryTimeout = 30 * time.Second

type clientCall struct {
	verb, method, path string
	header             http.Header
	body               string
	long               bool // its answer may list a whole group's actions
	once               bool // it must not be repeated
	takesOutcome       bool // the outcome of an action that has ended is an answer
}

func (c *Client) call(ctx context.Context, call clientCall) (string, error) {
	base, err := parseBase(c.URL)
	if err != nil {
		return "", fmt.Errorf("lra: %s: the Client's URL %w", call.verb, err)
	}
	if strings.ContainsFunc(c.Token, unicode.IsControl) {
		return "", fmt.Errorf("lra: %s: Client.Token holds a line break or another control character: remove it", call.verb)
	}
	if err := ctx.Err(); err != nil {
		return "", fmt.Errorf("lra: %s: %w", call.verb, err)
	}
	ctx, cancel := context.WithTimeout(ctx, clientRetryTimeout)
	defer cancel()

	var unanswered error // the last attempt that gave no definite answer
	var settled, unknown bool
	waits := backoff.NewExponentialBackOff(backoff.WithInitialInterval(50*time.Millisecond), backoff.WithMaxInterval(time.Second))
	body, err := backoff.RetryWithData(func() (body string, err error) {
		if body, settled, err = c.attempt(ctx, base.String(), call); !settled {
			unanswered, unknown = err, unknown || call.method != http.MethodGet && !neverSent(err)
		}
		if settled || call.once && unknown {
			return body, backoff.Permanent(err)
		}
		return body, err
	}, backoff.WithContext(waits, ctx))
	if err == nil {
		return body, nil
	}

	if unanswered != nil && !errors.Is(unanswered, err) {
		err = fmt.Errorf("%w, after %w", err, unanswered)
	}
	if !settled && errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w: %w", session.ErrOperationTimedOut, err)
	}
	if !settled && !errors.Is(err, context.Canceled) {
		err = fmt.Errorf("%w: %w", session.ErrNoHostAvailable, err)
	}
	if unknown {
		err = fmt.Errorf("%w: %w", session.ErrOutcomeUnknown, err)
	}
	return "", fmt.Errorf("lra: %s: %w", call.verb, err)
}

func neverSent(err error) bool {
	var op *net.OpError
	return errors.As(err, &op) && op.Op == "dial"
}

func (c *Client) attempt(ctx context.Context, base string, call clientCall) (body string, settled bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout+2*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, call.method, base+call.path, strings.NewReader(call.body))
	if err != nil {
		return "", true, err
	}
	if call.header != nil {
		request.Header = call.header.Clone()
	}
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	response, err := cmp.Or(c.HTTP, http.DefaultClient).Do(request)
	if err != nil {
		return "", false, errors.Unwrap(err) // without the URL, for an id is a secret
	}
	defer response.Body.Close()
	limit := int64(64 << 10)
	if call.long && response.StatusCode == http.StatusOK {
		limit = maxPeerAnswer
	}
	text, err := io.ReadAll(io.LimitReader(response.Body, limit))
	outcome := response.Header.Get(headerOutcome)
	switch code := response.StatusCode; {
	case err != nil:
		return "", false, err
	case code == http.StatusOK || code == http.StatusCreated:
		return string(text), true, nil
	case call.takesOutcome && outcome != "":
		return outcome, true, nil
	case response.Header.Get(headerVersion) != "" && (code == http.StatusNotFound || code == http.StatusPreconditionFailed):
		return "", true, fmt.Errorf("%w: %s", ErrEnded, text)
	case code == http.StatusTooManyRequests:
		return "", true, fmt.Errorf("%w: the coordinator said %d: %.300s", session.ErrTooManyCalls, code, text)
	case code == http.StatusForbidden && response.Header.Get(headerVersion) != "":
		return "", true, errors.New("the coordinator said 403, not authorised: check Client.Token")
	default:
		return "", code < http.StatusInternalServerError || code == http.StatusNotImplemented, fmt.Errorf("the coordinator said %d: %.300s", code, text)
	}
}
