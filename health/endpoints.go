package health

import (
	"io"
	"net/http"
	"time"
)

// Ready answers 200 while the verdict is ready, and otherwise 503. The body is the
// verdict, which reveals no topology. Give it to the load balancer.
func (m *Monitor) Ready() http.Handler {
	return readOnly(func(w http.ResponseWriter, r *http.Request) {
		v := m.Verdict()
		respond(w, r, v.Ready(), plainText, v.String()+"\n")
	})
}

// Live answers 503 when a restart would help, and otherwise 200, however long the database
// is down. A restart helps a process that stays unhealthy while its siblings are healthy,
// whose session has been closed, or whose monitor is stuck.
//
// It reports on this process alone, so serve it on an address that is not shared.
func (m *Monitor) Live() http.Handler {
	return readOnly(func(w http.ResponseWriter, r *http.Request) {
		if reason := m.whyRestart(); reason != "" {
			respond(w, r, false, plainText, "restart: "+reason+"\n")
			return
		}
		respond(w, r, true, plainText, "alive\n")
	})
}

func (m *Monitor) whyRestart() string {
	snap := m.snapshot.Load()
	if !snap.final && time.Since(snap.at) > max(staleAfter, m.cfg.RestartAfter) {
		return reasonFrozen
	}
	return snap.restart
}

const plainText = "text/plain; charset=utf-8"

// readOnly forbids caching. It serves OPTIONS as it does GET, for that is HAProxy's default check.
func readOnly(serve http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if r.Method != http.MethodGet && r.Method != http.MethodHead && r.Method != http.MethodOptions {
			w.Header().Set("Allow", "GET, HEAD, OPTIONS")
			http.Error(w, "use GET, HEAD or OPTIONS", http.StatusMethodNotAllowed)
			return
		}
		serve(w, r)
	})
}

func respond(w http.ResponseWriter, r *http.Request, ok bool, contentType, body string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if !ok {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	if r.Method != http.MethodHead {
		_, _ = io.WriteString(w, body) // a checker that has gone needs no answer
	}
}
