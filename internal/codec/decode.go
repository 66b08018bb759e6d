package codec

import (
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/gocql/gocql"
)

// decodeInto is decode for a destination as the caller passed it.
func (c *Cache) decodeInto(info gocql.TypeInfo, data []byte, dest any) error {
	v := reflect.ValueOf(dest)
	if v.Kind() != reflect.Pointer {
		if handled, err := c.decodeByMethod(info, data, dest); handled {
			return err
		}
		return errors.New("the destination is not a pointer; pass its address")
	}
	if v.IsNil() {
		return errors.New("the destination is a nil pointer; pass the address of a variable")
	}
	return c.decode(info, data, v.Elem())
}

// decodeColumn is decode for a whole column, which is gocql's to read if that is asked for.
func (c *Cache) decodeColumn(info gocql.TypeInfo, data []byte, v reflect.Value) error {
	if c.asGocql() {
		return c.decodeAsGocql(info, data, v.Addr().Interface())
	}
	return c.decode(info, data, v)
}

// decode stores data, which is nil for null, in the addressable v.
func (c *Cache) decode(info gocql.TypeInfo, data []byte, v reflect.Value) error {
	for indirections := 0; v.Kind() == reflect.Pointer; indirections++ {
		if isNull(info, data) {
			v.SetZero()
			return nil
		}
		if indirections > maxIndirections {
			return mismatch(info, v.Type())
		}
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	pointer := v.Addr().Interface()
	if decodeDirect(info.Type(), data, pointer) {
		return nil
	}
	nullable := isSQLNull(v.Type())
	if !nullable {
		if handled, err := c.decodeByMethod(info, data, pointer); handled {
			return err
		}
	}
	switch {
	case isNull(info, data):
		v.SetZero()
		return nil
	case nullable:
		v.FieldByName("Valid").SetBool(true)
		return c.decode(info, data, v.FieldByName("V"))
	case v.Kind() == reflect.Interface && v.NumMethod() == 0:
		value, err := c.natural(info, data)
		if err == nil {
			v.Set(value)
		}
		return err
	}

	switch t := info.(type) {
	case gocql.CollectionType:
		return c.decodeCollection(t, data, v)
	case gocql.TupleTypeInfo:
		return c.decodeTuple(t, data, v)
	case gocql.UDTTypeInfo:
		return c.decodeUDT(t, data, v)
	}
	return decodeScalar(info, data, v)
}

// isNull also holds for the empty value that Cassandra allows in types such as
// int, and that gocql writes for the zero time.
func isNull(info gocql.TypeInfo, data []byte) bool {
	return data == nil || len(data) == 0 && !isText(info.Type())
}

func (c *Cache) natural(info gocql.TypeInfo, data []byte) (reflect.Value, error) {
	t, err := naturalType(info)
	if err != nil {
		return reflect.Value{}, err
	}
	v := reflect.New(t).Elem()
	return v, c.decode(info, data, v)
}

func (c *Cache) decodeByMethod(info gocql.TypeInfo, data []byte, dest any) (handled bool, err error) {
	if u, ok := dest.(gocql.Unmarshaler); ok {
		return true, methodError(u, "UnmarshalCQL", u.UnmarshalCQL(info, slices.Clip(data)))
	}
	if u, ok := dest.(gocql.UDTUnmarshaler); ok {
		if udt, ok := info.(gocql.UDTTypeInfo); ok {
			return data != nil, unmarshalUDT(udt, data, u)
		}
	}
	if s, ok := dest.(sql.Scanner); ok && !c.byFields(info, reflect.Indirect(reflect.ValueOf(dest))) {
		value, err := c.driverValue(info, data)
		if err != nil {
			return true, err
		}
		return true, methodError(s, "Scan", s.Scan(value))
	}
	return false, nil
}

// driverValue is what a Scanner receives: one of the types that a SQL driver
// would pass if any can hold the value, and otherwise the natural type.
func (c *Cache) driverValue(info gocql.TypeInfo, data []byte) (any, error) {
	if isNull(info, data) {
		return nil, nil
	}
	switch t := info.Type(); {
	case intWidth(t) > 0, t == gocql.TypeTime, t == gocql.TypeVarint && len(data) <= 8:
		return decodeAs[int64](info, data)
	case t == gocql.TypeFloat:
		return decodeAs[float64](info, data)
	case isUUID(t), t == gocql.TypeVarint, t == gocql.TypeDecimal:
		return decodeAs[string](info, data)
	}
	v, err := c.natural(info, data)
	if err != nil {
		return nil, err
	}
	return v.Interface(), nil
}

func decodeAs[T any](info gocql.TypeInfo, data []byte) (any, error) {
	var value T
	err := decodeScalar(info, data, reflect.ValueOf(&value).Elem())
	return value, err
}

func (c *Cache) decodeElement(info gocql.TypeInfo, rest *elements, v reflect.Value) error {
	data, err := rest.next()
	if err == nil {
		err = c.decode(info, data, v)
	}
	if err != nil {
		return fmt.Errorf("in an element: %w", err)
	}
	return nil
}

func (c *Cache) decodeCollection(info gocql.CollectionType, rest elements, v reflect.Value) error {
	n, err := rest.count()
	if err != nil {
		return err
	}
	isMap := info.Type() == gocql.TypeMap
	switch {
	case isMap && v.Kind() == reflect.Map:
		return c.decodeMap(info.Key, info.Elem, n, rest, v)
	case !isMap && isSetMap(v.Type()):
		return c.decodeMap(info.Elem, nil, n, rest, v)
	case isMap || !isSequence(v.Type()):
		return mismatch(info, v.Type())
	}
	if err := resize(v, n); err != nil {
		return err
	}
	for i := range n {
		if err := c.decodeElement(info.Elem, &rest, v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

// resize gives a slice n new elements, or checks that an array has n.
func resize(v reflect.Value, n int) error {
	if v.Kind() == reflect.Slice {
		v.Set(reflect.MakeSlice(v.Type(), n, n))
	} else if v.Len() != n {
		return fmt.Errorf("the value does not have the %d elements of %s; use a slice", v.Len(), v.Type())
	}
	return nil
}

// decodeMap reads only keys when elemInfo is nil.
func (c *Cache) decodeMap(keyInfo, elemInfo gocql.TypeInfo, n int, rest elements, v reflect.Value) error {
	v.Set(reflect.MakeMapWithSize(v.Type(), n))
	key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	for range n {
		key.SetZero()
		elem.SetZero()
		if err := c.decodeElement(keyInfo, &rest, key); err != nil {
			return err
		}
		if key.Kind() == reflect.Interface && !key.Comparable() {
			return fmt.Errorf("a Go map cannot have %s keys; use a map whose keys are strings, structs or arrays", key.Elem().Type())
		}
		if elemInfo != nil {
			if err := c.decodeElement(elemInfo, &rest, elem); err != nil {
				return err
			}
		}
		v.SetMapIndex(key, elem)
	}
	return nil
}

func (c *Cache) decodeTuple(info gocql.TupleTypeInfo, rest elements, v reflect.Value) error {
	if v.Kind() == reflect.Slice {
		v.Set(reflect.MakeSlice(v.Type(), len(info.Elems), len(info.Elems)))
	}
	at, err := c.tupleElements(info, v)
	if err != nil {
		return err
	}
	for i, elem := range info.Elems {
		data, err := rest.nextField()
		if err == nil {
			err = c.decode(elem, data, at.in(v, i))
		}
		if err != nil {
			return fmt.Errorf("in tuple element %d: %w", i+1, err)
		}
	}
	return nil
}

func unmarshalUDT(info gocql.UDTTypeInfo, rest elements, u gocql.UDTUnmarshaler) error {
	for _, f := range info.Elements {
		if len(rest) == 0 {
			break
		}
		data, err := rest.next()
		if err != nil {
			return err
		}
		if err := u.UnmarshalUDT(f.Name, f.Type, data); err != nil {
			return methodError(u, "UnmarshalUDT", err)
		}
	}
	return nil
}

func (c *Cache) decodeUDT(info gocql.UDTTypeInfo, rest elements, v reflect.Value) error {
	if isStringMap(v.Type()) {
		return c.decodeUDTToMap(info, rest, v)
	}
	plan, err := c.udtPlan(info, v.Type())
	if err != nil {
		return err
	}
	v.SetZero()
	for i, f := range plan.fields {
		data, err := rest.nextField()
		if err == nil && f != nil {
			err = decodeField(info.Elements[i].Type, data, f, v, c.decode)
		}
		if err != nil {
			return fmt.Errorf("in field %s: %w", info.Elements[i].Name, err)
		}
	}
	return nil
}

func decodeField(info gocql.TypeInfo, data []byte, f *field, parent reflect.Value, decode func(gocql.TypeInfo, []byte, reflect.Value) error) error {
	if data == nil && !f.read(parent).IsValid() {
		// Null is no reason to allocate an embedded pointer.
		return nil
	}
	v, err := f.reach(parent)
	if err != nil {
		return err
	}
	return decode(info, data, v)
}

func (c *Cache) decodeUDTToMap(info gocql.UDTTypeInfo, rest elements, v reflect.Value) error {
	v.Set(reflect.MakeMapWithSize(v.Type(), len(info.Elements)))
	elem := reflect.New(v.Type().Elem()).Elem()
	for _, f := range info.Elements {
		elem.SetZero()
		data, err := rest.nextField()
		if err == nil {
			err = c.decode(f.Type, data, elem)
		}
		if err != nil {
			return fmt.Errorf("in field %s: %w", f.Name, err)
		}
		v.SetMapIndex(reflect.ValueOf(f.Name), elem)
	}
	return nil
}
