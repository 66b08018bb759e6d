package telemetry_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/session/sessiontest"
)

const readNameLabels = " cqlguard.table=app.users db.query.text=" + testutil.ReadName

func TestFailingStatementsAreNamedAndStartAtZero(t *testing.T) {
	db, k := sessiontest.New(t, schema), newSDK()
	s := db.Session()
	k.instrument(t, s)
	db.On(testutil.ReadName, sessiontest.Fail(session.ErrInvalidQuery), sessiontest.Rows(sessiontest.Row{"name": "hunter2"}))
	for range 3 { // the server refuses one, and the row of the others is no int
		_, err := session.One[int](t.Context(), s.Query(testutil.ReadName, 1))
		testutil.Equal(t, "failed", err != nil, true)
	}
	const invalid = "cqlguard.statement.failures" + readNameLabels + " error.type=invalid_query"
	const served = "cqlguard.statement.served db.query.text=" + testutil.ReadName
	k.expect(t, map[string]int64{invalid: 0, served: 0})
	must(t, s.Query(testutil.ReadName, 1).Exec(t.Context()))
	for range 2 {
		k.expect(t, map[string]int64{invalid: 3, served: 1})
	}
	testutil.Equal(t, "a value is exported", strings.Contains(fmt.Sprint(k.collect(t)), "hunter2"), false)
}

func TestFailuresOutliveEvictionAndStayBounded(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		k, s := newSDK(), testutil.Open(t, testutil.Config(testutil.Cluster(t, testutil.DCs("ORD"))))
		k.instrument(t, s)
		runs := int64(0)
		fail := func(statement string) { // for lack of its value
			testutil.Equal(t, "failed", s.Query(statement).Exec(t.Context()) != nil, true)
			runs++
			time.Sleep(time.Millisecond) // the session evicts by time
		}
		for round := range 6 {
			for range round + 1 { // more each time, so that its return cannot be told by a smaller count
				fail(testutil.ReadName)
			}
			k.collect(t)
			for i := range 100 { // these evict it
				fail(fmt.Sprintf("SELECT c%d_%d FROM users WHERE id = ?", round, i))
			}
			k.collect(t)
		}
		var series, counted int64
		for name, value := range k.collect(t) {
			if strings.HasPrefix(name, "cqlguard.statement.failures") {
				series, counted = series+1, counted+value
			}
		}
		testutil.Equal(t, "series", series, 501)
		testutil.Equal(t, "failures", counted, runs)
		k.expect(t, map[string]int64{
			"cqlguard.statement.failures" + readNameLabels + " error.type=invalid_query":                      21,
			"cqlguard.statement.failures cqlguard.table=_OTHER db.query.text=_OTHER error.type=invalid_query": 101,
		})

		fail(testutil.ReadName)
		k.collect(t)
		for i := range 100 {
			fail(fmt.Sprintf("SELECT d%d FROM users WHERE id = ?", i))
		}
		fail(testutil.ReadName) // evicted and back between two collections
		fail(testutil.ReadName)
		k.expect(t, map[string]int64{"cqlguard.statement.failures" + readNameLabels + " error.type=invalid_query": 24})
	})
}
