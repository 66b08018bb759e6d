package suite

import (
	"math/rand/v2"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/coordinator"
	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/integration/internal/soak"
	"github.com/cqlguard/cqlguard/lra"
)

func TestSagasOutliveTheirCoordinator(t *testing.T) {
	g := newSagaGroup(t, use(t, oneDC), 3)
	stop := func(m *coordinator.Member) {
		_, err := m.Stop(t.Context())
		must(t, err)
	}
	for _, end := range []struct {
		name  string
		do    func(*coordinator.Member)
		limit time.Duration // a graceful stop must not wait for its heartbeat to be missed
	}{{"kill -9", (*coordinator.Member).Kill, 10 * time.Second}, {"SIGTERM", stop, 3 * time.Second}} {
		eventually(t, "three members share the shards", func() bool { return strings.Count(g.list(), "running  5 shards") == 2 })
		// A member starts actions in its own shards.
		holder := g.oldest()
		start := func(query string) string { return g.want(http.StatusCreated, "POST", holder.URL()+"/start?"+query, "") }
		active, listened, parent := start(""), start(""), start("")
		child := start("ParentLRA=" + url.QueryEscape(parent))
		g.want(http.StatusOK, "PUT", active, g.links("p"))
		g.want(http.StatusOK, "PUT", child, g.links("p", "forget"))
		status, err := g.client.Close(t.Context(), child)
		must(t, err)
		wantEqual(t, status, lra.Closed)
		g.refuseIf(func(call string) bool { return strings.Contains(call, "after") })
		g.want(http.StatusOK, "PUT", listened, g.links("p", "after"))
		g.want(http.StatusOK, "PUT", listened+"/cancel", "")

		if end.name == "SIGTERM" && !strings.Contains(g.list(), "owes after to") {
			t.Error("the list does not say what is owed")
		}

		began := time.Now()
		end.do(holder)
		g.refuseIf(nil)
		wantEqual(t, g.want(http.StatusOK, "GET", active+"/status", ""), "Active")
		took := time.Since(began)
		if t.Logf("a peer served its action %v after %s", took, end.name); took > end.limit {
			t.Error("that is too late")
		}

		g.want(http.StatusOK, "PUT", active+"/close", "")
		g.awaitReceived(t, active, "p/complete")
		g.awaitReceived(t, listened, "p/compensate", "p/after Cancelled")
		if end.name == "SIGTERM" {
			g.want(http.StatusOK, "PUT", parent+"/close", "")
			g.awaitReceived(t, child, "p/complete", "p/forget")
		} else {
			g.want(http.StatusOK, "PUT", parent+"/cancel", "")
			g.awaitReceived(t, child, "p/complete", "p/compensate")
			g.add()
		}
	}

	t.Log("deadlines pass while no member runs")
	stop(g.oldest())
	last := g.oldest()
	empty := g.want(http.StatusCreated, "POST", last.URL()+"/start?TimeLimit=3000", "")
	joined := g.want(http.StatusCreated, "POST", last.URL()+"/start?TimeLimit=3000", "")
	g.want(http.StatusOK, "PUT", last.URL()+"/"+path.Base(joined), g.links("p"))
	stop(last)
	if !strings.Contains(last.Log(), `"pending":2`) {
		t.Error("the last member did not warn")
	}
	if listed := g.list(); !strings.Contains(listed, empty+"  Active") || !strings.Contains(listed, "actions: 2") {
		t.Errorf("the list is:\n%s", listed)
	}
	time.Sleep(3 * time.Second)
	g.add()
	g.awaitReceived(t, joined, "p/compensate")
	g.want(http.StatusNotFound, "GET", empty+"/status", "")
}

// A sagaRecord is what a client was told of one action.
type sagaRecord struct {
	id      string
	joined  []string
	outcome string // the callback that the answer to its close or cancel promises
}

// runSaga makes one action. A quarter race their own deadline.
func (g *sagaGroup) runSaga(random *rand.Rand) (record sagaRecord) {
	limit, expires := "120000", random.IntN(4) == 0
	if expires {
		limit = "150"
	}
	// A start is not repeated, and one that was made in vain ends by its limit.
	code, id := g.call("POST", g.balancer.URL+"/lra-coordinator/start?TimeLimit=150", "")
	if code != http.StatusCreated {
		return record
	}
	record.id = id
	if code, _ = g.retryUntilDone("PUT", id+"/renew?TimeLimit="+limit, ""); code != http.StatusOK {
		return record
	}
	for _, name := range []string{"a", "b"} {
		if code, text := g.retryUntilDone("PUT", id, g.links(name)); code == http.StatusOK {
			record.joined = append(record.joined, name)
		} else if !expires {
			g.t.Errorf("a join of %s gave %d %s", id, code, text)
		}
	}
	verb := []string{"close", "close", "cancel"}[random.IntN(3)]
	_, status := g.retryUntilDone("PUT", id+"/"+verb, "")
	switch {
	case strings.HasPrefix(status, "Clos") || strings.HasSuffix(status, "Closed"):
		record.outcome = "complete"
	case strings.HasPrefix(status, "Cancel") || strings.HasSuffix(status, "Cancelled"):
		record.outcome = "compensate"
	}
	if asked := map[string]string{"close": "complete", "cancel": "compensate"}[verb]; !expires {
		if record.outcome != "" && record.outcome != asked {
			g.t.Errorf("a %s of %s gave %s", verb, id, status)
		}
		record.outcome = asked // even if the answer was lost, and the action is forgotten
	}
	return record
}

func TestSagaChaos(t *testing.T) {
	r := use(t, oneDC)
	g := newSagaGroup(t, r, 3)
	seed, _ := chaosSettings(t)
	t.Logf("CQLGUARD_CHAOS_SEED=%d", seed)
	refusals := rand.New(rand.NewPCG(seed, 0))
	g.refuseIf(func(string) bool { return refusals.IntN(10) == 0 })

	var (
		records [8][]sagaRecord
		clients sync.WaitGroup
		done    = make(chan struct{})
	)
	stopClients := sync.OnceFunc(func() { close(done); clients.Wait() })
	defer stopClients()
	for i := range records {
		clients.Go(func() {
			for random := rand.New(rand.NewPCG(seed, uint64(i+1))); ; {
				select {
				case <-done:
					return
				case <-time.After(50 * time.Millisecond):
					records[i] = append(records[i], g.runSaga(random))
				}
			}
		})
	}

	node := r.Nodes()[seed%3]
	droppedReplies := func() int { return r.total(func(s proxy.Stats) int { return s.DroppedReplies }) }
	droppedBefore := droppedReplies()
	for range soak.Pick(1, 10) {
		time.Sleep(2 * time.Second)
		nth := proxy.EveryNth(20)
		r.each(func(p *proxy.Proxy) { p.DropReplies(func(r proxy.Request) bool { return storesAnAction(r) && nth(r) }) })
		time.Sleep(2 * time.Second)
		g.oldest().Kill()
		time.Sleep(7 * time.Second)
		r.heal(t)
		g.add()

		time.Sleep(2 * time.Second)
		node.Kill()
		time.Sleep(2 * time.Second)
		paused := g.oldest()
		must(t, paused.Pause())
		time.Sleep(8 * time.Second)
		must(t, paused.Resume())
		g.rotate(paused, true)
		time.Sleep(2 * time.Second)

		_, err := g.oldest().Stop(t.Context())
		must(t, err)
		g.add()
		must(t, r.Restore(t.Context()))
		node.Proxy().BlackHole() // its batches arrive late
		time.Sleep(4 * time.Second)
		r.heal(t)
	}
	time.Sleep(time.Second)
	stopClients()
	eventually(t, "nothing is pending", func() bool { return strings.Contains(g.list(), "actions: 0") })

	outcomes, repeats := map[string]int{}, 0
	for _, record := range slices.Concat(records[:]...) {
		received := g.received(record.id)
		if len(received) > 0 && record.outcome == "" {
			record.outcome = path.Base(received[0])
		}
		mixed := slices.ContainsFunc(received, func(call string) bool { return path.Base(call) != record.outcome })
		missed := slices.ContainsFunc(record.joined, func(name string) bool { return !slices.Contains(received, name+"/"+record.outcome) })
		if mixed || missed {
			t.Errorf("%+v, but participants heard %q", record, received)
		}
		if len(record.joined) > 0 {
			outcomes[record.outcome]++
			repeats += max(0, len(received)-2)
		}
	}
	dropped := droppedReplies() - droppedBefore
	t.Logf("outcomes %v, with %d callbacks repeated and %d replies dropped", outcomes, repeats, dropped)
	if outcomes["complete"] < 10 || outcomes["compensate"] < 10 || dropped == 0 {
		t.Error("too little happened")
	}
}
