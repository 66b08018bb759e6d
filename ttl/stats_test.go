package ttl

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/testutil"
)

func TestStatsCountEachDecisionOnce(t *testing.T) {
	for name, attempt := range map[string]func(context.Context, *Limiter, string){
		"Allow": func(ctx context.Context, l *Limiter, key string) { _, _ = l.Allow(ctx, key) },
		"Middleware": func(ctx context.Context, l *Limiter, key string) {
			l.Middleware(func(*http.Request) string { return key })(http.NotFoundHandler()).
				ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withMemCluster(t, 1, func(t *testing.T, w *memCluster) {
				l := w.limiter(2, time.Hour)
				for range 5 {
					attempt(t.Context(), l, "k")
				}
				_, err := l.Peek(t.Context(), "k")
				testutil.Must(t, err)
				cancelled, cancel := context.WithCancel(t.Context())
				cancel()
				attempt(cancelled, l, "other")
				attempt(t.Context(), l, "")
				w.with(func() { w.fault = func(bool, bool) error { return errDown } })
				attempt(t.Context(), l, "other")
				testutil.Equal(t, "stats", l.Stats(), LimiterStats{Allowed: 2, Denied: 3, Failed: 1})
			})
		})
	}
}
