// Package value shows a CQL value of any type as text and as JSON.
//
// It works from the bytes, because Go's types lose things that must be shown: a map's
// order, keys that are collections, and the difference between null and zero.
package value

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/gocql/gocql"
)

type kind uint8

const (
	null   kind = iota
	number      // or a boolean: bare in CQL and in JSON
	word        // bare in CQL, and a string in JSON
	text        // a string in both
	list
	set
	tuple
	dictionary // a map, or a user-defined type
)

// Value is one cell, or a part of one. The zero value is null.
type Value struct {
	kind  kind
	text  string
	items []Value // of a dictionary, keys and values in turn
}

// UnmarshalCQL implements gocql.Unmarshaler.
func (v *Value) UnmarshalCQL(info gocql.TypeInfo, data []byte) (err error) {
	*v, err = decode(info, data)
	return err
}

// String returns v as CQL writes it, but with no quotes around a string that stands alone.
func (v Value) String() string {
	if v.kind == text {
		return v.text
	}
	return string(v.appendLiteral(nil))
}

func (v Value) appendLiteral(b []byte) []byte {
	brackets := "{}"
	switch v.kind {
	case null:
		return append(b, "null"...)
	case number, word:
		return append(b, v.text...)
	case text:
		return append(b, "'"+strings.ReplaceAll(v.text, "'", "''")+"'"...)
	case list:
		brackets = "[]"
	case tuple:
		brackets = "()"
	}
	b = append(b, brackets[0])
	for i, item := range v.items {
		if v.kind == dictionary && i%2 == 1 {
			b = append(b, ": "...)
		} else if i > 0 {
			b = append(b, ", "...)
		}
		b = item.appendLiteral(b)
	}
	return append(b, brackets[1])
}

// Row returns the named cells as one value, which JSON shows as an object.
func Row(names []string, cells []Value) Value {
	row := Value{kind: dictionary}
	for i, name := range names {
		row.items = append(row.items, Value{kind: word, text: name}, cells[i])
	}
	return row
}

// AppendJSON appends v to b. A number keeps all its digits, and a key becomes its [Value.String].
func (v Value) AppendJSON(b []byte) []byte {
	brackets := "[]"
	switch v.kind {
	case null, number:
		return v.appendLiteral(b)
	case word, text:
		return appendString(b, v.text)
	case dictionary:
		brackets = "{}"
	}
	b = append(b, brackets[0])
	for i, item := range v.items {
		if v.kind == dictionary && i%2 == 1 {
			b = item.AppendJSON(append(b, ':'))
			continue
		}
		if i > 0 {
			b = append(b, ',')
		}
		if v.kind == dictionary {
			b = appendString(b, item.String())
		} else {
			b = item.AppendJSON(b)
		}
	}
	return append(b, brackets[1])
}

func appendString(b []byte, s string) []byte {
	out := bytes.NewBuffer(b)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // neither a string nor a buffer can fail
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}
