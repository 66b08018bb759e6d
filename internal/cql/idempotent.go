package cql

import (
	"slices"
	"strings"
)

// Class is what matters about a parameter's type when a write is sent twice.
type Class uint8

// The classes of parameter.
const (
	Plain Class = iota
	Int         // the only type that can be a list's index
	Counter
	List // frozen or not, for the protocol does not say
	Set
	Map
)

// A Param is a bind marker as the server describes it.
type Param struct {
	Name  string // such as "id", "idx(l)", "key(m)", "in(id)" or "[ttl]"
	Class Class
}

// A Column is one that a statement writes. Keyspace is empty if the statement names none.
type Column struct{ Keyspace, Table, Name string }

// Idempotent reports whether sending the statement twice, with one timestamp, does what sending it
// once does. It says no when in doubt. A write needs params as the server gave them.
//
// A yes holds only if none of unlessLists is a list that is not frozen. Each copy of a write gives
// such a list's cells new ids, and an index names another element once the first copy has been
// applied. Only the table's definition tells those writes from ones to a map, a vector or a frozen list.
func (s *Statement) Idempotent(params []Param) (idempotent bool, unlessLists []Column) {
	if !s.Writes() {
		return true, nil
	}
	if !s.replay.possible || !s.Takes(len(params)) {
		return false, nil
	}
	unlessLists = slices.Clone(s.replay.unlessLists)
	for i, u := range s.replay.uses {
		if len(params) < s.Markers {
			i = s.variables[i]
		}
		switch p := params[i]; {
		case p.Class == Counter, u.role == operand && p.Class != Set && p.Class != Map,
			u.role == subscript && strings.HasPrefix(p.Name, "idx("):
			return false, nil
		case u.role == written && p.Class == List,
			u.role == subscript && p.Class == Int && !strings.HasPrefix(p.Name, "key("),
			u.role == namedSubscript && p.Class == Int:
			unlessLists = append(unlessLists, u.column)
		}
	}
	return true, unlessLists
}

// A replayRule is what the text says about idempotence, and what it leaves to the types.
type replayRule struct {
	possible    bool
	uses        []use // by marker
	unlessLists []Column
}

// A use is the part that a marker plays in a write.
type use struct {
	role   role
	column Column
}

type role uint8

const (
	harmless       role = iota // in WHERE or USING, or inside a value that is stored whole
	written                    // it may be the whole of a column's value
	subscript                  // c[?]
	namedSubscript             // c[:name], which the server reports by that name, whatever c is
	operand                    // c = c + ?
)

func (r *replayRule) deny() { r.possible = false }

// in returns the column of c's table that t names.
func (c Column) in(t token) Column {
	c.Name = t.resolve()
	return c
}

// readInsert reads what follows the name of the table.
func (r *replayRule) readInsert(table Column, ts tokens) {
	if !ts.at(0).is("(") { // JSON, whose text may hold a list
		r.deny()
		return
	}
	names, values := ts.cut("VALUES")
	values, _ = values.from(1).cut("USING")
	columns := names.items()
	for i, value := range values.items() {
		if i >= len(columns) {
			r.deny()
			return
		}
		r.readValue(table.in(columns[i].at(0)), value)
	}
}

// readAssignment reads one item of a SET clause.
func (r *replayRule) readAssignment(table Column, ts tokens) {
	column := table.in(ts.at(0))
	target, value := ts.cut("=")
	value = value.from(1)
	if last := len(target) - 1; target.at(last).is("+", "-") { // c += x
		r.readOperand(value)
		return
	}
	r.readTarget(table, target)
	switch _, sum := value.skip("-").cut("+", "-"); {
	case len(sum) == 0 && target.at(1).is("[", "."): // an element or a field is stored whole
		r.denyCalls(value)
	case len(sum) == 0:
		r.readValue(column, value)
	case value[0].name() && len(sum) == len(value)-1: // c = c + x
		r.readOperand(sum[1:])
	default: // such as l = x + l
		r.deny()
	}
}

// readTarget reads a column that is set or deleted. A subscript must be a map's key.
func (r *replayRule) readTarget(table Column, ts tokens) {
	column := table.in(ts.at(0))
	_, element := ts.cut("[")
	r.denyCalls(element)
	switch key := element.at(1); {
	case len(element) == 0:
	case len(element) == 3 && key.kind == marker && key.text == "?":
		r.uses[key.param] = use{subscript, column}
	case len(element) == 3 && key.kind == marker:
		r.uses[key.param] = use{namedSubscript, column}
	case len(element) == 3 && (key.kind == stringLit || key.kind == uuidLit):
	default:
		r.unlessLists = append(r.unlessLists, column)
	}
}

// readOperand reads what is added to a column or taken from it.
func (r *replayRule) readOperand(ts tokens) {
	switch {
	case len(ts) == 1 && ts[0].kind == marker:
		r.uses[ts[0].param].role = operand
	case ts.at(0).is("{") && ts.at(len(ts)-1).is("}"):
		r.denyCalls(ts)
	default:
		r.deny()
	}
}

// readValue reads the whole value of a column. Whatever is inside braces is part of a set, a map or
// a user-defined type, and so is stored whole. Parentheses prove nothing: ([1]) can be a list.
func (r *replayRule) readValue(column Column, ts tokens) {
	r.denyCalls(ts)
	braces := 0
	for _, t := range ts {
		switch {
		case t.is("{"):
			braces++
		case t.is("}"):
			braces--
		case braces > 0:
		case t.kind == marker:
			r.uses[t.param] = use{written, column}
		case t.is("["):
			r.unlessLists = append(r.unlessLists, column)
			return
		}
	}
}

// denyCalls denies function calls, which may give each copy of a write its own value.
func (r *replayRule) denyCalls(ts tokens) {
	for i, t := range ts {
		if t.name() && ts.at(i+1).is("(") && !t.is("WHERE", "AND", "IN", "CAST") {
			r.deny()
		}
	}
}
