package sessiontest

import (
	"strings"
	"testing"
)

func TestASchemaIsMovedIntoTheNewKeyspace(t *testing.T) {
	for schema, want := range map[string]string{
		"CREATE TABLE t (k int PRIMARY KEY) WITH comment = 'a.b; USE c'":                                                     "CREATE TABLE t (k int PRIMARY KEY) WITH comment = 'a.b; USE c'",
		"DROP KEYSPACE IF EXISTS shop;\nCREATE KEYSPACE IF NOT EXISTS Shop\nWITH x = {'a': 1};\nUSE \"shop\";\nDROP TABLE t": "\n\n\n\nDROP TABLE t",
		`CREATE TABLE shop.t (k frozen<"shop" . u> PRIMARY KEY); CREATE INDEX ON SHOP.t (k)`:                                 `CREATE TABLE  new.t (k frozen< new . u> PRIMARY KEY); CREATE INDEX ON  new.t (k)`,
		"BEGIN BATCH UPDATE shop.t SET u.f = system.now(); DELETE u.f FROM shop.t; APPLY BATCH":                              "BEGIN BATCH UPDATE  new.t SET u.f = system.now(); DELETE u.f FROM  new.t; APPLY BATCH",
		"ALTER TABLE shop.t ALTER v MASKED WITH system.mask_default()":                                                       "ALTER TABLE  new.t ALTER v MASKED WITH system.mask_default()",
		"\rUSE shop;\r\nUSE shop;\rDROP TABLE t":                                                                             "\n\n\rDROP TABLE t",
		"TRUNCATE shop.t; TRUNCATE TABLE shop.t; INSERT INTO shop.t (k) VALUES (shop.f(1.5))":                                "TRUNCATE  new.t; TRUNCATE TABLE  new.t; INSERT INTO  new.t (k) VALUES ( new.f(1.5))",
	} {
		if got, err := confine(schema, "new"); err != nil || got != want {
			t.Errorf("%q\n got %q, %v\nwant %q", schema, got, err, want)
		}
	}
}

func TestASchemaThatReachesFurtherIsRefused(t *testing.T) {
	for schema, want := range map[string]string{
		"USE a;\n-- note\nDROP TABLE b.t":                       `line 3: it names the keyspaces "a" and "b"`,
		"CREATE TABLE a.t (k int PRIMARY KEY); DROP KEYSPACE b": `"a" and "b"`,
		"CREATE ROLE r WITH PASSWORD = 'secret'":                "roles and permissions",
		"GRANT ALL ON t TO r":                                   "roles and permissions",
		"USE a CREATE TABLE t (k int PRIMARY KEY)":              "semicolon",
		"USE a\nUPDATE t SET v = 1 WHERE k = 1;":                "semicolon",
		"USE a;\r-- note\rDROP TABLE b.t":                       "line 3: ",
		"DROP TABLE P1D.t":                                      "malformed",
		"USE":                                                   "missing",
		"DROP TABLE 't":                                         "line 1",
	} {
		if _, err := confine(schema, "new"); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", schema, err, want)
		}
	}
}
