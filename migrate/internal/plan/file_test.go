package plan

import (
	"encoding/binary"
	"errors"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"
)

func inUTF16(text string, order binary.AppendByteOrder) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

// editors are the ways of saving a file that move no line.
func editors() map[string]func(string) string {
	const bom = "\uFEFF"
	replace := func(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }
	crlf := replace("\n", "\r\n")
	return map[string]func(string) string{
		"as it is":           replace(),
		"CRLF":               crlf,
		"CR":                 replace("\n", "\r"),
		"Notepad":            func(s string) string { return bom + crlf(s) },
		"PowerShell":         func(s string) string { return inUTF16(bom+crlf(s), binary.LittleEndian) },
		"UTF-16, big-endian": func(s string) string { return inUTF16(bom+s, binary.BigEndian) },
		"no last line end":   strings.TrimSpace,
		"trailing blanks":    replace("\n", " \t\n"),
		"no-break spaces":    replace(" ", "\u00a0"),
		"wider indents":      replace("  ", "    "),
		"tabs after colons":  replace(": ", ":\t"),
	}
}

func TestPlanReadsTheSameHoweverItIsSaved(t *testing.T) {
	want, _ := mustBind(t, shopPlan, shopSchema()).Digests()
	texts := map[string]string{
		"capitals":       strings.ToUpper(shopPlan),
		"quotes":         edited(t, "format: 1", `"format": '1'`, "[id desc]", `["id  DESC"]`),
		"other lists":    edited(t, "[id]", "id", "[customer]", "\n          - customer\n        columns: all"),
		"MySQL's name":   edited(t, "[mail]", "[Email]"),
		"another order":  edited(t, "      id: bigint\n", "", "note: drop", "note: drop\n      id: bigint"),
		"opening marker": "---\n" + shopPlan,
		"closing marker": shopPlan + "---\n",
		"an alias":       edited(t, "id: bigint", "id: &id bigint", "customer: bigint", "customer: *id"),
		"blank with tab": edited(t, "  orders:\n", "\t\n  orders:\n"),
	}
	for name, save := range editors() {
		texts[name] = save(shopPlan)
	}
	for name, text := range texts {
		if p, err := bind(text, shopSchema()); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got, _ := p.Digests(); got != want {
			t.Errorf("%s: it is another plan", name)
		}
	}
}

func TestMistakeIsReportedWithItsLine(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"      joined", "\tjoined", "line 9: YAML does not allow a tab here"},
		{"      note", "     note", "line 10: this is not YAML"},
		{"      total", "       total", "line 21: this is not YAML"},
		{"[mail]", "[mail", "line 15: this is not YAML"},
		{"total: decimal", `total: "decimal`, "line 21: this is not YAML"},
		{"total: decimal", "total decimal", "line 21: this is not YAML"},
		{"total: decimal", "total: *money", "line 21: this is not YAML"},
		{"format: 1", "format: 2", `line 2: a plan for this version of cqlguard has the line "format: 1"`},
		{"database: shop", "database:", "line 3: name the MySQL database"},
		{"[id desc]\n", "[id desc]\n---\nformat: 1\n", "line 27: a second YAML document"},
		{"clustering", "clustring", `line 25: "clustring" means nothing here: use partition_key, clustering, columns`},
		{"name: mail", "rename: mail", `line 8: "rename" means nothing here`},
		{"note: drop", "id: drop", "line 10: id is also on line 7"},
		{"note: drop", "ID: drop", "line 10: column id is also on line 7"},
		{"columns: [id]", "Partition_Key: [id]", "line 16: partition_key is given twice"},
		{"total: decimal", "total: [decimal]", "line 21: expected one name or value"},

		{"  orders:", "  order:", "line 17: database shop has no table order"},
		{"  orders:", "  Customers:", "line 17: table customers is listed twice"},
		{"total:", "totl:", "line 21: table orders has no column totl: its columns are id, customer, total"},
		{"      total: decimal\n", "", `line 17: column total of table orders is not in the plan: add "total: decimal"`},
		{"total: decimal", "total: money", `line 21: column total is decimal(10,2), which cannot become "money": use decimal, double, or drop`},
		{"total: decimal", "total: double", "line 21: column total is decimal(10,2), so as double values are rounded"},
		{"accept: microseconds", "accept: range", "line 9: column joined is datetime(6), so as timestamp times are cut to the millisecond"},
		{"accept: microseconds", "accept: all", `line 9: "all" is nothing to accept`},
		{"name: mail", "name: ID", "line 8: two columns would be named id"},
		{"by_mail", "by-mail", `line 14: "by-mail" cannot name a table`},
		{"by_mail", "cqlguard_mail", `line 14: "cqlguard_mail" cannot name a table`},
		{"by_mail", "Orders", "line 23: line 14 also makes a table orders"},
		{"[mail]", "[]", "line 14: table by_mail needs a partition_key"},
		{"[mail]", "[note]", "line 15: note is not among the columns of customers that move"},
		{"[mail]", "[mail, Email]", "line 15: column Email is in the key twice"},
		{"[mail]", "[joined, id]", "line 15: as timestamp, two values of joined can become one"},
		{"[id desc]", "[total]", "line 23: two rows of orders can have one key in orders"},
		{"partition_key: [id]", "partition_key: [id]\n        columns: []", "line 9: column joined is in no table that takes every row"},
		{"  orders:\n", "  orders:\n    parent_key_never_changes: [buyer]\n", "line 18: table orders has no foreign key buyer"},
	} {
		for name, save := range editors() {
			if _, err := bind(save(edited(t, c.old, c.new)), shopSchema()); !errors.Is(err, ErrBadPlan) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: got %v, want %q", name, err, c.want)
				break
			}
		}
	}
}

func TestFileThatIsNoPlan(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "it is empty",
		"# only a comment\n---\n":              "it is empty",
		"```yaml\n" + shopPlan + "```\n":       "line 1: this is Markdown",
		"CREATE TABLE t (id int);":             `line 1: expected lines of the form "name: value"`,
		"format: 1\ndatabase: shop\n":          "line 1: list at least one table",
		edited(t, "é", "e", "mail}", "m\xe9}"): "line 8: this is not UTF-8",
		inUTF16(shopPlan, binary.LittleEndian): "line 1: this is not UTF-8",
		strings.Repeat("#", MaxFileBytes+1):    "larger than 16 MiB",
	} {
		_, err := Parse([]byte(text))
		wantMistake(t, err, want)
	}
}

func TestMistakesComeTogetherInOrderAndBounded(t *testing.T) {
	var m mistakes
	for line := 25; line > 0; line-- {
		m.add(line, "wrong")
	}
	if got := m.err().Error(); !strings.Contains(got, ": line 1: wrong\nline 2: wrong\n") || !strings.HasSuffix(got, "line 20: wrong\nand 5 more") {
		t.Error(got)
	}
}

func FuzzPlanFile(f *testing.F) {
	f.Add(shopPlan)
	f.Add("tables: &a {customers: *a, ? [b] : {into: {c: }}}\n")
	located := regexp.MustCompile(`line [1-9]|is empty|save it as`)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := bind(text, shopSchema()); err != nil && (!errors.Is(err, ErrBadPlan) || !located.MatchString(err.Error())) {
			t.Errorf("the mistake has no line: %v", err)
		}
	})
}
