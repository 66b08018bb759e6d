package codec

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/gocql/gocql"
)

// GocqlError holds the error that gocql itself returns for a value. Its own text
// leaves that out, because gocql's may quote the value.
type GocqlError struct{ Err error }

func (*GocqlError) Error() string {
	return "gocql refuses it; its message may hold data, so reach it by unwrapping this error"
}

// Unwrap returns gocql's error.
func (e *GocqlError) Unwrap() error { return e.Err }

func (c *Cache) asGocql() bool { return c != nil && c.GocqlValues }

// encodeAsGocql leaves value i to gocql, and copies the bytes, which may be the caller's own.
func (v *Values) encodeAsGocql(i int, param *gocql.ColumnInfo, arg any) error {
	v.bound[i] = &v.values[i]
	if isUnset(arg) {
		v.bound[i] = gocql.UnsetValue
		return nil
	}
	if reflect.TypeOf(arg) == namedValueType {
		return fmt.Errorf("gocql.NamedValue is not supported")
	}
	data, err := gocql.Marshal(param.TypeInfo, arg)
	if err != nil {
		return &GocqlError{err}
	}
	if data != nil {
		start := len(v.buf)
		v.buf = append(v.buf, data...)
		v.values[i].data = slices.Clip(v.buf[start:])
	}
	return nil
}
