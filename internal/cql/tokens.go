package cql

import (
	"slices"
	"strings"
)

// A token is a lexeme that means something, placed in its statement.
type token struct {
	lexeme
	depth int // brackets open around it; a bracket lies outside its own pair
	param int // for a marker, its index among the markers
}

type tokens []token

// tokenize drops blanks, follows brackets and finds the bind markers, which it counts.
func tokenize(lexemes []lexeme) (ts tokens, markers int) {
	ts = make(tokens, 0, len(lexemes))
	var open []byte
	for _, l := range lexemes {
		if l.blank() {
			continue
		}
		if l.is(")", "]", "}") && len(open) > 0 {
			open = open[:len(open)-1]
		}
		t := token{lexeme: l, depth: len(open)}
		named := l.name() && ts.endsInMarkerColon(open)
		if named {
			ts = ts[:len(ts)-1]
		}
		if named || l.is("?") {
			t.kind, t.param = marker, markers
			markers++
		}
		if l.is("(", "[", "{") {
			open = append(open, l.text[0])
		}
		ts = append(ts, t)
	}
	return ts, markers
}

// variables gives each marker a number, which markers of one name share, and counts the numbers.
func (ts tokens) variables() (byMarker []int, count int) {
	byName := make(map[string]int)
	for _, t := range ts {
		if t.kind != marker {
			continue
		}
		name := lexeme{word, t.text}
		if t.text[0] == '"' {
			name.kind = quotedName
		}
		number, seen := byName[name.resolve()]
		if t.text == "?" || !seen {
			number = count
			count++
		}
		if t.text != "?" {
			byName[name.resolve()] = number
		}
		byMarker = append(byMarker, number)
	}
	return byMarker, count
}

// endsInMarkerColon tells the colon of :name from that of {key:value}, which follows a whole term.
func (ts tokens) endsInMarkerColon(open []byte) bool {
	if !ts.at(len(ts) - 1).is(":") {
		return false
	}
	if len(open) == 0 || open[len(open)-1] != '{' {
		return true
	}
	before := ts.at(len(ts) - 2)
	return before.kind == symbol && !before.is(")", "]", "}")
}

// at returns token i or, out of range, a token that matches nothing.
func (ts tokens) at(i int) token {
	if i < 0 || i >= len(ts) {
		return token{}
	}
	return ts[i]
}

func (ts tokens) from(i int) tokens { return ts[min(i, len(ts)):] }

// skip drops each of the keywords in turn, where it comes first.
func (ts tokens) skip(keywords ...string) tokens {
	for _, keyword := range keywords {
		if ts.at(0).is(keyword) {
			ts = ts[1:]
		}
	}
	return ts
}

// cut splits ts before the first of the texts that is outside all brackets.
func (ts tokens) cut(texts ...string) (before, rest tokens) {
	for i, t := range ts {
		if t.depth == 0 && t.is(texts...) {
			return ts[:i], ts[i:]
		}
	}
	return ts, nil
}

// after returns what follows the first such text, if any.
func (ts tokens) after(text string) tokens {
	_, rest := ts.cut(text)
	return rest.from(1)
}

func (ts tokens) has(text string) bool {
	return slices.ContainsFunc(ts, func(t token) bool { return t.is(text) })
}

// qualifiedName reads a leading name or keyspace.name.
func (ts tokens) qualifiedName() (keyspace, name string, rest tokens) {
	if ts.at(1).is(".") {
		return ts.at(0).resolve(), ts.at(2).resolve(), ts.from(3)
	}
	return "", ts.at(0).resolve(), ts.from(1)
}

// resolve returns the name as Cassandra stores it, or "" when l is not a name.
func (l lexeme) resolve() string {
	switch l.kind {
	case word:
		return strings.ToLower(l.text)
	case quotedName:
		return strings.ReplaceAll(l.text[1:len(l.text)-1], `""`, `"`)
	default:
		return ""
	}
}
