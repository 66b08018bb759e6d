package codec

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"net"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"gopkg.in/inf.v0"
)

type conversion struct {
	info  gocql.TypeInfo
	value any
	wire  string
}

func (c conversion) checkWrite(t *testing.T) {
	t.Helper()
	var v Values
	must(t, v.Encode(cols(col("c", c.info)), []any{c.value}))
	sent, err := gocql.Marshal(c.info, v.Bound()[0])
	must(t, err)
	equal(t, sent, unhex(t, c.wire))
	equal(t, v.Bytes(0), sent)
	equal(t, v.Size(), len(sent))
}

func (c conversion) checkRead(t *testing.T) {
	t.Helper()
	dest := reflect.New(reflect.TypeOf(c.value))
	must(t, onRow(t, cols(col("c", c.info)), c.wire).Scan(dest.Interface()))
	equal(t, dest.Elem().Interface(), c.value)
}

func TestBothDirections(t *testing.T) {
	type (
		id    [16]byte
		nanos int64
		pair  struct {
			N int
			S *string
		}
	)
	for _, c := range []conversion{
		{tText, "", ""},
		{tText, ptr(""), ""},
		{tText, (*string)(nil), "null"},
		{tBlob, []byte{}, ""},
		{tBlob, []byte(nil), "null"},
		{tBool, ptr(true), "01"},
		{tTiny, int8(-128), "80"},
		{tSmall, uint8(255), "00ff"},
		{tInt, -2, "fffffffe"},
		{tInt, "12", "0000000c"},
		{tBigint, big.NewInt(1), "0000000000000001"},
		{tVarint, uint64(math.MaxUint64), "00ffffffffffffffff"},
		{tVarint, big.NewInt(-129), "ff7f"},
		{tVarint, "18446744073709551616", "010000000000000000"},
		{tFloat, 1.5, "3fc00000"},
		{tDouble, 1.5, "3ff8000000000000"},
		{tDec, inf.NewDec(125, 1), "00000001 7d"},
		{tDec, (*inf.Dec)(nil), "null"},
		{tDec, "12.5", "00000001 7d"},
		{tStamp, time.Time{}, "ffffc77cedd32800"},
		{tStamp, int64(-1), "ffffffffffffffff"},
		{tDate, "1969-12-31", "7fffffff"},
		{tDate, time.Time{}, "7ff506c6"},
		{tTime, time.Microsecond, "00000000000003e8"},
		{tDuration, nanos(1), "000002"},
		{tDuration, gocql.Duration{Months: 1, Days: 2}, "020400"},
		{tUUID, someUUID, someUUIDHex},
		{tUUID, id(someUUID), someUUIDHex},
		{tUUID, someUUIDText, someUUIDHex},
		{tInet, net.IP{127, 0, 0, 1}, "7f000001"},
		{tInet, net.IP(nil), "null"},
		{tInet, netip.IPv6Loopback(), "00000000000000000000000000000001"},
		{tVector, []float32{1.5, 0}, "3fc00000 00000000"},
		{tCustom, []byte{7}, "07"},
		{listOf(tInt), []int(nil), "null"},
		{listOf(tInt), []int{}, "00000000"},
		{listOf(tText), map[string]struct{}{"a": {}}, "00000001 00000001 61"},
		{listOf(tText), []colour{2}, "00000001 00000002 7272"},
		{mapOf(tText, tTiny), map[string]int{"a": 1}, "00000001 00000001 61 00000001 01"},
		{listOf(tupleOf(tTiny, tText)), []pair{{N: 1}}, "00000001 00000009 00000001 01 ffffffff"},
		{tAddress, address{"a", 1}, "00000001 61 00000004 00000001"},
		{tAddress, (*address)(nil), "null"},
		{tAddress, map[string]any{"street_name": nil, "zip": 1}, "ffffffff 00000004 00000001"},
		{tText, sql.NullString{}, "null"},
		{tText, sql.NullString{Valid: true}, ""},
		{tSmall, sql.NullInt32{Int32: 1, Valid: true}, "0001"},
		{tFloat, sql.NullFloat64{Float64: 1.5, Valid: true}, "3fc00000"},
		{tUUID, sql.NullString{String: someUUIDText, Valid: true}, someUUIDHex},
		{tUUID, sql.Null[gocql.UUID]{V: someUUID, Valid: true}, someUUIDHex},
		{tUUID, sql.Null[gocql.UUID]{}, "null"},
		{tText, colour(1), "72"},
		{tText, (*colour)(nil), "null"},
		{tText, both("a"), "6121"},
	} {
		t.Run(caseName(c.info, c.value), func(t *testing.T) {
			c.checkWrite(t)
			c.checkRead(t)
		})
	}
}

func TestWriteOnly(t *testing.T) {
	for _, c := range []conversion{
		{tAddress, nil, "null"},
		{tDate, time.Date(1969, 12, 31, 12, 0, 0, 0, time.UTC), "7fffffff"},
		{tAddress, struct{ Zip, Unused int }{Zip: 1}, "ffffffff 00000004 00000001"},
	} {
		t.Run(caseName(c.info, c.value), c.checkWrite)
	}
}

func TestReadOnly(t *testing.T) {
	for _, c := range []conversion{
		{tDec, inf.Dec{}, "null"},
		{tStamp, (*time.Time)(nil), ""},
		{tAddress, address{StreetName: "a"}, "00000001 61"},
		{tAddress, struct{ Zip int }{1}, "00000001 61 00000004 00000001"},
		{tupleOf(tTiny, tText), []any{int8(1), nil}, "00000001 01 ffffffff"},
		{tupleOf(tTiny, tText), (*[2]any)(nil), "null"},
	} {
		t.Run(caseName(c.info, c.value), c.checkRead)
	}
}

func TestNaturalTypes(t *testing.T) {
	for _, c := range []conversion{
		{tInt, nil, "null"},
		{tInt, 1, "00000001"},
		{tVarint, big.NewInt(1), "01"},
		{tVector, []float32{1.5, 0}, "3fc00000 00000000"},
		{mapOf(tBlob, tBool), map[string]bool{"a": true}, "00000001 00000001 61 00000001 01"},
	} {
		var got any = "stale"
		must(t, onRow(t, cols(col("c", c.info)), c.wire).Scan(&got))
		equal(t, got, c.value)
	}
}

// jsonInts was written for a JSON column of MySQL.
type jsonInts []int

func (j jsonInts) Value() (driver.Value, error) { return json.Marshal([]int(j)) }

func TestRefusedValues(t *testing.T) {
	var cycle any
	cycle = &cycle
	for _, c := range []struct {
		info  gocql.TypeInfo
		value any
		want  string
	}{
		{tTiny, 300, "out of range"},
		{tTiny, uint8(128), "out of range"},
		{tInt, uint32(math.MaxUint32), "out of range"},
		{tBigint, uint64(1 << 63), "out of range"},
		{tBigint, new(big.Int).Lsh(big.NewInt(1), 63), "out of range"},
		{tFloat, 1e300, "out of range"},
		{tStamp, time.Unix(1<<60, 0), "out of range"},
		{tDate, time.Unix(1<<50, 0), "out of range"},
		{tTime, 24 * time.Hour, "out of range"},
		{tInt, time.Second, "seconds for a TTL"},
		{tInt, "hunter2", "base 10"},
		{tUUID, "hunter2", "hexadecimal"},
		{tInet, "hunter2", "IPv4"},
		{tInet, net.IP{1}, "IPv4"},
		{tDuration, "hunter2", "1h30m"},
		{tText, 300, "use string"},
		{tVector, []float32{1}, "exactly 2"},
		{tCustom, "hunter2", "use []byte"},
		{tupleOf(tInt), []int{1}, "(?, ?)"},
		{tInt, gocql.NamedValue("c", 300), "marker order"},
		{listOf(tInt), []*int{nil}, "cannot hold null"},
		{listOf(tInt), jsonInts{1, 2}, "gives bytes"},
		{listOf(tInt), []any{Unset}, "whole bind value"},
		{tAddress, struct{ Other string }{}, "no exported field"},
		{tAddress, struct{ Zip, Floor int }{1, 300}, "Floor, whose value would be lost"},
		{tAddress, map[string]any{"hunter2": 1}, "not a field"},
		{tInt, cycle, "cycle"},
	} {
		t.Run(caseName(c.info, c.value), func(t *testing.T) {
			var v Values
			err := v.Encode(cols(col("a", tInt), col("b", c.info)), []any{1, c.value})
			wantError(t, err, "value 2", "b "+typeName(c.info), reflect.TypeOf(c.value).String(), c.want)
			equal(t, len(v.Bound()), 0)
		})
	}
}

func TestRefusedDestinations(t *testing.T) {
	for _, c := range []struct {
		info gocql.TypeInfo
		wire string
		dest any
		want string
	}{
		{tInt, "0000012c", new(int8), "out of range"},
		{tInt, "ffffffff", new(uint32), "out of range"},
		{tBigint, "0000000100000000", new(int32), "out of range"},
		{tVarint, "010000000000000000", new(uint64), "out of range"},
		{tInt, "01", new(int), "not valid"},
		{tInt, "00000001", 0, "pass its address"},
		{tInt, "00000001", (*int)(nil), "nil pointer"},
		{tText, "61", new(int), "use string"},
		{tDouble, "3ff8000000000000", new(float32), "use float64"},
		{tDec, "7fffffff 01", new(string), "inf.Dec"},
		{tDuration, "020400", new(time.Duration), "gocql.Duration"},
		{listOf(tInt), "7fffffff", new([]int), "not valid"},
		{listOf(tInt), "00000000", new([1]int), "use a slice"},
		{mapOf(listOf(tInt), tInt), "00000000", new(any), "structs or arrays"},
		{tupleOf(tTiny, tTiny), "00000001 01", new([3]int), "has 2 elements"},
		{tAddress, "00000001 61", new(struct{ Other int }), "street_name, zip"},
	} {
		t.Run(caseName(c.info, c.dest), func(t *testing.T) {
			err := onRow(t, cols(col("c", c.info)), c.wire).Scan(c.dest)
			wantError(t, err, "column 1", "c "+typeName(c.info), reflect.TypeOf(c.dest).String(), c.want)
		})
	}
}

func TestCallersErrorsAreReachableButNotQuoted(t *testing.T) {
	columns := cols(col("c", tText))
	var v Values
	_, mapped := mapRow[struct{ C panicking }](onRow(t, columns, "61"), false)
	for _, err := range []error{
		v.Encode(columns, []any{failing{}}),
		v.Encode(columns, []any{panicking{}}),
		onRow(t, columns, "61").Scan(new(failing)),
		onRow(t, columns, "61").Scan(new(panicking)),
		mapped,
	} {
		wantError(t, err, "c text")
		if !errors.Is(err, errOwn) {
			t.Errorf("%v does not wrap the method's error", err)
		}
	}
}
