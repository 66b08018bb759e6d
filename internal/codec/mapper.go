package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/gocql/gocql"
)

// shape is how a row becomes a value.
type shape uint8

const (
	unplanned shape = iota
	asStruct
	asStructPointer
	asMap
	asSingleValue
)

// Mapper fills values of type T from rows. T is a struct or a pointer to one,
// map[string]any, or the value of a result's only column.
type Mapper[T any] struct {
	cache *Cache
	star  bool

	columns []gocql.ColumnInfo // those that shape and fields were chosen for
	shape   shape
	fields  []*field

	// stores is planned at the second row with these columns, so a lone row does not pay for it.
	stores        []store
	storesPlanned bool
}

// NewMapper returns a Mapper. With star, the statement did not name its columns,
// so one that matches no field is skipped, unless none matches.
func NewMapper[T any](cache *Cache, star bool) Mapper[T] {
	return Mapper[T]{cache: cache, star: star}
}

// Map zeroes *into and fills it from the current row of p.
func (m *Mapper[T]) Map(p *Page, into *T) error {
	if into == nil {
		return errors.New("the destination is a nil pointer; pass the address of a variable")
	}
	var zero T
	*into = zero
	if !p.onRow {
		return errNoRow
	}
	columns, cells := p.columns[p.hidden:], p.cells[p.hidden:]
	if m.shape == unplanned || !identical(columns, m.columns) {
		var err error
		m.columns, m.stores, m.storesPlanned = columns, nil, false
		if m.shape, m.fields, err = m.cache.rowPlan(reflect.TypeFor[T](), columns, m.star); err != nil {
			return err
		}
	} else if !m.storesPlanned {
		if m.storesPlanned = true; m.shape == asStruct && !m.cache.asGocql() {
			m.stores = planStores(m.fields, cells)
		}
	}
	//nolint:gosec // The stores were planned for T.
	if m.stores != nil && storeRow(m.stores, cells, unsafe.Pointer(into)) {
		return nil
	}
	return m.convert(columns, cells, into)
}

// convert takes any shape and type, and explains what does not fit.
func (m *Mapper[T]) convert(columns []gocql.ColumnInfo, cells []cell, into *T) (err error) {
	var i int
	defer func() {
		if r := recover(); r != nil {
			err = panicError(r)
		}
		if err != nil {
			t := reflect.TypeFor[T]()
			if i < len(m.fields) {
				err = fmt.Errorf("in field %s %s: %w", m.fields[i].path, m.fields[i].typ, err)
			}
			err = readError(i, &columns[i], t, err)
		}
	}()
	row := reflect.ValueOf(into)
	switch m.shape {
	case asSingleValue:
		return m.cache.decodeColumn(columns[0].TypeInfo, cells[0].data, row.Elem())
	case asMap:
		values := make(map[string]any, len(columns))
		var value any
		for i = range columns {
			if m.cache.asGocql() {
				if err := m.cache.storeAsMapScan(values, &columns[i], cells[i].data); err != nil {
					return err
				}
				continue
			}
			if err := m.cache.decodeInto(columns[i].TypeInfo, cells[i].data, &value); err != nil {
				return err
			}
			values[columns[i].Name] = value
		}
		row.Elem().Set(reflect.ValueOf(values))
		return nil
	case asStructPointer:
		row = row.Elem()
		row.Set(reflect.New(row.Type().Elem()))
	case asStruct, unplanned:
	}
	base, direct := row.UnsafePointer(), !m.cache.asGocql()
	for i = range m.fields {
		f, c := m.fields[i], &cells[i]
		if f == nil {
			continue
		}
		//nolint:gosec // The offset and the type come from this struct's own reflect.Type.
		if direct && f.direct != nil && (c.data == nil || decodeDirect(c.typ, c.data, f.direct(unsafe.Add(base, f.offset)))) {
			continue
		}
		if err := decodeField(columns[i].TypeInfo, c.data, f, row.Elem(), m.cache.decodeColumn); err != nil {
			return err
		}
	}
	return nil
}

// rowPlan chooses how rows with these columns become a t. For a struct it also
// returns each column's field.
func (c *Cache) rowPlan(t reflect.Type, columns []gocql.ColumnInfo, star bool) (shape, []*field, error) {
	single := len(columns) == 1
	if isStringMap(t) && t.Elem() == reflect.TypeFor[any]() && (!single || !scans(t)) {
		return asMap, nil, nil
	}
	target, form := t, asStruct
	if t.Kind() == reflect.Pointer {
		target, form = t.Elem(), asStructPointer
	}
	var l *layout
	if target.Kind() == reflect.Struct {
		l = c.layout(target)
	}
	if l == nil || l.builtin || l.scans && !l.record && single {
		if !single {
			return unplanned, nil, fmt.Errorf("%s holds one value but the row has %d columns; select one, or use a struct or map[string]any", t, len(columns))
		}
		return asSingleValue, nil, nil
	}

	p := l.planFor(len(columns), func(i int) string { return columns[i].Name })
	if p.err != nil {
		return unplanned, nil, fmt.Errorf("cannot map the row: %w", p.err)
	}
	if single && p.matched == 0 && c.holdsWhole(l, columns[0].TypeInfo, star) {
		return asSingleValue, nil, nil
	}
	if i := slices.Index(p.fields, nil); i >= 0 && (!star || p.matched == 0 && len(l.fields) > 0) {
		return unplanned, nil, fmt.Errorf("column %d (%s %s) matches no field of %s; add an exported field with the tag `cql:%q`, or leave the column out",
			i+1, columns[i].Name, typeName(columns[i].TypeInfo), t, columns[i].Name)
	}
	return form, p.fields, nil
}

// holdsWhole reports whether a struct with no field for a lone column stands for
// that column's value.
func (c *Cache) holdsWhole(l *layout, info gocql.TypeInfo, star bool) bool {
	if l.scans && !star {
		return true
	}
	switch t := info.(type) {
	case gocql.TupleTypeInfo:
		return !star || len(l.positions) == len(t.Elems)
	case gocql.UDTTypeInfo:
		if !star || reflect.PointerTo(l.typ).Implements(reflect.TypeFor[gocql.UDTUnmarshaler]()) {
			return true
		}
		_, err := c.udtPlan(t, l.typ)
		return err == nil
	}
	return false
}
