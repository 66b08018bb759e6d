package suite

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/session"
)

const faultyMigrationRows = 300

// TestMigrationFaults forces each bad ordering that a load would meet only by
// luck. Each step takes up the migration where the last left it.
func TestMigrationFaults(t *testing.T) {
	m := newMigration(t, faultyMigrationRows)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"mistakes", m.mistakes},
		{"stale backfill page", m.staleBackfillPage},
		{"other writers and a clock that steps back", m.otherWriters},
		{"mismatches", m.mismatches},
		{"write that spans the cut-over", m.writeSpansCutover},
		{"crash between the writes", m.crashBetweenWrites},
		{"Cassandra is lost", m.cassandraIsLost},
		{"a clock that ran fast", m.fastClock},
		{"a second attempt", m.secondAttempt},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func (m *migration) wantAlike(t *testing.T) {
	t.Helper()
	wantSameUsers(t, "Cassandra", m.inCassandra(t), m.inMySQL(t))
}

func (m *migration) awaitNonePending(t *testing.T) {
	t.Helper()
	eventually(t, "nothing is pending", func() bool { return m.count(t, `SELECT COUNT(*) FROM users_changes WHERE pending`) == 0 })
}

func (m *migration) mistakes(t *testing.T) {
	m.refuse(t, "backfill", "run migrate setup")
	m.run(t, "setup")
	m.run(t, "setup", "phase: mysql")
	for args, phrase := range map[string]string{
		"":                 "migrate -h",
		"-page 0 backfill": "-page must be",
		"advance far":      `no phase is called "far"`,
		"advance shadow":   "run migrate backfill",
		"verify":           "run migrate backfill",
		"rollback dual":    "use advance",
	} {
		m.refuse(t, args, phrase)
	}
	s := m.serve(t)
	for body, phrase := range map[string]string{
		`{"mail": "ada"}`: "unknown field",
		`{"name": "` + strings.Repeat("é", 256) + `"}`:   "255 characters",
		`{"name": "` + strings.Repeat("a", 1<<15) + `"}`: "too large",
	} {
		_, err := s.call(t.Context(), http.MethodPut, "/users/1", body)
		wantError(t, err, nil, "400", phrase)
	}
}

// The backfill reads some rows, and writes them after they have changed.
func (m *migration) staleBackfillPage(t *testing.T) {
	const last = faultyMigrationRows
	m.run(t, "advance dual")
	s := m.serve(t)
	must(t, s.set(t.Context(), last-3, &migratedUser{Name: "changed once"}))
	m.awaitNonePending(t)

	backfill := m.start(t, "-workers 1 backfill")
	eventually(t, "the backfill has read its page", func() bool {
		return m.cassandra.Query(`SELECT id FROM users WHERE id = 1`).Scan(t.Context(), nil) == nil
	})
	must(t, backfill.Signal(syscall.SIGSTOP))
	wantError(t, m.cassandra.Query(`SELECT id FROM users WHERE id = ?`, last-4).Scan(t.Context(), nil), session.ErrNotFound)
	for id, user := range (migratedUsers{last: nil, last - 1: {Name: "no email"}, last - 2: {"new", ptr("new")}, last - 3: nil}) {
		must(t, s.set(t.Context(), id, user))
	}
	m.awaitNonePending(t)
	s.Kill() // so that nothing could mend the damage

	must(t, backfill.Signal(syscall.SIGCONT))
	if strings.Contains(backfill.wantExit(t, true), "trying a page again") {
		t.Error("the backfill read its page afresh, so this proves nothing")
	}
	m.wantAlike(t)
	m.refuse(t, "advance done", "advance to cutover first")
}

func (m *migration) otherWriters(t *testing.T) {
	m.sql(t, `UPDATE users SET name = 'before the step' WHERE id = 10`)
	m.run(t, "advance dual", "pending: 0")
	m.sql(t, `SET STATEMENT timestamp = 1000000000 FOR UPDATE users SET name = 'after the step' WHERE id = 10`)
	m.sql(t, `UPDATE users SET id = -id WHERE id BETWEEN 11 AND 15`)
	m.sql(t, `DELETE FROM users WHERE id BETWEEN 16 AND 20`)
	m.sql(t, fmt.Sprintf(`REPLACE INTO users VALUES (21, '', ''), (%d, 'least', NULL), (%d, 'greatest', NULL)`, math.MinInt64, math.MaxInt64))
	m.run(t, "-page 1 advance shadow", "pending: 0")
	m.wantAlike(t)
}

func (m *migration) mismatches(t *testing.T) {
	for _, damage := range []string{
		`UPDATE users SET name = 'wrong' WHERE id = 30`, `DELETE FROM users WHERE id = 31`, `INSERT INTO users (id, name) VALUES (9000, 'extra')`,
	} {
		must(t, m.cassandra.Query(damage).Exec(t.Context()))
	}
	s, truth := m.serve(t), m.inMySQL(t)
	eventually(t, "the service has reached Cassandra", func() bool {
		must(t, s.expect(t.Context(), 32, truth[32]))
		return s.stat(t, "matched") > 0
	})
	for _, id := range []int64{30, 31, 9000} {
		must(t, s.expect(t.Context(), id, truth[id]))
	}
	eventually(t, "three mismatches are counted", func() bool { return s.stat(t, "mismatched") == 3 })
	m.refuse(t, "verify", "user 30 differs", "user 31 differs", "user 9000 differs", "mismatched: 3")
	m.run(t, "repair", "mismatched: 3")
	m.wantAlike(t)
}

// A write begins when Cassandra is not written at all, and commits when it is read.
func (m *migration) writeSpansCutover(t *testing.T) {
	m.run(t, "rollback mysql")
	s, user := m.serve(t), &migratedUser{Name: "held up"}
	lock, err := m.mysql.DB.BeginTx(t.Context(), nil)
	must(t, err)
	_, err = lock.ExecContext(t.Context(), `SELECT id FROM users WHERE id = 40 FOR UPDATE`)
	must(t, err)
	written := make(chan error, 1)
	go func() { written <- s.set(t.Context(), 40, user) }()
	eventually(t, "the write waits for the lock", func() bool {
		return m.count(t, `SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'INSERT INTO users %'`) > 0
	})
	m.run(t, "advance cutover")
	must(t, lock.Rollback())
	must(t, <-written)
	must(t, s.expect(t.Context(), 40, user))
}

func (m *migration) crashBetweenWrites(t *testing.T) {
	s := m.serve(t)
	m.each((*proxy.Proxy).BlackHole)
	deleted := make(chan error, 1)
	go func() { deleted <- s.set(t.Context(), 50, nil) }()
	eventually(t, "MySQL has the write", func() bool { return m.count(t, `SELECT COUNT(*) FROM users WHERE id = 50`) == 0 })
	s.Kill()
	wantError(t, <-deleted, nil)
	m.reconnect(t)
	if m.inCassandra(t)[50] == nil {
		t.Fatal("the second write arrived, so this proves nothing")
	}

	m.serve(t)
	m.awaitNonePending(t)
	m.wantAlike(t)
}

func (m *migration) cassandraIsLost(t *testing.T) {
	s, user := m.serve(t), &migratedUser{Name: "written in the outage"}
	m.each((*proxy.Proxy).Cut)
	wantError(t, s.set(t.Context(), 60, user), nil, "503", "may have been applied")

	m.run(t, "rollback shadow")
	s.Kill()
	s = m.serve(t)
	must(t, s.set(t.Context(), 61, user))
	must(t, s.set(t.Context(), 62, nil))
	must(t, s.expect(t.Context(), 61, user))
	wantEqual(t, s.stat(t, "deferred"), 2)
	m.refuse(t, "advance cutover")
	m.run(t, "status", "phase: shadow", "pending: 3")

	s.Kill() // so that the cut-over has to catch up by itself
	m.reconnect(t)
	m.run(t, "advance cutover", "pending: 0")
	m.wantAlike(t)
}

func (m *migration) fastClock(t *testing.T) {
	m.sql(t, fmt.Sprintf(`SET STATEMENT timestamp = %d FOR UPDATE users SET name = 'early' WHERE id = 70`, time.Now().Add(time.Hour).Unix()))
	m.refuse(t, "advance done", "ahead of this clock")
	m.run(t, "status", "phase: cutover")
}

// The migration is given up as the guide says, and begun again.
func (m *migration) secondAttempt(t *testing.T) {
	m.run(t, "rollback mysql")
	for _, trigger := range []string{"users_inserted", "users_updated", "users_deleted"} {
		m.sql(t, `DROP TRIGGER `+trigger)
	}
	m.sql(t, `DROP TABLE users_changes, users_migration`)
	m.sql(t, `DELETE FROM users WHERE id = 80`)
	m.refuse(t, "setup", "already has rows")

	must(t, m.cassandra.Query(`DROP TABLE users`).Exec(t.Context()))
	m.run(t, "setup")
	m.run(t, "backfill")
	m.wantAlike(t)
}

// reconnect heals the network, and drops whatever was stuck in it.
func (m *migration) reconnect(t *testing.T) {
	t.Helper()
	m.each((*proxy.Proxy).ResetConnections)
	m.heal(t)
	eventually(t, "Cassandra answers", func() bool { return m.cassandra.Query(`SELECT id FROM users LIMIT 1`).Exec(t.Context()) == nil })
}
