package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net"
	"net/netip"
	"reflect"
	"time"

	"github.com/gocql/gocql"
	"gopkg.in/inf.v0"
)

// decodeScalar stores a value that is not null in a v with no conversion method.
func decodeScalar(info gocql.TypeInfo, data []byte, v reflect.Value) error {
	t := info.Type()
	if size := fixedSize(t); size > 0 && size != len(data) {
		return errMalformed
	}
	switch {
	case isText(t) && v.Kind() == reflect.String:
		v.SetString(string(data))
	case (isText(t) || isUUID(t) || t == gocql.TypeCustom) && isBytes(v.Type()):
		v.SetBytes(bytes.Clone(data))
	case (isText(t) || t == gocql.TypeCustom) && isByteArray(v.Type()):
		if v.Len() != len(data) {
			return fmt.Errorf("the value does not have the %d bytes of %s; use a slice", v.Len(), v.Type())
		}
		copy(v.Bytes(), data)
	case t == gocql.TypeBoolean && v.Kind() == reflect.Bool:
		v.SetBool(data[0] != 0)
	case t == gocql.TypeFloat && v.CanFloat():
		v.SetFloat(readFloat(data))
	case t == gocql.TypeDouble && v.Kind() == reflect.Float64:
		v.SetFloat(math.Float64frombits(binary.BigEndian.Uint64(data)))
	case intWidth(t) > 0 || t == gocql.TypeVarint:
		return decodeInt(info, data, v)
	case t == gocql.TypeDecimal:
		return decodeDecimal(info, data, v)
	case isUUID(t) && isUUIDArray(v.Type()):
		copy(v.Bytes(), data)
	case isUUID(t) && v.Kind() == reflect.String:
		v.SetString(gocql.UUID(data).String())
	case t == gocql.TypeTime && v.Kind() == reflect.Int64:
		v.SetInt(readInt(data))
	case t == gocql.TypeTimestamp || t == gocql.TypeDate || t == gocql.TypeTimeUUID:
		return decodeInstant(info, data, v)
	case t == gocql.TypeDuration:
		return decodeDuration(info, data, v)
	case t == gocql.TypeInet:
		return decodeInet(info, data, v)
	case t == gocql.TypeCustom:
		return decodeVector(info, data, v)
	default:
		return mismatch(info, v.Type())
	}
	return nil
}

// fixedSize is 0 for a type whose values vary in size.
func fixedSize(t gocql.Type) int {
	switch t {
	case gocql.TypeBoolean:
		return 1
	case gocql.TypeFloat, gocql.TypeDate:
		return 4
	case gocql.TypeDouble, gocql.TypeTime, gocql.TypeTimestamp:
		return 8
	case gocql.TypeUUID, gocql.TypeTimeUUID:
		return 16
	default:
		return intWidth(t)
	}
}

// unmarshal lets gocql read a T, and replaces its error, which may quote the data.
func unmarshal[T any](info gocql.TypeInfo, data []byte) (*T, error) {
	value := new(T)
	if gocql.Unmarshal(info, data, value) != nil {
		return nil, errMalformed
	}
	return value, nil
}

// assign stores *value in v, whose type must be the same or defined from it.
func assign(info gocql.TypeInfo, v reflect.Value, value any) error {
	source := reflect.ValueOf(value).Elem()
	if source.Kind() != v.Kind() || !source.CanConvert(v.Type()) {
		return mismatch(info, v.Type())
	}
	v.Set(source.Convert(v.Type()))
	return nil
}

func readFloat(data []byte) float64 {
	return float64(math.Float32frombits(binary.BigEndian.Uint32(data)))
}

func decodeInt(info gocql.TypeInfo, data []byte, v reflect.Value) error {
	if len(data) <= 8 {
		switch n := readInt(data); {
		case v.CanInt() && !v.OverflowInt(n):
			v.SetInt(n)
			return nil
		case v.CanUint() && n >= 0 && !v.OverflowUint(uint64(n)):
			v.SetUint(uint64(n))
			return nil
		}
	}
	n, err := unmarshal[big.Int](info, data)
	switch {
	case err != nil:
		return err
	case v.CanUint() && n.IsUint64() && !v.OverflowUint(n.Uint64()):
		v.SetUint(n.Uint64())
	case v.CanInt() || v.CanUint():
		return errOutOfRange
	case v.Kind() == reflect.String:
		v.SetString(n.String())
	default:
		return assign(info, v, n)
	}
	return nil
}

// maxTextScale bounds the zeros in a decimal's text: five bytes on the wire can
// stand for two billion digits.
const maxTextScale = 1 << 16

func decodeDecimal(info gocql.TypeInfo, data []byte, v reflect.Value) error {
	d, err := unmarshal[inf.Dec](info, data)
	switch {
	case err != nil:
		return err
	case v.Kind() != reflect.String:
		return assign(info, v, d)
	case d.Scale() > maxTextScale || d.Scale() < -maxTextScale:
		return errors.New("the exponent is too large for text; use inf.Dec")
	}
	v.SetString(d.String())
	return nil
}

func decodeInstant(info gocql.TypeInfo, data []byte, v reflect.Value) error {
	instant, err := unmarshal[time.Time](info, data)
	switch t := info.Type(); {
	case err != nil:
		return err
	case t != gocql.TypeTimeUUID && v.Kind() == reflect.Int64 && v.Type() != reflect.TypeFor[time.Duration]():
		v.SetInt(instant.UnixMilli())
	case t == gocql.TypeDate && v.Kind() == reflect.String:
		v.SetString(instant.Format(time.DateOnly))
	default:
		return assign(info, v, instant)
	}
	return nil
}

func decodeDuration(info gocql.TypeInfo, data []byte, v reflect.Value) error {
	d, err := unmarshal[gocql.Duration](info, data)
	switch {
	case err != nil:
		return err
	case v.Kind() != reflect.Int64:
		return assign(info, v, d)
	case d.Months != 0 || d.Days != 0:
		return errors.New("the duration has months or days, whose length varies; use gocql.Duration")
	}
	v.SetInt(d.Nanoseconds)
	return nil
}

func decodeInet(info gocql.TypeInfo, data []byte, v reflect.Value) error {
	addr, ok := netip.AddrFromSlice(data)
	switch addr = addr.Unmap(); {
	case !ok:
		return errMalformed
	case v.Kind() == reflect.String:
		v.SetString(addr.String())
	case v.Type() == reflect.TypeFor[net.IP]():
		v.SetBytes(addr.AsSlice())
	default:
		return assign(info, v, &addr)
	}
	return nil
}

func decodeVector(info gocql.TypeInfo, data []byte, v reflect.Value) error {
	const floatSize = 4
	n, ok := floatVectorLen(info)
	if !ok || !isFloats(v.Type()) {
		return mismatch(info, v.Type())
	}
	if len(data) != n*floatSize {
		return errMalformed
	}
	if err := resize(v, n); err != nil {
		return err
	}
	for i := range n {
		v.Index(i).SetFloat(readFloat(data[i*floatSize:]))
	}
	return nil
}
