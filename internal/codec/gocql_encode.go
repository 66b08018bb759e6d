package codec

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/gocql/gocql"
)

// checkCountAsGocql counts as gocql does, for which a tuple is one value for each element.
func (v *Values) checkCountAsGocql(params []gocql.ColumnInfo, got int) error {
	want, advice := 0, ""
	for i := range params {
		n := tupleLen(params[i].TypeInfo)
		if want += max(n, 1); n > 1 && advice == "" {
			advice = fmt.Sprintf("cannot bind %s %s: %v", params[i].Name, typeName(params[i].TypeInfo), errTupleMarker)
		}
	}
	switch {
	case got == want && advice == "":
		return nil
	case got == want: // gocql would panic
		return errors.New(advice)
	case advice == "":
		advice = wrongCount(want, got).Error()
	}
	if v.BatchEntry > 0 {
		return explainedRefusal(advice, fmt.Errorf("gocql: batch statement %d expected %d values send got %d", v.BatchEntry-1, want, got))
	}
	return explainedRefusal(advice, fmt.Errorf("gocql: expected %d values send got %d", want, got))
}

// encodeAsGocql gives value i the bytes and the name that gocql would.
func (v *Values) encodeAsGocql(i int, info gocql.TypeInfo, arg any) error {
	name, arg := splitNamed(arg)
	v.values[i].name, v.bound[i] = name, &v.values[i]
	if isUnset(arg) {
		v.bound[i] = gocql.UnsetValue
	} else if err := v.appendAsGocql(i, info, arg); err != nil {
		return err
	}
	switch {
	case name == "":
	case v.BatchEntry > 0:
		// gocql refuses this only as it writes the frame, by when the attempt counts as sent.
		return explainedRefusal("a batch cannot carry the names of values; pass them in marker order, without gocql.NamedValue",
			errors.New("gocql: named query values are not supported in batches, please see https://issues.apache.org/jira/browse/CASSANDRA-10246"))
	default:
		v.bound[i] = gocql.NamedValue(name, v.bound[i])
	}
	return nil
}

// appendAsGocql copies the bytes that gocql gives, which may be the caller's own.
func (v *Values) appendAsGocql(i int, info gocql.TypeInfo, arg any) error {
	buf, ok := []byte(nil), false
	if _, isTime := arg.(time.Time); !isTime { // the one direct path that differs from gocql's
		buf, ok = appendDirect(v.buf, info.Type(), arg)
	}
	if !ok {
		data, err := v.marshalAsGocql(info, arg, 0)
		if err != nil || data == nil {
			return err
		}
		buf = v.buf
		buf = append(buf, data...)
	}
	v.values[i].data = slices.Clip(buf[len(v.buf):])
	v.buf = buf
	return nil
}

// marshalAsGocql asks a Valuer only once gocql has refused it, and leaves its answer to
// gocql too. So no value gets bytes that gocql would not have written.
func (v *Values) marshalAsGocql(info gocql.TypeInfo, arg any, indirections int) ([]byte, error) {
	value := reflect.ValueOf(arg)
	if err := checkForGocql(value, nesting(info), indirections); err != nil {
		return nil, err
	}
	data, refusal := gocql.Marshal(info, arg)
	if refusal == nil {
		return data, nil
	}
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		if _, ok := value.Interface().(gocql.Marshaler); ok {
			return nil, &GocqlError{refusal}
		}
		value = value.Elem()
	}
	if v.OnlyGocql || !value.IsValid() {
		return nil, &GocqlError{refusal}
	}
	switch receiver := withAllMethods(value).(type) {
	case gocql.Marshaler, gocql.UDTMarshaler:
	case driver.Valuer:
		if v.Cache.byFields(info, value) {
			break
		}
		inner, err := valueOf(receiver, value, info)
		if err != nil || inner == nil {
			return nil, err
		}
		return v.marshalAsGocql(info, inner, indirections+1)
	}
	return nil, &GocqlError{refusal}
}

// checkForGocql looks, down to the given depth, for what gocql would not survive or would
// get wrong: it follows a cycle until the stack is full, and takes Unset for the number 0.
func checkForGocql(v reflect.Value, depth, indirections int) error {
	switch {
	case indirections > maxIndirections:
		return errCycle
	case !v.IsValid() || v.Type().Implements(reflect.TypeFor[gocql.Marshaler]()):
		return nil
	case v.Type() == reflect.TypeFor[UnsetValue]():
		return errNestedUnset
	case v.Kind() == reflect.Pointer:
		return checkForGocql(v.Elem(), depth, indirections+1)
	case v.Kind() == reflect.Interface:
		return checkForGocql(v.Elem(), depth, indirections)
	case depth == 0:
		return nil
	}
	var err error
	switch {
	case v.Kind() == reflect.Struct:
		for i := 0; i < v.NumField() && err == nil; i++ {
			if f := v.Field(i); f.CanInterface() {
				err = checkForGocql(f, depth-1, 0)
			}
		}
	case isSequence(v.Type()) && mayHoldAny(v.Type().Elem()):
		for i := 0; i < v.Len() && err == nil; i++ {
			err = checkForGocql(v.Index(i), depth-1, 0)
		}
	case v.Kind() == reflect.Map && (mayHoldAny(v.Type().Key()) || mayHoldAny(v.Type().Elem())):
		for entry := v.MapRange(); err == nil && entry.Next(); {
			if err = checkForGocql(entry.Key(), depth-1, 0); err == nil {
				err = checkForGocql(entry.Value(), depth-1, 0)
			}
		}
	}
	return err
}

// mayHoldAny spares a collection of plain values a walk over each.
func mayHoldAny(t reflect.Type) bool {
	k := t.Kind()
	return k == reflect.Interface || k == reflect.Pointer || k == reflect.Struct || k == reflect.Map || isSequence(t) && !isBytes(t)
}

// nesting is how many levels of elements a type has.
func nesting(info gocql.TypeInfo) (levels int) {
	switch t := info.(type) {
	case gocql.CollectionType:
		levels = 1 + max(nesting(t.Key), nesting(t.Elem))
	case gocql.TupleTypeInfo:
		for _, elem := range t.Elems {
			levels = max(levels, 1+nesting(elem))
		}
	case gocql.UDTTypeInfo:
		for _, f := range t.Elements {
			levels = max(levels, 1+nesting(f.Type))
		}
	}
	return levels
}
