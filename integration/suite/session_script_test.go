package suite

import (
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/session"
)

func TestUseHoldsForItsScriptAlone(t *testing.T) {
	r := use(t, oneDC)
	s, ctx, other := open(t, r.calmConfig(t)), t.Context(), r.name("Script")
	// The session's own keyspace has a table kv too, so a name left bare would reach that one.
	must(t, s.ExecScript(ctx, strings.NewReplacer("\n", "\r\n", "OTHER", `"`+other+`"`).Replace("\ufeff"+`-- it's a schema;
		CREATE KEYSPACE OTHER WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 3};
		USE OTHER;
		CREATE TYPE place (city text);
		CREATE TABLE kv (k text PRIMARY KEY, v int, home frozen<place>) /* ; */ WITH comment = $$it's; fine$$;
		ALTER TYPE place ADD zip int;
		CREATE INDEX by_v ON kv (v);
		DROP INDEX by_v;
		TRUNCATE kv;
		BEGIN BATCH
			INSERT INTO kv (k, v, home) VALUES ('script;', 1, {city: 'x', zip: 1}); // one
			UPDATE kv SET v = 2 WHERE k = 'gone';
		APPLY BATCH;
		DELETE FROM kv WHERE k = 'gone';
		INSERT INTO kv (k, v) VALUES ('script;', 3) IF NOT EXISTS`)))

	key := session.Named(struct{ Key string }{"script;"})
	values, err := session.All[int](ctx, s.Query(`SELECT v FROM "`+other+`".kv WHERE k IN (:Key, 'gone', :"key")`, key))
	if must(t, err); len(values) != 1 || values[0] != 1 {
		t.Errorf("the script's table holds %v, want [1]", values)
	}
	for range 12 { // every connection
		wantError(t, s.Query(`SELECT v FROM kv WHERE k = :key`, key).Scan(ctx, nil), session.ErrNotFound)
	}
	wantError(t, s.ExecScript(ctx, "\nUSE nowhere; DROP TABLE IF EXISTS kv"), session.ErrInvalidQuery, "line 2", "nowhere")
	must(t, s.ExecScript(ctx, `DROP KEYSPACE "`+other+`"`))
}
