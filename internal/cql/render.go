package cql

import "strings"

// trim drops the blanks and semicolons at both ends.
func trim(lexemes []lexeme) []lexeme {
	padding := func(l lexeme) bool { return l.blank() || l.is(";") }
	for len(lexemes) > 0 && padding(lexemes[0]) {
		lexemes = lexemes[1:]
	}
	for len(lexemes) > 0 && padding(lexemes[len(lexemes)-1]) {
		lexemes = lexemes[:len(lexemes)-1]
	}
	return lexemes
}

// render returns the text to send and the text to show.
func (s *Statement) render(lexemes []lexeme) (wire, redacted string) {
	var sent, shown strings.Builder
	for i, l := range lexemes {
		// gocql prepares a statement only if white space sets off its first word, and a batch's last.
		setOff := s.Prepared() && i == 1 || s.Kind == Batch && i == len(lexemes)-1
		if setOff && !isSpace(l) && !isSpace(lexemes[i-1]) {
			sent.WriteByte(' ')
			shown.WriteByte(' ')
		}
		if l.kind == oddSpace {
			l.text = " "
		}
		sent.WriteString(l.text)
		switch {
		case l.literal():
			shown.WriteByte('?')
		case l.kind == comment: // may hold commented-out values
			shown.WriteByte(' ')
		default:
			shown.WriteString(l.text)
		}
	}
	return sent.String(), shown.String()
}

// Literals returns what Redacted hides, with no quotes around strings.
func (s *Statement) Literals() []string {
	if s.Text == s.redacted {
		return nil
	}
	lexemes, _ := lex(s.Text) // Parse has accepted it
	var literals []string
	for _, l := range lexemes {
		if l.literal() {
			literals = append(literals, strings.Trim(l.text, "'$"))
		}
	}
	return literals
}

func isSpace(l lexeme) bool { return l.kind == space || l.kind == oddSpace }

// Quote returns name as a quoted identifier, which keeps its case and may be a keyword.
func Quote(name string) string {
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// IsName reports whether Cassandra would take s as a keyspace's or table's name.
func IsName(s string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
	return s != "" && strings.Trim(s, allowed) == ""
}
