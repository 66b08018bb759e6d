package cql

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

func mustParse(t *testing.T, text string) *Statement {
	t.Helper()
	s, err := Parse(text)
	if err != nil {
		t.Fatalf("Parse(%q): %v", text, err)
	}
	return s
}

var textCases = map[string]string{
	"\ufeff -- a\r\n/* b */ // c\n\tselect a\r\nfrom t ; ; -- d": "select a\r\nfrom t",
	"SELECT*FROM t":         "SELECT *FROM t",
	"select/**/x from t":    "select /**/x from t",
	"select--a\nx from t":   "select --a\nx from t",
	`UPDATE"T"SET a=1`:      `UPDATE "T"SET a=1`,
	"DROP/**/TABLE  t;":     "DROP/**/TABLE  t",
	"DROP\u00a0TABLE t":     "DROP TABLE t",
	"SELECT ';--/*' FROM t": "SELECT ';--/*' FROM t",
	"SELECT\u00a0a\u200bFROM t WHERE b='\u00a0’`'":        "SELECT a FROM t WHERE b='\u00a0’`'",
	"BEGIN/**/BATCH DELETE FROM t; apply/**/batch ; -- x": "BEGIN /**/BATCH DELETE FROM t; apply/**/ batch",
}

func TestText(t *testing.T) {
	for text, want := range textCases {
		if got := mustParse(t, text).Text; got != want {
			t.Errorf("Parse(%q).Text = %q, want %q", text, got, want)
		}
	}
}

var factCases = map[string]Statement{
	`select * from KS.Users where id = ?`:             {Kind: Select, Verb: "SELECT", Keyspace: "ks", Table: "users", Markers: 1, Star: true},
	`SELECT DISTINCT * FROM "K s" . "a""B"`:           {Kind: Select, Verb: "SELECT", Keyspace: "K s", Table: `a"B`, Star: true},
	`SELECT JSON * FROM t`:                            {Kind: Select, Verb: "SELECT", Table: "t"},
	`SELECT count(*), "from" FROM t WHERE a IN ?`:     {Kind: Select, Verb: "SELECT", Table: "t", Markers: 1},
	`SELECT {a:b, c:d} FROM t WHERE a=:a AND b=: "B"`: {Kind: Select, Verb: "SELECT", Table: "t", Markers: 2},
	`SELECT a FROM t /* ? */ WHERE b = '?:x' -- ?`:    {Kind: Select, Verb: "SELECT", Table: "t"},

	`INSERT INTO json(key, timestamp) VALUES (:if, 'IF')`:             {Kind: Insert, Verb: "INSERT", Table: "json", Markers: 1},
	`INSERT INTO t (a) VALUES ({a:true, b::b, :k:null, (1,:c):NaN})`:  {Kind: Insert, Verb: "INSERT", Table: "t", Markers: 3},
	`INSERT INTO t (a) VALUES (1) IF NOT EXISTS USING TIMESTAMP 1`:    {Kind: Insert, Verb: "INSERT", Table: "t", Conditional: true, OwnTimestamp: true},
	`UPDATE t USING TTL ? AND timestamp ? SET a=1 WHERE k IN (1,2)`:   {Kind: Update, Verb: "UPDATE", Table: "t", Markers: 2, OwnTimestamp: true, MultiPartition: true},
	`UPDATE t USING TTL 5 SET timestamp=1 WHERE k=1 AND timestamp=2`:  {Kind: Update, Verb: "UPDATE", Table: "t"},
	`UPDATE t SET a=1 WHERE k=1IF a IN (1,2)`:                         {Kind: Update, Verb: "UPDATE", Table: "t", Conditional: true},
	`delete "if", m['in'] from k.t using timestamp 1 where "in" = 1;`: {Kind: Delete, Verb: "DELETE", Keyspace: "k", Table: "t", OwnTimestamp: true},

	`BEGIN BATCH UPDATE k.a SET x=? WHERE k=1; DELETE FROM b WHERE k=? IF EXISTS; APPLY BATCH`: {Kind: Batch, Verb: "BATCH", Keyspace: "k", Table: "a", Markers: 2, Conditional: true, MultiPartition: true},
	`begin unlogged batch using timestamp 1 insert into a (k) values (1) apply batch`:          {Kind: Batch, Verb: "BATCH", Table: "a", MultiPartition: true, OwnTimestamp: true},
	`BEGIN BATCH USING TTL 1 INSERT INTO a (timestamp) VALUES (1) APPLY BATCH`:                 {Kind: Batch, Verb: "BATCH", Table: "a", MultiPartition: true},

	`CREATE TABLE IF NOT EXISTS k.T(a int PRIMARY KEY)`:      {Kind: Schema, Verb: "CREATE", Keyspace: "k", Table: "t"},
	`create keyspace App with replication = {'class':'x'}`:   {Kind: Schema, Verb: "CREATE", Keyspace: "app"},
	`CREATE CUSTOM INDEX i ON k.t (a) USING 'sai'`:           {Kind: Schema, Verb: "CREATE", Keyspace: "k", Table: "t"},
	`CREATE OR REPLACE FUNCTION k.f() AS $$ return a?b:c;$$`: {Kind: Schema, Verb: "CREATE", Keyspace: "k"},
	`DROP MATERIALIZED VIEW IF EXISTS v`:                     {Kind: Schema, Verb: "DROP", Table: "v"},
	`DROP INDEX k.i`:                                         {Kind: Schema, Verb: "DROP", Keyspace: "k"},
	`ALTER TABLE role ADD user text`:                         {Kind: Schema, Verb: "ALTER", Table: "role"},
	`truncate table k.t`:                                     {Kind: Truncate, Verb: "TRUNCATE", Keyspace: "k", Table: "t"},
	`TRUNCATE t`:                                             {Kind: Truncate, Verb: "TRUNCATE", Table: "t"},
	`CREATE ROLE IF NOT EXISTS r`:                            {Verb: "CREATE"},
	`GRANT SELECT ON k.t TO r`:                               {Verb: "GRANT"},
	`desc tables`:                                            {Verb: "DESCRIBE"},
	`SELCT * FROM t`:                                         {Verb: "OTHER"},
}

func TestFacts(t *testing.T) {
	for text, want := range factCases {
		got := *mustParse(t, text)
		got.Text, got.redacted, got.replay, got.names = "", "", replayRule{}, nil
		got.variables, got.distinct = nil, 0
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s\n got %+v\nwant %+v", text, got, want)
		}
	}
}

func TestPreparedAndWrites(t *testing.T) {
	for text, want := range map[string]struct{ prepared, writes bool }{
		"SELECT a FROM t":         {true, false},
		"DELETE FROM t":           {true, true},
		"BEGIN BATCH APPLY BATCH": {true, true},
		"list roles":              {false, false},
		"DESC t":                  {false, false},
		"TRUNCATE t":              {false, true},
		"frobnicate":              {false, true},
	} {
		if s := mustParse(t, text); s.Prepared() != want.prepared || s.Writes() != want.writes {
			t.Errorf("%s: prepared %t, writes %t, want %+v", text, s.Prepared(), s.Writes(), want)
		}
	}
}

var refusedCases = map[string]error{
	"":                                 errEmpty,
	" ; -- secret\n/* */":              errEmpty,
	"SELECT 'secret''":                 errOpenString,
	`SELECT 'secret\'s' FROM t`:        errOpenString,
	"SELECT $$secret$":                 errOpenDollarString,
	`SELECT "secret`:                   errOpenName,
	"SELECT a /*/ secret":              errOpenComment,
	"SELECT ‘secret’":                  errForeignQuote,
	"SELECT `secret` FROM t":           errForeignQuote,
	"SELECT 'secret\xff'":              errEncoding,
	"SELECT 'secret'; SELECT 2":        errSeveral,
	"BEGIN BATCH APPLY BATCH; DROP x":  errSeveral,
	"BEGIN BATCH DELETE FROM secret;":  errOpenBatch,
	"/**/ use secret;":                 errUse,
	"select;":                          errOnlyVerb,
	"ALTER ROLE r WITH PASSWORD = ?":   errMarkers,
	"SELCT a FROM t WHERE b = :secret": errMarkers,
}

func TestRefusals(t *testing.T) {
	for text, want := range refusedCases {
		if _, err := Parse(text); !errors.Is(err, want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("Parse(%q) = %v, want %v", text, err, want)
		}
	}
}

func TestErrorGivesPosition(t *testing.T) {
	_, err := Parse("SELECT a\r\nFROM 'é' “t”")
	if err == nil || !strings.Contains(err.Error(), "line 2, column 10") {
		t.Errorf("got %v, want line 2, column 10", err)
	}
}

func TestLengthLimit(t *testing.T) {
	longest := "SELECT " + strings.Repeat("a", maxLength-len("SELECT "))
	mustParse(t, longest)
	if _, err := Parse(longest + " "); !errors.Is(err, errTooLong) {
		t.Errorf("got %v, want %v", err, errTooLong)
	}
}

var redactedCases = map[string]string{
	`ALTER ROLE r WITH PASSWORD = 'it''s'`:             `ALTER ROLE r WITH PASSWORD = ?`,
	`SELECT a1, "b 2", P, Price FROM t2 WHERE a=:a1`:   `SELECT a1, "b 2", P, Price FROM t2 WHERE a=:a1`,
	`SELECT f(12, -1.5e-10, 0xCAFE, $$a'b$$)`:          `SELECT f(?, ?, ?, ?)`,
	`UPDATE t SET a=true, b = FALSE, c={true:null}`:    `UPDATE t SET a=?, b = ?, c={?:?}`,
	`SELECT f(NaN, -nan, Infinity, -INFINITY, -1h)`:    `SELECT f(?, ?, ?, ?, ?)`,
	`SELECT "true", trueish, is_null, nano FROM t`:     `SELECT "true", trueish, is_null, nano FROM t`,
	`SELECT a-1, f(a)-1, ?-1, 2-1 WHERE s CONTAINS -1`: `SELECT a-?, f(a)-?, ?-?, ?-? WHERE s CONTAINS ?`,
	`SELECT a FROM t WHERE a IS NOT NULL AND b = NULL`: `SELECT a FROM t WHERE a IS NOT NULL AND b = ?`,
	`CREATE FUNCTION f() RETURNS NULL ON NULL INPUT`:   `CREATE FUNCTION f() RETURNS NULL ON NULL INPUT`,
	`SELECT f(1h30m, 2mo5µs, P1Y2M, PT5S, P2W)`:        `SELECT f(?, ?, ?, ?, ?)`,
	`SELECT f(P0001-02-03T04:05:06)`:                   `SELECT f(?)`,
	`SELECT f(550e8400-e29b-41d4-a716-446655440000)`:   `SELECT f(?)`,
	`SELECT {a:Deadbeef-e29b-41d4-a716-446655440000}`:  `SELECT {a:?}`,
	"SELECT*FROM t -- WHERE a='x'\nLIMIT/* 7 */5;-- x": "SELECT *FROM t  \nLIMIT ?",
}

func TestRedacted(t *testing.T) {
	for text, want := range redactedCases {
		if got := mustParse(t, text).Redacted(); got != want {
			t.Errorf("%s\n got %q\nwant %q", text, got, want)
		}
	}
}

func TestQuoteRoundTrips(t *testing.T) {
	for _, name := range []string{"users", "Users", "select", `a"; DROP TABLE b; --`, `""`} {
		if got := mustParse(t, "SELECT a FROM "+Quote(name)).Table; got != name {
			t.Errorf("Quote(%q) reads back as %q", name, got)
		}
	}
}
