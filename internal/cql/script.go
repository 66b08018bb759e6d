package cql

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

const maxScriptLength = 16 << 20

var (
	errScriptTooLong = errors.New("the script is longer than 16 MiB: split it, or load its rows with bound values")
	errUTF16         = errors.New("the script is UTF-16 or UTF-32: save it as UTF-8")
	errScriptBytes   = errors.New("the script is not valid UTF-8: save it as UTF-8")
	errNoKeyword     = errors.New("a statement must start with a keyword: if this is a comment, start it with -- or //")
	errUseSyntax     = errors.New("USE takes the name of one keyspace: write USE name, and end it with a semicolon")
	errScriptMarker  = errors.New("a script has no values for bind markers: write the values into the text")
)

// A Step is one statement of a script.
type Step struct {
	// Line is that of the statement's first word, from 1.
	Line int
	// Use is the keyspace that a USE names. Such a step has no Text, and is never sent.
	Use string
	// Text is a statement that Parse accepts. After a USE, that keyspace is written
	// before the names that lack one, so it means the same on any connection.
	Text string
}

// Split reads a whole script, as cqlsh would take it. Its errors give the line, and
// never quote the text.
func Split(script string) ([]Step, error) {
	if err := checkScript(script); err != nil {
		return nil, err
	}
	var (
		steps    []Step
		keyspace string
	)
	r := scriptReader{rest: script, line: 1}
	for r.rest != "" {
		lexemes, line, err := r.statement()
		if err != nil {
			return nil, atLine(line, err)
		}
		if len(lexemes) == 0 {
			break
		}
		step, err := newStep(lexemes, keyspace)
		if err != nil {
			return nil, atLine(line, err)
		}
		if step.Line = line; step.Use != "" {
			keyspace = step.Use
		}
		steps = append(steps, step)
	}
	return steps, nil
}

func atLine(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }

func checkScript(script string) error {
	if len(script) > maxScriptLength {
		return errScriptTooLong
	}
	// With no byte-order mark, a wide encoding shows in the zero byte of the first character.
	start := script[:min(len(script), 2)]
	if start == "\xff\xfe" || start == "\xfe\xff" || strings.Contains(start, "\x00") {
		return errUTF16
	}
	for at, r := range script {
		if r == utf8.RuneError && !strings.HasPrefix(script[at:], string(utf8.RuneError)) {
			return atLine(1+LineBreaks(script[:at]), errScriptBytes)
		}
	}
	return nil
}

// LineBreaks counts LF, CRLF and lone CR. No lexeme ends in the middle of a CRLF.
func LineBreaks(text string) int {
	return strings.Count(text, "\n") + strings.Count(text, "\r") - strings.Count(text, "\r\n")
}

type scriptReader struct {
	rest string
	line int // on which rest starts
}

// statement reads up to the next semicolon that is not inside a batch. It returns
// no lexemes if only blanks are left. line is that of the statement, or of the error.
func (r *scriptReader) statement() (lexemes []lexeme, line int, err error) {
	var (
		size     int
		inBatch  bool
		previous lexeme
	)
	for r.rest != "" {
		kind, n, err := scan(r.rest)
		if err != nil {
			return nil, r.line, err
		}
		l, at := lexeme{kind, r.rest[:n]}, r.line
		r.rest, r.line = r.rest[n:], r.line+LineBreaks(l.text)
		switch {
		case len(lexemes) == 0 && (l.blank() || l.is(";")):
			continue
		case len(lexemes) == 0:
			// Checked at once, since what follows a command of cqlsh need not be CQL.
			if err := checkFirstWord(l); err != nil {
				return nil, at, err
			}
			line, inBatch = at, l.is("BEGIN")
		case l.is(";") && !inBatch:
			return lexemes, line, nil
		case l.is("BATCH") && previous.is("APPLY"):
			inBatch = false
		}
		if size += n; size > maxLength {
			return nil, line, errTooLong
		}
		if lexemes = append(lexemes, l); !l.blank() {
			previous = l
		}
	}
	return lexemes, line, nil
}

func checkFirstWord(l lexeme) error {
	switch {
	case l.kind != word:
		return errNoKeyword
	case l.is("CAPTURE", "CLEAR", "CLS", "CONSISTENCY", "COPY", "DEBUG", "ELAPSED", "EXIT", "EXPAND", "HELP", "HISTORY",
		"LOGIN", "PAGING", "QUIT", "SERIAL", "SHOW", "SOURCE", "TRACING", "UNICODE"):
		return fmt.Errorf("%s is a command of cqlsh, and the server does not know it: remove it, or run the script with cqlsh", strings.ToUpper(l.text))
	default:
		return nil
	}
}

func newStep(lexemes []lexeme, keyspace string) (Step, error) {
	ts, markers := tokenize(lexemes)
	if ts[0].is("USE") {
		if len(ts) != 2 || !IsName(ts[1].resolve()) {
			return Step{}, errUseSyntax
		}
		return Step{Use: ts[1].resolve()}, nil
	}
	if markers > 0 {
		return Step{}, errScriptMarker
	}
	s, err := Parse(qualify(lexemes, ts, keyspace))
	if err != nil {
		return Step{}, err
	}
	return Step{Text: s.Text}, nil
}
