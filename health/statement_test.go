package health_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

func TestTheFailingStatementIsNamedButNotToThePublic(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		p := start(t, health.Config{Logger: zap.New(core)})
		names := func(h http.Handler, accept string) bool {
			request, response := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
			request.Header.Set("Accept", accept)
			h.ServeHTTP(response, request)
			return strings.Contains(response.Body.String(), testutil.ReadName)
		}
		p.load(40)
		p.answer(fake.ServerError("boom"), func(r *fake.Request) bool { return r.CQL == testutil.ReadName })
		time.Sleep(10 * time.Second)

		testutil.Equal(t, "the verdict", p.Verdict().String(), "degraded: one statement's calls fail")
		testutil.Equal(t, "lines that name it", logs.FilterField(zap.String("statement", testutil.ReadName)).Len(), 1)
		testutil.Equal(t, "on the status page", names(p.Status(), "text/html"), true)
		testutil.Equal(t, "in the status document", names(p.Status(), "application/json"), true)
		testutil.Equal(t, "in the readiness answer", names(p.Ready(), "text/html"), false)

		for _, n := range p.cluster.Nodes() {
			n.Heal()
		}
		time.Sleep(31 * time.Second) // the page lists the failures of the last 30 s
		testutil.Equal(t, "on the status page afterwards", names(p.Status(), "text/html"), false)
	})
}
