package source

import (
	"database/sql"
	"encoding/binary"
	"errors"
)

// Value is a value as text, in the form that its column's [Kind] gives.
type Value = sql.NullString

// Row has a value for each column of a table. Those that the move does not use are NULL.
// The copy and the log give the same text for a value, so rows from either can be compared.
type Row []Value

// Of returns the values of some columns.
func (r Row) Of(columns []*Column) Row {
	values := make(Row, len(columns))
	for i, c := range columns {
		values[i] = r[c.Position]
	}
	return values
}

// Size is about how many bytes r takes.
func (r Row) Size() (size int) {
	for _, v := range r {
		size += len(v.String) + 8
	}
	return size
}

// Encode returns r as one string, which differs for any two rows.
func (r Row) Encode() string {
	var b []byte
	for _, v := range r {
		if v.Valid {
			b = append(binary.AppendUvarint(b, uint64(len(v.String))+1), v.String...)
		} else {
			b = append(b, 0)
		}
	}
	return string(b)
}

// Decode undoes [Row.Encode].
func Decode(encoded string) (r Row, err error) {
	for b := []byte(encoded); len(b) > 0; {
		size, n := binary.Uvarint(b)
		if n <= 0 || size > uint64(len(b)-n)+1 {
			return nil, errors.New("a stored row is damaged")
		}
		end := n + max(int(size), 1) - 1
		r, b = append(r, Value{String: string(b[n:end]), Valid: size > 0}), b[end:]
	}
	return r, nil
}
