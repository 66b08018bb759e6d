package value

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/gocql/gocql"
	"gopkg.in/inf.v0"
)

// maxPlainScale keeps a decimal such as 1e2000000000 from being written out in full.
const maxPlainScale = 100

// width is the size of every value of t, or 0 if that varies.
func width(t gocql.Type) int {
	switch t {
	case gocql.TypeBoolean, gocql.TypeTinyInt:
		return 1
	case gocql.TypeSmallInt:
		return 2
	case gocql.TypeInt, gocql.TypeFloat, gocql.TypeDate:
		return 4
	case gocql.TypeBigInt, gocql.TypeCounter, gocql.TypeDouble, gocql.TypeTime, gocql.TypeTimestamp:
		return 8
	case gocql.TypeUUID, gocql.TypeTimeUUID:
		return 16
	default:
		return 0
	}
}

// decodeScalar shows as a blob whatever it cannot read, such as the empty value that an int may hold.
func decodeScalar(t gocql.Type, data []byte) Value {
	if t == gocql.TypeText || t == gocql.TypeVarchar || t == gocql.TypeAscii {
		return Value{kind: text, text: string(data)}
	}
	if len(data) == 0 || width(t) > 0 && len(data) != width(t) {
		t = gocql.TypeBlob
	}
	switch t {
	case gocql.TypeBoolean:
		return Value{kind: number, text: strconv.FormatBool(data[0] != 0)}
	case gocql.TypeTinyInt, gocql.TypeSmallInt, gocql.TypeInt, gocql.TypeBigInt, gocql.TypeCounter, gocql.TypeVarint:
		return Value{kind: number, text: integer(data).String()}
	case gocql.TypeFloat:
		return float(float64(math.Float32frombits(binary.BigEndian.Uint32(data))), 32)
	case gocql.TypeDouble:
		return float(math.Float64frombits(binary.BigEndian.Uint64(data)), 64)
	case gocql.TypeDecimal:
		if len(data) > 4 {
			return decimal(integer(data[4:]), integer(data[:4]).Int64())
		}
	case gocql.TypeUUID, gocql.TypeTimeUUID:
		return Value{kind: word, text: gocql.UUID(data).String()}
	case gocql.TypeTimestamp:
		return Value{kind: text, text: time.UnixMilli(integer(data).Int64()).UTC().Format("2006-01-02T15:04:05.000Z")}
	case gocql.TypeDate:
		days := int64(binary.BigEndian.Uint32(data)) - 1<<31
		return Value{kind: text, text: time.Unix(days*24*60*60, 0).UTC().Format(time.DateOnly)}
	case gocql.TypeTime:
		return Value{kind: text, text: time.Unix(0, integer(data).Int64()).UTC().Format("15:04:05.000000000")}
	case gocql.TypeInet:
		if ip, ok := netip.AddrFromSlice(data); ok {
			return Value{kind: text, text: ip.String()}
		}
	case gocql.TypeDuration:
		var d gocql.Duration
		if gocql.Unmarshal(gocql.NewNativeType(4, t, ""), data, &d) == nil {
			return duration(d)
		}
	}
	return Value{kind: word, text: "0x" + hex.EncodeToString(data)}
}

// integer reads two's complement of any length but zero.
func integer(data []byte) *big.Int {
	n := new(big.Int).SetBytes(data)
	if data[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
	}
	return n
}

func float(f float64, bits int) Value {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return Value{kind: word, text: "NaN"}
	case math.IsInf(f, 1):
		return Value{kind: word, text: "Infinity"}
	case math.IsInf(f, -1):
		return Value{kind: word, text: "-Infinity"}
	case size >= 1e-6 && size < 1e21:
		return Value{kind: number, text: strconv.FormatFloat(f, 'f', -1, bits)}
	default:
		return Value{kind: number, text: strconv.FormatFloat(f, 'g', -1, bits)}
	}
}

func decimal(unscaled *big.Int, scale int64) Value {
	if scale < 0 || scale > maxPlainScale {
		return Value{kind: number, text: fmt.Sprintf("%ve%d", unscaled, -scale)}
	}
	return Value{kind: number, text: inf.NewDecBig(unscaled, inf.Scale(scale)).String()}
}

func duration(d gocql.Duration) Value {
	var b strings.Builder
	if d.Months < 0 || d.Days < 0 || d.Nanoseconds < 0 { // the three never differ in sign
		b.WriteByte('-')
	}
	write := func(n int64, unit string) {
		if n != 0 {
			fmt.Fprintf(&b, "%d%s", max(n, -n), unit)
		}
	}
	write(int64(d.Months), "mo")
	write(int64(d.Days), "d")
	rest := d.Nanoseconds
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}, {time.Millisecond, "ms"}, {time.Microsecond, "us"}, {1, "ns"}} {
		write(rest/int64(unit.size), unit.name)
		rest %= int64(unit.size)
	}
	return Value{kind: word, text: cmp.Or(b.String(), "0s")}
}
