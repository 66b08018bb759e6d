package suite

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/session"
)

// A typeCase is a MySQL column and what becomes of it.
type typeCase struct {
	name, mysql string
	proposed    string   // the type that plan gives it
	chosen      string   // what the user writes in its place, if anything
	values      []string // pairs: a value in SQL, and as Cassandra's SELECT JSON gives it
}

func same(values ...string) (pairs []string) {
	for _, v := range values {
		pairs = append(pairs, "'"+v+"'", v)
	}
	return pairs
}

func numberCases() []typeCase {
	nines := strings.Repeat("9", 35) + "." + strings.Repeat("9", 30)
	return []typeCase{
		{"i8", "TINYINT", "tinyint", "", same("-128", "127", "0")},
		{"u8", "TINYINT UNSIGNED", "smallint", "", same("255", "128", "0")},
		{"yr", "YEAR", "smallint", "", []string{"1901", "1901", "2155", "2155", "0", "0"}},
		{"i16", "SMALLINT", "smallint", "", same("-32768", "32767")},
		{"u16", "SMALLINT UNSIGNED", "int", "", same("65535")},
		{"i24", "MEDIUMINT", "int", "", same("-8388608", "8388607", "-1")},
		{"u24", "MEDIUMINT UNSIGNED", "int", "", same("16777215", "8388608")},
		{"i32", "INT", "int", "", same("-2147483648", "2147483647")},
		{"u32", "INT UNSIGNED", "bigint", "", same("4294967295")},
		{"i64", "BIGINT", "bigint", "", same("-9223372036854775808", "9223372036854775807")},
		{"u64", "BIGINT UNSIGNED", "varint", "", same("18446744073709551615", "9223372036854775808", "0", "128")},
		{"narrowed", "BIGINT UNSIGNED", "varint", "{type: bigint, accept: range}", same("9223372036854775807")},
		{"filled", "INT(6) ZEROFILL", "bigint", "", same("42")},
		{"flag", "BOOLEAN", "tinyint", "{type: boolean, accept: range}", []string{"1", "true", "0", "false"}},
		{"bit1", "BIT(1)", "boolean", "", []string{"1", "true", "0", "false"}},
		{"bit9", "BIT(9)", "smallint", "", []string{"b'100000001'", "257"}},
		{"bit64", "BIT(64)", "varint", "", []string{"18446744073709551615", "18446744073709551615", "1", "1"}},
		{"money", "DECIMAL(10,2)", "decimal", "", same("-0.01", "12.50", "0.00", "-1.28", "99999999.99")},
		{"money_filled", "DECIMAL(8,2) ZEROFILL", "decimal", "", same("1.50")},
		{"wide", "DECIMAL(65,30)", "decimal", "", append(same(nines, "-"+nines), "0.000000000000000000000000000001", "1E-30")},
		{"whole", "DECIMAL(65,0)", "decimal", "", same(strings.Repeat("9", 65), "-1000000000")},
		{"rounded", "DECIMAL(30,20)", "decimal", "{type: double, accept: precision}", []string{"0.12345678901234567891", "0.12345678901234568"}},
		{"f32", "FLOAT", "float", "", []string{"1.2345678", "1.2345678", "16777216", "1.6777216E7", "-3.402823466e38", "-3.4028235E38", "1.4e-45", "1.4E-45"}},
		{"f32_fixed", "FLOAT(7,3)", "float", "double", []string{"1.1", "1.100000023841858"}},
		{"f64", "DOUBLE", "double", "", []string{
			"0.30000000000000004e0", "0.30000000000000004", "-1.7976931348623157e308", "-1.7976931348623157E308", "5e-324", "4.9E-324",
			"1.2345678901234567e-7", "1.2345678901234566E-7",
		}},
	}
}

// timeCases are written in a session at +05:30, on a server at -08:00.
func timeCases() []typeCase {
	return []typeCase{
		{"day", "DATE", "date", "", same("0001-01-01", "1582-10-10", "1969-12-31", "2024-02-29", "9999-12-31")},
		{"dt0", "DATETIME", "timestamp", "", []string{"'1969-12-31 23:59:59'", "1969-12-31 23:59:59.000Z", "'9999-12-31 23:59:59'", "9999-12-31 23:59:59.000Z",
			"'0001-01-01 00:00:00'", "0001-01-01 00:00:00.000Z"}},
		{"dt3", "DATETIME(3)", "timestamp", "", []string{"'1969-12-31 23:59:59.999'", "1969-12-31 23:59:59.999Z"}},
		{"dt6", "DATETIME(6)", "bigint", "", []string{
			"'2024-02-29 13:00:00.000001'", "1709211600000001", "'1969-12-31 23:59:59.999999'", "-1", "'9999-12-31 23:59:59.999999'", "253402300799999999",
		}},
		{"dt_cut", "DATETIME(6)", "bigint", "{type: timestamp, accept: microseconds}", []string{"'1969-12-31 23:59:59.999999'", "1969-12-31 23:59:59.999Z"}},
		{"dt_text", "DATETIME(5)", "bigint", "text", same("2024-02-29 13:00:00.00010")},
		{"ts0", "TIMESTAMP NULL", "timestamp", "", []string{"'2024-01-01 05:30:00'", "2024-01-01 00:00:00.000Z", "'2038-01-19 08:44:07'", "2038-01-19 03:14:07.000Z"}},
		{"ts6", "TIMESTAMP(6) NULL", "bigint", "", []string{"'1970-01-01 05:30:01.000001'", "1000001"}},
		{"zero_day", "DATE", "text", "", same("0000-00-00", "2024-00-00", "2024-02-30", "2024-02-29")},
		{"zero_dt", "DATETIME(2)", "text", "", same("0000-00-00 00:00:00.00", "2024-01-00 10:00:00.50")},
		{"zero_ts", "TIMESTAMP NULL", "text", "", []string{"0", "0000-00-00 00:00:00", "'2024-01-01 05:30:00'", "2024-01-01 00:00:00"}},
		{"nulled_day", "DATE", "text", "{type: date, accept: zero-dates}", []string{
			"'0000-00-00'", "null", "'2023-02-29'", "null", "'2024-02-29'", "2024-02-29", "'0000-02-29'", "null",
		}},
		{"nulled_ts", "TIMESTAMP NULL", "text", "{type: timestamp, accept: zero-dates}", []string{"0", "null", "'2024-01-01 05:30:00'", "2024-01-01 00:00:00.000Z"}},
		{"span0", "TIME", "bigint", "", []string{"'-838:59:59'", "-3020399000000", "'838:59:59'", "3020399000000", "'00:00:00'", "0"}},
		{"span2", "TIME(2)", "bigint", "", []string{"'-00:00:00.01'", "-10000", "'-00:00:01.10'", "-1100000"}},
		{"span6", "TIME(6)", "bigint", "", []string{"'-00:00:00.000001'", "-1", "'100:00:00.999999'", "360000999999"}},
		{"span_text", "TIME(3)", "bigint", "text", same("-00:00:00.500", "00:00:00.000", "101:02:03.004")},
	}
}

func stringCases() []typeCase {
	var labels []string
	for i := range 64 {
		labels = append(labels, fmt.Sprintf("'m%d'", i))
	}
	const set, point = "frozen<set<text>>", "0x000000000101000000000000000000f03f0000000000000040"
	return []typeCase{
		{"words", "VARCHAR(300)", "text", "", append(same("", "żółw 🐢", " padded  ", "NULL"), `'a\0''\\\n'`, "a\x00'\\\n")},
		{"fixed", "CHAR(100)", "text", "", []string{"' é  '", " é", "''", "", `'tab\t'`, "tab\t"}},
		{"essay", "MEDIUMTEXT", "text", "", []string{"REPEAT('é', 70000)", strings.Repeat("é", 70000), "''", ""}},
		{"western", "VARCHAR(20) CHARSET latin1", "text", "", append(same("café €", "plain", "", "why?"), "X'81'", "\u0081")},
		{"western_essay", "MEDIUMTEXT CHARSET latin1", "text", "", []string{"REPEAT(_latin1 X'e9', 600000)", strings.Repeat("é", 600000)}},
		{"western_bytes", "CHAR(5) CHARSET latin1", "text", "blob", []string{"'é'", "0xe9", "''", "0x"}},
		{"cyrillic", "TINYTEXT CHARSET cp1251", "text", "", same("привет")},
		{"swedish", "VARCHAR(5) CHARSET swe7", "text", "", same("Åä")},
		{"japanese", "VARCHAR(20) CHARSET sjis", "text", "", same("表ソ", "abc")},
		{"chinese", "CHAR(20) CHARSET gbk", "text", "", same("汉字")},
		{"two_bytes", "CHAR(5) CHARSET ucs2", "text", "", []string{"'a†  '", "a†", "''", ""}},
		{"sixteen", "VARCHAR(5) CHARSET utf16", "text", "", same("🐢 ")},
		{"thirty_two", "CHAR(5) CHARSET utf32", "text", "", same("🐢a")},
		{"unmapped", "VARCHAR(5) CHARSET cp1250", "blob", "", []string{"X'81'", "0x81", "'ż'", "0xbf"}},
		{"size", `ENUM('small','it''s','a,b','x\\y','','2','é')`, "text", "", []string{"1", "small", "2", "it's", "3", "a,b", "4", `x\y`, "5", "", "6", "2", "7", "é"}},
		{"invalid", "ENUM('a')", "text", "", []string{"'not listed'", ""}},
		{"mood", "ENUM('🙂','🙁','?') COLLATE utf8mb4_bin", "text", "", same("🙁", "🙂", "?")},
		{"western_size", "ENUM('é','ü') CHARSET latin1", "text", "", same("ü")},
		{"binary_size", "ENUM('a','é') CHARSET binary", "text", "", same("é", "a")},
		{"tags", "SET('z','a','🐢')", set, "", []string{"'z,a'", `["a", "z"]`, "''", "[]", "'🐢'", `["🐢"]`}},
		{"tags_text", "SET('z','a')", set, "text", []string{"'a,z'", "z,a", "''", ""}},
		{"tags64", "SET(" + strings.Join(labels, ",") + ")", set, "", []string{"'m0,m63'", `["m0", "m63"]`}},
		{"doc", "JSON", "text", "", same(`{"b": [1, 2.5, null, true], "aa": "é🐢<"}`, "null", "18446744073709551615", `""`, "[]", "[1.0, 1e100, -0.1]")},
		{"padded", "BINARY(4)", "blob", "", []string{"X'01'", "0x01000000", "''", "0x00000000", "X'00202020'", "0x00202020"}},
		{"token", "BINARY(16)", "blob", "uuid", []string{"X'0123456789abcdef0123456789abcd00'", "01234567-89ab-cdef-0123-456789abcd00"}},
		{"bytes", "VARBINARY(300)", "blob", "", []string{"X'ff0000'", "0xff0000", "''", "0x"}},
		{"large", "LONGBLOB", "blob", "", []string{"REPEAT(X'fe', 70000)", "0x" + strings.Repeat("fe", 70000), "''", "0x"}},
		{"place", "POINT", "blob", "", []string{"POINT(1, 2)", point}},
		{"shape", "GEOMETRY", "blob", "", []string{"POINT(1, 2)", point}},
		{"hidden", "INT INVISIBLE", "int", "", same("-7")},
	}
}

func mariaDBCases() []typeCase {
	return []typeCase{
		{"guid", "UUID", "uuid", "", same("6ccd780c-baba-1026-9564-5b8c656024db", "f47ac10b-58cc-4372-a567-0e02b2c30000",
			"018f3c2e-7b1a-7c3d-8e4f-0123456789ab", "00000000-0000-0000-0000-000000000000")},
		{"ip6", "INET6", "blob", "", []string{"'2001:db8::'", "0x20010db8000000000000000000000000", "'::ffff:192.0.2.1'", "0x00000000000000000000ffffc0000201"}},
		{"ip4", "INET4", "blob", "", []string{"'192.0.2.0'", "0xc0000200"}},
		{"first_second", "TIMESTAMP(6) NULL", "bigint", "", []string{"'1970-01-01 05:30:00.5'", "500000"}},
	}
}

func oracleCases() []typeCase {
	return []typeCase{
		{"typed_doc", "JSON", "text", "", []string{
			"JSON_ARRAY(1.50, DATE '2024-02-29', TIME '-01:00:00.5', TIMESTAMP '2024-02-29 13:00:00', X'01')",
			`[1.50, "2024-02-29", "-01:00:00.500000", "2024-02-29 13:00:00.000000", "base64:type15:AQ=="]`,
		}},
		{"spelt_doc", "JSON", "text", "", []string{
			`JSON_OBJECT('<', '\b\n\0"\\/,', 'k', CONVERT(X'0c1f7fe280a8' USING utf8mb4))`, `{"<": "\b\n\u0000\"\\/,", "k": "\f\u001f` + "\x7f\u2028\"}",
			"'[1e-7, 1.5e-5, 1e14, 1e15, 1e17, 1e21, -0.0]'", "[0.0000001, 0.000015, 100000000000000.0, 1e15, 1e17, 1e21, -0.0]",
		}},
		{"minus_zero", "DOUBLE", "double", "", []string{"-0e0", "-0.0"}},
		{"embedding", "VECTOR(2)", "blob", "", []string{"STRING_TO_VECTOR('[1, 0]')", "0x0000803f00000000"}},
	}
}

const looseSession = "SET time_zone = '+05:30', sql_mode = 'ALLOW_INVALID_DATES'; "

// cassandraRows reads a table as Cassandra itself writes its values, with strings unquoted.
func (m *moving) cassandraRows(table string) (rows []map[string]string) {
	m.t.Helper()
	documents, err := session.All[string](m.t.Context(), m.session.Query("SELECT JSON * FROM "+table).Consistency(session.LocalQuorum))
	must(m.t, err)
	for _, document := range documents {
		var fields map[string]json.RawMessage
		must(m.t, json.Unmarshal([]byte(document), &fields))
		row := make(map[string]string)
		for name, raw := range fields {
			text := string(raw)
			if raw[0] == '"' {
				must(m.t, json.Unmarshal(raw, &text))
			}
			row[strings.Trim(name, `"`)] = text
		}
		rows = append(rows, row)
	}
	return rows
}

// agree runs verify, which also waits for sync to apply all that is in the log.
func (m *moving) agree(sync *background) {
	m.t.Helper()
	if out, err := m.cmd(m.t.Context(), "verify", m.planFile).CombinedOutput(); err != nil || !strings.HasSuffix(string(out), "The databases agree.\n") {
		m.t.Errorf("verify ended with %v:\n%s\nsync printed:\n%s", err, out, sync)
	}
}

func TestMigrateValues(t *testing.T) {
	// The small packet is for a value that fits in it, while its UTF-8 and its hexadecimal do not.
	s := newSite(t, "--default-time-zone=-08:00", "--max-allowed-packet=1M")
	t.Run("every type arrives by the copy and by the log", func(t *testing.T) { testEveryType(t, s) })
	t.Run("every type can be a key", func(t *testing.T) { testEveryKeyType(t, s) })
	t.Run("an edited plan with awkward names", func(t *testing.T) { testEditedPlan(t, s) })
}

func testEveryType(t *testing.T, s *site) {
	cases := slices.Concat(numberCases(), timeCases(), stringCases())
	otherLog := "SET GLOBAL binlog_row_metadata = FULL; SET binlog_transaction_compression = ON; "
	if s.mysql.Oracle {
		cases = append(cases, oracleCases()...)
	} else {
		cases, otherLog = append(cases, mariaDBCases()...), "SET GLOBAL binlog_row_metadata = FULL, GLOBAL log_bin_compress = ON; "
	}
	const rows = 8 // the last is all NULL
	var columns, edits []string
	for _, c := range cases {
		columns = append(columns, c.name+" "+c.mysql)
		if line := " " + c.name + ": "; c.chosen != "" {
			edits = append(edits, line+c.proposed+" ", line+c.chosen+" ")
		} else {
			edits = append(edits, line+c.proposed+" ", line+c.proposed+" ")
		}
	}
	// write fills the rows from an id on, where the statement has that id and the assignments.
	write := func(statement string, from int) (script string) {
		for row := range rows {
			var assignments []string
			for _, c := range cases {
				value := "NULL"
				if 2*row < len(c.values) {
					value = c.values[2*row]
				}
				assignments = append(assignments, c.name+" = "+value)
			}
			script += fmt.Sprintf(statement, from+row, strings.Join(assignments, ", "))
		}
		return looseSession + script
	}
	const insert, update = "INSERT INTO everything SET id = %d, %s; ", "UPDATE everything SET %[2]s WHERE id = %[1]d; "
	ways := []string{"the copy", "an insert", "an update", "a compressed log with full metadata"}

	m := s.newMove(t, "CREATE TABLE everything (id INT PRIMARY KEY, computed INT AS (id + 1) VIRTUAL, doubled INT AS (id * 2) STORED, "+
		strings.Join(columns, ", ")+"); "+write(insert, 0)+write(insert, 2*rows+1)+
		fmt.Sprintf("UPDATE everything SET id = %d WHERE id = %d", 2*rows, 3*rows)) // so that each update changes every column
	wantPhrases(t, m.plan(edits...), "everything.computed is virtual", "everything.zero_day holds zero dates", "everything.unmapped holds bytes")
	sync := m.sync()
	m.sql(write(insert, rows) + write(update, 2*rows))
	m.sql(otherLog + write(insert, 3*rows))
	m.agree(sync)

	found := m.cassandraRows("everything")
	if len(found) != len(ways)*rows {
		t.Errorf("Cassandra has %d rows, want %d", len(found), len(ways)*rows)
	}
	for _, got := range found {
		var id int
		_, err := fmt.Sscan(got["id"], &id)
		must(t, err)
		if _, has := got["computed"]; has || got["doubled"] != fmt.Sprint(2*id) {
			t.Errorf("row %d has the generated columns %q and %q", id, got["computed"], got["doubled"])
		}
		for _, c := range cases {
			want := "null"
			if i := 2*(id%rows) + 1; i < len(c.values) {
				want = c.values[i]
			}
			if got[c.name] != want {
				t.Errorf("by %s, %s %.40s is %.80q, want %.80q", ways[id/rows], c.name, c.mysql, got[c.name], want)
			}
		}
	}

	// The least that each could be off by.
	must(t, m.session.Query("UPDATE everything SET dt6 = 1709211600000002, zero_day = '0001-01-01', f32 = 1.2345679, words = null, "+
		"padded = 0x01, u64 = 18446744073709551614 WHERE id = 0").Exec(t.Context()))
	wantPhrases(t, m.run(1, "verify"), "everything (id=0) differs in u64, f32, dt6, zero_day, words, padded\n", "Cassandra has 1 row wrong")
}
