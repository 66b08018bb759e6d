package health_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/leakcheck"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

const poll = 50 * time.Millisecond

// process is a monitored session. Each has a cluster of its own, so that it can
// be cut off alone.
type process struct {
	*health.Monitor
	t       *testing.T
	cluster *fake.Cluster
	session *session.Session

	mu     sync.Mutex
	states []health.State // as passed to OnChange, without repeats
}

// start returns a process that has been healthy for a moment.
func start(t *testing.T, cfg health.Config) *process {
	t.Helper()
	c := testutil.Cluster(t, testutil.DCs("ORD"))
	p := watch(t, c, testutil.Config(c), cfg)
	time.Sleep(time.Second)
	testutil.Equal(t, "the verdict at the start", p.Verdict(), health.Verdict{State: health.Healthy})
	return p
}

// startDisconnected returns a process that cannot connect until it is healed.
func startDisconnected(t *testing.T, cfg health.Config) *process {
	t.Helper()
	c := testutil.Cluster(t, testutil.DCs("ORD"))
	for _, n := range c.Nodes() {
		n.Stop()
	}
	sessionCfg := testutil.Config(c)
	sessionCfg.Lazy = true
	return watch(t, c, sessionCfg, cfg)
}

func watch(t *testing.T, c *fake.Cluster, sessionCfg session.Config, cfg health.Config) *process {
	t.Helper()
	p := &process{t: t, cluster: c, session: testutil.Open(t, sessionCfg)}
	cfg.OnChange = func(v health.Verdict) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.states = slices.Compact(append(p.states, v.State))
	}
	var err error
	p.Monitor, err = health.New(p.session, cfg)
	testutil.Must(t, err)
	t.Cleanup(p.Close)
	return p
}

// changes returns the states entered since it was last called.
func (p *process) changes() []health.State {
	p.mu.Lock()
	defer p.mu.Unlock()
	changes := slices.Clone(p.states[1:])
	p.states = p.states[len(p.states)-1:]
	return changes
}

func (p *process) cut() {
	for _, n := range p.cluster.Nodes("ORD") {
		n.BlackHole()
	}
}

func (p *process) heal() {
	for _, n := range p.cluster.Nodes() {
		n.Heal()
		testutil.Must(p.t, n.Start())
	}
}

// answer has every node give reply to the requests that match.
func (p *process) answer(reply fake.Reply, matches func(*fake.Request) bool) {
	for _, n := range p.cluster.Nodes("ORD") {
		n.Intercept(func(r *fake.Request) (fake.Reply, bool) { return reply, matches(r) })
	}
}

// call reads and writes in turn. Call n has id n.
func (p *process) call(ctx context.Context, n int) {
	if n%2 == 0 {
		_ = p.session.Query(testutil.ReadName, n).Exec(ctx)
	} else {
		_ = p.session.Query(testutil.WriteName, n, "ada").Exec(ctx)
	}
}

// load starts so many calls a second, until stop.
func (p *process) load(rate int) (stop func()) { return p.repeat(rate, p.call) }

func (p *process) repeat(rate int, call func(ctx context.Context, n int)) (stop func()) {
	ctx, cancel := context.WithCancel(p.t.Context())
	var calls sync.WaitGroup
	calls.Go(func() {
		for n := 0; rate > 0 && ctx.Err() == nil; n++ {
			calls.Go(func() { call(ctx, n) })
			time.Sleep(time.Second / time.Duration(rate))
		}
	})
	stop = func() { cancel(); calls.Wait() }
	p.t.Cleanup(stop)
	return stop
}

func idOf(r *fake.Request) (id int) {
	_ = r.Scan(&id)
	return id
}

func get(h http.Handler, header ...string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	h.ServeHTTP(w, r)
	return w
}

func (p *process) ready() bool   { return get(p.Ready()).Code == http.StatusOK }
func (p *process) unready() bool { return get(p.Ready()).Code == http.StatusServiceUnavailable }
func (p *process) alive() bool   { return get(p.Live()).Code == http.StatusOK }

// within returns how long it took for holds to come true.
func within(t *testing.T, limit time.Duration, what string, holds func() bool) time.Duration {
	t.Helper()
	began := time.Now()
	for !holds() {
		if time.Since(began) >= limit {
			t.Fatalf("not %s within %v", what, limit)
		}
		time.Sleep(poll)
	}
	t.Logf("%s after %v", what, time.Since(began))
	return time.Since(began)
}

func throughout(t *testing.T, span time.Duration, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); time.Since(began) < span; time.Sleep(poll) {
		if !holds() {
			t.Fatalf("no longer %s after %v of %v", what, time.Since(began), span)
		}
	}
}

func busyAndIdle(t *testing.T, test func(t *testing.T, rate int)) {
	for name, rate := range map[string]int{"busy": 20, "idle": 0} {
		t.Run(name, func(t *testing.T) { testutil.Bubble(t, func(t *testing.T) { test(t, rate) }) })
	}
}
