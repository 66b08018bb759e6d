package suite

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/lra"
	"github.com/cqlguard/cqlguard/ttl"
)

// The file holds the tables of the first release, and the rows that its coordinator
// left when it died. Every later version must carry on from them: never edit it.
func TestTablesInFormat1CarryOn(t *testing.T) {
	r := use(t, oneDC)
	ctx, cfg := t.Context(), r.calmConfig(t)
	cfg.Keyspace = r.name("format1")
	must(t, r.CreateKeyspace(ctx, cfg.Keyspace, map[string]int{localDC: 3}))
	s, p := open(t, cfg), newSagaParticipants(t)
	dump, err := os.ReadFile("testdata/format1.cql")
	must(t, err)
	for statement := range strings.SplitSeq(strings.ReplaceAll(string(dump), "http://participants", p.server.URL), "\n\n") {
		must(t, s.Query(statement).Exec(ctx))
	}

	// The rows of ttl expire, so its own tests read those, on a clock that stands still.
	counter, err := ttl.NewCounter(s, ttl.CounterConfig{Table: "throttle", Window: time.Hour})
	must(t, err)
	_, err = counter.Add(ctx, "key", 3)
	must(t, err)

	p.refuseIf(func(string) bool { return true })
	_, client := embed(t, s, lra.Config{Group: "released"})
	var actions map[string]listedAction
	eventually(t, "the stored actions are served, and the overdue one is cancelled", func() bool {
		actions = listActions(t, client)
		return actions["overdue"].Status == lra.Cancelling
	})
	statuses := map[string]lra.Status{}
	for name, a := range actions {
		statuses[name] = a.Status
	}
	const want = "map[active:Active cancelling:Cancelling child:Closed closing:Closing failed:FailedToCancel overdue:Cancelling parent:Active]"
	if got := fmt.Sprint(statuses); got != want {
		t.Fatalf("the actions are %s, want %s", got, want)
	}

	p.refuseIf(nil)
	_, err = client.Close(ctx, actions["active"].ID)
	must(t, err)
	_, err = client.Cancel(ctx, actions["parent"].ID)
	must(t, err)
	p.awaitReceived(t, actions["active"].ID, "second/complete", "first/complete", "first/after Closed")
	p.awaitReceived(t, actions["child"].ID, "nested/compensate")
	p.awaitReceived(t, actions["closing"].ID, "slow/complete") // the other had answered
	p.awaitReceived(t, actions["cancelling"].ID, "slow/compensate")
	p.awaitReceived(t, actions["overdue"].ID, "late/compensate")
	eventually(t, "only the failed action is left", func() bool { return len(listActions(t, client)) == 1 })
}

type listedAction struct {
	ID     string     `json:"lraId"`
	Name   string     `json:"clientId"`
	Status lra.Status `json:"status"`
}

// listActions returns them by name, or none while the coordinator cannot list them.
func listActions(t *testing.T, client *lra.Client) map[string]listedAction {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, client.URL+"/lra-coordinator", nil)
	must(t, err)
	request.Header.Set("Accept", "application/json")
	response, err := client.HTTP.Do(request)
	must(t, err)
	defer response.Body.Close()
	if response.StatusCode == http.StatusServiceUnavailable {
		return nil
	}
	var list []listedAction
	must(t, json.NewDecoder(response.Body).Decode(&list))
	byName := map[string]listedAction{}
	for _, a := range list {
		byName[a.Name] = a
	}
	return byName
}
