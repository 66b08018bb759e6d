package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net"
	"net/netip"
	"reflect"
	"strconv"
	"time"

	"github.com/gocql/gocql"
	"gopkg.in/inf.v0"
)

// encodeScalar appends a value that is not null and has no conversion method.
func encodeScalar(buf []byte, info gocql.TypeInfo, v reflect.Value) ([]byte, error) {
	switch t := info.Type(); {
	case isText(t) && v.Kind() == reflect.String:
		return append(buf, v.String()...), nil
	case isText(t) && isBytes(v.Type()):
		return append(buf, v.Bytes()...), nil
	case t == gocql.TypeBoolean && v.Kind() == reflect.Bool:
		return appendBool(buf, v.Bool()), nil
	case t == gocql.TypeDouble && v.CanFloat():
		return binary.BigEndian.AppendUint64(buf, math.Float64bits(v.Float())), nil
	case t == gocql.TypeFloat && v.CanFloat():
		return appendFloat(buf, v.Float())
	case intWidth(t) > 0:
		return encodeInt(buf, info, v)
	case t == gocql.TypeVarint:
		return encodeVarint(buf, info, v)
	case t == gocql.TypeDecimal:
		return encodeDecimal(buf, info, v)
	case isUUID(t):
		return encodeUUID(buf, info, v)
	case t == gocql.TypeTimestamp || t == gocql.TypeDate:
		return encodeInstant(buf, info, v)
	case t == gocql.TypeTime && v.Kind() == reflect.Int64:
		if v.Int() < 0 || v.Int() >= int64(24*time.Hour) {
			return nil, errors.New("the value is out of range; pass a time since midnight below 24 hours")
		}
		return inRange(appendInt(buf, 8, v.Int()))
	case t == gocql.TypeDuration:
		return encodeDuration(buf, info, v)
	case t == gocql.TypeInet:
		return encodeInet(buf, info, v)
	case t == gocql.TypeCustom:
		return encodeCustom(buf, info, v)
	}
	return nil, mismatch(info, v.Type())
}

func inRange(buf []byte, ok bool) ([]byte, error) {
	if !ok {
		return nil, errOutOfRange
	}
	return buf, nil
}

// delegate lets gocql marshal value, and replaces its error, which may quote it.
func delegate(buf []byte, info gocql.TypeInfo, value any) ([]byte, error) {
	data, err := gocql.Marshal(info, value)
	if err != nil {
		return nil, mismatch(info, reflect.TypeOf(value))
	}
	return append(buf, data...), nil
}

func notValid(info gocql.TypeInfo, example string) error {
	return fmt.Errorf("the value is not a valid %s; pass %s", typeName(info), example)
}

func appendFloat(buf []byte, f float64) ([]byte, error) {
	if math.IsInf(float64(float32(f)), 0) && !math.IsInf(f, 0) {
		return nil, errOutOfRange
	}
	return binary.BigEndian.AppendUint32(buf, math.Float32bits(float32(f))), nil
}

func encodeInt(buf []byte, info gocql.TypeInfo, v reflect.Value) ([]byte, error) {
	width := intWidth(info.Type())
	switch {
	case v.Type() == reflect.TypeFor[time.Duration]() && width < 8:
		return nil, errors.New("a time.Duration counts nanoseconds; pass an int in the unit that is meant, such as seconds for a TTL")
	case v.CanInt():
		return inRange(appendInt(buf, width, v.Int()))
	case v.CanUint():
		n := v.Uint()
		if n > math.MaxInt64 {
			return nil, errOutOfRange
		}
		return inRange(appendInt(buf, width, int64(n)))
	case v.Kind() == reflect.String:
		n, err := strconv.ParseInt(v.String(), 10, 64)
		if errors.Is(err, strconv.ErrSyntax) {
			return nil, notValid(info, "a whole number in base 10")
		}
		if err != nil {
			return nil, errOutOfRange
		}
		return inRange(appendInt(buf, width, n))
	}
	n, ok := reflect.TypeAssert[big.Int](v)
	if !ok {
		return nil, mismatch(info, v.Type())
	}
	if !n.IsInt64() {
		return nil, errOutOfRange
	}
	return inRange(appendInt(buf, width, n.Int64()))
}

func encodeVarint(buf []byte, info gocql.TypeInfo, v reflect.Value) ([]byte, error) {
	switch {
	case v.CanUint():
		return delegate(buf, info, v.Uint())
	case v.Kind() == reflect.String:
		n, ok := new(big.Int).SetString(v.String(), 10)
		if !ok {
			return nil, notValid(info, "a whole number in base 10")
		}
		return delegate(buf, info, n)
	}
	return delegate(buf, info, v.Interface())
}

func encodeDecimal(buf []byte, info gocql.TypeInfo, v reflect.Value) ([]byte, error) {
	if v.Kind() != reflect.String {
		return delegate(buf, info, v.Interface())
	}
	d, ok := new(inf.Dec).SetString(v.String())
	if !ok {
		return nil, notValid(info, "a number such as 12.50")
	}
	return delegate(buf, info, d)
}

func encodeUUID(buf []byte, info gocql.TypeInfo, v reflect.Value) ([]byte, error) {
	const size = len(gocql.UUID{})
	switch {
	case isUUIDArray(v.Type()):
		for i := range size {
			buf = append(buf, byte(v.Index(i).Uint())) //nolint:gosec // The elements are bytes.
		}
		return buf, nil
	case isBytes(v.Type()):
		if v.Len() != size {
			return nil, notValid(info, "exactly 16 bytes")
		}
		return append(buf, v.Bytes()...), nil
	case v.Kind() == reflect.String:
		id, err := gocql.ParseUUID(v.String())
		if err != nil {
			return nil, notValid(info, "32 hexadecimal digits, with or without hyphens")
		}
		return append(buf, id[:]...), nil
	}
	return nil, mismatch(info, v.Type())
}

func encodeInstant(buf []byte, info gocql.TypeInfo, v reflect.Value) ([]byte, error) {
	instant, ok := reflect.TypeAssert[time.Time](v)
	switch {
	case ok:
	case v.Kind() == reflect.Int64 && v.Type() != reflect.TypeFor[time.Duration]():
		instant = time.UnixMilli(v.Int())
	case v.Kind() == reflect.String && info.Type() == gocql.TypeDate:
		var err error
		if instant, err = time.Parse(time.DateOnly, v.String()); err != nil {
			return nil, notValid(info, "a time.Time, or text of the form YYYY-MM-DD")
		}
	case v.Kind() == reflect.Struct && v.CanConvert(reflect.TypeFor[time.Time]()):
		instant, _ = reflect.TypeAssert[time.Time](v.Convert(reflect.TypeFor[time.Time]()))
	default:
		return nil, mismatch(info, v.Type())
	}
	return inRange(appendTime(buf, info.Type(), instant))
}

func encodeDuration(buf []byte, info gocql.TypeInfo, v reflect.Value) ([]byte, error) {
	switch v.Kind() {
	case reflect.Int64:
		// gocql writes named integer types in the wrong format.
		return delegate(buf, info, v.Int())
	case reflect.String:
		d, err := time.ParseDuration(v.String())
		if err != nil {
			return nil, notValid(info, "a gocql.Duration, or text such as 1h30m")
		}
		return delegate(buf, info, d)
	default:
		return delegate(buf, info, v.Interface())
	}
}

func encodeInet(buf []byte, info gocql.TypeInfo, v reflect.Value) ([]byte, error) {
	addr, ok := reflect.TypeAssert[netip.Addr](v)
	switch {
	case ok && !addr.IsValid():
		return nil, nil
	case ok:
	case v.Type() == reflect.TypeFor[net.IP]():
		addr, _ = netip.AddrFromSlice(v.Bytes())
	case v.Kind() == reflect.String:
		addr, _ = netip.ParseAddr(v.String())
	default:
		return nil, mismatch(info, v.Type())
	}
	if !addr.IsValid() || addr.Zone() != "" {
		return nil, notValid(info, "an IPv4 or IPv6 address with no port or zone")
	}
	return append(buf, addr.Unmap().AsSlice()...), nil
}

func encodeCustom(buf []byte, info gocql.TypeInfo, v reflect.Value) ([]byte, error) {
	if isBytes(v.Type()) {
		return append(buf, v.Bytes()...), nil
	}
	n, ok := floatVectorLen(info)
	if !ok || !isFloats(v.Type()) {
		return nil, mismatch(info, v.Type())
	}
	if v.Len() != n {
		return nil, fmt.Errorf("the vector has %d elements; pass exactly %d", v.Len(), n)
	}
	for i := range n {
		var err error
		if buf, err = appendFloat(buf, v.Index(i).Float()); err != nil {
			return nil, err
		}
	}
	return buf, nil
}

func isFloats(t reflect.Type) bool {
	return isSequence(t) && (t.Elem().Kind() == reflect.Float32 || t.Elem().Kind() == reflect.Float64)
}
