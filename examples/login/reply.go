package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/session"
)

const (
	requestTimeout = 8 * time.Second
	maxInFlight    = 1024
	logPeriod      = 10 * time.Second
)

var errBusy = errors.New("too many requests in flight")

// An endpoint returns the line to answer with, which is not used if it fails.
type endpoint func(ctx context.Context, r *http.Request) (string, error)

// A refusal is an error that the client may read. No other is shown, for the
// session's errors name hosts.
type refusal struct {
	status     int
	message    string
	retryAfter time.Duration
}

func refuse(status int, message string) *refusal { return &refusal{status: status, message: message} }

func (r *refusal) Error() string { return r.message }

// handler answers with the given status if e succeeds.
func (a *api) handler(success int, e endpoint) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		status := success
		line, err := a.call(e, r)
		if err != nil {
			refused := a.explain(r, err)
			status, line = refused.status, refused.message
			if refused.retryAfter > 0 {
				w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(refused.retryAfter.Seconds()))))
			}
		}
		a.requests.Add(r.Context(), 1, metric.WithAttributes(attribute.String("route", r.Pattern), attribute.Int("status", status)))

		if status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("Cache-Control", "no-store")
		w.WriteHeader(status)
		fmt.Fprintln(w, line)
	})
}

// call bounds how many requests run, and for how long.
func (a *api) call(e endpoint, r *http.Request) (string, error) {
	select {
	case a.inFlight <- struct{}{}:
		defer func() { <-a.inFlight }()
	default:
		return "", errBusy
	}
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	return e(ctx, r)
}

func (a *api) explain(r *http.Request, err error) *refusal {
	var refused *refusal
	switch {
	case errors.As(err, &refused):
		return refused
	case passing(err):
		return &refusal{status: http.StatusServiceUnavailable, message: "try again later", retryAfter: time.Second}
	}
	a.report(r, err)
	return refuse(http.StatusInternalServerError, "something is wrong on our side")
}

// report logs an error that needs a person. The session logs an outage once, so
// the requests that it fails add nothing.
func (a *api) report(r *http.Request, err error) {
	if err != nil && !passing(err) {
		a.log.Error("unexpected error", zap.String("route", r.Pattern), zap.Error(err))
	}
}

// passing reports whether the same request may succeed later. That is more than
// session.Retryable allows: a client may repeat any request of this API after an unknown
// outcome, and the session reconnects by itself once a cluster suits its config again.
func passing(err error) bool {
	return session.Retryable(err) || slices.ContainsFunc([]error{
		session.ErrOutcomeUnknown, session.ErrBadConfig, context.DeadlineExceeded, context.Canceled, errBusy,
	}, func(target error) bool { return errors.Is(err, target) })
}
