package health_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

func TestABadDeployStaysReadyAndIsNamed(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		p := start(t, health.Config{})
		shown := func(want bool) {
			t.Helper()
			for _, accept := range []string{"text/html", "application/json"} {
				w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
				r.Header.Set("Accept", accept)
				p.Status().ServeHTTP(w, r)
				testutil.Equal(t, "the status", w.Code, 200)
				for _, text := range []string{testutil.WriteName, "Undefined column name"} {
					testutil.Equal(t, accept+" has "+text, strings.Contains(w.Body.String(), text), want)
				}
			}
		}
		for _, n := range p.cluster.Nodes() {
			n.Intercept(func(r *fake.Request) (fake.Reply, bool) {
				return fake.Invalid("Undefined column name name"), strings.HasPrefix(r.CQL, testutil.WriteName)
			})
		}
		for range 500 {
			testutil.Equal(t, "it fails", p.session.Query(testutil.WriteName, 1, "ada").Exec(t.Context()) != nil, true)
			time.Sleep(20 * time.Millisecond)
		}
		shown(true)
		time.Sleep(31 * time.Second)
		shown(false)
	})
}
