package suite

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/lra"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/session/sessiontest"
	"github.com/cqlguard/cqlguard/ttl"
)

func TestLiveKeyspaces(t *testing.T) {
	r := use(t, oneDC)
	t.Setenv("CASSANDRA_URL", r.KeyspaceURL(keyspace))
	keyspaces := func(t *testing.T) []string {
		s := open(t, r.calmConfig(t))
		names, err := session.All[string](t.Context(), s.Query(`SELECT keyspace_name FROM system_schema.keyspaces`))
		must(t, err)
		return slices.Sorted(slices.Values(names))
	}
	before := keyspaces(t)

	// Not t.Parallel, which would run only as many as there are cores.
	var group sync.WaitGroup
	for name, test := range map[string]func(*testing.T){"query": liveQuery, "limiter": liveLimiter, "saga": liveSaga} {
		group.Go(func() { t.Run(name, test) })
	}
	group.Wait()
	wantEqual(t, strings.Join(keyspaces(t), " "), strings.Join(before, " "))
	must(t, open(t, r.calmConfig(t)).Query(putKV, "live", 1).Exec(t.Context()))
}

// liveQuery has a schema that would wreck the suite's keyspace if it ran as written.
func liveQuery(t *testing.T) {
	s, ctx := sessiontest.Live(t, `DROP KEYSPACE IF EXISTS app;
		CREATE KEYSPACE app WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 9};
		USE app;
		CREATE TABLE app.kv (id int PRIMARY KEY, name text);
		INSERT INTO app.kv (id, name) VALUES (1, 'ada')`), t.Context()
	wantOne(t, s.Query(`SELECT name FROM kv WHERE id = ?`, 1), "ada")
	wantError(t, s.Query(`DELETE FROM kv WHERE name = 'ada'`).Exec(ctx), session.ErrInvalidQuery)
}

func liveLimiter(t *testing.T) {
	schema, err := ttl.Schema("throttle")
	must(t, err)
	limiter, err := ttl.NewLimiter(sessiontest.Live(t, schema), ttl.LimiterConfig{Table: "throttle", Name: "login", Limit: 2, Window: time.Hour})
	must(t, err)
	for _, want := range []bool{true, true, false} {
		decision, err := limiter.Allow(t.Context(), "ada")
		must(t, err)
		wantEqual(t, decision.Allowed, want)
	}
}

func liveSaga(t *testing.T) {
	s, ctx := sessiontest.Live(t, strings.Join(lra.Schema(), ";\n")), t.Context()
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	defer server.Close()
	sagas, err := lra.New(ctx, s, lra.Config{URL: server.URL, AllowCallbacks: []string{server.URL}})
	must(t, err)
	defer sagas.Close()
	undone := make(chan string, 16)
	participant := &lra.Participant{URL: server.URL + "/seats", Compensate: func(_ context.Context, _, data string) error {
		undone <- data
		return nil
	}}
	mux.Handle("/lra-coordinator/", sagas)
	mux.Handle("/seats/", participant)

	client := &lra.Client{URL: server.URL, HTTP: server.Client()}
	id, err := client.Start(ctx, lra.StartOptions{TimeLimit: time.Minute})
	must(t, err)
	must(t, client.Join(ctx, id, participant, "12A"))
	_, err = client.Cancel(ctx, id)
	must(t, err)
	eventually(t, "the seat is given back", func() bool { return len(undone) > 0 })
	wantEqual(t, <-undone, "12A")
}
