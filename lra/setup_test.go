package lra

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/cqlguard/cqlguard/internal/leakcheck"
	"github.com/cqlguard/cqlguard/lra/internal/saga"
	"github.com/cqlguard/cqlguard/lra/internal/store"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

const groupURL = "http://group.test/lra-coordinator"

// A fixture is a group, its store and its participants, in memory and on the bubble's
// clock. The store's own statements are tested on real Cassandra.
type fixture struct {
	t    *testing.T
	logs *observer.ObservedLogs
	cfg  Config

	mu         sync.Mutex
	members    []*member
	turn       int
	shards     [store.Shards]storedShard
	memberRows map[string]store.Member
	writes     int
	// fault may fail a step of the store: before it is applied, or after.
	fault func(m *member, step string, applied bool) error

	received []received
	answers  map[string]answerer // by path; the default is 200
	// intercept sees each request, and may lose it by returning an error.
	intercept func(r *http.Request, body string) error
}

type storedShard struct {
	lease store.Lease
	slots map[int]string
}

type answerer func(w http.ResponseWriter, r *http.Request)

// received is a callback that reached a participant.
type received struct {
	path, body string
	at         time.Time
	request    *http.Request
}

var errDown = errors.New("down")

func withFixture(t *testing.T, members int, test func(s *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		s := &fixture{
			t: t, logs: logs, memberRows: map[string]store.Member{}, answers: map[string]answerer{},
			cfg: Config{URL: groupURL, AllowCallbacks: []string{"*.shop.test"}, Logger: zap.New(core)},
		}
		for range members {
			s.add()
		}
		time.Sleep(3 * time.Second)
		test(s)
	})
}

func (s *fixture) with(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// A member is a coordinator with its own way to the store and the network.
type member struct {
	*Coordinator
	fixture *fixture
	host    string

	// These are guarded by fixture.mu.
	dead   bool
	thawed chan struct{} // nil unless it is frozen
}

func (s *fixture) add() *member { return s.addAhead(0) }

func (s *fixture) addAhead(ahead time.Duration) *member { return s.addWith(ahead, "") }

// addWith gives the member another MemberURL than its own, unless that is empty.
func (s *fixture) addWith(ahead time.Duration, memberURL string) *member {
	m := &member{fixture: s}
	s.with(func() { m.host = "m" + string(rune('a'+len(s.members))) + ".test" })
	cfg := s.cfg
	cfg.MemberURL = cmp.Or(memberURL, "http://"+m.host)
	settings, err := cfg.withDefaults()
	must(s.t, err)
	m.Coordinator, err = start(s.t.Context(), settings, deps{
		store: m, secret: "secret", firstCalls: m, retries: m, peers: m, now: func() time.Time { return time.Now().Add(ahead) },
	})
	must(s.t, err)
	s.with(func() { s.members = append(s.members, m) })
	s.t.Cleanup(m.kill)
	return m
}

// kill lets nothing more of m's be seen.
func (m *member) kill() {
	m.fixture.with(func() { m.dead = true })
	m.thaw()
	m.Close()
}

func (m *member) stop() {
	m.Close()
	m.fixture.with(func() { m.dead = true })
}

// freeze holds all that m sends or is sent, so that it arrives late.
func (m *member) freeze() { m.fixture.with(func() { m.thawed = make(chan struct{}) }) }

func (m *member) thaw() {
	m.fixture.with(func() {
		if m.thawed != nil {
			close(m.thawed)
			m.thawed = nil
		}
	})
}

func (m *member) reach(ctx context.Context) error {
	var thawed chan struct{}
	m.fixture.with(func() { thawed = m.thawed })
	if thawed != nil {
		select {
		case <-thawed:
		case <-ctx.Done():
		}
	}
	var dead bool
	if m.fixture.with(func() { dead = m.dead }); dead {
		return errDown
	}
	return ctx.Err()
}

// url is one of m's routes, without the balancer.
func (m *member) url(route string) string { return "http://" + m.host + saga.BasePath + "/" + route }

func (m *member) held() (shards int) {
	for i := range store.Shards {
		if own, _ := m.member.Owner(i); own != nil {
			shards++
		}
	}
	return shards
}

// step is one round trip to the store, of 2 ms.
func (m *member) step(ctx context.Context, name string, apply func() error) (err error) {
	s := m.fixture
	for _, applied := range []bool{false, true} {
		time.Sleep(time.Millisecond)
		if err := m.reach(ctx); err != nil {
			return err
		}
		var fault error
		s.with(func() {
			if s.fault != nil {
				fault = s.fault(m, name, applied)
			}
			if fault == nil && !applied {
				err = apply()
			}
		})
		if fault != nil {
			return fault
		}
	}
	return err
}

func (m *member) Take(ctx context.Context, index int) (lease store.Lease, slots []store.Slot, err error) {
	err = m.step(ctx, "take", func() error {
		shard := &m.fixture.shards[index]
		shard.lease = store.Lease{Epoch: shard.lease.Epoch + 1}
		for slot, record := range shard.slots {
			slots = append(slots, store.Slot{Index: slot, Record: record})
		}
		lease = shard.lease
		return nil
	})
	return lease, slots, err
}

func (m *member) Write(ctx context.Context, index int, lease store.Lease, slots []store.Slot) error {
	return m.step(ctx, "write", func() error {
		shard := &m.fixture.shards[index]
		if shard.lease == lease {
			if shard.slots == nil {
				shard.slots = map[int]string{}
			}
			for _, slot := range slots {
				shard.slots[slot.Index] = slot.Record
			}
			shard.lease = lease.Next()
			m.fixture.writes++
		}
		return shard.confirm(lease.Next())
	})
}

func (m *member) Confirm(ctx context.Context, index int, lease store.Lease) error {
	return m.step(ctx, "confirm", func() error { return m.fixture.shards[index].confirm(lease) })
}

func (s storedShard) confirm(lease store.Lease) error {
	if s.lease != lease {
		return store.ErrReplaced
	}
	return nil
}

func (m *member) Publish(ctx context.Context, row store.Member) error {
	return m.step(ctx, "members", func() error { m.fixture.memberRows[row.ID] = row; return nil })
}

func (m *member) Withdraw(ctx context.Context, id string) error {
	return m.step(ctx, "members", func() error { delete(m.fixture.memberRows, id); return nil })
}

func (m *member) Members(ctx context.Context) (rows []store.Member, err error) {
	err = m.step(ctx, "members", func() error { rows = slices.Collect(maps.Values(m.fixture.memberRows)); return nil })
	return rows, err
}

func (m *member) Unfinished(context.Context) ([]*saga.ActionTree, error) {
	return m.fixture.unfinished(), nil
}

func (s *fixture) unfinished() (trees []*saga.ActionTree) {
	s.with(func() {
		for _, shard := range s.shards {
			for _, record := range shard.slots {
				tree, err := saga.Decode(record)
				if err != nil {
					s.t.Error(err)
					return
				}
				if !tree.Root.Over {
					trees = append(trees, tree)
				}
			}
		}
	})
	return trees
}

func (m *member) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := m.reach(r.Context()); err != nil {
		return nil, err
	}
	response, err := m.fixture.RoundTrip(r)
	if late := m.reach(r.Context()); late != nil {
		return nil, late
	}
	return response, err
}

// RoundTrip is the network. The group's address leads to each live member in turn.
func (s *fixture) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
	}
	inbound := httptest.NewRequestWithContext(r.Context(), r.Method, r.URL.String(), strings.NewReader(string(body)))
	inbound.Header = r.Header.Clone()
	recorder := httptest.NewRecorder()

	var to *member
	var answer answerer
	s.with(func() {
		if s.intercept != nil && s.intercept(r, string(body)) != nil {
			return
		}
		if strings.HasSuffix(r.URL.Hostname(), ".shop.test") {
			s.received = append(s.received, received{r.URL.Path, string(body), time.Now(), inbound})
			if answer = s.answers[r.URL.Path]; answer == nil {
				answer = respondWith(http.StatusOK, "")
			}
			return
		}
		candidates := slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool {
			return m.host != r.URL.Host && (r.URL.Host != "group.test" || m.dead || m.thawed != nil)
		})
		if s.turn++; len(candidates) > 0 {
			to = candidates[s.turn%len(candidates)]
		}
	})
	switch {
	case answer != nil:
		if trace := httptrace.ContextClientTrace(r.Context()); trace != nil {
			trace.GotConn(httptrace.GotConnInfo{})
		}
		answer(recorder, inbound)
	case to == nil || to.reach(r.Context()) != nil:
		return nil, errDown
	default:
		if to.ServeHTTP(recorder, inbound); to.reach(r.Context()) != nil {
			return nil, errDown
		}
	}
	response := recorder.Result()
	response.Request = r
	return response, r.Context().Err()
}

func respondWith(code int, body string) answerer {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// script gives path its answers in turn, and then the last for ever.
func (s *fixture) script(path string, answers ...answerer) {
	s.with(func() {
		s.answers[path] = func(w http.ResponseWriter, r *http.Request) {
			var next answerer
			s.with(func() {
				if next = answers[0]; len(answers) > 1 {
					answers = answers[1:]
				}
			})
			next(w, r)
		}
	})
}

func (s *fixture) failStore(fault func(m *member, step string, applied bool) error) {
	s.with(func() { s.fault = fault })
}

// takeReceived returns what participants have received since it was last called.
func (s *fixture) takeReceived() (calls []received) {
	s.with(func() { calls, s.received = s.received, nil })
	return calls
}

func (s *fixture) wantReceived(paths ...string) []received {
	s.t.Helper()
	calls := s.takeReceived()
	var got []string
	for _, call := range calls {
		got = append(got, strings.TrimSpace(call.path+" "+call.body))
	}
	if !slices.Equal(got, paths) {
		s.t.Fatalf("participants heard %q, want %q", got, paths)
	}
	return calls
}

type reply struct {
	code   int
	body   string
	header http.Header
}

// call takes headers as names and values in turn.
func (s *fixture) call(method, target, body string, headers ...string) reply {
	r, err := http.NewRequestWithContext(s.t.Context(), method, target, strings.NewReader(body))
	if err != nil {
		return reply{body: err.Error()}
	}
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	response, err := s.RoundTrip(r)
	if err != nil {
		return reply{body: err.Error()}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return reply{response.StatusCode, strings.TrimSpace(string(text)), response.Header}
}

// want checks a reply's code, and that its body holds a phrase.
func (s *fixture) want(r reply, code int, phrase string) reply {
	s.t.Helper()
	if r.code != code || !strings.Contains(r.body, phrase) {
		s.t.Fatalf("got %d %.300q, want %d with %q", r.code, r.body, code, phrase)
	}
	return r
}

func (s *fixture) start(query string) string {
	s.t.Helper()
	return s.want(s.call("POST", groupURL+"/start?"+query, ""), http.StatusCreated, groupURL).body
}

// route is the URL of one of an action's routes.
func route(id, verb string) string { return strings.TrimSuffix(groupURL+"/"+uidOf(id)+"/"+verb, "/") }

// links gives a participant the named callbacks, by default compensate and complete, at /name/rel.
func links(name string, rels ...saga.Rel) string {
	if rels == nil {
		rels = []saga.Rel{saga.RelCompensate, saga.RelComplete}
	}
	var entries []string
	for _, rel := range rels {
		entries = append(entries, saga.FormatLink(rel, "http://a.shop.test/"+name+"/"+string(rel)))
	}
	return strings.Join(entries, ", ")
}

func allRels() []saga.Rel {
	return []saga.Rel{saga.RelCompensate, saga.RelComplete, saga.RelStatus, saga.RelForget, saga.RelAfter}
}

// join returns the recovery URL.
func (s *fixture) join(id, name string, rels ...saga.Rel) string {
	s.t.Helper()
	return s.want(s.call("PUT", route(id, ""), "", "Link", links(name, rels...)), http.StatusOK, "/recovery/").body
}

func (s *fixture) wantStatus(method, id, verb string, status Status) {
	s.t.Helper()
	if r := s.call(method, route(id, verb), ""); r.code != http.StatusOK || r.body != string(status) {
		s.t.Fatalf("%s gave %d %q, want %s", verb, r.code, r.body, status)
	}
}

func (s *fixture) close(id string, status Status) {
	s.t.Helper()
	s.wantStatus("PUT", id, "close", status)
}
func (s *fixture) cancel(id string, status Status) {
	s.t.Helper()
	s.wantStatus("PUT", id, "cancel", status)
}
func (s *fixture) status(id string, status Status) {
	s.t.Helper()
	s.wantStatus("GET", id, "status", status)
}

func (s *fixture) wantGone(id string) {
	s.t.Helper()
	s.want(s.call("GET", route(id, "status"), ""), http.StatusNotFound, "")
}

func (s *fixture) wantLog(phrase string, times int) {
	s.t.Helper()
	if got := s.logs.FilterMessageSnippet(phrase).Len(); got != times {
		s.t.Errorf("%q was logged %d times, want %d", phrase, got, times)
	}
}

// owner returns the live member that serves an action.
func (s *fixture) owner(id string) *member {
	s.t.Helper()
	for _, m := range s.members {
		if own, _ := m.member.Owner(strings.IndexByte("0123456789abcdef", uidOf(id)[0])); own != nil {
			return m
		}
	}
	s.t.Fatal("nobody holds the action")
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func atMost[T cmp.Ordered](t *testing.T, what string, got, limit T) {
	t.Helper()
	if got > limit {
		t.Errorf("%s is %v, want at most %v", what, got, limit)
	}
}
