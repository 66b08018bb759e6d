package session_test

import (
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// declareThings makes the table things, whose column c has the given type.
func declareThings(t *testing.T, c *fake.Cluster, declared string) {
	must(t, c.SetTable(fake.Table{
		Keyspace: "app", Name: "things", PartitionKey: []fake.Column{fake.Col("k", fake.Int)},
		Regular: []fake.Column{{Name: "c", Type: fake.Blob, Declared: declared}},
	}))
}

// wantCopies has q time out once, and checks whether it was sent again.
func wantCopies(t *testing.T, c *fake.Cluster, q session.Query, retried bool) {
	t.Helper()
	sent := answerInTurn(c, fake.WriteTimeout(1, 2, "SIMPLE"))
	if err := q.Exec(t.Context()); retried {
		must(t, err)
		equal(t, "copies sent", sent.Load(), 2)
	} else {
		is(t, err, session.ErrOutcomeUnknown)
		equal(t, "copies sent", sent.Load(), 1)
	}
}

// runOnce has the session meet q, and gives it time to read q's table.
func runOnce(t *testing.T, q session.Query) {
	must(t, q.Exec(t.Context()))
	time.Sleep(time.Second)
}

func TestTypesDecideOnARetry(t *testing.T) {
	const aMap, aList = "map<int, int>", "list<int>"
	ints := fake.List(fake.Int)
	for _, write := range []struct {
		text         string
		param        fake.Column
		value        any
		safe, unsafe string
	}{
		{text: "UPDATE things SET c[1] = 2 WHERE k = 1", safe: aMap, unsafe: aList},
		{text: "DELETE c[1] FROM app.things WHERE k = 1", safe: aMap, unsafe: aList},
		{text: "INSERT INTO things (k, c) VALUES (1, [1.5, 2])", safe: "vector<float, 2>", unsafe: "list<float>"},
		{"UPDATE things SET c[:i] = 2 WHERE k = 1", fake.Col("i", fake.Int), 1, aMap, aList},
		{"UPDATE things SET c = ? WHERE k = 1", fake.Col("c", ints), []int{1}, "frozen<list<int>>", aList},
		{"UPDATE things SET c = ? WHERE k = 1", fake.Col("c", fake.UDT("app", "u", fake.Col("l", ints))), map[string]any{"l": []int{1}}, "u", ""},
		{text: "DELETE c[1] FROM unlisted WHERE k = 1", unsafe: aMap},
		{text: "DELETE c[1] FROM other.things WHERE k = 1", unsafe: aMap},
		{text: "DELETE unlisted[1] FROM things WHERE k = 1", unsafe: aMap},
	} {
		for retried, declared := range map[bool]string{true: write.safe, false: write.unsafe} {
			if declared == "" {
				continue
			}
			t.Run(write.text+" on "+declared, func(t *testing.T) {
				withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
					declareThings(t, c, declared)
					time.Sleep(time.Minute)
					statement, q := fake.Statement{CQL: write.text, Keyspace: "app", Table: "things"}, s.Query(write.text)
					if write.value != nil {
						statement.Params, q = []fake.Column{write.param}, s.Query(write.text, write.value)
					}
					must(t, c.Script(statement))
					runOnce(t, q)
					wantCopies(t, c, q, retried)
					wantCopies(t, c, s.Batch(session.LoggedBatch, q), retried)
				})
			})
		}
	}
}

func TestADefinitionInDoubtAllowsNoRetry(t *testing.T) {
	const remove = "DELETE c[1] FROM things WHERE k = 1"
	for name, doubt := range map[string]func(*testing.T, *fake.Cluster){
		"the map is now a list": func(t *testing.T, c *fake.Cluster) {
			declareThings(t, c, "list<int>")
			time.Sleep(time.Minute)
		},
		"the nodes have forgotten the statement": func(_ *testing.T, c *fake.Cluster) {
			for _, n := range c.Nodes() {
				n.ForgetPrepared()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c := startCluster(t, dcs("ORD"))
				declareThings(t, c, "map<int, int>")
				must(t, c.Script(fake.Statement{CQL: remove}))
				q := open(t, configFor(c)).Query(remove)
				for range 30 { // so that every node has prepared it
					runOnce(t, q)
				}
				wantCopies(t, c, q, true)
				doubt(t, c)
				wantCopies(t, c, q, false)
			})
		})
	}
}

func TestAKeyThatBecomesAnIndexIsNotRetried(t *testing.T) {
	const remove = "DELETE c[?] FROM things WHERE k = 1"
	withSession(t, func(t *testing.T, c *fake.Cluster, s *session.Session) {
		for _, marker := range []string{"key(c)", "idx(c)"} {
			must(t, c.Script(fake.Statement{CQL: remove, Params: []fake.Column{fake.Col(marker, fake.Int)}}))
			for _, n := range c.Nodes() {
				n.ForgetPrepared()
			}
			wantCopies(t, c, s.Query(remove, 1), marker == "key(c)")
		}
	})
}
