package codec

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/big"
	"slices"

	"github.com/gocql/gocql"
	"gopkg.in/inf.v0"
)

// A span is an entry of a set or map in a buffer. It begins with its key's length.
type span struct{ from, to int }

// sortEntries puts the set or map that ends buf, with its count at start, in the
// server's order, and drops repeated keys.
//
// The server does so itself only for a whole column. Within a tuple or a user-defined
// type it stores the bytes as they come, and then compares and searches them as sorted.
func sortEntries(buf []byte, start int, keyInfo gocql.TypeInfo, entries []span) []byte {
	keyOf := func(s span) []byte {
		rest := elements(buf[s.from:s.to])
		key, _ := rest.next() // it has just been written
		return key
	}
	byKey := func(a, b span) int { return compare(keyInfo, keyOf(a), keyOf(b)) }
	slices.SortFunc(entries, func(a, b span) int {
		// Equal maps must give equal bytes, for page tokens rely on it.
		return cmp.Or(byKey(a, b), bytes.Compare(buf[a.from:a.to], buf[b.from:b.to]))
	})
	entries = slices.CompactFunc(entries, func(a, b span) bool { return byKey(a, b) == 0 })

	end := len(buf)
	buf = appendLength(buf, len(entries))
	for _, s := range entries {
		buf = append(buf, buf[s.from:s.to]...)
	}
	return append(buf[:start], buf[end:]...)
}

// compare orders two values as Cassandra does. Those that are malformed, which the
// server will refuse, go by their bytes.
func compare(info gocql.TypeInfo, a, b []byte) int {
	size := fixedSize(info.Type())
	switch {
	case a == nil && b != nil:
		return -1
	case a != nil && b == nil:
		return 1
	case len(a) == 0, len(b) == 0, size != 0 && (len(a) != size || len(b) != size):
		return bytes.Compare(a, b)
	}

	switch t := info.(type) {
	case gocql.CollectionType:
		return compareCollections(t, a, b)
	case gocql.TupleTypeInfo:
		return compareParts(a, b, len(t.Elems), func(i int) gocql.TypeInfo { return t.Elems[i] })
	case gocql.UDTTypeInfo:
		return compareParts(a, b, len(t.Elements), func(i int) gocql.TypeInfo { return t.Elements[i].Type })
	}
	switch info.Type() {
	case gocql.TypeTinyInt, gocql.TypeSmallInt, gocql.TypeInt, gocql.TypeBigInt, gocql.TypeTimestamp:
		return cmp.Compare(readInt(a), readInt(b))
	case gocql.TypeFloat, gocql.TypeDouble:
		return cmp.Compare(floatRank(a), floatRank(b))
	case gocql.TypeVarint:
		return compareAs(info, a, b, (*big.Int).Cmp)
	case gocql.TypeDecimal:
		return compareAs(info, a, b, compareDecimals)
	case gocql.TypeUUID, gocql.TypeTimeUUID:
		return compareUUIDs(gocql.UUID(a), gocql.UUID(b), info.Type() == gocql.TypeTimeUUID)
	default:
		return bytes.Compare(a, b)
	}
}

func compareCollections(info gocql.CollectionType, a, b elements) int {
	countA, errA := a.count()
	countB, errB := b.count()
	if errA != nil || errB != nil {
		return bytes.Compare(a, b)
	}
	types := []gocql.TypeInfo{info.Elem}
	if info.Type() == gocql.TypeMap {
		types = []gocql.TypeInfo{info.Key, info.Elem}
	}
	shared := min(countA, countB) * len(types)
	return cmp.Or(compareParts(a, b, shared, func(i int) gocql.TypeInfo { return types[i%len(types)] }), cmp.Compare(countA, countB))
}

// compareParts goes by the first of n parts that differs.
func compareParts(a, b elements, n int, typeOf func(int) gocql.TypeInfo) int {
	for i := range n {
		x, errA := a.nextField()
		y, errB := b.nextField()
		if errA != nil || errB != nil {
			return bytes.Compare(a, b)
		}
		if order := compare(typeOf(i), x, y); order != 0 {
			return order
		}
	}
	return 0
}

func compareAs[T any](info gocql.TypeInfo, a, b []byte, order func(x, y *T) int) int {
	x, errA := unmarshal[T](info, a)
	y, errB := unmarshal[T](info, b)
	if errA != nil || errB != nil {
		return bytes.Compare(a, b)
	}
	return order(x, y)
}

// floatRank follows Java, where -0 is less than 0 and NaN is the greatest.
func floatRank(data []byte) int64 {
	var f float64
	if len(data) == 8 {
		f = math.Float64frombits(binary.BigEndian.Uint64(data))
	} else {
		f = readFloat(data)
	}
	switch magnitude := int64(math.Float64bits(f) & math.MaxInt64); {
	case math.IsNaN(f):
		return math.MaxInt64
	case math.Signbit(f):
		return -magnitude - 1
	default:
		return magnitude
	}
}

// compareDecimals looks at magnitudes first, for Cmp would write out 1e2000000000.
func compareDecimals(x, y *inf.Dec) int {
	if x.Sign() != y.Sign() || x.Sign() == 0 {
		return cmp.Compare(x.Sign(), y.Sign())
	}
	magnitude := func(d *inf.Dec) int64 { return int64(len(d.UnscaledBig().String())) - int64(d.Scale()) }
	if order := cmp.Compare(magnitude(x), magnitude(y)); order != 0 {
		return order * x.Sign()
	}
	return x.Cmp(y)
}

// compareUUIDs goes by version, then by time if they have one. The type timeuuid
// reads the bytes that are left as signed.
func compareUUIDs(x, y gocql.UUID, signed bool) int {
	if order := cmp.Or(cmp.Compare(x.Version(), y.Version()), cmp.Compare(x.Timestamp(), y.Timestamp())); order != 0 {
		return order
	}
	if signed {
		return slices.CompareFunc(x[:], y[:], func(a, b byte) int { return cmp.Compare(a^0x80, b^0x80) })
	}
	return bytes.Compare(x[:], y[:])
}
