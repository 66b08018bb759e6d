package telemetry_test

import (
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/session/sessiontest"
)

func TestBatchesAreNamedForWhatTheirEntriesShare(t *testing.T) {
	const (
		addUser    = "INSERT INTO users (id) VALUES (?)"
		addAdmin   = "INSERT INTO admins (id) VALUES (?)"
		deleteUser = "DELETE FROM users WHERE id = ?"
	)
	db, k := sessiontest.New(t, schema+"; CREATE TABLE app.admins (id int PRIMARY KEY, active boolean)"), newSDK()
	s := db.Session()
	k.instrument(t, s)
	for _, statement := range []string{addUser, addAdmin, deleteUser} {
		db.On(statement)
	}
	for _, c := range []struct {
		entries          []string
		name, attributes string
	}{
		{[]string{addUser, addUser}, "BATCH INSERT users", "db.collection.name=users db.namespace=app db.operation.batch.size=2 db.operation.name=BATCH INSERT db.query.text=" + addUser + " db.system"},
		{[]string{addUser, addAdmin}, "BATCH INSERT app", "count=0 db.namespace=app db.operation.batch.size=2 db.operation.name=BATCH INSERT db.query.text=" + addUser + "; " + addAdmin + " db.system"},
		{[]string{addUser, deleteUser}, "BATCH users", "db.operation.name=BATCH db.query.text=" + addUser + "; " + deleteUser + " db.system"},
		{[]string{addUser}, "INSERT users", "db.collection.name=users db.namespace=app db.operation.name=INSERT db.query.text=" + addUser + " db.system"},
		{strings.Split(strings.Repeat(addAdmin+";", 500)+deleteUser, ";"), "BATCH app", "db.operation.batch.size=501"},
	} {
		var entries []session.Query
		for _, statement := range c.entries {
			entries = append(entries, s.Query(statement, 1))
		}
		must(t, s.Batch(session.LoggedBatch, entries...).Exec(t.Context()))
		attributes := formatAttrs(k.lastSpan().Attributes())
		testutil.Equal(t, "name", k.lastSpan().Name(), c.name)
		testutil.Equal(t, "is cut short", len(attributes) < 5000, true)
		contains(t, attributes, c.attributes)
	}
}
