package sessiontest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/codec"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
	"github.com/cqlguard/cqlguard/session/sessiontest/internal/catalog"
)

// cell is a value that is marshalled already. Nil is null.
type cell []byte

func (c cell) MarshalCQL(gocql.TypeInfo) ([]byte, error) { return c, nil }

// encodeRow returns the statement's columns of row. It marshals the row as a
// user-defined type, which takes structs and maps by the session's own rules.
func encodeRow(s *catalog.Statement, row any) (fake.Row, error) {
	var fields []fake.Column
	index := func(name string) int {
		return slices.IndexFunc(fields, func(f fake.Column) bool { return f.Name == name })
	}
	for _, column := range slices.Concat(s.Columns, s.TableColumns()) {
		if index(column.Name) < 0 {
			fields = append(fields, column)
		}
	}
	byName, _ := row.(Row)
	for name := range byName {
		if index(name) < 0 {
			return nil, fmt.Errorf("%q is no column of the table or the result: use one of %v", name, fields)
		}
	}

	var values codec.Values
	param := gocql.ColumnInfo{TypeInfo: fake.UDT(s.Table.Keyspace, s.Table.Name, fields...)}
	if err := values.Encode([]gocql.ColumnInfo{param}, []any{row}); err != nil {
		return nil, fmt.Errorf("a %T does not fit: give a Row or a struct that suits the columns: %w", row, errors.Unwrap(err))
	}
	cells := splitCells(values.Bytes(0))
	if len(cells) != len(fields) {
		return nil, errors.New("the row is nil: give a Row or a struct")
	}
	encoded := make(fake.Row, len(s.Columns))
	for i, column := range s.Columns {
		encoded[i] = cells[index(column.Name)]
	}
	return encoded, nil
}

func splitCells(data []byte) (cells []cell) {
	for len(data) >= 4 {
		size := int(int32(binary.BigEndian.Uint32(data)))
		var value cell
		if data = data[4:]; size >= 0 && size <= len(data) {
			value, data = data[:size], data[size:]
		}
		cells = append(cells, value)
	}
	return cells
}

func decodeValue(param fake.Column, value fake.Value) any {
	if value.Unset {
		return session.Unset
	}
	var page codec.Page
	var decoded any
	page.Reset(oneValue{param, value.Bytes})
	if !page.Next() || page.Scan(&decoded) != nil {
		return value.Bytes // it has no Go form, like a map whose keys are lists
	}
	return decoded
}

// oneValue is a result of one row and one column.
type oneValue struct {
	column fake.Column
	data   []byte
}

func (v oneValue) Columns() []gocql.ColumnInfo {
	return []gocql.ColumnInfo{{Name: v.column.Name, TypeInfo: v.column.Type}}
}
func (oneValue) NumRows() int { return 1 }
func (oneValue) Close() error { return nil }
func (v oneValue) Scan(dest ...any) bool {
	return gocql.Unmarshal(v.column.Type, v.data, dest[0]) == nil
}
