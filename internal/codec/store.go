package codec

import (
	"encoding/binary"
	"math/bits"
	"reflect"
	"time"
	"unsafe"

	"github.com/gocql/gocql"
)

// store copies one column into one field. The two types are compared once for a
// page, where decodeDirect compares them for every value.
type store struct {
	kind   storeKind
	size   int // of a well-formed value, or zero if any will do
	column int
	offset uintptr
}

type storeKind uint8

const (
	storeString storeKind = iota
	storeBytes
	storeInt32
	storeInt32As64
	store64 // an integer or a double, whose bits are the same in memory
	storeBool
	storeUUID
	storeTimestamp
)

// planStores returns nil unless a store can fill every field that has a column.
func planStores(fields []*field, cells []cell) []store {
	stores := make([]store, 0, len(fields))
	for i, f := range fields {
		if f == nil {
			continue
		}
		kind, size, ok := storeFor(f.typ, cells[i].typ)
		if !ok || f.direct == nil {
			return nil
		}
		stores = append(stores, store{kind, size, i, f.offset})
	}
	return stores
}

func storeFor(field reflect.Type, t gocql.Type) (kind storeKind, size int, ok bool) {
	wide := field == reflect.TypeFor[int64]() || field == reflect.TypeFor[int]() && bits.UintSize == 64
	switch {
	case field == reflect.TypeFor[string]():
		return storeString, 0, isText(t)
	case field == reflect.TypeFor[[]byte]():
		return storeBytes, 0, isText(t)
	case field == reflect.TypeFor[int32]():
		return storeInt32, 4, intWidth(t) == 4
	case wide && intWidth(t) == 4:
		return storeInt32As64, 4, true
	case wide:
		return store64, 8, intWidth(t) == 8
	case field == reflect.TypeFor[float64]():
		return store64, 8, t == gocql.TypeDouble
	case field == reflect.TypeFor[bool]():
		return storeBool, 1, t == gocql.TypeBoolean
	case field == reflect.TypeFor[gocql.UUID]():
		return storeUUID, len(gocql.UUID{}), isUUID(t)
	default:
		return storeTimestamp, 8, field == reflect.TypeFor[time.Time]() && t == gocql.TypeTimestamp
	}
}

// storeRow fills the zeroed struct at base. It gives up at a value of the wrong
// size, which the general path then converts or explains.
//
//nolint:gosec // The offsets and types come from the struct's reflect.Type, and two's complement is the wire format.
func storeRow(stores []store, cells []cell, base unsafe.Pointer) bool {
	for i := range stores {
		s := &stores[i]
		data, to := cells[s.column].data, unsafe.Add(base, s.offset)
		if data == nil {
			continue
		}
		if s.size != 0 && len(data) != s.size {
			return false
		}
		switch s.kind {
		case storeString:
			*(*string)(to) = string(data)
		case storeBytes:
			own := make([]byte, len(data))
			copy(own, data)
			*(*[]byte)(to) = own
		case storeInt32:
			*(*uint32)(to) = binary.BigEndian.Uint32(data)
		case storeInt32As64:
			*(*int64)(to) = int64(int32(binary.BigEndian.Uint32(data)))
		case store64:
			*(*uint64)(to) = binary.BigEndian.Uint64(data)
		case storeBool:
			*(*bool)(to) = data[0] != 0
		case storeUUID:
			*(*gocql.UUID)(to) = gocql.UUID(data)
		case storeTimestamp:
			*(*time.Time)(to) = time.UnixMilli(int64(binary.BigEndian.Uint64(data))).UTC()
		}
	}
	return true
}
