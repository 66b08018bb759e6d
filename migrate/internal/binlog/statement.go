package binlog

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

// statement is one that the log has as text.
type statement struct {
	text      string
	strict    bool // its sql_mode made MySQL refuse a value that did not fit
	afterRows bool // its transaction has changed a planned table
}

// lookup returns a table if the plan has it. An empty database is the statement's own.
type lookup func(database, table string) *source.Table

// verdict is what a statement in the log means for a move.
type verdict struct {
	fault        string // it changed rows of a planned table, and the log does not say which
	schemaChange bool   // the schema must be compared with the plan again
}

// token matches a comment, the opening of one that MySQL runs, a string, a name or any other character.
var token = regexp.MustCompile("(?s)/\\*M?![0-9]*|/\\*.*?\\*/|(?:--\\s|#)[^\\n]*|'(?:[^'\\\\]|\\\\.)*'|\"(?:[^\"\\\\]|\\\\.)*\"|`(?:[^`]|``)*`|[\\w$\\x{80}-\\x{10FFFF}]+|\\S")

var (
	runsAnother = regexp.MustCompile(`^(SET STATEMENT .*? FOR |ANALYZE (FORMAT = \S+ )?)`)
	altersTable = regexp.MustCompile(`^(ALTER( ONLINE| IGNORE)* TABLE|(CREATE|DROP)( OR REPLACE| UNIQUE)* INDEX) `)
	// These phrases of an ALTER TABLE add or remove rows, or put another table in the place of this one.
	movesRows = regexp.MustCompile(` (IGNORE TABLE|(DROP|TRUNCATE|EXCHANGE|CONVERT) PARTITION|CONVERT TABLE|(DISCARD|IMPORT) (PARTITION|TABLESPACE)) `)
	renames   = regexp.MustCompile(` RENAME (\S+)`)
	// Of these statements, only the first table is written to.
	writesFirst = regexp.MustCompile(`^((INSERT|REPLACE)( LOW_PRIORITY| DELAYED| HIGH_PRIORITY| IGNORE| INTO)*|CREATE OR REPLACE TABLE) `)
)

// judge looks at a statement's words. It does not parse it, since no parser knows every dialect, and
// the comparison of schemas makes up for that.
func (s statement) judge(planned lookup) verdict {
	words := slices.DeleteFunc(token.FindAllString(s.text, -1), func(w string) bool {
		return strings.HasPrefix(w, "/*") || strings.HasPrefix(w, "--") || w[0] == '#' || w[0] == '\''
	})
	outline := outlineOf(words)
	if prefix := runsAnother.FindString(outline); prefix != "" {
		words, outline = words[strings.Count(prefix, " "):], outline[len(prefix):]
	}
	begins := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(p string) bool { return strings.HasPrefix(outline, p+" ") })
	}
	if s.afterRows && begins("XA END", "ROLLBACK") {
		return verdict{fault: "an XA transaction, or one that was rolled back in part, changed a planned table, and its rows in the log may not stand"}
	}

	if prefix := writesFirst.FindString(outline); prefix != "" {
		words = words[strings.Count(prefix, " "):]
		length := 1
		if len(words) > 2 && words[1] == "." {
			length = 3
		}
		words = words[:min(len(words), length)]
	}
	table := firstPlanned(words, planned)
	renamed := slices.ContainsFunc(renames.FindAllStringSubmatch(outline, -1), func(m []string) bool {
		return !slices.Contains([]string{"INDEX", "KEY", "COLUMN"}, m[1])
	})
	switch alters := altersTable.MatchString(outline); {
	case table == "":
		return verdict{}
	case begins("TRUNCATE"):
		return verdict{fault: "table " + table + " was emptied by TRUNCATE, which the log does not give row by row"}
	case begins("RENAME TABLE", "RENAME TABLES") || alters && renamed:
		return verdict{fault: "table " + table + " was renamed or replaced by RENAME, as an online schema change does, and the log does not give the new table's rows"}
	case begins("DROP TABLE", "DROP TABLES", "CREATE OR REPLACE TABLE"):
		return verdict{fault: "table " + table + " was dropped"}
	case alters && movesRows.MatchString(outline):
		return verdict{fault: "an ALTER TABLE added or removed rows of table " + table + ", which the log does not give"}
	case begins("INSERT", "REPLACE", "UPDATE", "DELETE", "WITH"):
		return verdict{fault: "a change to table " + table + " was logged as a statement, without its rows, by a client whose binlog_format is not ROW"}
	case alters:
		return verdict{fault: s.columnFault(words, planned), schemaChange: true}
	default:
		return verdict{}
	}
}

// outlineOf joins the words in capitals, each followed by a space, with ? for a quoted name.
func outlineOf(words []string) string {
	var b strings.Builder
	for _, w := range words {
		if w[0] == '`' || w[0] == '"' {
			w = "?"
		}
		b.WriteString(strings.ToUpper(w) + " ")
	}
	return b.String()
}

func firstPlanned(words []string, planned lookup) string {
	for i, w := range words {
		if i+1 < len(words) && words[i+1] == "." {
			continue // a database, or a table before its column
		}
		var database string
		if i >= 2 && words[i-1] == "." {
			database = unquote(words[i-2])
		}
		if t := planned(database, unquote(w)); t != nil {
			return t.Name
		}
	}
	return ""
}

func unquote(word string) string {
	if len(word) >= 2 && (word[0] == '`' || word[0] == '"') {
		return strings.ReplaceAll(word[1:len(word)-1], "``", "`")
	}
	return word
}
