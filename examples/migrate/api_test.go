package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// Cassandra would take most of these, so they must be refused in every phase. The shop has no switch, so one that got past would be a 503.
func TestBadRequestsReachNoDatabase(t *testing.T) {
	const tea = `{"product": "tea", "quantity": 1}`
	for _, c := range []struct{ method, path, body string }{
		{"POST", "/customers", `not JSON`},
		{"POST", "/customers", `{"email": " ", "name": "Ada"}`},
		{"POST", "/customers", `{"email": "ada@example.com", "name": "` + strings.Repeat("a", maxText+1) + `"}`},
		{"GET", "/customers", ""},
		{"DELETE", "/customers/ada", ""},
		{"POST", "/customers/7/orders", `{"address": "1 Main St", "items": []}`},
		{"POST", "/customers/7/orders", `{"address": "1 Main St", "items": [{"quantity": 1}]}`},
		{"POST", "/customers/7/orders", `{"address": "1 Main St", "items": [` + strings.Repeat(tea+",", maxItems) + tea + `]}`},
	} {
		reply := httptest.NewRecorder()
		routes(new(shop)).ServeHTTP(reply, httptest.NewRequest(c.method, c.path, strings.NewReader(c.body)))
		if reply.Code != http.StatusBadRequest {
			t.Errorf("%s %s %.60s: got %d %s", c.method, c.path, c.body, reply.Code, reply.Body)
		}
	}
}
