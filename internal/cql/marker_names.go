package cql

import "strings"

// A MarkerName is the name of a :name marker. It is zero for a ?.
type MarkerName struct {
	Typed    string // in the case in which it was typed, with no quotes
	Resolved string // as Cassandra stores it
}

func markerNames(ts tokens) (names []MarkerName) {
	for _, t := range ts {
		switch {
		case t.kind != marker:
		case t.text == "?":
			names = append(names, MarkerName{})
		case t.text[0] == '"':
			name := lexeme{quotedName, t.text}.resolve()
			names = append(names, MarkerName{name, name})
		default:
			names = append(names, MarkerName{t.text, strings.ToLower(t.text)})
		}
	}
	return names
}

// MarkerNames has an entry for each marker, in order. It must not be changed.
func (s *Statement) MarkerNames() []MarkerName { return s.names }
