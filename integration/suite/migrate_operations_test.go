package suite

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/migrate"
	"github.com/cqlguard/cqlguard/session"
)

func TestMoveOperations(t *testing.T) {
	s := newSite(t)
	// That takes a minute, which passes beside the other subtests.
	secondSyncGivesUp := startTwoSyncs(t, s)
	t.Run("stops", func(t *testing.T) { testMoveStops(t, s) })
	t.Run("copy", func(t *testing.T) { testMoveCopy(t, s) })
	t.Run("verify and cutover", func(t *testing.T) { testMoveVerifyAndCutover(t, s) })
	t.Run("prepared statements through the cutover", func(t *testing.T) { testMovePreparedStatements(t, s) })
	t.Run("a second sync gives up", secondSyncGivesUp)
}

const notesSchema = "CREATE TABLE notes (id INT PRIMARY KEY, body VARCHAR(40))"

// numbers is a table of SQL with n from 1 to count, which is at most 10,000.
func numbers(count int) string {
	const digit = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	return fmt.Sprintf("(SELECT 1 + a.d + 10*b.d + 100*c.d + 1000*e.d AS n FROM %s a, %[1]s b, %[1]s c, %[1]s e HAVING n <= %d) numbers", digit, count)
}

func (m *moving) rowsInCassandra(tableAndCondition string) int {
	m.t.Helper()
	n, err := session.One[int](m.t.Context(), m.session.Query("SELECT COUNT(*) FROM "+tableAndCondition))
	must(m.t, err)
	return n
}

func (m *moving) awaitRows(sync *background, tableAndCondition string, want int) {
	m.t.Helper()
	m.await(sync, fmt.Sprintf("%s has %d rows", tableAndCondition, want), func() bool { return m.rowsInCassandra(tableAndCondition) == want })
}

// within is m for a subtest.
func (m *moving) within(t *testing.T) *moving {
	sub := *m
	sub.t = t
	return &sub
}

func startTwoSyncs(t *testing.T, s *site) (check func(*testing.T)) {
	m := s.newMove(t, notesSchema)
	m.plan()
	first := m.sync()
	second, began := m.start("sync"), time.Now()
	return func(t *testing.T) {
		m := m.within(t)
		m.await(first, "the second sync ends", func() bool { return !second.Alive() })
		second.wantExit(t, 1, "waits up to a minute", "still running after a minute")
		if took := time.Since(began); took < time.Minute {
			t.Errorf("it gave up after %v", took)
		}

		third := m.start("sync")
		m.await(third, "the third sync waits", func() bool { return strings.Contains(third.String(), "another sync") })
		first.Kill()
		m.sql("INSERT INTO notes VALUES (1, 'after the takeover')")
		m.awaitRows(third, "notes", 1)
	}
}

// testMoveStops starts one move again and again. Its table stays empty in Cassandra, so a reset is all that it takes.
func testMoveStops(t *testing.T, s *site) {
	m := s.newMove(t, notesSchema)
	m.plan()
	if now := m.status(); now.Phase != "not_started" || now.Syncing {
		t.Errorf("the status is %+v before the first sync", now)
	}
	wantStop := func(m *moving, sync *background, cause string) {
		sync.wantExit(m.t, 1, cause)
		if now := m.status(); now.Phase != "stopped" || !strings.Contains(now.Reason, cause) {
			m.t.Errorf("the status is %+v", now)
		}
		wantPhrases(m.t, m.run(1, "cutover"), cause)
		m.start("sync").wantExit(m.t, 1, cause)
		m.sql("INSERT INTO notes (id) VALUES (99)") // nothing is fenced
	}
	startAgain := func(m *moving) *background {
		m.run(0, "reset")
		m.sql("DROP TABLE IF EXISTS notes, old_notes; " + notesSchema)
		return m.sync()
	}
	for _, c := range []struct{ name, sql, cause string }{
		{"a swap by RENAME", "CREATE TABLE new_notes LIKE notes; RENAME TABLE notes TO old_notes, new_notes TO notes; INSERT INTO notes VALUES (1, 'a')", "RENAME"},
		{"TRUNCATE", "TRUNCATE notes", "TRUNCATE"},
		{"a new column", "ALTER TABLE notes ADD COLUMN author INT", "column author"},
		{"another type", "ALTER TABLE notes MODIFY body TEXT", "schema change"},
		{"a write without its rows", "SET binlog_format = STATEMENT; INSERT INTO notes VALUES (1, 'a'); SET binlog_format = ROW", "logged as a statement"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := m.within(t)
			sync := startAgain(m)
			m.sql(c.sql)
			wantStop(m, sync, c.cause)
		})
	}
	t.Run("a new column while sync is away", func(t *testing.T) {
		m := m.within(t)
		startAgain(m).Kill()
		m.sql("ALTER TABLE notes ADD COLUMN author INT")
		wantStop(m, m.start("sync"), "column author")
	})
	t.Run("a purged log", func(t *testing.T) {
		m := m.within(t)
		startAgain(m).Kill()
		m.sql("INSERT INTO notes VALUES (1, 'a'); FLUSH BINARY LOGS")
		eventually(t, "the log is purged", func() bool { // not while a reader or the recovery of a crash needs it
			m.sql("PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY")
			return m.binaryLogs() == 1
		})
		wantStop(m, m.start("sync"), "purged")
	})
	t.Run("not at harmless DDL", func(t *testing.T) {
		m := m.within(t)
		sync := startAgain(m)
		m.sql(`CREATE TABLE other (id INT PRIMARY KEY, notes INT); INSERT INTO other VALUES (1, 1); ALTER TABLE other ADD COLUMN more INT;
			TRUNCATE other; RENAME TABLE other TO another; DROP TABLE another;
			CREATE INDEX by_body ON notes (body); ALTER TABLE notes COMMENT 'RENAME TO nothing'; ALTER TABLE notes ENGINE = InnoDB;
			DROP INDEX by_body ON notes; ANALYZE TABLE notes; FLUSH BINARY LOGS; INSERT INTO notes VALUES (1, 'a')`)
		m.awaitRows(sync, "notes", 1)

		wantPhrases(t, m.run(1, "reset"), "a sync is running")
		sync.Kill()
		m.run(0, "reset")
		if n := m.count("SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name LIKE 'cqlguard%'"); n != 0 {
			t.Errorf("reset left %d tables", n)
		}
		m.start("sync").wantExit(t, 1, "has rows already")
	})
}

func (m *moving) binaryLogs() (logs int) {
	rows, err := m.db.QueryContext(m.t.Context(), "SHOW BINARY LOGS")
	must(m.t, err)
	defer rows.Close()
	for rows.Next() {
		logs++
	}
	must(m.t, rows.Err())
	return logs
}

// testMoveCopy has a table whose first column may be NULL, and is not its key.
func testMoveCopy(t *testing.T, s *site) {
	m := s.newMove(t, `CREATE TABLE people (nickname VARCHAR(20), id INT PRIMARY KEY, age INT);
		INSERT INTO people SELECT IF(n % 50 = 0, NULL, CONCAT('n', n % 7)), n, 30 FROM `+numbers(300))
	m.plan()
	open, err := m.db.BeginTx(t.Context(), nil)
	must(t, err)
	defer func() { _ = open.Rollback() }()
	_, err = open.ExecContext(t.Context(), "UPDATE people SET age = 31 WHERE id = 7; INSERT INTO people VALUES ('late', 301, 1)")
	must(t, err)

	// Statements that wait for a lock count as running.
	const busyThreads = 8
	busy, err := m.db.Conn(t.Context())
	must(t, err)
	defer busy.Close()
	_, err = busy.ExecContext(t.Context(), "DO GET_LOCK('busy', 0)")
	must(t, err)
	for range busyThreads + 1 {
		ended := make(chan struct{})
		t.Cleanup(func() { <-ended })
		go func() {
			defer close(ended)
			_, _ = m.db.ExecContext(t.Context(), "DO GET_LOCK('busy', 600), RELEASE_LOCK('busy')")
		}()
	}
	eventually(t, "MySQL is busy", func() bool { return m.waitingForLocks() > busyThreads })
	sync := m.start("sync", "--busy-threads", fmt.Sprint(busyThreads))

	t.Run("yields to a busy MySQL", func(t *testing.T) {
		m := m.within(t)
		m.await(sync, "the copy pauses", func() bool { return strings.Contains(m.status().Reason, "MySQL is busy") })
		time.Sleep(time.Second)
		if now, rows := m.status(), m.rowsInCassandra("people"); now.Phase != "copying" || rows > 0 {
			t.Errorf("it copied %d rows, and the status is %+v", rows, now)
		}
		wantPhrases(t, m.run(1, "verify"), "the copy has not finished")
		wantPhrases(t, m.run(1, "cutover"), "the copy has not finished")
		wantPhrases(t, m.run(1, "reads", "cassandra"), "the copy has not finished")
	})
	_, err = busy.ExecContext(t.Context(), "DO RELEASE_LOCK('busy')")
	must(t, err)

	t.Run("takes every row, past an open transaction", func(t *testing.T) {
		m := m.within(t)
		m.awaitCopy(sync)
		m.awaitRows(sync, "people", 300)
		m.sql("UPDATE people SET nickname = NULL, age = 40 WHERE id = 8")
		m.awaitRows(sync, "people WHERE id = 8 AND age = 40 ALLOW FILTERING", 1)
		must(t, open.Commit())
		m.awaitRows(sync, "people WHERE id = 7 AND age = 31 ALLOW FILTERING", 1)
		m.awaitRows(sync, "people", 301)
	})

	t.Run("makes no tombstone for a NULL", func(t *testing.T) {
		// Only a tombstone hides a value that is older than the copy. Row 8 has one, for its nickname was cleared.
		for id, want := range map[int]string{50: "old", 301: "late", 8: ""} {
			must(t, m.session.Query("UPDATE people SET nickname = 'old' WHERE id = ?", id).Timestamp(time.Unix(1, 0)).Exec(t.Context()))
			if got, err := session.One[string](t.Context(), m.session.Query("SELECT nickname FROM people WHERE id = ?", id)); err != nil || got != want {
				t.Errorf("row %d has the nickname %q, want %q: %v", id, got, want, err)
			}
		}
	})

	t.Run("yields to a busy Cassandra, and shows the lag", func(t *testing.T) {
		m := m.within(t)
		const rows, watch = 2000, 2 * time.Second
		s.each((*proxy.Proxy).Overload)
		defer s.heal(t)
		m.sql("INSERT INTO people SELECT NULL, 1000 + n, 1 FROM " + numbers(rows))
		m.await(sync, "sync waits", func() bool { return strings.Contains(m.status().Reason, "waiting for Cassandra") })
		before, began := s.total(executes), time.Now()
		time.Sleep(watch)
		rate := float64(s.total(executes)-before) / time.Since(began).Seconds()
		if t.Logf("%.0f writes a second reached an overloaded cluster", rate); rate > rows/4 {
			t.Error("that is too many")
		}
		if now := m.status(); now.LagSeconds < watch.Seconds() || !now.Syncing || now.Phase != "following" {
			t.Errorf("the status is %+v", now)
		}
		s.heal(t)
		m.await(sync, "sync catches up", func() bool { now := m.status(); return now.Changes == 3+rows && now.LagSeconds < 1 && now.Reason == "" })
		m.awaitRows(sync, "people", 301+rows)
		wantPhrases(t, m.run(0, "status", "--metrics"), `cqlguard_mysql_phase{phase="following"} 1`, `cqlguard_mysql_phase{phase="copying"} 0`,
			"cqlguard_mysql_syncing 1", "cqlguard_mysql_changes_total 2003", `cqlguard_mysql_copied_rows_total{table="people"} 300`, "cqlguard_mysql_lag_seconds ")
	})
}

func testMoveVerifyAndCutover(t *testing.T, s *site) {
	m := s.newMove(t, `CREATE TABLE users (id INT PRIMARY KEY, email VARCHAR(40) NOT NULL UNIQUE, visits INT NOT NULL, city VARCHAR(20));
		CREATE TABLE posts (id INT PRIMARY KEY, user_id INT NOT NULL, FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE);
		CREATE TABLE likes (post_id INT, n INT, PRIMARY KEY (post_id, n), FOREIGN KEY (post_id) REFERENCES posts (id) ON DELETE CASCADE);
		INSERT INTO users SELECT n, CONCAT('u', n), 0, 'Oslo' FROM `+numbers(100)+`; INSERT INTO posts SELECT id, id FROM users`)
	m.plan()
	sync := m.sync()
	const writeAUser = "INSERT INTO users VALUES (%d, 'new%[1]d', 0, NULL)"

	t.Run("finds and repairs what differs, beside writes", func(t *testing.T) {
		m := m.within(t)
		writes := m.startWrites("UPDATE users SET visits = visits + 1, email = CONCAT(id, '.', visits) WHERE id BETWEEN 59 AND 61")
		m.wantDifferences(0, "verify")
		must(t, m.session.ExecScript(t.Context(), `DELETE FROM users WHERE id = 1; UPDATE users SET city = 'Rome' WHERE id = 60;
			INSERT INTO users (id) VALUES (500); UPDATE users_by_email SET id = 9 WHERE email = 'u3'`))
		m.sql(`SET sql_log_bin = 0; DELETE FROM users WHERE id = 4; UPDATE users SET city = NULL, visits = 5 WHERE id = 5;
			INSERT INTO posts VALUES (600, 6); UPDATE posts SET user_id = 8 WHERE id = 7; SET sql_log_bin = 1`)
		wrong := []string{
			"users id=1 missing []", "users id=60 different [city]", "users id=500 extra []", `users_by_email email="u3" different [id]`,
			"users id=4 extra []", `users_by_email email="u4" extra []`, "posts id=4 extra []", "posts_by_user_id user_id=4, id=4 extra []",
			"users id=5 different [visits city]", "posts id=600 missing []", "posts_by_user_id user_id=6, id=600 missing []",
			"posts id=7 different [user_id]", "posts_by_user_id user_id=7, id=7 extra []", "posts_by_user_id user_id=8, id=7 missing []",
		}
		m.wantDifferences(1, "verify", wrong...)
		wantPhrases(t, m.run(1, "cutover"), "the cut-over is refused", "users (id=60) differs in city")
		m.wantDifferences(0, "verify --repair", wrong...)
		writes.wantNoFailure(t)

		// Later changes must win over the repair, and cascades must go by what it found.
		m.sql("UPDATE users SET city = 'Lima' WHERE id IN (1, 60); DELETE FROM users WHERE id IN (6, 7)")
		m.wantDifferences(0, "verify")
	})

	t.Run("follows cascades that are large, or that depend on each other", func(t *testing.T) {
		m := m.within(t)
		m.sql("INSERT INTO posts SELECT 1000 + n, 12 FROM " + numbers(450) + "; INSERT INTO likes SELECT id, 1 FROM posts")
		// Post 10 goes with its user and comes back under another, so no later delete of user 10 or 13 may take it.
		m.sql(`BEGIN; DELETE FROM users WHERE id = 10; INSERT INTO posts VALUES (10, 13); INSERT INTO likes VALUES (10, 2);
			DELETE FROM users WHERE id = 13; INSERT INTO posts VALUES (10, 11); INSERT INTO likes VALUES (10, 3);
			INSERT INTO users VALUES (10, 'u10', 0, NULL), (13, 'u13', 0, NULL); DELETE FROM users WHERE id IN (10, 12, 13);
			REPLACE INTO users VALUES (15, 'u15', 1, NULL); SET foreign_key_checks = 0; DELETE FROM users WHERE id = 14; SET foreign_key_checks = 1; COMMIT`)
		m.wantDifferences(0, "verify")
		if posts, likes := m.rowsInCassandra("posts WHERE id IN (10, 12, 14, 1450)"), m.rowsInCassandra("likes WHERE post_id IN (10, 1450)"); posts != 2 || likes != 1 {
			t.Errorf("%d posts and %d likes are left, want 2 and 1", posts, likes)
		}
	})

	t.Run("gives way to an open transaction", func(t *testing.T) {
		m := m.within(t)
		open, err := m.db.BeginTx(t.Context(), nil)
		must(t, err)
		defer func() { _ = open.Rollback() }()
		_, err = open.ExecContext(t.Context(), "INSERT INTO posts VALUES (700, 9)")
		must(t, err)
		writes := m.startWrites("UPDATE users SET visits = visits + 1 WHERE id = 99")
		wantPhrases(t, m.run(1, "cutover"), "a transaction has stayed open", "MySQL still takes the writes")
		writes.wantNoFailure(t)
		must(t, open.Commit())
		if n := m.triggers(); n != 0 {
			t.Errorf("%d triggers are left", n)
		}
	})

	t.Run("frees the writers if it freezes at its last step", func(t *testing.T) {
		m := m.within(t)
		gate, err := m.db.Conn(t.Context())
		must(t, err)
		defer gate.Close()
		_, err = gate.ExecContext(t.Context(), `DO GET_LOCK('gate', 0);
			CREATE TRIGGER gate BEFORE UPDATE ON cqlguard_switch FOR EACH ROW SET @passed = IF(NEW.cut_over, GET_LOCK('gate', 50), 0)`)
		must(t, err)
		cutover := m.start("cutover")
		m.await(cutover, "cutover is about to flip the switch", func() bool { return m.waitingForLocks() == 1 })
		must(t, cutover.Signal(syscall.SIGSTOP))
		_, err = gate.ExecContext(t.Context(), "DO RELEASE_LOCK('gate')")
		must(t, err)
		eventually(t, "MySQL takes writes again", func() bool {
			_, err := m.db.ExecContext(t.Context(), fmt.Sprintf(writeAUser, 699))
			return err == nil
		})
		must(t, cutover.Signal(syscall.SIGCONT))
		cutover.wantExit(t, 1, "MySQL still takes the writes")
		m.sql("DROP TRIGGER gate")
	})

	t.Run("fences every account for good", func(t *testing.T) {
		m := m.within(t)
		m.sql(fmt.Sprintf(writeAUser, 701))
		m.run(0, "cutover")
		sync.wantExit(t, 0)
		if users, posts := m.rowsInCassandra("users"), m.rowsInCassandra("posts"); users != m.count("SELECT COUNT(*) FROM users") || posts != m.count("SELECT COUNT(*) FROM posts") {
			t.Errorf("Cassandra has %d users and %d posts", users, posts)
		}
		time.Sleep(3 * time.Second) // by when a fence that was not final would have expired
		for _, write := range []string{
			fmt.Sprintf(writeAUser, 702), "UPDATE users SET visits = 0", "DELETE FROM posts", "DELETE FROM users WHERE id = 9", "REPLACE INTO posts VALUES (9, 9)",
			"INSERT IGNORE INTO posts VALUES (703, 9)",
		} {
			if _, err := m.db.ExecContext(t.Context(), write); !isFenced(err) {
				t.Errorf("%s, as root: %v", write, err)
			}
		}
		if now := m.status(); now.Phase != "cut_over" || now.Reads != "cassandra" {
			t.Errorf("the status is %+v", now)
		}
		wantPhrases(t, m.run(0, "cutover"), "already")
		m.run(0, "sync")
		for _, refused := range []string{"verify --repair", "reset", "reads mysql"} {
			wantPhrases(t, m.run(1, strings.Fields(refused)...), "the cut-over has taken place")
		}
		if n := m.rowsInCassandra("system_schema.tables WHERE keyspace_name = '" + m.database + "'"); n != 5 {
			t.Errorf("the keyspace has %d tables, and the plan has 5", n)
		}
	})

	t.Run("reset removes a fence whose tables were dropped", func(t *testing.T) {
		m := m.within(t)
		m.sql("DROP TABLE cqlguard_switch, cqlguard_fence, cqlguard_marks, cqlguard_sync")
		m.run(0, "reset")
		m.sql(fmt.Sprintf(writeAUser, 704))
	})
}

// waitingForLocks counts the statements that are in GET_LOCK.
func (m *moving) waitingForLocks() int {
	return m.count("SELECT COUNT(*) FROM information_schema.processlist WHERE state = 'User lock' AND db = DATABASE()")
}

func (m *moving) triggers() int {
	return m.count("SELECT COUNT(*) FROM information_schema.triggers WHERE trigger_schema = DATABASE()")
}

func (m *moving) startWrites(statement string) *load {
	writes := startLoad(m.t, func(ctx context.Context, worker, round int) (err error) {
		if worker == 0 && round%2 == 0 {
			_, err = m.db.ExecContext(ctx, statement)
		}
		return err
	})
	writes.advance(m.t, 4)
	return writes
}

func (m *moving) wantDifferences(code int, command string, want ...string) {
	m.t.Helper()
	out, _ := m.output(code, append(strings.Fields(command), "--json", m.planFile)...)
	var report struct {
		Differences []struct {
			Table, Key, Kind string
			Columns          []string
		}
	}
	must(m.t, json.Unmarshal([]byte(out), &report))
	var got []string
	for _, d := range report.Differences {
		got = append(got, fmt.Sprint(d.Table, " ", d.Key, " ", d.Kind, " ", d.Columns))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		m.t.Errorf("%s found:\n%s\nwant:\n%s", command, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// testMovePreparedStatements keeps statements running while the triggers are added, which makes MariaDB fail some of them.
func testMovePreparedStatements(t *testing.T, s *site) {
	m := s.newMove(t, notesSchema)
	m.plan()
	m.sync()
	sw, err := migrate.OpenSwitch(t.Context(), m.db)
	must(t, err)
	var writers sync.WaitGroup
	for range 4 {
		statement, err := m.db.PrepareContext(t.Context(), "DELETE FROM notes WHERE id = ?")
		must(t, err)
		writers.Go(func() {
			defer statement.Close()
			for moved := false; !moved; {
				err := sw.Write(t.Context(), func(ctx context.Context) error {
					_, err := statement.ExecContext(ctx, 1)
					return err
				}, func(context.Context) error { moved = true; return nil })
				if err != nil && t.Context().Err() == nil {
					t.Errorf("a write failed: %v", err)
				}
				moved = moved || err != nil
			}
		})
	}
	t.Cleanup(writers.Wait)
	m.run(0, "cutover")
	writers.Wait()
}
