package codec

import (
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/gocql/gocql"
)

// maxIndirections stops a pointer or a Valuer that leads back to itself.
const maxIndirections = 16

// encode appends v to buf, which must not be nil. For null it returns nil.
func (c *Cache) encode(buf []byte, info gocql.TypeInfo, v reflect.Value, indirections int) ([]byte, error) {
	switch {
	case !v.IsValid():
		return nil, nil
	case indirections > maxIndirections:
		return nil, errCycle
	case v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface:
		return c.encode(buf, info, v.Elem(), indirections+1)
	case v.Type() == reflect.TypeFor[UnsetValue]() || v.Type() == reflect.TypeOf(gocql.UnsetValue):
		return nil, errNestedUnset
	case isSQLNull(v.Type()):
		if !v.FieldByName("Valid").Bool() {
			return nil, nil
		}
		return c.encode(buf, info, v.FieldByName("V"), indirections+1)
	}

	receiver := withAllMethods(v)
	if m, ok := receiver.(gocql.Marshaler); ok {
		data, err := m.MarshalCQL(info)
		if err != nil || data == nil {
			return nil, methodError(m, "MarshalCQL", err)
		}
		return append(buf, data...), nil
	}
	if m, ok := receiver.(gocql.UDTMarshaler); ok {
		if udt, ok := info.(gocql.UDTTypeInfo); ok {
			return marshalUDT(buf, udt, m)
		}
	}
	if valuer, ok := receiver.(driver.Valuer); ok && !c.byFields(info, v) {
		value, err := valueOf(valuer, v, info)
		if err != nil {
			return nil, err
		}
		return c.encode(buf, info, reflect.ValueOf(value), indirections+1)
	}
	if (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.IsNil() {
		return nil, nil
	}

	switch t := info.(type) {
	case gocql.CollectionType:
		return c.encodeCollection(buf, t, v)
	case gocql.TupleTypeInfo:
		return c.encodeTuple(buf, t, v)
	case gocql.UDTTypeInfo:
		return c.encodeUDT(buf, t, v)
	}
	return encodeScalar(buf, info, v)
}

// valueOf returns what v, whose methods valuer has, stands for.
func valueOf(valuer driver.Valuer, v reflect.Value, info gocql.TypeInfo) (any, error) {
	if isSQLNull(v.Type()) {
		if !v.FieldByName("Valid").Bool() {
			return nil, nil
		}
		return v.FieldByName("V").Interface(), nil
	}
	value, err := valuer.Value()
	if err != nil {
		return nil, methodError(valuer, "Value", err)
	}
	// Such bytes are JSON or the like, and would pass for a list of small numbers.
	if _, isBytes := value.([]byte); isBytes && (info.Type() == gocql.TypeList || info.Type() == gocql.TypeSet) {
		return nil, fmt.Errorf("the Value method of %s gives bytes, and the column is a collection; convert it to a plain slice", v.Type())
	}
	return value, nil
}

// withAllMethods returns v or a pointer to it, so that a conversion method with
// a pointer receiver is never bypassed.
func withAllMethods(v reflect.Value) any {
	if v.CanAddr() {
		return v.Addr().Interface()
	}
	value := v.Interface()
	if _, ok := value.(gocql.Marshaler); ok {
		return value
	}
	switch reflect.Zero(reflect.PointerTo(v.Type())).Interface().(type) {
	case gocql.Marshaler, gocql.UDTMarshaler, driver.Valuer:
		pointer := reflect.New(v.Type())
		pointer.Elem().Set(v)
		return pointer.Interface()
	}
	return value
}

// encodeField appends v, which may be null, after its length.
func (c *Cache) encodeField(buf []byte, info gocql.TypeInfo, v reflect.Value) (out []byte, null bool, err error) {
	buf = appendLength(buf, -1)
	out, err = c.encode(buf, info, v, 0)
	if out == nil {
		return buf, true, err
	}
	binary.BigEndian.PutUint32(out[len(buf)-lengthSize:], uint32(len(out)-len(buf))) //nolint:gosec // Frames are far below 2 GiB.
	return out, false, nil
}

func (c *Cache) encodeElement(buf []byte, info gocql.TypeInfo, v reflect.Value) ([]byte, error) {
	buf, null, err := c.encodeField(buf, info, v)
	if err != nil {
		return nil, fmt.Errorf("in an element: %w", err)
	}
	if null {
		return nil, errors.New("a collection cannot hold null; leave out the nil element")
	}
	return buf, nil
}

func (c *Cache) encodeCollection(buf []byte, info gocql.CollectionType, v reflect.Value) ([]byte, error) {
	isMap := info.Type() == gocql.TypeMap
	switch {
	case isMap && v.Kind() == reflect.Map:
		return c.encodeMap(buf, info.Key, info.Elem, v)
	case !isMap && isSetMap(v.Type()):
		return c.encodeMap(buf, info.Elem, nil, v)
	case isMap || !isSequence(v.Type()):
		return nil, mismatch(info, v.Type())
	}
	start, entries, isSet := len(buf), make([]span, 0, 16), info.Type() == gocql.TypeSet
	buf = appendLength(buf, v.Len())
	for i := range v.Len() {
		var err error
		from := len(buf)
		if buf, err = c.encodeElement(buf, info.Elem, v.Index(i)); err != nil {
			return nil, err
		}
		if isSet {
			entries = append(entries, span{from, len(buf)})
		}
	}
	if isSet {
		return sortEntries(buf, start, info.Elem, entries), nil
	}
	return buf, nil
}

// encodeMap appends only the keys when elemInfo is nil.
func (c *Cache) encodeMap(buf []byte, keyInfo, elemInfo gocql.TypeInfo, v reflect.Value) ([]byte, error) {
	start, entries := len(buf), make([]span, 0, 16)
	buf = appendLength(buf, v.Len())
	key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	for entry := v.MapRange(); entry.Next(); {
		var err error
		from := len(buf)
		key.SetIterKey(entry)
		if buf, err = c.encodeElement(buf, keyInfo, key); err != nil {
			return nil, err
		}
		if elemInfo != nil {
			elem.SetIterValue(entry)
			if buf, err = c.encodeElement(buf, elemInfo, elem); err != nil {
				return nil, err
			}
		}
		entries = append(entries, span{from, len(buf)})
	}
	return sortEntries(buf, start, keyInfo, entries), nil
}

func (c *Cache) encodeTuple(buf []byte, info gocql.TupleTypeInfo, v reflect.Value) ([]byte, error) {
	at, err := c.tupleElements(info, v)
	if err != nil {
		return nil, err
	}
	for i, elem := range info.Elems {
		if buf, _, err = c.encodeField(buf, elem, at.in(v, i)); err != nil {
			return nil, fmt.Errorf("in tuple element %d: %w", i+1, err)
		}
	}
	return buf, nil
}

func marshalUDT(buf []byte, info gocql.UDTTypeInfo, m gocql.UDTMarshaler) ([]byte, error) {
	for _, f := range info.Elements {
		data, err := m.MarshalUDT(f.Name, f.Type)
		if err != nil {
			return nil, methodError(m, "MarshalUDT", err)
		}
		buf = appendElement(buf, data)
	}
	return buf, nil
}

func (c *Cache) encodeUDT(buf []byte, info gocql.UDTTypeInfo, v reflect.Value) ([]byte, error) {
	if isStringMap(v.Type()) {
		return c.encodeUDTFromMap(buf, info, v)
	}
	plan, err := c.udtPlan(info, v.Type())
	if err != nil {
		return nil, err
	}
	for _, f := range plan.spare {
		if value := f.read(v); value.IsValid() && !value.IsZero() {
			return nil, fmt.Errorf("type %s has no field for %s, whose value would be lost; add one, or tag it `cql:\"-\"`", info.Name, f.path)
		}
	}
	for i, f := range plan.fields {
		var value reflect.Value
		if f != nil {
			value = f.read(v)
		}
		if buf, _, err = c.encodeField(buf, info.Elements[i].Type, value); err != nil {
			return nil, fmt.Errorf("in field %s: %w", info.Elements[i].Name, err)
		}
	}
	return buf, nil
}

func (c *Cache) encodeUDTFromMap(buf []byte, info gocql.UDTTypeInfo, v reflect.Value) ([]byte, error) {
	for entry := v.MapRange(); entry.Next(); {
		key := entry.Key().String()
		if !slices.ContainsFunc(info.Elements, func(f gocql.UDTField) bool { return f.Name == key }) {
			return nil, fmt.Errorf("a key of the map is not a field of %s; use only its fields", info)
		}
	}
	for _, f := range info.Elements {
		var err error
		if buf, _, err = c.encodeField(buf, f.Type, v.MapIndex(reflect.ValueOf(f.Name))); err != nil {
			return nil, fmt.Errorf("in field %s: %w", f.Name, err)
		}
	}
	return buf, nil
}
