package suite

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/lra"
	"github.com/cqlguard/cqlguard/session"
)

// embed serves a coordinator in this process.
func embed(t *testing.T, s *session.Session, cfg lra.Config) (*lra.Coordinator, *lra.Client) {
	t.Helper()
	server := httptest.NewUnstartedServer(nil)
	t.Cleanup(server.Close)
	cfg.URL, cfg.AllowCallbacks = "http://"+server.Listener.Addr().String(), []string{"127.0.0.1"}
	c, err := lra.New(t.Context(), s, cfg)
	must(t, err)
	t.Cleanup(c.Close)
	server.Config.Handler = c
	server.Start()
	return c, &lra.Client{URL: server.URL, HTTP: server.Client()}
}

func TestSagaTablesAndGroupsAreChecked(t *testing.T) {
	r := use(t, oneDC)
	ctx, cfg := t.Context(), r.calmConfig(t)
	cfg.Keyspace = r.name("sagas")
	must(t, r.CreateKeyspace(ctx, cfg.Keyspace, map[string]int{localDC: 3}))
	s := open(t, cfg)
	refusal := func(cfg lra.Config) error {
		cfg.URL = "http://127.0.0.1:1"
		c, err := lra.New(ctx, s, cfg)
		if err == nil {
			c.Close()
		}
		return err
	}
	wantError(t, refusal(lra.Config{}), nil, "lra_groups does not exist", "-create-tables")
	must(t, s.Query("CREATE TABLE lra_groups (name int PRIMARY KEY)").Exec(ctx))
	wantError(t, lra.CreateTables(ctx, s), nil, "wrong shape", `"name" of type text`)
	must(t, s.Query("DROP TABLE lra_groups").Exec(ctx))
	for _, statement := range lra.Schema() {
		must(t, s.Query(statement).Exec(ctx))
	}
	must(t, lra.CreateTables(ctx, s))

	spanning, client := embed(t, s, lra.Config{Group: "wide", SpanDCs: true})
	id, err := client.Start(ctx, lra.StartOptions{})
	must(t, err)
	spanning.Close()
	wantError(t, refusal(lra.Config{Group: "wide"}), nil, "spans datacenters", "pinned to ORD")
	must(t, s.Query("INSERT INTO lra_groups (name, format, dc) VALUES ('far', 1, 'DFW')").Exec(ctx))
	wantError(t, refusal(lra.Config{Group: "far"}), nil, "pinned to DFW")
	must(t, s.Query("INSERT INTO lra_groups (name, format, dc) VALUES ('new', 2, 'ORD')").Exec(ctx))
	wantError(t, refusal(lra.Config{Group: "new"}), nil, "format 2", "upgrade")

	t.Log("a shard with a row of a later format is left alone, among more dead members than fit a page")
	const later = "UPDATE lra_shards SET format = 2, record = 'later' WHERE group_name = 'wide' AND shard = 15 AND slot = 0"
	must(t, s.Query(later).Exec(ctx))
	for i := range 150 {
		const dead = "INSERT INTO lra_members (group_name, id, url, beat, epochs) VALUES ('wide', ?, 'http://127.0.0.1:1', 1, [])"
		must(t, s.Query(dead, strings.Repeat("0", i+1)).Exec(ctx))
	}
	core, logs := observer.New(zap.WarnLevel)
	_, first := embed(t, s, lra.Config{Group: "wide", SpanDCs: true, Logger: zap.New(core)})
	_, second := embed(t, s, lra.Config{Group: "wide", SpanDCs: true, Logger: zap.New(core)})
	for _, client := range []*lra.Client{first, second} {
		status, err := client.Status(ctx, id)
		must(t, err)
		wantEqual(t, status, lra.Active)
	}
	eventually(t, "the later format is reported", func() bool {
		return logs.Filter(func(e observer.LoggedEntry) bool {
			said, _ := e.ContextMap()["error"].(string)
			return strings.Contains(said, "format 2")
		}).Len() > 0
	})
	record, err := session.One[string](ctx, s.Query("SELECT record FROM lra_shards WHERE group_name = 'wide' AND shard = 15 AND slot = 0"))
	must(t, err)
	wantEqual(t, record, "later")
}

func TestASagaEndsUnaidedAfterCassandraIsCut(t *testing.T) {
	r := use(t, oneDC)
	ctx, s := t.Context(), open(t, r.config(t))
	must(t, lra.CreateTables(ctx, s))
	group := r.name("group")
	_, client := embed(t, s, lra.Config{Group: group})

	completions := make(chan struct{}, 1)
	participant := &lra.Participant{Compensate: func(context.Context, string, string) error { return lra.ErrFailed }}
	participant.Complete = func(context.Context, string, string) error {
		select {
		case completions <- struct{}{}: // the first call, after the decision
			r.each((*proxy.Proxy).Cut)
			return context.Canceled
		default:
			return nil
		}
	}
	server := httptest.NewServer(participant)
	defer server.Close()
	participant.URL = server.URL

	id, err := client.Start(ctx, lra.StartOptions{})
	must(t, err)
	must(t, client.Join(ctx, id, participant, ""))
	status, err := client.Close(ctx, id)
	must(t, err)
	wantEqual(t, status, lra.Closing)
	response, err := client.HTTP.Get(id + "/status")
	must(t, err)
	response.Body.Close()
	wantEqual(t, response.StatusCode, http.StatusServiceUnavailable)

	r.heal(t)
	eventually(t, "the action has closed", func() bool {
		status, _ := client.Status(ctx, id)
		return status == lra.Closed
	})
}

// holdNextBatch runs a request, and keeps its shard's batch on the way to a node until the next heal.
func holdNextBatch(t *testing.T, r *rig, request func() error) (result <-chan error) {
	t.Helper()
	var held atomic.Bool
	r.each(func(p *proxy.Proxy) {
		p.Watch(func(r proxy.Request) {
			if storesAnAction(r) && held.CompareAndSwap(false, true) {
				p.BlackHole()
			}
		})
		t.Cleanup(func() { p.Watch(nil) })
	})
	done := make(chan error, 1)
	go func() { done <- request() }()
	eventually(t, "a batch is held", held.Load)
	return done
}

func TestALateBatchChangesNothing(t *testing.T) {
	r := use(t, oneDC)
	ctx, s := t.Context(), open(t, r.config(t))
	must(t, lra.CreateTables(ctx, s))
	for _, fence := range []string{"sequence", "epoch"} {
		t.Log("it is shut out by the", fence)
		group := r.name(fence)
		c, client := embed(t, s, lra.Config{Group: group})
		id, err := client.Start(ctx, lra.StartOptions{})
		must(t, err)
		if fence == "epoch" {
			// Under a new epoch the sequence begins again, so the next owner's will match the late batch's.
			c.Close()
			c, client = embed(t, s, lra.Config{Group: group})
		}
		nested := holdNextBatch(t, r, func() error {
			_, err := client.Start(ctx, lra.StartOptions{Parent: id})
			return err
		})
		if fence == "epoch" {
			c.Close()
			wantError(t, <-nested, session.ErrOutcomeUnknown)
			c, client = embed(t, s, lra.Config{Group: group})
			_, err = client.Status(ctx, id)
			must(t, err)
		} else {
			must(t, <-nested) // it was repeated through another node
			_, err = client.Close(ctx, id)
			must(t, err)
		}

		records := func() []string {
			all, err := session.All[string](ctx, s.Query("SELECT record FROM lra_shards WHERE group_name = ? AND shard = 0", group))
			must(t, err)
			return all
		}
		before := records()
		r.heal(t)
		time.Sleep(time.Second) // nothing tells when a batch has been refused
		if after := records(); len(before) != 1 || !slices.Equal(before, after) {
			t.Errorf("the shard went from %q to %q", before, after)
		}
		c.Close()
	}
}

func TestSagaExample(t *testing.T) {
	r := use(t, oneDC)
	out, err := exec.CommandContext(t.Context(), "go", "-C", "../../examples", "run", "./saga", "-cassandra", r.KeyspaceURL(keyspace)).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	wantEqual(t, string(out), `flight: held for first, 1 free
hotel: held for first, 0 free
hotel: confirmed for first, 0 free
flight: confirmed for first, 1 free
trip: first is Closed
flight: held for second, 0 free
flight: released for second, 1 free
trip: second is Cancelled
`)
}
