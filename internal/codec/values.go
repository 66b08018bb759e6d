package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/gocql/gocql"

	released "github.com/cqlguard/cqlguard/internal/driver/codec"
)

// UnsetValue is the type of [Unset].
type UnsetValue = released.UnsetValue

// Unset is the bind value that leaves a column untouched.
const Unset UnsetValue = 0

// Buffers past these sizes are not kept, so that one large statement does not
// pin its memory in a pool.
const (
	maxKeptBytes  = 64 << 10
	maxKeptValues = 1024
)

// Values holds a copy of one statement's bind values, marshalled. The zero
// value is ready. After Encode, any number of goroutines may read it.
type Values struct {
	// Cache holds the layouts of structs bound to user-defined types. It may be nil.
	Cache *Cache
	// OnlyGocql, with Cache.GocqlValues, refuses every value that gocql does, a driver.Valuer too.
	OnlyGocql bool
	// BatchEntry is the statement's place in its batch, from 1. It is 0 outside a batch.
	BatchEntry int

	buf    []byte
	values []boundValue
	bound  []any
	// byMarker is the index of each marker's value, or -1. It is empty unless the values go by name.
	byMarker []int
}

type boundValue struct {
	data []byte
	name string
}

// MarshalCQL implements gocql.Marshaler.
func (b *boundValue) MarshalCQL(gocql.TypeInfo) ([]byte, error) { return b.data, nil }

// Encode replaces the contents of v with args, marshalled for params. After an
// error v is empty.
func (v *Values) Encode(params []gocql.ColumnInfo, args []any) (err error) {
	v.truncate()
	if v.Cache.asGocql() {
		if err := v.checkCountAsGocql(params, len(args)); err != nil {
			return err
		}
	} else if len(params) != len(args) {
		return wrongCount(len(params), len(args))
	}
	if v.buf == nil {
		// Never nil, so that an empty value differs from null.
		v.buf = make([]byte, 0, 128)
	}
	v.values = slices.Grow(v.values, len(args))[:len(args)]
	v.bound = slices.Grow(v.bound, len(args))[:len(args)]

	var i int
	defer func() {
		if r := recover(); r != nil {
			err = panicError(r)
		}
		if err != nil {
			v.truncate()
			err = &BadValueError{fmt.Errorf("cannot bind value %d (%v) to %s %s: %w",
				i+1, reflect.TypeOf(args[i]), params[i].Name, typeName(params[i].TypeInfo), err)}
		}
	}()
	for i = range args {
		if err := v.encodeAt(i, &params[i], args[i]); err != nil {
			return err
		}
	}
	v.matchNames(params)
	return nil
}

func wrongCount(markers, values int) error {
	return fmt.Errorf("the statement has %d bind markers but got %d values; pass one value per marker", markers, values)
}

func (v *Values) encodeAt(i int, param *gocql.ColumnInfo, arg any) error {
	if v.Cache.asGocql() {
		return v.encodeAsGocql(i, param.TypeInfo, arg)
	}
	t := param.TypeInfo.Type()
	if t == gocql.TypeTuple {
		return errTupleMarker
	}
	v.bound[i] = &v.values[i]
	buf, ok := appendDirect(v.buf, t, arg)
	if !ok {
		if isUnset(arg) {
			v.bound[i] = gocql.UnsetValue
			return nil
		}
		if reflect.TypeOf(arg) == namedValueType {
			return errors.New("gocql.NamedValue is not supported; pass the values in marker order")
		}
		value := reflect.ValueOf(arg)
		if value.Kind() == reflect.Slice && value.IsNil() && followsIn(param.Name) {
			// The server refuses null after IN, and a nil slice is Go's usual empty list.
			value = reflect.MakeSlice(value.Type(), 0, 0)
		}
		var err error
		if buf, err = v.Cache.encode(v.buf, param.TypeInfo, value, 0); err != nil || buf == nil {
			return err
		}
	}
	// Should buf grow later, this slice keeps the old array, which stays valid.
	v.values[i].data = slices.Clip(buf[len(v.buf):])
	v.buf = buf
	return nil
}

// followsIn knows the marker of IN ? by Cassandra's name for it, and by ScyllaDB's.
func followsIn(name string) bool {
	return strings.HasPrefix(name, "in(") || strings.HasPrefix(name, "IN(")
}

func isUnset(arg any) bool { return arg == Unset || arg == gocql.UnsetValue }

// Bound returns the values as a gocql Bind callback does. They are valid until
// the next Encode or Reset.
func (v *Values) Bound() []any { return v.bound }

// Bytes returns the value that the server gives marker i, or nil when it is null, unset or absent.
func (v *Values) Bytes(i int) []byte {
	if i >= 0 && i < len(v.byMarker) {
		i = v.byMarker[i]
	}
	if i < 0 || i >= len(v.values) {
		return nil
	}
	return v.values[i].data
}

// Size returns the total length of the values in bytes.
func (v *Values) Size() int { return len(v.buf) }

// Reset empties v, keeping Cache and any buffers of ordinary size.
func (v *Values) Reset() {
	v.truncate()
	if cap(v.buf) > maxKeptBytes {
		v.buf = nil
	}
	if cap(v.values) > maxKeptValues {
		v.values, v.bound, v.byMarker = nil, nil, nil
	}
}

func (v *Values) truncate() {
	clear(v.values)
	clear(v.bound)
	v.buf, v.values, v.bound, v.byMarker = v.buf[:0], v.values[:0], v.bound[:0], v.byMarker[:0]
}
