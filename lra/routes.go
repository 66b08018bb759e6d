package lra

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/lra/internal/saga"
	"github.com/cqlguard/cqlguard/lra/internal/shard"
)

const (
	maxRequests = 8192

	headerVersion = "Narayana-LRA-API-version"
	headerLink    = "Narayana-LRA-Participant-Link"
	// headerOutcome is on the error response for an action that ended a moment ago.
	headerOutcome = "Cqlguard-Outcome"
)

// ServeHTTP serves the API under /lra-coordinator, with or without the path of
// [Config.URL] or [Config.MemberURL] before it. A request waits up to 8 s for a
// takeover or a quorum, and then gets 503.
func (c *Coordinator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case c.requests <- struct{}{}:
		defer func() { <-c.requests }()
	default:
		if r.URL.RawQuery == pingQuery {
			c.servePeer(w, r)
		} else {
			writeError(w, errors.New("too many requests are in flight"))
		}
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	c.routes.ServeHTTP(w, r.WithContext(ctx))
}

func (c *Coordinator) newRoutes() http.Handler {
	const anyone, operator = false, true
	mux := http.NewServeMux()
	bases := map[string]bool{saga.BasePath: true, c.settings.base.EscapedPath(): true, c.settings.memberBase.EscapedPath(): true}
	for base := range bases {
		route := func(method, path string, isOperator bool, serve func(exchange) error) {
			mux.Handle(method+" "+base+path, c.handler(isOperator, serve))
		}
		route("POST", "/start", anyone, c.start)
		route("PUT", "/{id}", anyone, c.join)
		route("PUT", "/{id}/remove", anyone, c.leave)
		route("PUT", "/{id}/renew", anyone, c.renew)
		route("PUT", "/{id}/close", anyone, c.end(shard.Close))
		route("PUT", "/{id}/cancel", anyone, c.end(shard.Cancel))
		route("GET", "/{id}/status", anyone, c.status)
		route("GET", "/{id}", anyone, c.describe)
		route("GET", "/recovery/{id}/{participant}", anyone, c.readLink)
		route("PUT", "/recovery/{id}/{participant}", anyone, c.move)

		route("GET", "/nested/{id}/status", anyone, c.nestedStatus)
		route("PUT", "/nested/{id}/complete", anyone, c.nestedEnd(shard.Close))
		route("PUT", "/nested/{id}/compensate", anyone, c.nestedEnd(shard.Cancel))
		route("PUT", "/nested/{id}/forget", anyone, c.nestedForget)
		route("DELETE", "/nested/{id}/forget", anyone, c.nestedForget)

		route("GET", "", operator, c.list(shard.List))
		route("GET", "/{$}", operator, c.list(shard.List))
		route("GET", "/recovery", operator, c.list(shard.Recover))
		route("GET", "/recovery/{$}", operator, c.list(shard.Recover))
		route("GET", "/recovery/failed", operator, c.list(shard.ListFailed))
		route("DELETE", "/recovery/{id}", operator, c.dismiss)
		route("GET", "/actions", operator, c.listSummaries)
		route("GET", "/{id}/details", operator, c.details)
		route("PUT", "/{id}/retry", operator, c.retry)
		route("PUT", "/{id}/resolve", operator, c.resolve)

		mux.HandleFunc("POST "+base+peerPath, c.servePeer)
	}
	return mux
}

func (c *Coordinator) handler(operator bool, serve func(exchange) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(headerVersion, cmp.Or(r.Header.Get(headerVersion), "1.2"))
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if authorize := c.settings.Authorize; authorize != nil && authorize(r, operator) != nil {
			if operator {
				c.logger.Warn("a request for an operator's route was not authorised", zap.String("from", r.RemoteAddr), zap.String("route", r.Pattern))
			}
			http.Error(w, "this request is not authorised", http.StatusForbidden)
			return
		}
		if err := serve(exchange{w, r}); err != nil {
			writeError(w, err)
		}
	}
}

func writeError(w http.ResponseWriter, err error) {
	httpErr := &saga.HTTPError{Code: http.StatusServiceUnavailable, Text: err.Error() + ": try again"}
	errors.As(err, &httpErr)
	if httpErr.Outcome != "" {
		w.Header().Set(headerOutcome, string(httpErr.Outcome))
	}
	if httpErr.Code == http.StatusServiceUnavailable || httpErr.Code == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(httpErr.Code)
	_, _ = w.Write([]byte(strings.ToValidUTF8(httpErr.Text, "?"))) // no newline: it may be a status name
}
