package sessiontest_test

import (
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/lra"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/session/sessiontest"
)

func TestColumnsKeepTheirDeclaredTypes(t *testing.T) {
	db := sessiontest.New(t, `CREATE TYPE u (n int); CREATE TABLE t (
		a FROZEN<List<VARCHAR>> PRIMARY KEY, b map<int,frozen<set<int>>>, c test.u, d frozen<u> STATIC,
		e tuple<int, tuple<int>>, f frozen<tuple<int>>, g vector<float,3>)`)
	got, err := session.All[string](t.Context(), db.Session().Query(
		"SELECT type FROM system_schema.columns WHERE keyspace_name = ? AND table_name = ?", "test", "t"))
	same(t, err, nil)
	same(t, got, []string{
		"frozen<list<text>>", "map<int, frozen<set<int>>>", "u", "frozen<u>",
		"frozen<tuple<int, frozen<tuple<int>>>>", "frozen<tuple<int>>", "vector<float, 3>",
	})
}

func TestACoordinatorStarts(t *testing.T) {
	db := sessiontest.New(t, strings.Join(lra.Schema(), ";"))
	for _, statement := range lra.Schema() {
		table := strings.Fields(strings.TrimPrefix(statement, "CREATE TABLE IF NOT EXISTS"))[0]
		for _, verb := range []string{"SELECT ", "INSERT ", "UPDATE ", "DELETE "} {
			db.On(verb + table)
		}
	}
	db.On("SELECT lra_groups", sessiontest.Rows(sessiontest.Row{"format": 1, "dc": "dc1", "secret": "s"}))
	coordinator, err := lra.New(t.Context(), db.Session(), lra.Config{URL: "http://127.0.0.1:1", AllowCallbacks: []string{"http://127.0.0.1:1"}})
	if err != nil {
		t.Fatal(err)
	}
	coordinator.Close()
}
