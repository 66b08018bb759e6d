// Package browser tests the status page in headless Chromium.
package browser

import (
	"context"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

var (
	screenshot = flag.String("screenshot", "", "also save a picture of the page to this absolute path")
	windowSize = flag.String("window-size", "980,1300", "of that picture")
)

// chromium runs the browser on url, with no way to any other host, until it exits or ctx ends.
func chromium(ctx context.Context, t *testing.T, url string, flags ...string) string {
	t.Helper()
	profile, err := os.MkdirTemp("", "cqlguard-chromium-")
	testutil.Must(t, err)
	defer os.RemoveAll(profile) // not t.TempDir, which fails the test if a helper process is still writing
	limited, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	flags = append(flags, "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-proxy-server",
		"--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+profile, url)
	var complaints strings.Builder
	cmd := exec.CommandContext(limited, "chromium", flags...)
	cmd.Stderr, cmd.WaitDelay = &complaints, 10*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	output, err := cmd.Output()
	if err != nil && ctx.Err() == nil {
		t.Fatalf("chromium, which `make test` installs: %v\n%s", err, &complaints)
	}
	return string(output)
}

// outage serves the status of a process that has lost its quorum under load. A fake
// cluster simulates it, since no real one can be made to send markup.
func outage(t *testing.T, message string, calm time.Duration) http.Handler {
	c, group := testutil.Cluster(t, testutil.DCs("ORD")), t.TempDir()
	s := testutil.Open(t, testutil.Config(c))
	m, err := health.New(s, health.Config{Group: group})
	testutil.Must(t, err)
	t.Cleanup(m.Close)
	sibling, err := health.New(testutil.Open(t, testutil.Config(testutil.Cluster(t, testutil.DCs("ORD")))), health.Config{Group: group})
	testutil.Must(t, err)
	t.Cleanup(sibling.Close)

	callUntil := func(done func() bool) {
		for limit := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(limit) {
				t.Fatalf("the verdict is still %v", m.Verdict())
			}
			_ = s.Query(testutil.ReadName, 1).Exec(t.Context())
		}
	}
	began := time.Now()
	callUntil(func() bool { return m.Verdict().Ready() && time.Since(began) > calm })
	c.Nodes()[2].Stop()
	callUntil(func() bool { return m.Verdict().State == health.Degraded })
	for _, n := range c.Nodes() {
		n.Intercept(func(*fake.Request) (fake.Reply, bool) { return fake.Error(0x1002, message), true })
	}
	callUntil(func() bool { return m.Verdict().State == health.Unhealthy })
	return m.Status()
}

func TestStatusPage(t *testing.T) {
	status := outage(t, `<img src=/stolen onerror="document.title='stolen'">`, 0)
	var loads atomic.Int32
	watching, seenEnough := context.WithCancel(t.Context())
	defer seenEnough()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/status" {
			t.Errorf("the page fetched %s", r.URL)
		}
		if loads.Add(1) == 3 {
			seenEnough()
		}
		status.ServeHTTP(w, r)
	}))
	defer server.Close()

	chromium(watching, t, server.URL+"/status") // fails in the end unless the page refreshes itself
	testutil.Equal(t, "the page refreshed itself", loads.Load() >= 3, true)

	dom := chromium(t.Context(), t, server.URL+"/status", "--dump-dom")
	for text, want := range map[string]bool{
		"<title>unhealthy": true, "cannot be reached at quorum": true, "127.0.1.3:9042": true, "this one": true, "Failing statements": true, "<rect": true,
		"&lt;img src=/stolen": true, "<img": false,
	} {
		testutil.Equal(t, "the page holds "+text, strings.Contains(dom, text), want)
	}

	if *screenshot != "" {
		pictured := httptest.NewServer(outage(t, "Cannot read from a bootstrapping node", 20*time.Second))
		defer pictured.Close()
		chromium(t.Context(), t, pictured.URL, "--screenshot="+*screenshot, "--window-size="+*windowSize, "--hide-scrollbars")
	}
}
