package sessiontest_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/internal/leakcheck"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/session/sessiontest"
	"github.com/cqlguard/cqlguard/ttl"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

const (
	readName  = "SELECT name FROM users WHERE id = ?"
	writeName = "INSERT INTO users (id, name) VALUES (?, ?)"
	rename    = "UPDATE users SET name = ? WHERE id = ? IF name = ?"
)

type user struct {
	ID    int
	Name  string
	Email *string `cql:"mail"`
}

var must = testutil.Must

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("the error is %v, want %v", err, want)
	}
}

func TestRowsAreProjectedAndRepliesTakeTurns(t *testing.T) {
	db := sessiontest.New(t, schema)
	s, ctx, mail := db.Session(), t.Context(), "ada@example.com"
	db.On("select USERS", sessiontest.Rows(user{1, "ada", &mail}, sessiontest.Row{"id": 2}))
	db.On("select name -- only\n from users where id=?;", sessiontest.Rows(), sessiontest.Rows(&user{Name: "bob"}))

	users, err := session.All[user](ctx, s.Query("SELECT * -- all\nFROM users"))
	must(t, err)
	same(t, users, []user{{1, "ada", &mail}, {ID: 2}})
	ids, err := session.All[int](ctx, s.Query("SELECT id FROM test.users"))
	must(t, err)
	same(t, ids, []int{1, 2})

	is(t, s.Query(readName, 1).Scan(ctx, new(string)), session.ErrNotFound)
	for range 2 {
		name, err := session.One[string](ctx, s.Query(readName, 1))
		same(t, []any{name, err}, []any{"bob", nil})
	}
}

func TestPagesStayWithTheirTurn(t *testing.T) {
	db := sessiontest.New(t, schema)
	db.On("SELECT users", sessiontest.Rows(user{ID: 1}, user{ID: 2}, user{ID: 3}), sessiontest.Rows(user{ID: 9}))
	q := db.Session().Query("SELECT id FROM users").PageSize(2)

	first, token, err := session.Page[int](t.Context(), q, "")
	must(t, err)
	between, err := session.All[int](t.Context(), q)
	must(t, err)
	second, token, err := session.Page[int](t.Context(), q, token)
	must(t, err)
	same(t, []any{first, between, second, token}, []any{[]int{1, 2}, []int{9}, []int{3}, ""})
}

func TestValuesAndRowsKeepTheirTypes(t *testing.T) {
	type address struct{ Zip int }
	type thing struct {
		ID    gocql.UUID
		At    time.Time
		Note  sql.NullString
		Tags  map[string]int64
		Homes []address
		Pair  []any
		Near  []float32
		Wait  gocql.Duration
	}
	db := sessiontest.New(t, `CREATE TYPE shop.address (zip int);
		CREATE TABLE shop.things (id uuid PRIMARY KEY, at timestamp, note text, tags map<text, bigint>,
			homes list<frozen<address>>, pair tuple<int, text>, near vector<float, 2>, wait duration)`)
	s := db.Session()
	want := thing{
		gocql.UUID{1}, time.UnixMilli(1e12).UTC(), sql.NullString{String: "", Valid: true}, map[string]int64{"a": 1},
		[]address{{90210}}, []any{1, "one"}, []float32{1, 2}, gocql.Duration{Days: 3},
	}
	db.On("SELECT shop.things", sessiontest.Rows(want))
	got, err := session.One[thing](t.Context(), s.Query("SELECT * FROM things").Consistency(session.LocalSerial))
	must(t, err)
	same(t, got, want)

	const write = "UPDATE things SET at = ?, note = ?, tags = ?, homes = ?, near = ?, wait = ? WHERE id = ?"
	db.On(write)
	must(t, s.Query(write, want.At, nil, want.Tags, want.Homes, want.Near, session.Unset, want.ID).Exec(t.Context()))
	is(t, s.Query(write, want.At, nil, "no map", nil, nil, nil, want.ID).Exec(t.Context()), session.ErrInvalidQuery)
	same(t, db.Calls(), []sessiontest.Call{
		{Statement: "SELECT * FROM things", Consistency: session.LocalSerial},
		{Statement: write, Consistency: session.LocalQuorum, Values: []any{
			want.At, nil, want.Tags, []map[string]any{{"zip": 90210}}, want.Near, session.Unset, want.ID,
		}},
	})
}

func TestFailGivesTheErrorAskedForAndHarmsNoLaterCall(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		db := sessiontest.New(t, schema)
		s := db.Session()
		write := s.Query(writeName, 1, "ada")
		forWrites := []error{session.ErrOutcomeUnknown, session.ErrOperationTimedOut, session.ErrNoHostAvailable, session.ErrInvalidQuery}
		for _, test := range []struct {
			pattern string
			query   session.Query
			errs    []error
		}{
			{readName, s.Query(readName, 1), []error{session.ErrOperationTimedOut, session.ErrNoHostAvailable, session.ErrInvalidQuery, session.ErrTombstones}},
			{writeName, write, forWrites},
			{writeName, s.Batch(session.UnloggedBatch, write), forWrites},
			{rename, s.Query(rename, "bob", 1, "ada"), forWrites},
		} {
			for _, want := range test.errs {
				db.On(test.pattern, sessiontest.Fail(want))
				before := len(db.Calls())
				const calls = 50 // for long enough that the session would call it an outage
				for range calls {
					err := test.query.Exec(t.Context())
					is(t, err, want)
					same(t, errors.Is(err, session.ErrOutcomeUnknown), test.pattern != readName && slices.Contains(forWrites[:2], want))
					time.Sleep(50 * time.Millisecond)
				}
				same(t, len(db.Calls())-before, calls)
				db.On(test.pattern)
				must(t, test.query.Exec(t.Context()))
			}
		}
	})
}

func TestHangEndsWithTheContextOrTheTimeout(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		db := sessiontest.New(t, schema)
		db.On(writeName, sessiontest.Hang(), sessiontest.Hang(), sessiontest.Reply{})
		write := db.Session().Query(writeName, 1, "ada")
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		for _, ctx := range []context.Context{ctx, t.Context()} {
			err := write.Exec(ctx)
			is(t, err, context.DeadlineExceeded)
			is(t, err, session.ErrOutcomeUnknown)
		}
		must(t, write.Exec(t.Context()))
		same(t, len(db.Calls()), 3)
	})
}

func TestConditionsAndBatches(t *testing.T) {
	db := sessiontest.New(t, schema)
	s, ctx := db.Session(), t.Context()
	db.On(writeName)
	db.On(rename, sessiontest.NotApplied(user{ID: 1, Name: "eve"}), sessiontest.NotApplied(nil), sessiontest.Reply{})
	write, condition := s.Query(writeName, 2, "cy"), s.Query(rename, "bob", 1, "ada")

	applied, current, err := session.CASRow[user](ctx, condition)
	same(t, []any{applied, current, err}, []any{false, user{Name: "eve"}, nil}) // only the column that the condition names
	is(t, s.Batch(session.LoggedBatch, write, condition).Exec(ctx), session.ErrNotApplied)
	must(t, s.Batch(session.LoggedBatch, condition, write).Exec(ctx))
	must(t, s.Batch(session.LoggedBatch, write, write, write).Consistency(session.Quorum).Exec(ctx))

	calls := db.Calls()
	same(t, len(calls), 8)
	same(t, calls[1:3], []sessiontest.Call{
		{Statement: writeName, Values: []any{2, "cy"}, Consistency: session.LocalQuorum, BatchSize: 2},
		{Statement: rename, Values: []any{"bob", 1, "ada"}, Consistency: session.LocalQuorum, BatchSize: 2},
	})
	same(t, calls[7], sessiontest.Call{Statement: writeName, Values: []any{2, "cy"}, Consistency: session.Quorum, BatchSize: 3})
}

func TestAnOutageFailsCallsAtOnceAndReachesHealth(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		db := sessiontest.New(t, schema)
		monitor, err := health.New(db.Session(), health.Config{})
		must(t, err)
		defer monitor.Close()
		time.Sleep(time.Second)
		same(t, monitor.Verdict().State, health.Healthy)

		end, endOverlapping := db.Outage(), db.Outage()
		endOverlapping()
		endOverlapping()
		write := db.Session().Query(rename, "bob", 1, "ada")
		for range 10 {
			began := time.Now()
			err := write.Exec(t.Context())
			is(t, err, session.ErrNoHostAvailable)
			same(t, []any{errors.Is(err, session.ErrOutcomeUnknown), time.Since(began)}, []any{false, time.Duration(0)})
			time.Sleep(time.Second)
		}
		same(t, monitor.Verdict().State, health.Unhealthy)
		same(t, len(db.Calls()), 0)

		end()
		must(t, db.Session().Stats().Err)
		db.On(rename)
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() { is(t, write.Exec(t.Context()), nil) })
		}
		callers.Wait()
	})
}

func TestCodeMayOpenItsOwnSessionAndCreateItsTables(t *testing.T) {
	db := sessiontest.New(t, "")
	s := testutil.Open(t, db.Config())
	db.On("CREATE throttle")
	db.On("SELECT throttle")
	db.On("UPDATE throttle")

	must(t, ttl.CreateTable(t.Context(), s, "throttle"))
	limiter, err := ttl.NewLimiter(s, ttl.LimiterConfig{Table: "throttle", Limit: 5, Window: time.Minute})
	must(t, err)
	decision, err := limiter.Allow(t.Context(), "ada")
	must(t, err)
	same(t, decision.Allowed, true)
}

// witness is a test that keeps its failures to itself.
type witness struct {
	testing.TB
	failures chan string
}

func (w witness) Errorf(format string, args ...any) { w.failures <- fmt.Sprintf(format, args...) }

func (w witness) Fatalf(format string, args ...any) {
	w.Errorf(format, args...)
	runtime.Goexit()
}

func TestMistakesFailTheTestByName(t *testing.T) {
	run := func(pattern string, reply sessiontest.Reply, statement string) func(testing.TB) {
		return func(t testing.TB) {
			db := sessiontest.New(t, schema)
			db.On(pattern, reply)
			if err := db.Session().Query(statement).Exec(t.Context()); !errors.Is(err, session.ErrInvalidQuery) {
				t.Errorf("the call's error is %v", err)
			}
		}
	}
	const read, write, likeAProbe = "SELECT * FROM users", "DELETE FROM users WHERE id = 1", "SELECT id FROM users WHERE token(id) = 1 LIMIT 1"
	var none sessiontest.Reply
	for want, mistake := range map[string]func(testing.TB){
		write + ": it has no script: add one with On. These have one:\n\t" + read: run(read, none, write),
		likeAProbe + ": it has no script":                                         run(read, none, likeAProbe),
		"TRUNCATE users: it has no script":                                        run(read, none, "TRUNCATE users"),
		"SELECT * FROM usres: the schema has no table test.usres":                 run(read, none, "SELECT * FROM usres"),
		"table users has no column age":                                           run("SELECT users", none, "SELECT age FROM users"),
		`row 1: "age" is no column`:                                               run(read, sessiontest.Rows(sessiontest.Row{"age": 1}), read),
		"in field id":                                                             run(read, sessiontest.Rows(sessiontest.Row{"id": true}), read),
		"row 2: a string does not fit":                                            run(read, sessiontest.Rows(user{}, "ada"), read),
		"the row is nil":                                                          run(read, sessiontest.Rows(nil, nil), read),
		"only a SELECT":                                                           run(write, sessiontest.Rows(user{}), write),
		"no IF condition":                                                         run(write, sessiontest.NotApplied(nil), write),
		`fail with "outcome unknown"`:                                             run(read, sessiontest.Fail(session.ErrOutcomeUnknown), read),
		`fail with "<nil>"`:                                                       run(read, sessiontest.Fail(nil), read),
		`cannot script ""`:                                                        run("", none, read),
		"each entry of a batch":                                                   run("BEGIN BATCH "+write+" APPLY BATCH", none, read),
		"system tables":                                                           run("SELECT * FROM system.local", none, read),
		"is nil: pass one":                                                        func(t testing.TB) { sessiontest.New(t, "").Handle(read, nil) },
		"no PRIMARY KEY":                                                          func(t testing.TB) { sessiontest.New(t, "CREATE TABLE a (id int)") },
	} {
		w := witness{t, make(chan string, 10)}
		var test sync.WaitGroup
		test.Go(func() { mistake(w) })
		test.Wait()
		var failures []string
		for len(w.failures) > 0 {
			failures = append(failures, <-w.failures)
		}
		if len(failures) != 1 || !strings.Contains(failures[0], want) {
			t.Errorf("the failures are %q, want one with %q", failures, want)
		}
	}
}

func BenchmarkNew(b *testing.B) {
	for b.Loop() {
		sessiontest.New(b, schema).Session().Close()
	}
}

func TestAnyConditionCanFailABatch(t *testing.T) {
	const claim, release = "INSERT INTO users (id) VALUES (?) IF NOT EXISTS", "DELETE FROM users WHERE id = ? IF EXISTS"
	db := sessiontest.New(t, "CREATE TABLE users (id int PRIMARY KEY)")
	db.On(claim)
	db.On(release, sessiontest.NotApplied(nil))
	s := db.Session()
	is(t, s.Batch(session.LoggedBatch, s.Query(claim, 1), s.Query(release, 1)).Exec(t.Context()), session.ErrNotApplied)
}
