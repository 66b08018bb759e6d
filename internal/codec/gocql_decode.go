package codec

import (
	"database/sql"
	"fmt"
	"reflect"
	"slices"

	"github.com/gocql/gocql"
)

// decodeAsGocql leaves a destination to gocql. Only if gocql refuses it, and it has a
// shape that gocql lacks, is it read in this package's way.
func (c *Cache) decodeAsGocql(info gocql.TypeInfo, data []byte, dest any) error {
	if _, ok := dest.(gocql.Unmarshaler); ok {
		return unmarshalAsGocql(info, data, dest)
	}
	v := reflect.ValueOf(dest)
	if v.Kind() == reflect.Pointer && (v.IsNil() || endless(v.Type())) {
		return c.decodeInto(info, data, dest) // which says what is wrong
	}
	refusal := unmarshalAsGocql(info, data, dest)
	if refusal == nil {
		return nil
	}
	if tuple, ok := info.(gocql.TupleTypeInfo); ok && v.Kind() == reflect.Pointer {
		return c.decodeTupleAsGocql(tuple, data, v)
	}
	if lackedByGocql(v.Type(), nil) {
		return c.decodeInto(info, data, dest)
	}
	return refusal
}

func unmarshalAsGocql(info gocql.TypeInfo, data []byte, dest any) (err error) {
	defer func() {
		// gocql panics on some pairs of types, such as a tuple's int and an int32 field.
		if r := recover(); r != nil {
			err = panicError(r)
		}
	}()
	if err := gocql.Unmarshal(info, slices.Clip(data), dest); err != nil {
		return &GocqlError{err}
	}
	return nil
}

// endless holds for a pointer type that leads back to itself, which would fill gocql's stack.
func endless(t reflect.Type) bool {
	for range maxIndirections {
		if t = t.Elem(); t.Kind() != reflect.Pointer {
			return false
		}
	}
	return true
}

// lackedByGocql reports whether t is or holds an any, an array or a sql.Scanner.
func lackedByGocql(t reflect.Type, within []reflect.Type) bool {
	if slices.Contains(within, t) || t == reflect.TypeFor[gocql.UUID]() {
		return false
	}
	switch reflect.Zero(reflect.PointerTo(t)).Interface().(type) {
	case gocql.Unmarshaler, gocql.UDTUnmarshaler:
		return false
	case sql.Scanner:
		return true
	}
	within = append(within, t)
	switch t.Kind() {
	case reflect.Interface, reflect.Array:
		return true
	case reflect.Pointer, reflect.Slice:
		return lackedByGocql(t.Elem(), within)
	case reflect.Map:
		return lackedByGocql(t.Key(), within) || lackedByGocql(t.Elem(), within)
	case reflect.Struct:
		for i := range t.NumField() {
			if f := t.Field(i); (f.IsExported() || f.Anonymous) && lackedByGocql(f.Type, within) {
				return true
			}
		}
	default:
	}
	return t.Implements(reflect.TypeFor[sql.Scanner]())
}

// decodeTupleAsGocql reads a tuple column as gocql would into a destination for each element.
func (c *Cache) decodeTupleAsGocql(info gocql.TupleTypeInfo, rest elements, pointer reflect.Value) error {
	v := pointer.Elem()
	if v.Kind() == reflect.Pointer { // so the tuple is not null, or gocql would have stored nil
		v.Set(reflect.New(v.Type().Elem()))
		return c.decodeAsGocql(info, rest, v.Interface())
	}
	if _, ok := pointer.Interface().(sql.Scanner); ok && !c.byFields(info, v) || v.Kind() == reflect.Interface {
		return c.decode(info, rest, v)
	}
	if v.Kind() == reflect.Slice {
		v.Set(reflect.MakeSlice(v.Type(), len(info.Elems), len(info.Elems)))
	}
	at, err := c.tupleElements(info, v)
	if err != nil && len(info.Elems) > 1 {
		return err
	}
	spread := err != nil // one destination for each element is one for the column too
	for i, elem := range info.Elems {
		dest := pointer
		if !spread {
			dest = at.in(v, i).Addr()
		}
		data, err := rest.nextField()
		if err == nil {
			err = c.decodeAsGocql(elem, data, dest.Interface())
		}
		if err != nil {
			return fmt.Errorf("in tuple element %d: %w", i+1, err)
		}
	}
	return nil
}

// scanAsGocql takes a destination for each column, or as gocql does for each element of a tuple.
func (p *Page) scanAsGocql(dest []any) error {
	columns, cells := p.columns[p.hidden:], p.cells[p.hidden:]
	spread, parts, next := len(dest) != len(columns), p.cells[len(p.columns):], 0
	read := func(i int, info gocql.TypeInfo, data []byte) (err error) {
		into := dest[next]
		defer func() {
			if r := recover(); r != nil {
				err = panicError(r)
			}
			if err != nil {
				err = readError(i, &columns[i], reflect.TypeOf(into), err)
			}
		}()
		if next++; into == nil {
			return nil
		}
		return p.Cache.decodeAsGocql(info, data, into)
	}
	for i := range columns {
		tuple, ok := columns[i].TypeInfo.(gocql.TupleTypeInfo)
		if !ok || !spread {
			if err := read(i, columns[i].TypeInfo, cells[i].data); err != nil {
				return err
			}
			continue
		}
		for j, elem := range tuple.Elems {
			if err := read(i, elem, parts[j].data); err != nil {
				return err
			}
		}
		parts = parts[len(tuple.Elems):]
	}
	return nil
}

// storeAsMapScan adds a column to row under the keys, and with the values, of gocql's MapScan.
func (c *Cache) storeAsMapScan(row map[string]any, column *gocql.ColumnInfo, data elements) (err error) {
	tuple, ok := column.TypeInfo.(gocql.TupleTypeInfo)
	if !ok {
		row[column.Name], err = c.mapScanValue(column.TypeInfo, data)
		return err
	}
	for i, elem := range tuple.Elems {
		part, err := data.nextField()
		if err == nil {
			row[gocql.TupleColumnName(column.Name, i)], err = c.mapScanValue(elem, part)
		}
		if err != nil {
			return fmt.Errorf("in tuple element %d: %w", i+1, err)
		}
	}
	return nil
}

func (c *Cache) mapScanValue(info gocql.TypeInfo, data []byte) (value any, err error) {
	pointer := newAsGocql(info)
	if pointer == nil || unmarshalAsGocql(info, data, pointer) != nil {
		err = c.decodeInto(info, data, &value)
		return value, err
	}
	v := reflect.ValueOf(pointer).Elem()
	if v.Kind() == reflect.Slice && v.IsNil() { // MapScan copies each slice, so none is nil
		v = reflect.MakeSlice(v.Type(), 0, 0)
	}
	return v.Interface(), nil
}

// newAsGocql returns nil if gocql has no Go type for info, as for a vector.
func newAsGocql(info gocql.TypeInfo) (pointer any) {
	defer func() { _ = recover() }() // gocql panics on a map whose keys Go cannot compare
	if p, err := info.NewWithError(); err == nil {
		return p
	}
	return nil
}
