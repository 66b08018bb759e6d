package suite

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/ttl"
)

func TestABadDeployIsNamedAndStaysReady(t *testing.T) {
	cfg := use(t, oneDC).calmConfig(t)
	core, logs := observer.New(zap.WarnLevel)
	cfg.Logger = zap.New(core)
	s := open(t, cfg)
	m, err := health.New(s, health.Config{})
	must(t, err)
	defer m.Close()
	limiter, err := ttl.NewLimiter(s, ttl.LimiterConfig{Table: "throtle", Limit: 5, Window: time.Minute})
	must(t, err)

	const misspelt = "SELECT vv FROM kv WHERE k = ?"
	var status string
	eventually(t, "the status names both", func() bool {
		wantError(t, s.Query(misspelt, "a-private-key").Exec(t.Context()), session.ErrInvalidQuery)
		_, err := limiter.Allow(t.Context(), "a-private-key")
		wantError(t, err, nil, "ttl.CreateTable")
		w := httptest.NewRecorder()
		m.Status().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		status = w.Body.String()
		return w.Code == http.StatusOK && strings.Contains(status, misspelt) && strings.Contains(status, "throtle")
	})
	var log strings.Builder
	for _, line := range logs.FilterMessage("a statement is failing").All() {
		log.WriteString(line.ContextMap()["error"].(string) + "\n")
	}
	for _, text := range []string{status, log.String()} {
		if !strings.Contains(text, "Undefined column name vv") || !strings.Contains(text, "throtle does not exist") || strings.Contains(text, "private") {
			t.Errorf("want both causes and no key in:\n%s", text)
		}
	}
}
