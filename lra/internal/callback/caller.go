package callback

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
)

const (
	maxConnsPerHost = 256
	maxAnswer       = 4 << 10
	maxLocation     = 2 << 10
	// warnAfterFailures is how many failures in a row, some 8 s of them, are worth a log line.
	warnAfterFailures        = 10
	warningPeriod, maxWarned = 10 * time.Minute, 1024
)

// Caller sends calls to participants. It follows no redirect and uses no proxy.
type Caller struct {
	Allowed     AllowList
	Credentials Credentials
	Strict      bool // a doubtful answer is taken for none
	Timeout     time.Duration
	Logger      *zap.Logger
	// Retries have their own connections, so that an endpoint which hangs cannot
	// block first calls to other endpoints on its host.
	First, Again http.RoundTripper

	// Each call is counted in one of these: it got a 2xx or a 410, a doubtful 200, or neither.
	Accepted, Doubtful, Failed atomic.Uint64

	mu       sync.Mutex
	warnedAt map[string]time.Time // of doubtful answers, by host and kind
}

// Transport returns one that dials only what l allows.
func (l AllowList) Transport(config *tls.Config, timeout time.Duration) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			host, _, _ := net.SplitHostPort(address) // if it is malformed, so is the dial
			dialer := net.Dialer{Timeout: timeout, Control: func(_, resolved string, _ syscall.RawConn) error {
				to, err := netip.ParseAddrPort(resolved)
				return errors.Join(err, l.checkDial(host, to))
			}}
			return dialer.DialContext(ctx, network, address)
		},
		TLSClientConfig: config, TLSHandshakeTimeout: timeout,
		MaxConnsPerHost: maxConnsPerHost, MaxIdleConnsPerHost: maxConnsPerHost, MaxIdleConns: 4 * maxConnsPerHost,
		IdleConnTimeout: 30 * time.Second, MaxResponseHeaderBytes: 32 << 10, DisableCompression: true,
	}
}

// Send makes one attempt at a call.
func (c *Caller) Send(ctx context.Context, call saga.Call) saga.Answer {
	answer, host, err := c.send(ctx, call)
	if err != nil {
		answer.Body = err.Error()
	}
	switch {
	case answer.Doubtful():
		c.Doubtful.Add(1)
		if answer.Distrusted = c.Strict; !c.Strict && call.Rel != saga.RelStatus && c.warningIsDue(host, answer) {
			c.Logger.Warn("a participant's 200 has a body that is not a status, and counts as done: "+
				"if it may be a proxy's page, set StrictAnswers (-strict-answers)",
				zap.String("uid", call.UID), zap.String("host", host), zap.String("rel", string(call.Rel)))
		}
	case answer.Code/100 == 2 || answer.Code == http.StatusGone:
		c.Accepted.Add(1)
	default:
		c.Failed.Add(1)
	}
	if call.Failures == warnAfterFailures && (answer.Code/100 != 2 || answer.Distrusted) {
		c.Logger.Warn("a participant keeps failing, and will be called until it answers",
			zap.String("uid", call.UID), zap.String("host", host), zap.String("rel", string(call.Rel)), zap.Int("status", answer.Code), zap.Error(err))
	}
	return answer
}

// warningIsDue keeps a participant that always answers "OK" from filling the log, and from hiding a page in its place.
func (c *Caller) warningIsDue(host string, answer saga.Answer) bool {
	key := host + " " + http.DetectContentType([]byte(answer.Body))
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.warnedAt[key]) < warningPeriod {
		return false
	}
	if c.warnedAt == nil || len(c.warnedAt) >= maxWarned {
		c.warnedAt = map[string]time.Time{}
	}
	c.warnedAt[key] = time.Now()
	return true
}

func (c *Caller) send(ctx context.Context, call saga.Call) (answer saga.Answer, host string, err error) {
	// The list may have shrunk since the link was stored.
	if err := c.Allowed.Check(call.URL); err != nil {
		return saga.Answer{Unsent: true}, "", err
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, call.Method, call.URL, strings.NewReader(call.Body))
	if err != nil {
		return saga.Answer{Unsent: true}, "", errors.Unwrap(err) // without the URL
	}
	request.Header = call.Header
	credential := c.Credentials[originOf(request.URL)]
	if credential != "" {
		request.Header.Set("Authorization", credential)
	}
	if call.Method == http.MethodPut {
		request.Header.Set("Content-Type", "text/plain")
	}

	transport := c.First
	if call.Failures > 0 {
		transport = c.Again
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return saga.Answer{Unsent: !connected.Load()}, request.URL.Host, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil {
		return saga.Answer{}, request.URL.Host, err
	}
	answer = saga.Answer{Code: response.StatusCode, Body: redact(string(body), credential)}
	if at, err := response.Location(); err == nil && originOf(at) == originOf(request.URL) &&
		len(at.String()) <= maxLocation && c.Allowed.Check(at.String()) == nil {
		answer.Location = at.String()
	}
	return answer, request.URL.Host, nil
}
