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
	warnAfterFailures = 10
)

// Caller sends calls to participants. It follows no redirect and uses no proxy.
type Caller struct {
	Allowed AllowList
	Timeout time.Duration
	Logger  *zap.Logger
	// Retries have their own connections, so that an endpoint which hangs cannot
	// block first calls to other endpoints on its host.
	First, Again http.RoundTripper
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
	if call.Failures == warnAfterFailures && (answer.Code < 200 || answer.Code > 299) {
		c.Logger.Warn("a participant keeps failing, and will be called until it answers",
			zap.String("uid", call.UID), zap.String("host", host), zap.String("rel", string(call.Rel)), zap.Int("status", answer.Code), zap.Error(err))
	}
	return answer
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
	answer = saga.Answer{Code: response.StatusCode, Body: string(body)}
	if at, err := response.Location(); err == nil && originOf(at) == originOf(request.URL) &&
		len(at.String()) <= maxLocation && c.Allowed.Check(at.String()) == nil {
		answer.Location = at.String()
	}
	return answer, request.URL.Host, nil
}
