package health_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

func TestEndpointsServeGetHeadAndOptionsFromMemory(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		p := start(t, health.Config{})
		time.Sleep(10 * time.Millisecond)
		before := p.cluster.Counts()
		for _, h := range []http.Handler{p.Live(), p.Ready(), p.Status()} {
			for method, want := range map[string]int{"GET": 200, "HEAD": 200, "OPTIONS": 200, "POST": 405} {
				w := httptest.NewRecorder()
				h.ServeHTTP(w, httptest.NewRequest(method, "/", nil))
				testutil.Equal(t, method, w.Code, want)
				testutil.Equal(t, method+" has no body", w.Body.Len() == 0, method == http.MethodHead)
				testutil.Equal(t, "Cache-Control", w.Header().Get("Cache-Control"), "no-store")
			}
		}
		testutil.Must(t, p.Check(t.Context()))
		time.Sleep(time.Millisecond)
		testutil.Equal(t, "what the cluster received", p.cluster.Counts(), before)

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		testutil.Equal(t, "Check with a cancelled context", p.Check(ctx), context.Canceled)
	})
}

func TestOnlyStatusRevealsTopologyAndItsTextStaysText(t *testing.T) {
	const markup = `<script>alert("x")</script>`
	testutil.Bubble(t, func(t *testing.T) {
		c := testutil.Cluster(t, testutil.DCs("<b>ORD"))
		p := watch(t, c, testutil.Config(c), health.Config{})
		p.load(10)
		time.Sleep(time.Second)
		c.Nodes()[0].Stop()
		for _, n := range c.Nodes() {
			n.Intercept(func(*fake.Request) (fake.Reply, bool) { return fake.Error(0x1002, markup), true })
		}
		time.Sleep(5 * time.Second)
		public := get(p.Ready()).Body.String() + get(p.Live()).Body.String() + p.Check(t.Context()).Error()
		for _, secret := range []string{"127.", "ORD", "app", "users", "script"} {
			if strings.Contains(public, secret) {
				t.Errorf("%q shows in %q", secret, public)
			}
		}

		w := get(p.Status(), "Accept", "text/html,application/xhtml+xml,*/*;q=0.8")
		testutil.Equal(t, "the page's status", w.Code, http.StatusServiceUnavailable)
		page := w.Body.String()
		for text, want := range map[string]bool{
			"<script": false, "<b>": false, "ZgotmplZ": false,
			"&lt;script&gt;": true, "&lt;b&gt;ORD": true, "127.0.1.1:9042 is down": true, "<rect": true,
		} {
			testutil.Equal(t, "the page holds "+text, strings.Contains(page, text), want)
		}
	})
}

func TestStatusForPrograms(t *testing.T) {
	type check struct{ ComponentID, Status, Breaker string }
	read := func(t *testing.T, p *process, code int, status string) map[string][]check {
		t.Helper()
		w := get(p.Status(), "Accept", "*/*")
		var doc struct {
			Status string
			Checks map[string][]check
		}
		testutil.Must(t, json.Unmarshal(w.Body.Bytes(), &doc))
		testutil.Equal(t, "the content type", w.Header().Get("Content-Type"), "application/health+json")
		testutil.Equal(t, "the code", w.Code, code)
		testutil.Equal(t, "the status", doc.Status, status)
		return doc.Checks
	}
	testutil.Bubble(t, func(t *testing.T) {
		p := startDisconnected(t, health.Config{})
		testutil.Equal(t, "the quorum at first", read(t, p, 503, "fail")["cassandra:quorum"][0].Status, "fail")
		testutil.Equal(t, "the page at first", get(p.Status(), "Accept", "text/html").Code, 503)
		p.heal()
		time.Sleep(2 * time.Second)
		testutil.Equal(t, "the quorum", read(t, p, 200, "pass")["cassandra:quorum"][0], check{"ORD", "pass", ""})
		p.cluster.Nodes()[2].Stop()
		time.Sleep(3 * time.Second)
		for _, host := range read(t, p, 200, "warn")["cassandra:responseTime"] {
			testutil.Equal(t, host.ComponentID+" is out", host.Status == "fail" && host.Breaker != "closed", host.ComponentID == "127.0.1.3:9042")
		}
	})
}

// pipes is a listener that works on the fake clock.
type pipes struct {
	net.Listener
	conns chan net.Conn // nil stands for a temporary error
	open  context.Context
	close context.CancelFunc
}

func (l *pipes) Close() error { l.close(); return nil }

func (l *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		if conn == nil {
			return nil, errors.New("too many open files")
		}
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func TestAgent(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		p := start(t, health.Config{})
		l := &pipes{conns: make(chan net.Conn)}
		l.open, l.close = context.WithCancel(context.Background())
		ended := make(chan error)
		go func() { ended <- p.ServeAgent(l) }()
		says := func(want string) {
			t.Helper()
			ours, theirs := net.Pipe()
			l.conns <- theirs
			line, err := io.ReadAll(ours)
			testutil.Must(t, err)
			testutil.Equal(t, "the agent's line", string(line), want+"\n")
		}

		l.conns <- nil
		says("up ready 100%")
		p.cluster.Nodes()[0].Stop()
		time.Sleep(5 * time.Second)
		says("up ready 50%")
		p.cut()
		time.Sleep(5 * time.Second)
		says("down #the database cannot be reached at quorum")
		p.Drain()
		says("drain")
		p.Close()
		testutil.Must(t, <-ended)
		testutil.Equal(t, "the listener is closed", l.open.Err() != nil, true)

		if err := start(t, health.Config{}).ServeAgent(l); !errors.Is(err, net.ErrClosed) {
			t.Errorf("on a closed listener the error is %v", err)
		}
	})
}
