package codec

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/cql"
)

// ByName takes a value for each marker from a struct or a map, or a pointer to either.
func (c *Cache) ByName(source any, markers []cql.MarkerName) ([]any, error) {
	v := reflect.ValueOf(source)
	if v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	switch {
	case !v.IsValid():
		return nil, errors.New("the argument of Named is nil: pass a struct, a pointer to one, or a map")
	case v.Kind() == reflect.Struct:
		return c.fieldsByName(v, markers)
	case isStringMap(v.Type()):
		return entriesByName(v, markers)
	default:
		return nil, fmt.Errorf("the argument of Named is a %T: pass a struct, a pointer to one, or a map with string keys", source)
	}
}

func (c *Cache) fieldsByName(v reflect.Value, markers []cql.MarkerName) ([]any, error) {
	p := c.layout(v.Type()).planFor(len(markers), func(i int) string { return markers[i].Resolved })
	if p.err != nil {
		return nil, p.err
	}
	values := make([]any, len(markers))
	for i, f := range p.fields {
		if f == nil {
			return nil, fmt.Errorf("marker :%s matches no field of %s: add an exported field with the tag `cql:%q`, or correct the marker",
				markers[i].Typed, v.Type(), markers[i].Resolved)
		}
		values[i] = fieldValue(f.read(v))
	}
	return values, nil
}

// fieldValue gives a pointer to a copy if only that has the method which marshals it.
// Reads use the pointer's methods, and what they read must be written back alike.
func fieldValue(v reflect.Value) any {
	if !v.IsValid() {
		return nil // behind a nil embedded pointer, which is how null is read
	}
	value := v.Interface()
	if marshals(value) || !marshals(reflect.Zero(reflect.PointerTo(v.Type())).Interface()) {
		return value
	}
	copied := reflect.New(v.Type())
	copied.Elem().Set(v)
	return copied.Interface()
}

func marshals(value any) bool {
	switch value.(type) {
	case gocql.Marshaler, gocql.UDTMarshaler, driver.Valuer:
		return true
	}
	return false
}

// entriesByName matches keys as tags are matched: exactly, or else without regard to case.
func entriesByName(m reflect.Value, markers []cql.MarkerName) ([]any, error) {
	values := make([]any, len(markers))
	for i, marker := range markers {
		value := m.MapIndex(reflect.ValueOf(marker.Typed))
		if !value.IsValid() {
			value = m.MapIndex(reflect.ValueOf(marker.Resolved))
		}
		if !value.IsValid() {
			var err error
			if value, err = entryIgnoringCase(m, marker, markers); err != nil {
				return nil, err
			}
		}
		values[i] = value.Interface()
	}
	return values, nil
}

func entryIgnoringCase(m reflect.Value, marker cql.MarkerName, all []cql.MarkerName) (value reflect.Value, err error) {
	for entry := m.MapRange(); entry.Next(); {
		key := entry.Key().String()
		ownedByAnother := func(other cql.MarkerName) bool { return other.Resolved == key }
		switch {
		case !strings.EqualFold(key, marker.Typed), slices.ContainsFunc(all, ownedByAnother):
		case value.IsValid():
			return value, fmt.Errorf("marker :%s matches several keys of the map, which differ only in case: spell one as the marker is spelt", marker.Typed)
		default:
			value = entry.Value()
		}
	}
	if !value.IsValid() {
		return value, fmt.Errorf("marker :%s matches no key of the map: add it, with nil for null or Unset to leave the column alone", marker.Typed)
	}
	return value, nil
}
