package codec

import (
	"bytes"
	"encoding/binary"
	"math"
	"reflect"
	"time"
	"unsafe"

	"github.com/gocql/gocql"
)

// The direct paths serve the common types without reflection. They decline
// whatever is unusual or wrong, and the general path then converts or explains it.

func appendDirect(buf []byte, t gocql.Type, arg any) ([]byte, bool) {
	switch v := arg.(type) {
	case string:
		if isText(t) {
			return append(buf, v...), true
		}
	case []byte:
		if isText(t) && v != nil {
			return append(buf, v...), true
		}
	case int:
		return appendInt(buf, intWidth(t), int64(v))
	case int32:
		return appendInt(buf, intWidth(t), int64(v))
	case int64:
		return appendInt(buf, intWidth(t), v)
	case bool:
		if t == gocql.TypeBoolean {
			return appendBool(buf, v), true
		}
	case float64:
		if t == gocql.TypeDouble {
			return binary.BigEndian.AppendUint64(buf, math.Float64bits(v)), true
		}
	case gocql.UUID:
		if isUUID(t) {
			return append(buf, v[:]...), true
		}
	case time.Time:
		return appendTime(buf, t, v)
	}
	return nil, false
}

func decodeDirect(t gocql.Type, data []byte, dest any) bool {
	switch d := dest.(type) {
	case *string:
		if d != nil && isText(t) {
			*d = string(data)
			return true
		}
	case *[]byte:
		if d != nil && isText(t) {
			*d = bytes.Clone(data)
			return true
		}
	case *int:
		return storeInt(t, data, d)
	case *int32:
		return storeInt(t, data, d)
	case *int64:
		return storeInt(t, data, d)
	case *bool:
		if d != nil && t == gocql.TypeBoolean && len(data) == 1 {
			*d = data[0] != 0
			return true
		}
	case *float64:
		if d != nil && t == gocql.TypeDouble && len(data) == 8 {
			*d = math.Float64frombits(binary.BigEndian.Uint64(data))
			return true
		}
	case *gocql.UUID:
		if d != nil && isUUID(t) && len(data) == len(d) {
			*d = gocql.UUID(data)
			return true
		}
	case *time.Time:
		if d != nil && t == gocql.TypeTimestamp && len(data) == 8 {
			*d = time.UnixMilli(readInt(data)).UTC()
			return true
		}
	}
	return false
}

func storeInt[N int | int32 | int64](t gocql.Type, data []byte, dest *N) bool {
	if dest == nil || len(data) == 0 || len(data) != intWidth(t) {
		return false
	}
	n := readInt(data)
	if int64(N(n)) != n {
		return false
	}
	*dest = N(n)
	return true
}

// directPointer returns a function that turns the address of a t into a
// destination for decodeDirect, or nil when t has no direct path.
func directPointer(t reflect.Type) func(unsafe.Pointer) any {
	switch reflect.Zero(t).Interface().(type) {
	case string:
		return pointerTo[string]
	case []byte:
		return pointerTo[[]byte]
	case int:
		return pointerTo[int]
	case int32:
		return pointerTo[int32]
	case int64:
		return pointerTo[int64]
	case bool:
		return pointerTo[bool]
	case float64:
		return pointerTo[float64]
	case gocql.UUID:
		return pointerTo[gocql.UUID]
	case time.Time:
		return pointerTo[time.Time]
	}
	return nil
}

func pointerTo[T any](p unsafe.Pointer) any { return (*T)(p) }
