package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/metric/noop"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/cqlguard/cqlguard/session/sessiontest"
	"github.com/cqlguard/cqlguard/ttl"
)

const (
	password = "open-sesame"
	// cheapHash is of password, and was made by Argon2's reference implementation.
	cheapHash = "$argon2id$v=19$m=8,t=1,p=1$tzc9c5WCkWSCEnlKkxK8IQ$xAFVotzQXhHbkly0ED8GzFXfiqzLOm/ln9+15zqNkCM"
	adaForm   = "name=ada&password=" + password
)

func TestMain(m *testing.M) {
	// gocql's heartbeat can outlive Close by a second, which is longer than goleak waits.
	goleak.VerifyTestMain(m, goleak.IgnoreTopFunction("github.com/gocql/gocql.(*controlConn).heartBeat"))
}

// fixture is the API on a real session, whose cluster answers from a script.
type fixture struct {
	*api
	db                   *sessiontest.Cluster
	byAccount, byAddress *fakeLimiter
	logs                 *observer.ObservedLogs
}

func newFixture(t *testing.T) fixture {
	db := sessiontest.New(t, schema)
	core, logs := observer.New(zap.InfoLevel)
	a, err := newAPI(db.Session(), lockout{}, netip.Prefix{}, noop.Meter{}, zap.New(core))
	must(t, err)
	f := fixture{a, db, &fakeLimiter{}, &fakeLimiter{}, logs}
	a.lockout = lockout{f.byAccount, f.byAddress}
	return f
}

// request sends a form, or else a token, and checks the answer's status.
func (f fixture) request(t *testing.T, route, form, token string, status int) *httptest.ResponseRecorder {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	r := httptest.NewRequestWithContext(t.Context(), method, path, strings.NewReader(form))
	r.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Authorization": {"Bearer " + token}}
	w := httptest.NewRecorder()
	f.routes().ServeHTTP(w, r)
	if w.Code != status {
		t.Fatalf("%s: got %d %q, want %d", route, w.Code, w.Body, status)
	}
	return w
}

// fakeLimiter records its calls. A scripted cluster stores nothing, so it could not count.
type fakeLimiter struct {
	lockedFor         time.Duration
	allowErr, undoErr error
	calls             string
}

func (l *fakeLimiter) Allow(_ context.Context, key string) (ttl.Decision, error) {
	l.calls += "allow " + key
	return ttl.Decision{Allowed: l.lockedFor == 0 && l.allowErr == nil, RetryAfter: l.lockedFor}, l.allowErr
}

func (l *fakeLimiter) Refund(ctx context.Context, d ttl.Decision) error {
	if !d.Allowed || ctx.Err() != nil {
		return ctx.Err()
	}
	l.calls += ", refund"
	return l.undoErr
}

func (l *fakeLimiter) Reset(_ context.Context, key string) error {
	l.calls += ", reset " + key
	return l.undoErr
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
