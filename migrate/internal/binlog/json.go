package binlog

import (
	"strconv"
	"strings"
)

// spellJSON gives go-mysql's text of a document the spaces and the escapes that a SELECT has,
// so that a value is the same in Cassandra whether it came by the copy or by the log.
func spellJSON(text string) string {
	var b strings.Builder
	b.Grow(len(text))
	for i, inString := 0, false; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+6 <= len(text) && text[i+1] == 'u':
			b.WriteString(spellEscape(text[i : i+6]))
			i += 5
		case c == '\\' && i+2 <= len(text):
			b.WriteString(text[i : i+2])
			i++
		case !inString && (c == ',' || c == ':'):
			b.WriteByte(c)
			b.WriteByte(' ')
		default:
			inString = inString != (c == '"')
			b.WriteByte(c)
		}
	}
	return b.String()
}

// spellEscape takes one such as \u003c. MySQL escapes only what it must, and by a letter where it can.
func spellEscape(escape string) string {
	switch code, _ := strconv.ParseUint(escape[2:], 16, 16); code {
	case '\b':
		return `\b`
	case '\f':
		return `\f`
	case '<', '>', '&', '\u2028', '\u2029':
		return string(rune(code))
	default:
		return escape
	}
}
