// Package nativetype makes a gocql.NativeType under gocql and under ScyllaDB's fork
// of it, whose constructors take different arguments.
package nativetype

import (
	"reflect"
	"unsafe"

	"github.com/gocql/gocql"
)

// New is gocql.NewNativeType as gocql v1.7.0 has it.
func New(proto byte, typ gocql.Type, custom string) (t gocql.NativeType) {
	switch construct := any(gocql.NewNativeType).(type) {
	case func(byte, gocql.Type, string) gocql.NativeType:
		return construct(proto, typ, custom)
	case func(byte, gocql.Type) gocql.NativeType:
		t = construct(proto, typ)
	}
	// The fork takes the class in another function, which gocql lacks and so cannot be named.
	if field := reflect.ValueOf(&t).Elem().FieldByName("custom"); field.Kind() == reflect.String {
		*(*string)(unsafe.Pointer(field.UnsafeAddr())) = custom
	}
	return t
}
