// Package cql reads just enough of a CQL statement to route it, to tell whether it may be sent
// twice and to show it without its values. Grammar is left to the server.
package cql

import (
	"strings"
	"unicode/utf8"
)

const maxLength = 1 << 20

// Kind is the family that a statement belongs to.
type Kind uint8

// The kinds of statement.
const (
	Other Kind = iota // GRANT, LIST, DESCRIBE, role statements and unknown first words
	Select
	Insert
	Update
	Delete
	Batch
	Schema // CREATE, ALTER or DROP of anything but roles and users
	Truncate
)

// A Statement is one parsed statement. It is safe to share, and must not be changed.
type Statement struct {
	// Text is what goes on the wire: the statement as typed, less the comments, white space and
	// semicolons at its ends. Blanks that Cassandra rejects, such as a no-break space, become plain
	// spaces, and a space is added where gocql needs one to prepare the statement.
	Text string
	Kind Kind
	// Verb is the first word in upper case, "BATCH" for a batch, or "OTHER" for an unknown word.
	// The set is fixed, so it is fit for a metric's label.
	Verb string
	// Keyspace and Table are as Cassandra resolves them, and empty when not named.
	// A batch gives those of its first statement.
	Keyspace, Table string
	// Markers counts every ? and :name. A name used twice counts twice, as it does on Cassandra.
	Markers int
	// Conditional marks a lightweight transaction, or a batch that holds one.
	Conditional bool
	// Star marks a SELECT * whose columns follow the table's. SELECT JSON * always has one column.
	Star bool
	// MultiPartition marks a write that may touch several partitions: a batch, or one with IN.
	MultiPartition bool
	// OwnTimestamp marks USING TIMESTAMP, on any statement of a batch too.
	OwnTimestamp bool

	names    []MarkerName
	redacted string
	// variables numbers the markers as ScyllaDB does, where those of one name are one variable.
	variables []int
	distinct  int
	replay    replayRule
}

// Parse reads one statement. Its errors give a cause and a cure, and never quote the text.
func Parse(text string) (*Statement, error) {
	if len(text) > maxLength {
		return nil, errTooLong
	}
	if !utf8.ValidString(text) {
		return nil, errEncoding
	}
	lexemes, err := lex(text)
	if err != nil {
		return nil, err
	}
	lexemes = trim(lexemes)
	ts, markers := tokenize(lexemes)
	s := &Statement{Markers: markers, names: markerNames(ts)}
	s.variables, s.distinct = ts.variables()
	s.Kind, s.Verb = classify(ts)
	if err := s.check(ts); err != nil {
		return nil, err
	}
	if s.Text, s.redacted = s.render(lexemes); len(s.Text) > maxLength {
		return nil, errTooLong
	}
	s.Keyspace, s.Table = subject(s.Kind, ts)
	if s.Kind == Select {
		selection := ts.skip("SELECT", "DISTINCT")
		s.Star = selection.at(0).is("*") && selection.at(1).is("FROM")
	} else if s.Prepared() {
		s.readWrites(ts)
	}
	return s, nil
}

// Prepared reports whether the statement is sent as a prepared one, and so may take values.
func (s *Statement) Prepared() bool {
	return s.Kind == Select || s.Kind == Insert || s.Kind == Update || s.Kind == Delete || s.Kind == Batch
}

// Takes reports whether a server may ask for n values. Cassandra wants one for each marker, and
// ScyllaDB by default only one for a name that is used twice.
func (s *Statement) Takes(n int) bool { return n == s.Markers || n == s.distinct }

// OncePerName takes a value for each marker, and keeps only the first of those that share a name.
func (s *Statement) OncePerName(values []any) []any {
	kept := make([]any, 0, s.distinct)
	for i, variable := range s.variables {
		if variable == len(kept) && i < len(values) {
			kept = append(kept, values[i])
		}
	}
	return kept
}

// Writes reports whether the statement may change anything.
func (s *Statement) Writes() bool {
	return s.Kind != Select && s.Verb != "LIST" && s.Verb != "DESCRIBE"
}

// Redacted returns Text with ? for every string, number, UUID, blob, duration, boolean and null,
// and a space for every comment. It is the only form fit for errors, logs and telemetry.
func (s *Statement) Redacted() string { return s.redacted }

func classify(ts tokens) (Kind, string) {
	if ts.at(0).kind != word {
		return Other, "OTHER"
	}
	switch verb := strings.ToUpper(ts[0].text); verb {
	case "SELECT":
		return Select, verb
	case "INSERT":
		return Insert, verb
	case "UPDATE":
		return Update, verb
	case "DELETE":
		return Delete, verb
	case "BEGIN":
		return Batch, "BATCH"
	case "TRUNCATE":
		return Truncate, verb
	case "CREATE", "ALTER", "DROP":
		if ts.at(1).is("ROLE", "USER", "IDENTITY") {
			return Other, verb
		}
		return Schema, verb
	case "DESC", "DESCRIBE":
		return Other, "DESCRIBE"
	case "GRANT", "REVOKE", "LIST":
		return Other, verb
	default:
		return Other, "OTHER"
	}
}

// check refuses what cannot work through a pooled driver, whatever the server would say.
func (s *Statement) check(ts tokens) error {
	switch {
	case len(ts) == 0:
		return errEmpty
	case ts[0].is("USE"):
		return errUse
	case s.Kind == Batch:
		return checkBatch(ts)
	case ts.has(";"):
		return errSeveral
	case s.Prepared() && len(ts) == 1:
		return errOnlyVerb
	case !s.Prepared() && s.Markers > 0:
		return errMarkers
	default:
		return nil
	}
}

func checkBatch(ts tokens) error {
	for i, t := range ts {
		if t.is("APPLY") && ts.at(i+1).is("BATCH") {
			if i+2 < len(ts) {
				return errSeveral
			}
			return nil
		}
	}
	return errOpenBatch
}
