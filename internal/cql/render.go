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
	var previous lexeme // the last that is not blank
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
		case l.constant(), l.is("NULL") && !previous.is("IS", "NOT", "ON", "RETURNS"):
			shown.WriteByte('?')
		case isSign(previous, lexemes[i:]): // it is a part of the value
		case l.kind == comment: // may hold commented-out values
			shown.WriteByte(' ')
		default:
			shown.WriteString(l.text)
		}
		if !l.blank() {
			previous = l
		}
	}
	return sent.String(), shown.String()
}

// constant adds the values that are spelt as words. Those are reserved, and so never names.
func (l lexeme) constant() bool { return l.literal() || l.is("TRUE", "FALSE", "NAN", "INFINITY") }

// isSign reports whether rest starts with the minus of a negative constant, and not of a subtraction.
func isSign(previous lexeme, rest []lexeme) bool {
	return rest[0].is("-") && len(rest) > 1 && rest[1].constant() &&
		(previous.kind == symbol && !previous.is(")", "]", "}", "?") || previous.is("CONTAINS", "BETWEEN", "AND", "TIMESTAMP"))
}

// Literals returns what Redacted hides, with no quotes around strings. It leaves out
// signs, and null, which servers use as a word of their own.
func (s *Statement) Literals() []string {
	if s.Text == s.redacted {
		return nil
	}
	lexemes, _ := lex(s.Text) // Parse has accepted it
	var literals []string
	for _, l := range lexemes {
		if l.constant() {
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
