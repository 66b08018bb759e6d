package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestAnActionCountsOnlyOnceBothParticipantsComplete(t *testing.T) {
	for name, test := range map[string]struct {
		callbacks []string
		finished  int
	}{
		"both":            {[]string{"/1/complete", "/0/complete"}, 1},
		"neither":         {nil, 0},
		"one twice":       {[]string{"/0/complete", "/0/complete"}, 0},
		"one compensated": {[]string{"/0/complete", "/1/compensate"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			l, err := newLoad()
			if err != nil {
				t.Fatal(err)
			}
			defer l.close()
			if test.finished == 0 {
				l.timeout = 10 * time.Millisecond
			}

			const id = "http://127.0.0.1/lra-coordinator/a"
			mux := http.NewServeMux()
			mux.HandleFunc("POST /start", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, id) })
			mux.HandleFunc("PUT /a", func(http.ResponseWriter, *http.Request) {})
			mux.HandleFunc("PUT /a/close", func(http.ResponseWriter, *http.Request) {
				for _, path := range test.callbacks {
					callback := httptest.NewRequest(http.MethodPut, path, nil)
					callback.Header.Set("Long-Running-Action", id)
					l.server.Handler.ServeHTTP(httptest.NewRecorder(), callback)
				}
			})
			server := httptest.NewServer(mux)
			defer server.Close()

			s := l.run(t.Context(), server.URL, 1, times(1))
			if len(s.latencies) != test.finished || s.errors != 1-test.finished {
				t.Errorf("%d finished and %d failed (%v), want %d of 1 to finish", len(s.latencies), s.errors, s.firstError, test.finished)
			}
		})
	}
}

func TestASummaryTakesTheMedianRateAndPoolsLatencies(t *testing.T) {
	var latencies []time.Duration
	for ms := 100; ms > 0; ms-- {
		latencies = append(latencies, time.Duration(ms)*time.Millisecond)
	}
	got := summarize(
		sample{elapsed: time.Second, latencies: latencies[:70], errors: 1},
		sample{elapsed: time.Second, latencies: latencies[70:80]},
		sample{elapsed: time.Second, latencies: latencies[80:], errors: 2},
	)
	if want := (summary{rate: 20, slowest: 10, fastest: 70, p50: 50, p99: 99, errors: 3}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
