package suite

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// A keyCase is a column of a primary key, with three values in MySQL's order.
type keyCase struct {
	mysql  string
	values []string // pairs, as in a typeCase
}

// keyTables have 15 columns each. A table has one row of all the middle values, and two more for each column,
// which differ from it only there. So the middle row is the 16th, at which the copy's first chunk
// ends, and a column that is compared in another way than it is sorted loses a row or repeats one.
func keyTables(oracle bool) map[string][]keyCase {
	tables := map[string][]keyCase{
		"numbers": {
			{"BIGINT UNSIGNED", same("18446744073709551613", "18446744073709551614", "18446744073709551615")},
			{"BIGINT", same("-9223372036854775808", "-9223372036854775807", "-9223372036854775806")},
			{"MEDIUMINT ZEROFILL", same("9", "10", "16777215")},
			{"DECIMAL(40,20)", same("10000000000.00000000000000000001", "10000000000.00000000000000000002", "10000000000.00000000000000000003")},
			{"FLOAT", same("1.0999999", "1.1", "1.1000001")},
			{"DOUBLE", same("0.3", "0.30000000000000004", "0.3000000000000001")},
			{"BIT(64)", []string{"1", "1", "9223372036854775808", "9223372036854775808", "18446744073709551615", "18446744073709551615"}},
			{"YEAR", []string{"0", "0", "1901", "1901", "2155", "2155"}},
			{"DATE", same("0001-01-01", "1969-12-31", "9999-12-31")},
			{"DATE", same("0000-00-00", "2024-00-00", "2024-02-30")},
			{"DATETIME(6)", []string{"'1969-12-31 23:59:59.999998'", "-2", "'1969-12-31 23:59:59.999999'", "-1", "'1970-01-01'", "0"}},
			{"DATETIME(1)", []string{"'2024-01-01'", "2024-01-01 00:00:00.000Z", "'2024-01-01 00:00:00.1'", "2024-01-01 00:00:00.100Z", "'2024-01-01 00:00:00.2'", "2024-01-01 00:00:00.200Z"}},
			{"TIMESTAMP(6) DEFAULT '2000-01-01'", []string{"'1970-01-01 05:30:01'", "1000000", "'1970-01-01 05:30:02'", "2000000", "'1970-01-01 05:30:02.000001'", "2000001"}},
			{"TIME(6)", []string{"'-100:00:00'", "-360000000000", "'-00:00:00.000001'", "-1", "'00:00:00'", "0"}},
			{"TIME", []string{"'99:00:00'", "356400000000", "'100:00:00'", "360000000000", "'838:00:00'", "3016800000000"}},
		},
		"strings": {
			{"VARCHAR(9) COLLATE utf8mb4_general_ci", same("a", "B", "c")},
			{"VARCHAR(9) COLLATE utf8mb4_bin", same("B", "a", "🐢")},
			{"VARCHAR(9) COLLATE utf8mb4_unicode_ci", same("", "É", "f")},
			{"VARCHAR(9) COLLATE utf8mb4_bin", []string{`'a\t'`, "a\t", "'a '", "a ", `'a''\\'`, `a'\`}},
			{"CHAR(9) COLLATE latin1_swedish_ci", same("z", "Å", "ä")},
			{"VARCHAR(9) COLLATE latin1_german1_ci", same("ä", "b", "Z")},
			{"VARCHAR(9) CHARSET utf16", same("a", "B", "ż")},
			{"VARCHAR(9) COLLATE cp1250_bin", []string{"'a'", "0x61", "X'81'", "0x81", "X'83'", "0x83"}},
			{"ENUM('z','m','a')", same("z", "m", "a")},
			{"ENUM('3','1','2')", same("3", "1", "2")},
			{"ENUM('🙂','🙁','🐢') COLLATE utf8mb4_bin", same("🙂", "🙁", "🐢")},
			{"SET('z','m','a')", []string{"''", "[]", "'z,m'", `["m", "z"]`, "'a'", `["a"]`}},
			{"BINARY(3)", []string{"''", "0x000000", "X'01'", "0x010000", "X'0120'", "0x012000"}},
			{"VARBINARY(3)", []string{"''", "0x", "X'00'", "0x00", "X'0000'", "0x0000"}},
			// MariaDB sorts these by their last part first.
			{"UUID", same("ffffffff-0000-1000-8000-000000000001", "88888888-0000-1000-8000-000000000002", "00000000-0000-1000-8000-000000000003")},
		},
	}
	if oracle {
		tables["strings"][14] = keyCase{"VARCHAR(9) COLLATE utf8mb4_0900_ai_ci", same("a", "A ", "b")}
	}
	return tables
}

// keyRows gives a table's rows, from the first or the second of each pair.
func keyRows(columns []keyCase, half int) (rows [][]string) {
	var middle []string
	for _, c := range columns {
		middle = append(middle, c.values[2+half])
	}
	for i, c := range columns {
		for _, value := range []string{c.values[half], c.values[4+half]} {
			rows = append(rows, slices.Replace(slices.Clone(middle), i, i+1, value))
		}
	}
	return append(rows, middle)
}

// wantRows compares some columns of a table in Cassandra, in any order of the rows, with values between bars.
func (m *moving) wantRows(table string, columns []string, want ...string) {
	m.t.Helper()
	var got []string
	for _, row := range m.cassandraRows(table) {
		if len(row) != len(columns) {
			m.t.Fatalf("%s has the columns %q, want %q", table, slices.Sorted(maps.Keys(row)), columns)
		}
		var values []string
		for _, c := range columns {
			values = append(values, row[c])
		}
		got = append(got, strings.Join(values, "|"))
	}
	only := func(these, others []string) []string {
		return slices.DeleteFunc(slices.Clone(these), func(row string) bool { return slices.Contains(others, row) })
	}
	if extra, missing := only(got, want), only(want, got); len(extra)+len(missing) > 0 {
		m.t.Errorf("%s has the extra rows %q, and lacks %q", table, extra, missing)
	}
}

func testEveryKeyType(t *testing.T, s *site) {
	var create, insert, remove string
	var names []string
	for i := range 15 {
		names = append(names, fmt.Sprint("k", i))
	}
	want := make(map[string][]string)
	for table, columns := range keyTables(s.mysql.Oracle) {
		create += "CREATE TABLE " + table + " ("
		for i, c := range columns {
			create += names[i] + " " + c.mysql + ", "
		}
		create += "PRIMARY KEY (" + strings.Join(names, ", ") + ")); "
		for _, row := range keyRows(columns, 0) {
			insert += "INSERT INTO " + table + " VALUES (" + strings.Join(row, ", ") + "); "
		}
		remove += "DELETE FROM " + table + "; "
		for _, row := range keyRows(columns, 1) {
			want[table] = append(want[table], strings.Join(row, "|"))
		}
	}
	m := s.newMove(t, looseSession+create+insert)
	wantAll := func() {
		t.Helper()
		for table, rows := range want {
			m.wantRows(table, names, rows...)
		}
	}
	m.plan()
	sync := m.sync()
	wantAll()
	var status struct{ Tables []struct{ Copied int } }
	must(t, json.Unmarshal([]byte(m.run(0, "status", "--json")), &status))
	if got := fmt.Sprint(status.Tables); got != "[{31} {31}]" {
		t.Errorf("the copy read %s rows, want each of 31 once", got)
	}

	// A delete finds its row only if the log spells the key as the copy did.
	m.sql(remove)
	m.agree(sync)
	for table := range want {
		m.wantRows(table, names)
	}
	m.sql(looseSession + insert)
	m.agree(sync)
	wantAll()

	// A repair finds its row in MySQL by the key as verify spells it.
	must(t, m.session.Query("DELETE FROM numbers WHERE k0 IN (18446744073709551613, 18446744073709551614, 18446744073709551615)").Exec(t.Context()))
	must(t, m.session.Query("DELETE FROM strings WHERE k0 IN ('a', 'B', 'c')").Exec(t.Context()))
	wantPhrases(t, m.run(0, "verify", "--repair"), "Repaired 62 rows. The databases agree.")
	wantAll()
}

func testEditedPlan(t *testing.T, s *site) {
	m := s.newMove(t, strings.ReplaceAll(`
		CREATE TABLE ~Order Lines: a name that is longer than Cassandra allows~ (~select~ INT PRIMARY KEY, ~Unit "Price"?~ INT, ~größe~ INT, ~token~ INT, ~a~~b desc~ INT,
			UNIQUE (~token~, ~a~~b desc~));
		INSERT INTO ~Order Lines: a name that is longer than Cassandra allows~ VALUES (1, 2, 3, 4, 5);
		CREATE TABLE people (id INT PRIMARY KEY, Email VARCHAR(50) UNIQUE, city VARCHAR(50), age INT NOT NULL, secret TEXT);
		INSERT INTO people VALUES (1, 'ada@example.com', 'Oslo', 36, 's'), (2, NULL, '', 40, 's'), (3, '', NULL, 36, 's')`, "~", "`"))
	const lines = "order_lines__a_name_that_is_longer_than_cassandr"
	m.plan("Email: text", "Email: {type: text, name: mail}", "secret: text", "secret: drop",
		"      people:\n        partition_key: [id]\n", `      by_age:
        partition_key: [age]
        clustering: [id desc]
      by_city:
        partition_key: [city]
        clustering: [mail, id]
        columns: [age]
`)
	sync := m.sync()
	people := []string{"id", "mail", "city", "age"}
	m.wantRows("by_age", people, "1|ada@example.com|Oslo|36", "2|null||40", "3||null|36")
	m.wantRows("by_city", people, "1|ada@example.com|Oslo|36")
	m.wantRows("people_by_email", people[:2], "1|ada@example.com")

	m.sql(`UPDATE people SET Email = NULL, age = 37 WHERE id = 1; UPDATE people SET city = 'Rome' WHERE id = 3;
		UPDATE people SET Email = 'Ada@example.com', secret = 't' WHERE id = 2;
		INSERT INTO ` + "`Order Lines: a name that is longer than Cassandra allows`" + ` VALUES (6, 7, 8, 9, NULL)`)
	m.agree(sync)
	m.wantRows("by_age", people, "1|null|Oslo|37", "2|Ada@example.com||40", "3||Rome|36")
	m.wantRows("by_city", people, "3||Rome|36")
	m.wantRows("people_by_email", people[:2], "2|Ada@example.com")
	m.wantRows(lines, []string{"select", `unit "price"?`, "größe", "token", "a`b desc"}, "1|2|3|4|5", "6|7|8|9|null")
	m.wantRows(lines[:46]+"_2", []string{"token", "a`b desc", "select"}, "4|5|1")

	// Neither of these changes how the log is read, but the second changes values without a row in it.
	m.sql("ALTER TABLE people MODIFY city VARCHAR(80)")
	m.agree(sync)
	m.sql("SET sql_mode = ''; ALTER TABLE people MODIFY city VARCHAR(2)")
	sync.wantExit(t, 1, "may have rewritten the values in column city of table people")
}
