package cql

import (
	"slices"
	"strings"
	"testing"
)

func TestSplitReadsFilesAsTheyAreSaved(t *testing.T) {
	const script = `-- it's; a comment
// another;
/* and; a
third */ INSERT INTO t (a) VALUES ('x;''--');;
CREATE FUNCTION f() AS $$ return ';'; $$;
begin batch DELETE FROM "a;" WHERE k = 1; apply /* ; */ batch;
USE "App";
DROP TABLE t -- no semicolon`
	want := []Step{
		{Line: 4, Text: `INSERT INTO t (a) VALUES ('x;''--')`},
		{Line: 5, Text: `CREATE FUNCTION f() AS $$ return ';'; $$`},
		{Line: 6, Text: `begin batch DELETE FROM "a;" WHERE k = 1; apply /* ; */ batch`},
		{Line: 7, Use: "App"},
		{Line: 8, Text: `DROP TABLE "App".t`},
	}
	for _, mark := range []string{"", "\ufeff"} {
		for _, end := range []string{"\n", "\r\n", "\r"} {
			got, err := Split(mark + strings.ReplaceAll(script, "\n", end))
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("with %q and %q: %+v, %v", mark, end, got, err)
			}
		}
	}
}

func TestSplitWritesInTheKeyspaceOfUse(t *testing.T) {
	// An @ marks each place for the keyspace.
	for _, statement := range []string{
		`SELECT a, f(b) FROM @t WHERE k = 'FROM x'`, `SELECT a FROM other.t`, `SELECT a FROM other /**/ . t`,
		`INSERT INTO @"T"(a) VALUES (1)`, `UPDATE @t SET a = 1`, `DELETE a[1] FROM @t`, `TRUNCATE @t`, `TRUNCATE TABLE @t`,
		`BEGIN BATCH INSERT INTO @a (k) VALUES (1) UPDATE o.b SET v = 1; UPDATE @c SET v = 1; DELETE FROM @d APPLY BATCH`,
		`CREATE TABLE IF NOT EXISTS @t (k frozen<u> PRIMARY KEY)`, `DROP TABLE @exists`, `ALTER TYPE IF EXISTS @u ADD a int`,
		`CREATE CUSTOM INDEX i ON @t (a) USING 'sai'`, `CREATE INDEX ON @t (a)`, `DROP INDEX IF EXISTS @i`, `DROP TRIGGER g ON @t`,
		`CREATE MATERIALIZED VIEW @v AS SELECT * FROM @t`, `DROP MATERIALIZED VIEW @v`, `DESCRIBE TABLE @t`,
		`CREATE OR REPLACE FUNCTION @f(a int) CALLED ON NULL INPUT`, `DROP AGGREGATE @g(int)`,
		`GRANT SELECT ON @t TO r`, `GRANT SELECT ON @role TO r`, `REVOKE ALL ON TABLE @t FROM r`, `LIST ALL ON @t`,
		`GRANT EXECUTE ON FUNCTION @f(int) TO r`, `GRANT ALL ON o.t TO r`, `GRANT ALL ON KEYSPACE k TO r`, `GRANT ALL ON ROLE q TO r`,
		`GRANT ALL ON ALL KEYSPACES TO r`, `GRANT q TO r`, `CREATE KEYSPACE k`, `CREATE ROLE r`,
	} {
		steps, err := Split("USE first; USE App;" + strings.ReplaceAll(statement, "@", ""))
		if want := strings.ReplaceAll(statement, "@", `"app".`); err != nil || steps[2].Text != want {
			t.Errorf("got %+v, %v, want %s", steps, err, want)
		}
	}
}

func TestSplitRefusals(t *testing.T) {
	const first = "DROP TABLE t;\r"
	for script, want := range map[string]string{
		first + "CREATE ROLE r\nWITH PASSWORD = 's3cret":        "line 3: a string is never closed",
		first + "login me 's3cret":                              "line 2: LOGIN is a command of cqlsh",
		first + "# s3cret":                                      "line 2: a statement must start with a keyword",
		first + "USE a\nDROP TABLE t":                           "line 2: USE takes",
		first + "BEGIN BATCH DELETE FROM t;":                    "line 2: the statement starts with BEGIN",
		first + "DELETE FROM t WHERE k = :k":                    "line 2: a script has no values",
		first + "-- caf\xe9":                                    "line 2: the script is not valid UTF-8",
		first + "DROP '" + strings.Repeat("x", maxLength) + "'": "line 2: the statement is longer",
		"\xff\xfeU\x00":                                         "UTF-16",
		"\xfe\xff\x00U":                                         "UTF-16",
		"U\x00S\x00":                                            "UTF-16",
		strings.Repeat(" ", maxScriptLength+1):                  "16 MiB",
	} {
		steps, err := Split(script)
		if steps != nil || err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%.60q: %v, want %s", script, err, want)
		}
	}
}
