package suite

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/coordinator"
	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/lra"
)

// A sagaGroup is coordinator processes behind one address, and their participants.
type sagaGroup struct {
	*sagaParticipants
	t        *testing.T
	program  *coordinator.Program
	options  coordinator.Options
	balancer *httptest.Server
	client   *lra.Client

	mu      sync.Mutex
	inTurns []*coordinator.Member
	turn    int
}

func newSagaGroup(t *testing.T, r *rig, members int) *sagaGroup {
	program, err := coordinator.Build(t.Context())
	must(t, err)
	t.Cleanup(program.Close)
	g := &sagaGroup{sagaParticipants: newSagaParticipants(t), t: t, program: program}
	transport := &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: 5 * time.Second} // so that no request meets a member's close
	g.balancer = httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", g.next() },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		Transport:    transport,
	})
	t.Cleanup(func() { g.balancer.Close(); transport.CloseIdleConnections() })
	g.client = &lra.Client{URL: g.balancer.URL, HTTP: g.balancer.Client()}
	g.options = coordinator.Options{Cassandra: r.KeyspaceURL(keyspace), Group: r.name("group"), Advertise: g.balancer.URL}
	for range members {
		g.add()
	}
	return g
}

func (g *sagaGroup) add() {
	g.t.Helper()
	m, err := g.program.Start(g.t.Context(), g.options)
	must(g.t, err)
	g.t.Cleanup(func() {
		if m.Kill(); g.t.Failed() {
			g.t.Logf("%s logged:\n%s", m.Addr(), m.Log())
		}
	})
	g.rotate(m, true)
}

// rotate stands in for the balancer's health check.
func (g *sagaGroup) rotate(m *coordinator.Member, in bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.inTurns = slices.DeleteFunc(g.inTurns, func(other *coordinator.Member) bool { return other == m }); in {
		g.inTurns = append(g.inTurns, m)
	}
}

func (g *sagaGroup) next() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.turn++
	return g.inTurns[g.turn%len(g.inTurns)].Addr()
}

// oldest takes the member that has been longest in rotation out of it.
func (g *sagaGroup) oldest() *coordinator.Member {
	g.mu.Lock()
	defer g.mu.Unlock()
	m := g.inTurns[0]
	g.inTurns = g.inTurns[1:]
	return m
}

// list runs the command's -list.
func (g *sagaGroup) list() string {
	g.t.Helper()
	out, err := exec.CommandContext(g.t.Context(), g.program.Path(), "-cassandra", g.options.Cassandra, "-group", g.options.Group, "-list").CombinedOutput()
	if err != nil {
		g.t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

// call goes to the host in the URL, as Java clients do. The code is 0 if nothing answered.
func (g *sagaGroup) call(method, url, body string) (code int, text string) {
	ctx, cancel := context.WithTimeout(g.t.Context(), 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	response, err := g.balancer.Client().Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(answer)
}

// retryUntilDone repeats a call that got no answer, or one of 5xx.
func (g *sagaGroup) retryUntilDone(method, url, body string) (code int, text string) {
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		if code, text = g.call(method, url, body); code != 0 && code < 500 || time.Since(began) > 2*waitTimeout || g.t.Context().Err() != nil {
			return code, text
		}
	}
}

func (g *sagaGroup) want(wantCode int, method, url, body string) string {
	g.t.Helper()
	code, text := g.retryUntilDone(method, url, body)
	if code != wantCode {
		g.t.Fatalf("%s %s gave %d %q, want %d", method, url, code, text, wantCode)
	}
	return text
}

// sagaParticipants answer at /name/rel, and note what each action's participants heard.
type sagaParticipants struct {
	server *httptest.Server

	mu     sync.Mutex
	calls  map[string][]string // by action, as "name/rel" and any body
	refuse func(call string) bool
}

func newSagaParticipants(t *testing.T) *sagaParticipants {
	p := &sagaParticipants{calls: map[string][]string{}}
	p.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		id, call := r.Header.Get(lra.Header)+r.Header.Get("Long-Running-Action-Ended"), strings.TrimSpace(r.URL.Path[1:]+" "+string(body))
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.refuse != nil && p.refuse(call) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		p.calls[path.Base(id)] = append(p.calls[path.Base(id)], call)
	}))
	t.Cleanup(p.server.Close)
	return p
}

func (p *sagaParticipants) links(name string, rels ...string) string {
	var entries []string
	for _, rel := range append(rels, "compensate", "complete") {
		entries = append(entries, "<"+p.server.URL+"/"+name+"/"+rel+">; rel="+rel)
	}
	return strings.Join(entries, ",")
}

func (p *sagaParticipants) refuseIf(refuse func(call string) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refuse = refuse
}

func (p *sagaParticipants) received(id string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.calls[path.Base(id)])
}

// awaitReceived lets a call be repeated, as delivery is at least once.
func (p *sagaParticipants) awaitReceived(t *testing.T, id string, want ...string) {
	t.Helper()
	eventually(t, "participants hear "+strings.Join(want, ", "), func() bool { return slices.Contains(p.received(id), want[len(want)-1]) })
	if got := slices.Compact(p.received(id)); !slices.Equal(got, want) {
		t.Errorf("participants heard %q, want %q", got, want)
	}
}

// storesAnAction tells a shard's batch, which is sent as one statement, from heartbeats and reads.
func storesAnAction(r proxy.Request) bool { return bytes.Contains(r.Body, []byte(`"root":`)) }
