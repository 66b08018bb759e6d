package session_test

import (
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

func withGocqlValues(t *testing.T, cluster fake.Config, test func(*testing.T, *fake.Cluster, *session.Session)) {
	bubble(t, func(t *testing.T) {
		cluster.Record = 256
		c := startCluster(t, cluster)
		cfg := configFor(c)
		cfg.GocqlValues = true
		test(t, c, open(t, cfg))
	})
}

func lastValues(c *fake.Cluster) []fake.Value {
	requests := c.Requests()
	return requests[len(requests)-1].Values
}

func deepEqual(t testing.TB, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %#v, want %#v", what, got, want)
	}
}

func TestGocqlValuesReachEveryWayToRead(t *testing.T) {
	withGocqlValues(t, dcs("ORD"), func(t *testing.T, c *fake.Cluster, s *session.Session) {
		const text, cas = "SELECT n FROM t", "UPDATE t SET n = 1 WHERE k = 1 IF n = 2"
		const wrapped = uint64(1 << 63) // which only gocql reads from a bigint
		n := fake.Col("n", fake.BigInt)
		must(t, c.Script(
			fake.Statement{CQL: text, Columns: []fake.Column{n}, Handler: always(fake.Rows(fake.Row{wrapped}))},
			fake.Statement{CQL: cas, Handler: always(fake.Rows(fake.Row{false, wrapped}).WithColumns(fake.Col("[applied]", fake.Boolean), n))},
		))
		type row struct{ N uint64 }
		ctx, q := t.Context(), s.Query(text)

		lone, err := session.One[uint64](ctx, q)
		must(t, err)
		equal(t, "One", lone, wrapped)
		all, err := session.All[*row](ctx, q)
		must(t, err)
		deepEqual(t, "All", all, []*row{{wrapped}})
		_, current, err := session.CASRow[row](ctx, s.Query(cas))
		must(t, err)
		equal(t, "CASRow", current.N, wrapped)

		rows, err := q.Rows(ctx)
		must(t, err)
		defer rows.Close()
		var scanned uint64
		rows.Next()
		must(t, rows.Scan(&scanned))
		equal(t, "Rows.Scan", scanned, wrapped)
	})
}

func TestGocqlValuesReadShapesThatGocqlLacks(t *testing.T) {
	withGocqlValues(t, dcs("ORD"), func(t *testing.T, c *fake.Cluster, s *session.Session) {
		type pair struct {
			N uint32 // takes -1 only by gocql's rules
			S sql.NullString
		}
		tuple := fake.Tuple(fake.Int, fake.Text)
		for i, test := range []struct {
			column       gocql.TypeInfo
			stored, want any
		}{
			{tuple, []any{-1, "a"}, pair{1<<32 - 1, sql.NullString{String: "a", Valid: true}}},
			{tuple, []any{-1, nil}, &pair{N: 1<<32 - 1}},
			{tuple, nil, (*pair)(nil)},
			{tuple, []any{1, nil}, []any{1, ""}},
			{fake.Text, "a", sql.NullString{String: "a", Valid: true}},
			{fake.List(fake.Int), []int{1}, []sql.Null[int]{{V: 1, Valid: true}}},
		} {
			text := fmt.Sprint("SELECT v", i, " FROM t")
			must(t, c.Script(fake.Statement{CQL: text, Columns: []fake.Column{fake.Col("v", test.column)}, Handler: always(fake.Rows(fake.Row{test.stored}))}))
			dest := reflect.New(reflect.TypeOf(test.want))
			must(t, s.Query(text).Scan(t.Context(), dest.Interface()))
			deepEqual(t, text, dest.Elem().Interface(), test.want)
		}
		var name any
		must(t, s.Query(readName, 1).Scan(t.Context(), &name))
		equal(t, "an any", name, "ada")

		type endless *endless
		for _, dest := range []any{(*string)(nil), "", new(endless)} {
			is(t, s.Query(readName, 1).Scan(t.Context(), dest), session.ErrInvalidQuery)
		}
	})
}

func TestByteArraysAreReadInBothModes(t *testing.T) {
	test := func(t *testing.T, c *fake.Cluster, s *session.Session) {
		const text = "SELECT id, ids, absent FROM t"
		must(t, c.Script(fake.Statement{
			CQL: text, Columns: []fake.Column{fake.Col("id", fake.Blob), fake.Col("ids", fake.List(fake.Blob)), fake.Col("absent", fake.Blob)},
			Handler: always(fake.Rows(fake.Row{"abcd", []string{"ef"}, nil})),
		}))
		type row struct {
			ID, Absent [4]byte
			IDs        [][2]byte
		}
		want := row{ID: [4]byte([]byte("abcd")), IDs: [][2]byte{{'e', 'f'}}}
		got, err := session.One[row](t.Context(), s.Query(text))
		must(t, err)
		deepEqual(t, "One", got, want)
		got = row{Absent: [4]byte{1}}
		must(t, s.Query(text).Scan(t.Context(), &got.ID, &got.IDs, &got.Absent))
		deepEqual(t, "Scan", got, want)
		errorSays(t, s.Query(text).Scan(t.Context(), new([3]byte), nil, nil), "3 bytes", "use a slice")
	}
	withSession(t, test)
	withGocqlValues(t, dcs("ORD"), test)
}

func TestGocqlValuesAskAValuerThatGocqlRefuses(t *testing.T) {
	withGocqlValues(t, dcs("ORD"), func(t *testing.T, c *fake.Cluster, s *session.Session) {
		const text = "UPDATE t SET at = ? WHERE k = 1"
		must(t, c.Script(fake.Statement{CQL: text, Params: []fake.Column{fake.Col("at", fake.Timestamp)}}))
		empty := fake.Value{Bytes: []byte{}} // gocql's zero time
		for value, want := range map[any]fake.Value{
			sql.NullTime{Valid: true}: empty, &sql.Null[time.Time]{Valid: true}: empty, sql.NullTime{}: {Null: true},
		} {
			must(t, s.Query(text, value).Exec(t.Context()))
			deepEqual(t, fmt.Sprintf("%#v", value), lastValues(c)[0], want)
		}
	})
}

func TestGocqlValuesAreRefusedWithoutQuotingThem(t *testing.T) {
	withGocqlValues(t, dcs("ORD"), func(t *testing.T, c *fake.Cluster, s *session.Session) {
		const list, secret = "UPDATE t SET l = ? WHERE k = 1", "SELECT n FROM t"
		must(t, c.Script(
			fake.Statement{CQL: list, Params: []fake.Column{fake.Col("l", fake.List(fake.Int))}},
			fake.Statement{CQL: secret, Columns: []fake.Column{fake.Col("n", fake.Int)}, Handler: always(fake.Rows(fake.Row{987654}))},
		))
		for _, value := range []any{classified, gocql.NamedValue("id", classified), sql.NullString{String: classified, Valid: true}} {
			err := s.Query(writeName, value, "ada").Exec(t.Context())
			errorSays(t, err, "invalid query", "value 1", "gocql refuses it")
			equal(t, "gocql's error is reachable", errors.As(err, new(gocql.MarshalError)), true)
		}
		var cycle any
		cycle = &cycle
		errorSays(t, s.Query(writeName, 1, panickyValue{}).Exec(t.Context()), "panicked")
		errorSays(t, s.Query(list, []any{cycle}).Exec(t.Context()), "cycle")
		errorSays(t, s.Query(list, []any{session.Unset}).Exec(t.Context()), "only a whole bind value")

		err := s.Query(secret).Scan(t.Context(), new(int8))
		var cause gocql.UnmarshalError
		equal(t, "gocql's error is reachable", errors.As(err, &cause), true)
		equal(t, "the text has the value", strings.Contains(err.Error(), "987654"), false)
		equal(t, "gocql's text has the value", strings.Contains(cause.Error(), "987654"), true)
	})
}

func TestGocqlValuesAndTupleMarkers(t *testing.T) {
	withGocqlValues(t, dcs("ORD"), func(t *testing.T, c *fake.Cluster, s *session.Session) {
		const text = "UPDATE t SET pair = ? WHERE k = 1"
		must(t, c.Script(fake.Statement{CQL: text, Params: []fake.Column{fake.Col("pair", fake.Tuple(fake.Int, fake.Text))}}))
		errorSays(t, s.Query(text, []any{1, classified}).Exec(t.Context()), "invalid query", "pair tuple<int, text>", "(?, ?)")
	})
}

const writeByName = "UPDATE users SET age = :age WHERE id = :id"

func scriptWriteByName(t *testing.T, c *fake.Cluster) {
	must(t, c.Script(fake.Statement{
		CQL: writeByName, Keyspace: "app", Table: "users", Params: []fake.Column{fake.Col("age", fake.Int), fake.Col("id", fake.Int)}, PartitionKey: []int{1},
	}))
}

func TestNamedValuesAreRoutedByName(t *testing.T) {
	withGocqlValues(t, sixNodes(), func(t *testing.T, c *fake.Cluster, s *session.Session) {
		scriptWriteByName(t, c)
		write := func(id int, name string) {
			must(t, s.Query(writeByName, gocql.NamedValue(name, id), gocql.NamedValue("age", session.Unset)).Exec(t.Context()))
		}
		write(0, "misspelt") // prepares it, and has no key to route by
		write(0, "misspelt")
		time.Sleep(time.Second)
		for id := range 40 {
			write(id, "id")
			requests := c.Requests()
			last, key := requests[len(requests)-1], []byte{0, 0, 0, byte(id)}
			deepEqual(t, "the values", last.Values, []fake.Value{{Name: "id", Bytes: key}, {Name: "age", Unset: true}})
			equal(t, "a replica took it", slices.Contains(c.Replicas("app", "ORD", fake.Token(key)), last.Node), true)
		}
	})
}

func TestNamedValuesDoNotMakeACounterRepeat(t *testing.T) {
	withGocqlValues(t, dcs("ORD"), func(t *testing.T, c *fake.Cluster, s *session.Session) {
		for _, n := range c.Nodes() {
			n.LoseEveryNthReply(1)
		}
		is(t, s.Query(increment, gocql.NamedValue("id", 1), gocql.NamedValue("n", 2)).Exec(t.Context()), session.ErrOutcomeUnknown)
		equal(t, "copies sent", len(c.Requests()), 1)
	})
}

func TestNamedValuesInABatchAreRefusedUnsent(t *testing.T) {
	withGocqlValues(t, dcs("ORD"), func(t *testing.T, c *fake.Cluster, s *session.Session) {
		scriptWriteByName(t, c)
		err := s.Batch(session.LoggedBatch, s.Query(writeByName, gocql.NamedValue("age", 1), gocql.NamedValue("id", 2))).Exec(t.Context())
		errorSays(t, err, "invalid query", "marker order")
		equal(t, "the outcome is unknown", errors.Is(err, session.ErrOutcomeUnknown), false)
	})
}
