package cql

import (
	"strings"
	"testing"
)

func classes(cs ...Class) []Param {
	params := make([]Param, len(cs))
	for i, c := range cs {
		params[i] = Param{Name: "c", Class: c}
	}
	return params
}

var idempotenceCases = []struct {
	want   bool
	text   string
	params []Param
}{
	{true, `SELECT now() FROM t WHERE k = ?`, nil},
	{true, `LIST ROLES`, nil},
	{false, `CREATE TABLE IF NOT EXISTS t (k int PRIMARY KEY)`, nil},
	{false, `TRUNCATE t`, nil},
	{false, `GRANT ALL ON t TO r`, nil},

	{true, `INSERT INTO k.t(k, s, m) VALUES(?, ?, ?) USING TTL ?`, classes(Plain, Set, Map, Plain)},
	{true, `INSERT INTO json (key, json, ttl, list, values) VALUES ('now()', (1, 2), (int)-1, {a: '['}, CAST(1 AS text))`, nil},
	{true, `INSERT INTO values (counter) VALUES (1)`, nil},
	{false, `INSERT INTO t (k) VALUES (?)`, nil},
	{false, `INSERT INTO t (k) VALUES (?)`, classes(Plain, Plain)},
	{false, `INSERT INTO t (k, l) VALUES (?, ?)`, classes(Plain, List)},
	{true, `INSERT INTO t (k, u) VALUES (1, {l: :l})`, classes(List)},
	{false, `INSERT INTO t (k, l) VALUES (1, [1])`, nil},
	{false, `INSERT INTO t (k) VALUES (now /**/ ())`, nil},
	{false, `INSERT INTO t (k) VALUES ({(1, ks."F"(1))})`, nil},
	{false, `INSERT INTO t (k) VALUES (values(1))`, nil},
	{false, `INSERT INTO t JSON ?`, classes(Plain)},
	{false, `INSERT INTO t (k) VALUES (1) IF NOT EXISTS`, nil},

	{true, `UPDATE t SET a = -1, b = 1e-5, c = -1h, d = -NaN, u.f = ?, e = null WHERE k = 1`, classes(Plain)},
	{true, `UPDATE t SET a = 550e8400-e29b-41d4-a716-446655440000, s = (set<int>){-1, 2} WHERE k = 1`, nil},
	{true, `UPDATE t SET a = 1 WHERE k IN ? AND frozen_list = ?`, classes(List, List)},
	{true, `UPDATE t SET a = 1 WHERE (a, b) IN ((1, 2)) AND (c) = ([3])`, nil},
	{true, `UPDATE t SET s = s + ?, m = m - :m, n += ? WHERE k = 1`, classes(Set, Set, Map)},
	{true, `UPDATE t SET s = s - {1, 2}, m += {'a': ?} WHERE k = 1`, classes(Plain)},
	{true, `UPDATE t SET m['a'] = 1, n[550e8400-e29b-41d4-a716-446655440000] = 2 WHERE k = 1`, nil},
	{true, `UPDATE t SET m[?] = ? WHERE k = 1`, []Param{{Name: "key(m)"}, {Name: "value(m)"}}},
	{false, `UPDATE t SET l[?] = ? WHERE k = 1`, []Param{{Name: "idx(l)"}, {Name: "value(l)"}}},
	{false, `UPDATE t SET l[:"key(l)"] = 1 WHERE k = 1`, []Param{{Name: "key(l)", Class: Int}}},
	{false, `UPDATE t SET l[0] = 1 WHERE k = 1`, nil},
	{false, `UPDATE t SET m['a'] = now() WHERE k = 1`, nil},
	{false, `UPDATE t SET m[uuid()] = 1 WHERE k = 1`, nil},
	{false, `UPDATE t SET a = 1, c = c + 1 WHERE k = 1`, nil},
	{false, `UPDATE t SET "C"="C"-1 WHERE k = 1`, nil},
	{false, `UPDATE t SET c-=1 WHERE k = 1`, nil},
	{false, `UPDATE t SET c = c + ? WHERE k = 1`, classes(Counter)},
	{false, `UPDATE t SET c += ? WHERE k = 1`, classes(Plain)},
	{false, `UPDATE t SET l = l + ? WHERE k = 1`, classes(List)},
	{false, `UPDATE t SET l = ? + l WHERE k = 1`, classes(Plain)},
	{false, `UPDATE t SET l = l + [1] WHERE k = 1`, nil},
	{false, `UPDATE t USING TTL ? SET l = ? WHERE k = ?`, classes(Plain, List, Plain)},
	{false, `UPDATE t SET s = s + {now()} WHERE k = 1`, nil},
	{false, `UPDATE t SET a = 1 WHERE k = uuid()`, nil},
	{false, `UPDATE t SET a = 1 WHERE k = 1 IF a = 2`, nil},

	{true, `UPDATE t SET m[:k] = :v, u.l = [1], w = {l: [1]}, n['a'] = [1] WHERE k = 1`, classes(Plain, List)},
	{false, `INSERT INTO t (k) VALUES (1, [1])`, nil},

	// ScyllaDB gives one param for a name that is used twice.
	{true, `UPDATE t SET a = :x, b = :X, s = s + :s WHERE k = :"x"`, classes(Plain, Set)},
	{false, `UPDATE t SET a = :x, b = :x, l = l + :l WHERE k = 1`, classes(Set, List)},
	{false, `UPDATE t SET a = :x, b = :"X" WHERE k = 1`, classes(Plain)},
	{false, `UPDATE t SET a = ?, b = ? WHERE k = 1`, classes(Plain)},

	{true, `DELETE FROM t WHERE k IN (?, ?)`, classes(Plain, Plain)},
	{true, `DELETE a, m['a'], m[?] FROM t WHERE k = 1`, []Param{{Name: "key(m)"}}},
	{false, `DELETE a, l[1] FROM t WHERE k = 1`, nil},
	{false, `DELETE l[?] FROM t WHERE k = 1`, []Param{{Name: "idx(l)"}}},
	{false, `DELETE FROM t WHERE k = 1 AND at < toTimestamp(now())`, nil},

	{true, `BEGIN BATCH INSERT INTO t (k) VALUES (?) UPDATE t SET s = s + ? WHERE k IN ?; APPLY BATCH`, classes(Plain, Set, List)},
	{false, `BEGIN BATCH DELETE FROM t WHERE k = ? INSERT INTO t (l) VALUES (?) APPLY BATCH`, classes(Plain, List)},
	{false, `BEGIN UNLOGGED BATCH DELETE FROM t WHERE k = 1; UPDATE t SET c = c + 1 WHERE k = 1; APPLY BATCH`, nil},
	{false, `BEGIN COUNTER BATCH DELETE FROM t WHERE k = 1; APPLY BATCH`, nil},
}

func TestIdempotent(t *testing.T) {
	for _, c := range idempotenceCases {
		s := mustParse(t, c.text)
		got, unlessLists := s.Idempotent(c.params)
		if got = got && len(unlessLists) == 0; got != c.want {
			t.Errorf("%s with %v: got %t, want %t", c.text, c.params, got, c.want)
		}
	}
}

func TestColumnsThatMustNotBeLists(t *testing.T) {
	for _, c := range []struct {
		text   string
		params []Param
		want   string
	}{
		{`UPDATE t SET a = 1, M[1] = 2, "N"[-1] = 2 WHERE k = 1`, nil, ".t.m .t.N"},
		{`UPDATE ks.t USING TTL 1 SET m[:k] = :v WHERE k = 1`, classes(Int, Int), "ks.t.m"},
		{`UPDATE t SET m[(int)?] = 1 WHERE k = 1`, classes(Int), ".t.m"},
		{`DELETE a, m[1] FROM ks.t WHERE k = 1`, nil, "ks.t.m"},
		{`INSERT INTO t (a, b, c, d) VALUES ((map<int, int>){1: 2}, (1, 2), [1.5, ?], 3) USING TTL 1`, classes(Plain), ".t.c"},
		{`INSERT INTO t (a, b) VALUES (([1]), (list<int>)?)`, classes(List), ".t.a .t.b"},
		{`BEGIN BATCH UPDATE a SET v = [1] WHERE k = 1 DELETE v[0] FROM x.b WHERE k = 1 APPLY BATCH`, nil, ".a.v x.b.v"},
	} {
		idempotent, columns := mustParse(t, c.text).Idempotent(c.params)
		var names []string
		for _, column := range columns {
			names = append(names, column.Keyspace+"."+column.Table+"."+column.Name)
		}
		if got := strings.Join(names, " "); !idempotent || got != c.want {
			t.Errorf("%s: got %t unless %q, want true unless %q", c.text, idempotent, got, c.want)
		}
	}
}
