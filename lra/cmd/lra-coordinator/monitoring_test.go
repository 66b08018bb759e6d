package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/lra"
)

func page(handler func(string, func() lra.Stats) http.HandlerFunc) string {
	w := httptest.NewRecorder()
	handler("g", func() lra.Stats {
		return lra.Stats{Shards: 8, UnreachableReason: "no route", Actions: map[lra.Status]int{lra.FailedToCancel: 2}, OldestStuck: 90 * time.Second, FailedCallbacks: 7}
	})(w, httptest.NewRequest(http.MethodGet, "/", nil))
	return w.Body.String()
}

func TestPagesGiveTheStats(t *testing.T) {
	for text, lines := range map[string][]string{
		page(metrics): {
			`cqlguard_lra_actions{group="g",status="FailedToCancel"} 2`, `cqlguard_lra_oldest_stuck_age_seconds{group="g"} 90`,
			`cqlguard_lra_callbacks_total{group="g",outcome="failed"} 7`, `cqlguard_lra_unreachable{group="g"} 1`, "# TYPE cqlguard_lra_takeovers_total counter",
		},
		page(status): {`"FailedToCancel": 2`, `"oldest_stuck_age_seconds": 90,`, `"unreachable_reason": "no route",`, `"shards": 8,`},
	} {
		for _, line := range lines {
			if !strings.Contains(text, line+"\n") {
				t.Errorf("%s is missing from:\n%s", line, text)
			}
		}
	}
}

func TestAlertsAndDocsNameTheMetricsThatAreServed(t *testing.T) {
	names, served := regexp.MustCompile(`cqlguard_lra_\w+`), page(metrics)
	var manual string
	for _, path := range []string{"../../../telemetry/alerts.yml", "../../../docs/lra-operations.md"} {
		text, err := os.ReadFile(path)
		if manual = string(text); err != nil || !names.MatchString(manual) {
			t.Fatalf("%s names no metric: %v", path, err)
		}
		for _, name := range names.FindAllString(manual, -1) {
			if !strings.Contains(served, name+"{") {
				t.Errorf("%s names %s, which is not served", path, name)
			}
		}
	}
	for _, name := range names.FindAllString(served, -1) {
		if !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("the manual lacks %s", name)
		}
	}
}
