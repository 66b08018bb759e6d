package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session/sessiontest"
	"github.com/cqlguard/cqlguard/telemetry"
	"github.com/cqlguard/cqlguard/ttl"
)

func TestLimitersAreReportedByName(t *testing.T) {
	db, k := sessiontest.New(t, schema), newSDK()
	var errs [2]error
	k.Limiters = make([]*ttl.Limiter, 3)
	for i := range errs {
		k.Limiters[i], errs[i] = ttl.NewLimiter(db.Session(), ttl.LimiterConfig{Table: "throttle", Name: "login", Limit: 1, Window: time.Minute})
	}
	must(t, errors.Join(errs[:]...))
	_, err := telemetry.Instrument(db.Session(), k.Config)
	contains(t, fmt.Sprint(err), "Config.Limiters holds nil")

	k.Limiters[2] = k.Limiters[0] // listed twice, and counted once
	k.instrument(t, db.Session())
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	for _, l := range k.Limiters[:2] {
		w := httptest.NewRecorder()
		l.Middleware(func(*http.Request) string { return "ada" })(http.NotFoundHandler()).
			ServeHTTP(w, httptest.NewRequestWithContext(expired, http.MethodGet, "/", nil))
		testutil.Equal(t, "status", w.Code, http.StatusServiceUnavailable)
	}
	const decisions = "cqlguard.limiter.decisions cqlguard.limiter=login cqlguard.outcome="
	k.expect(t, map[string]int64{decisions + "allowed": 0, decisions + "denied": 0, decisions + "error": 2})
}
