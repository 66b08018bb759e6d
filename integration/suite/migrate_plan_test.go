package suite

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/integration/internal/mariadb"
)

// planOnly is a database with no cluster beside it, which plan does not need.
func planOnly(t *testing.T, s *site, name, schema string) *moving {
	t.Helper()
	must(t, s.mysql.Exec(t.Context(), "CREATE DATABASE "+name+" CHARACTER SET utf8mb4"))
	m := &moving{site: s, t: t, database: name, dsn: s.mysql.DSN(name), planFile: filepath.Join(t.TempDir(), "plan.yaml")}
	var err error
	m.db, err = mariadb.Open(m.dsn)
	must(t, err)
	t.Cleanup(func() { _ = m.db.Close() })
	m.sql(schema)
	return m
}

func wantNoPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			t.Errorf("%q should not be in:\n%s", phrase, text)
		}
	}
}

func TestMigratePlan(t *testing.T) {
	server, err := mariadb.Start(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	s := &site{command: buildCommand(t), mysql: server}

	t.Run("the file for a shop", func(t *testing.T) {
		m := planOnly(t, s, "shop", `
			CREATE TABLE customers (id BIGINT AUTO_INCREMENT PRIMARY KEY, email VARCHAR(100) COLLATE utf8mb4_general_ci NOT NULL UNIQUE,
				joined DATETIME(6), born DATE NOT NULL DEFAULT '2000-01-01');
			CREATE TABLE orders (customer_id BIGINT, n BIGINT, total DECIMAL(10,2), state ENUM('open','paid') NOT NULL,
				PRIMARY KEY (customer_id, n), KEY (state),
				CONSTRAINT owner FOREIGN KEY (customer_id) REFERENCES customers (id) ON DELETE CASCADE ON UPDATE CASCADE);
			CREATE VIEW open_orders AS SELECT * FROM orders`)
		text, _ := m.output(0, "plan")
		want, err := os.ReadFile("testdata/shop_plan.yaml")
		must(t, err)
		if text = strings.ReplaceAll(text, "bigint(20)", "bigint"); text != string(want) { // Oracle's MySQL gives no width
			t.Errorf("the plan is not testdata/shop_plan.yaml, but:\n%s", text)
		}
	})

	t.Run("warnings block nothing", func(t *testing.T) {
		m := planOnly(t, s, "warned", `SET sql_mode = '';
			CREATE TABLE no_key (n INT UNIQUE);
			CREATE TABLE unique_key (n INT NOT NULL UNIQUE);
			CREATE TABLE tree (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE);
			CREATE TABLE posts (id INT PRIMARY KEY, body TEXT, published DATETIME NOT NULL DEFAULT 0, FULLTEXT words (body)) ENGINE MyISAM;
			CREATE TABLE settings (scope VARCHAR(9) COLLATE utf8mb4_bin, name VARCHAR(9) COLLATE utf8mb4_bin, PRIMARY KEY (scope, name));
			INSERT INTO settings VALUES ('', 'a');
			CREATE TABLE watches (id INT PRIMARY KEY, who TINYBLOB NOT NULL, since DATE, KEY a (who(9), since), KEY b (who(9)), UNIQUE (id, since));
			CREATE TABLE readings (sensor INT, n INT, PRIMARY KEY (sensor, n));
			INSERT INTO tree VALUES (0, NULL), (1, 0), (2, 0), (3, 0), (4, 0), (5, 0), (6, 0), (7, 0), (8, 0), (9, 0);
			INSERT INTO readings SELECT 1, CONCAT(a.id, b.id, c.id, d.id, e.id) FROM tree a, tree b, tree c, tree d, tree e`)
		text, findings := m.output(0, "plan")
		wantPhrases(t, findings,
			"table no_key is left out", "has no primary key",
			"deletes cascade within tree",
			"table posts uses MyISAM", "index words of posts gets no lookup table", "posts.published holds zero dates",
			"settings.scope can be empty", "watches_by_who_since will lack the rows whose since is NULL",
			"readings would have a very large partition, of at least 100000 rows with one sensor")
		wantNoPhrases(t, findings, "problem:", "unique_key", "case-insensitive", "tree_by_up would have", "will not keep watches")
		wantPhrases(t, text, "partition_key: [scope, name]", "published: text", "  unique_key:\n", "  watches_by_who:\n")
	})

	t.Run("what cannot be followed is refused by name", func(t *testing.T) {
		m := planOnly(t, s, "refused", `
			CREATE TABLE countries (code CHAR(2) PRIMARY KEY);
			INSERT INTO countries VALUES ('');
			CREATE TABLE cities (id INT PRIMARY KEY, country CHAR(2), CONSTRAINT lies_in FOREIGN KEY (country) REFERENCES countries (code) ON UPDATE CASCADE);
			CREATE TABLE people (id INT PRIMARY KEY, city INT, CONSTRAINT lives_in FOREIGN KEY (city) REFERENCES cities (id) ON DELETE SET NULL);
			CREATE DATABASE elsewhere;
			CREATE TABLE elsewhere.tenants (id INT PRIMARY KEY);
			CREATE TABLE leases (id INT PRIMARY KEY, CONSTRAINT held_by FOREIGN KEY (id) REFERENCES elsewhere.tenants (id) ON DELETE CASCADE)`)
		_, findings := m.output(1, "plan")
		wantPhrases(t, findings, "a row of countries has an empty code",
			"foreign key lies_in of table cities is ON UPDATE CASCADE", `add "parent_key_never_changes: [lies_in]"`,
			"foreign key lives_in of table people is ON DELETE SET NULL",
			"foreign key held_by of table leases lets table elsewhere.tenants change its rows")
	})

	t.Run("settings are named with their cure", func(t *testing.T) {
		m := planOnly(t, s, "settings", "CREATE TABLE t (id INT PRIMARY KEY)")
		m.sql("SET GLOBAL binlog_format = 'MIXED', GLOBAL binlog_row_image = 'MINIMAL', GLOBAL read_only = ON, GLOBAL binlog_expire_logs_seconds = 3600")
		defer m.sql("SET GLOBAL binlog_format = 'ROW', GLOBAL binlog_row_image = 'FULL', GLOBAL read_only = OFF, GLOBAL binlog_expire_logs_seconds = 0")
		_, findings := m.output(1, "plan")
		wantPhrases(t, findings, "problem: MySQL's binlog_format is MIXED", "SET GLOBAL binlog_format = 'ROW'", "SET GLOBAL binlog_row_image = 'FULL'",
			"connect to the primary", "warning: MySQL keeps its binary log for 3600 s", "warning: MySQL's sync_binlog is not 1")
	})

	t.Run("the grants that it names are enough", func(t *testing.T) {
		const password = "hunter2"
		m := planOnly(t, s, "my_app", `CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE moods (id ENUM('🙂') PRIMARY KEY);
			CREATE USER mover@'127.0.0.1' IDENTIFIED BY '`+password+`';
			GRANT SELECT ON my_app.* TO mover@'127.0.0.1'; GRANT ALL ON another.* TO mover@'127.0.0.1'`)
		m.dsn = s.mysql.DSNFor("mover:wrong"+password, "my_app")
		_, complaint := m.output(1, "plan")
		wantPhrases(t, complaint, "cannot connect to MySQL", "Access denied")

		m.dsn = s.mysql.DSNFor("mover:"+password, "my_app")
		text, findings := m.output(1, "plan")
		wantNoPhrases(t, complaint+text+findings, password)
		for _, grant := range []string{"GRANT REPLICATION CLIENT ON *.*", "GRANT REPLICATION SLAVE ON *.*", "GRANT SUPER ON *.*",
			"GRANT INSERT, UPDATE, DELETE, CREATE, DROP, TRIGGER ON `my_app`.*"} {
			wantPhrases(t, findings, grant+" TO it")
			m.sql(grant + " TO mover@'127.0.0.1'")
		}
		_, findings = m.output(0, "plan")
		wantPhrases(t, findings, "table moods is left out", "GRANT CREATE TEMPORARY TABLES")
		m.sql("GRANT CREATE TEMPORARY TABLES ON my_app.* TO mover@'127.0.0.1'")
		text, _ = m.output(0, "plan")
		wantPhrases(t, text, "  moods:\n")
	})

	t.Run("a database that the log leaves out", func(t *testing.T) {
		filtered, err := mariadb.Start(t.Context(), "--binlog-do-db=another")
		must(t, err)
		t.Cleanup(func() { must(t, filtered.Close()) })
		_, findings := planOnly(t, &site{command: s.command, mysql: filtered}, "shop", "CREATE TABLE t (id INT PRIMARY KEY)").output(1, "plan")
		wantPhrases(t, findings, "MySQL leaves database shop out of its binary log: correct binlog_do_db")
	})
}
