package telemetry_test

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	promclient "github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/ttl"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

// matches returns the first group of each match, of which there must be some.
func matches(t *testing.T, pattern, text string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	return found
}

// exported returns Prometheus's names for the metrics and labels of a session that has them all.
func exported(t *testing.T) (metrics, labels map[string]bool) {
	metrics, labels = make(map[string]bool), make(map[string]bool)
	testutil.Bubble(t, func(t *testing.T) {
		registry := promclient.NewPedanticRegistry()
		exporter, err := prometheus.New(prometheus.WithRegisterer(registry), prometheus.WithoutTargetInfo())
		must(t, err)
		c, k := testutil.Cluster(t, testutil.DCs("ORD")), newSDK()
		for _, node := range c.Nodes() {
			node.Latency(time.Millisecond) // for a round trip
		}
		s := testutil.Open(t, testutil.Config(c))
		k.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter))
		k.Health, err = health.New(s, health.Config{})
		must(t, err)
		defer k.Health.Close()
		limiter, err := ttl.NewLimiter(s, ttl.LimiterConfig{Table: "throttle", Name: "login", Limit: 1, Window: time.Minute})
		must(t, err)
		k.Limiters = []*ttl.Limiter{limiter}
		k.instrument(t, s)
		answerOnce(c, fake.Void().Warn("Read 0 live rows and 1100 tombstone cells"))
		must(t, s.Query(testutil.WriteName, 1, "ada").Exec(t.Context()))
		testutil.Equal(t, "failed", s.Query(testutil.ReadName).Exec(t.Context()) != nil, true)
		time.Sleep(time.Minute)

		families, err := registry.Gather()
		must(t, err)
		for _, family := range families {
			metrics[family.GetName()] = true
			for _, label := range family.GetMetric()[0].GetLabel() {
				labels[label.GetName()] = true
			}
		}
	})
	return metrics, labels
}

func TestShippedFilesNameWhatIsExported(t *testing.T) {
	metrics, labels := exported(t)
	histogramPart := regexp.MustCompile(`_(bucket|count|sum)$`)
	for _, path := range []string{"alerts.yml", "dashboard.json", "../docs/telemetry.md"} {
		for _, name := range matches(t, `\b((?:cqlguard|db|error)_\w+)`, read(t, path)) {
			ofCoordinator := strings.HasPrefix(name, "cqlguard_lra_") // whose own test checks them
			if !metrics[histogramPart.ReplaceAllString(name, "")] && !labels[name] && !ofCoordinator {
				t.Errorf("%s names %s, which is not exported", path, name)
			}
		}
	}
	manual := read(t, "../docs/telemetry.md")
	for name := range metrics {
		if !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("docs/telemetry.md lacks %s", name)
		}
	}
}

func TestEachAlertHasItsRunbookEntryAndTest(t *testing.T) {
	rules, runbook := strings.Split(read(t, "alerts.yml"), "- alert: ")[1:], read(t, "../docs/runbook.md")
	entries := make(map[string]string)
	for _, entry := range strings.Split(runbook, "\n## ")[1:] {
		name, text, _ := strings.Cut(entry, "\n")
		entries[name] = text
	}
	testutil.Equal(t, "entries", len(entries), len(rules))
	tested := strings.Join(matches(t, `alertname=("\w+")`, read(t, "testdata/alerts_test.yml")), "")
	for _, rule := range rules {
		name, _, _ := strings.Cut(rule, "\n")
		anchor := "#" + strings.ToLower(name)
		contains(t, rule, "/docs/runbook.md"+anchor+"\n")
		contains(t, entries[name], "**What it means.**", "**How to confirm it.**", "**What to do.**")
		contains(t, strings.ToLower(runbook), "("+anchor+") | "+matches(t, `severity: (\w+)`, rule)[0])
		contains(t, tested, `"`+name+`"`)
	}
}

func TestRunbookNamesPanelsThatExist(t *testing.T) {
	var dashboard struct{ Panels []struct{ Title string } }
	must(t, json.Unmarshal([]byte(read(t, "dashboard.json")), &dashboard))
	titles := make(map[string]bool)
	for _, panel := range dashboard.Panels {
		titles[panel.Title] = true
	}
	for _, title := range matches(t, `"([A-Z][a-z ]+)"`, read(t, "../docs/runbook.md")) {
		testutil.Equal(t, "there is a panel "+title, titles[title], true)
	}
}
