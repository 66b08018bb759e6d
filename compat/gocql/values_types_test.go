package gocql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"net"
	"net/netip"
	"reflect"
	"strings"
	"time"

	"github.com/gocql/gocql"
	"gopkg.in/inf.v0"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/session"
)

// valueColumns has a column of each CQL type. Its name says which.
func valueColumns() (columns []fake.Column) {
	for _, t := range []fake.Native{
		fake.ASCII, fake.BigInt, fake.Blob, fake.Boolean, fake.Counter, fake.Date, fake.Decimal, fake.Double, fake.Duration, fake.Float,
		fake.Inet, fake.Int, fake.SmallInt, fake.Text, fake.Time, fake.Timestamp, fake.TimeUUID, fake.TinyInt, fake.UUID, fake.VarInt,
	} {
		columns = append(columns, fake.Col(t.String(), t))
	}
	place := fake.UDT("app", "place", fake.Col("city", fake.Text), fake.Col("zip", fake.Int), fake.Col("tags", fake.Set(fake.Int)))
	const class = "org.apache.cassandra.db.marshal."
	return append(columns,
		fake.Col("list_int", fake.List(fake.Int)), fake.Col("set_text", fake.Set(fake.Text)), fake.Col("set_int", fake.Set(fake.Int)),
		fake.Col("list_timestamp", fake.List(fake.Timestamp)), fake.Col("list_list_int", fake.List(fake.List(fake.Int))),
		fake.Col("map_text_int", fake.Map(fake.Text, fake.Int)), fake.Col("map_blob_int", fake.Map(fake.Blob, fake.Int)),
		fake.Col("map_text_list_int", fake.Map(fake.Text, fake.List(fake.Int))),
		fake.Col("list_tuple", fake.List(fake.Tuple(fake.Int, fake.Text))), fake.Col("udt", place), fake.Col("list_udt", fake.List(place)),
		fake.Col("vector", gocql.NewNativeType(4, gocql.TypeCustom, class+"VectorType("+class+"FloatType , 2)")),
	)
}

type (
	definedInt64   int64
	definedUint    uint16
	definedString  string
	definedBytes   []byte
	definedBool    bool
	definedFloat32 float32
	definedFloat64 float64
	definedTime    time.Time

	taggedPlace struct {
		City string `cql:"city"`
		Zip  *int   `cql:"zip"`
		Tags []int  `cql:"tags"`
	}
	untaggedPlace struct {
		City string
		Zip  int `cql:"zip"`
	}
	widerPlace struct {
		City  string `cql:"city"`
		Floor int    `cql:"floor"`
	}
	intAndText struct {
		N int
		S string
	}
	pointersToIntAndText struct {
		N *int
		S *string
	}
	int32AndText struct {
		N int32
		S string
	}
)

// sqlEnum is a number to gocql, and another number to database/sql.
type sqlEnum int

func (e sqlEnum) Value() (driver.Value, error) { return int64(e) ^ 1, nil }

func (e *sqlEnum) Scan(src any) error {
	n, _ := src.(int64)
	*e = sqlEnum(n ^ 1)
	return nil
}

// wireValue is the bytes of a value as they are.
type wireValue struct{ Data []byte }

func (w wireValue) MarshalCQL(gocql.TypeInfo) ([]byte, error) { return w.Data, nil }

func (w *wireValue) UnmarshalCQL(_ gocql.TypeInfo, data []byte) error {
	w.Data = data
	return nil
}

// pointerMarshaler has its method only when it is passed by address.
type pointerMarshaler string

func (p *pointerMarshaler) MarshalCQL(gocql.TypeInfo) ([]byte, error) { return []byte(*p + "!"), nil }

// fieldwise is a user-defined type by the bytes of its fields.
type fieldwise struct{ Seen string }

func (fieldwise) MarshalUDT(name string, _ gocql.TypeInfo) ([]byte, error) {
	return map[string][]byte{"city": []byte("York")}[name], nil
}

func (f *fieldwise) UnmarshalUDT(name string, _ gocql.TypeInfo, data []byte) error {
	f.Seen += fmt.Sprintf("%s=%#v ", name, data)
	return nil
}

// A valueType is a Go type, with the ways to read it that need it at compile time.
type valueType struct {
	reflect.Type
	// extra marks a type that a session may take though gocql refuses it.
	extra bool
	field func(context.Context, session.Query) (any, error)
}

func valueTypeOf[T any](extra bool) valueType {
	return valueType{reflect.TypeFor[T](), extra, func(ctx context.Context, q session.Query) (any, error) {
		row, err := session.One[struct{ V T }](ctx, q)
		return row.V, err
	}}
}

func valueTypes() []valueType {
	const plain, extra = false, true
	return []valueType{
		valueTypeOf[int](plain), valueTypeOf[int8](plain), valueTypeOf[int16](plain), valueTypeOf[int32](plain), valueTypeOf[int64](plain),
		valueTypeOf[uint](plain), valueTypeOf[uint8](plain), valueTypeOf[uint16](plain), valueTypeOf[uint32](plain), valueTypeOf[uint64](plain),
		valueTypeOf[float32](plain), valueTypeOf[float64](plain), valueTypeOf[bool](plain), valueTypeOf[string](plain), valueTypeOf[[]byte](plain),
		valueTypeOf[definedInt64](plain), valueTypeOf[definedUint](plain), valueTypeOf[definedString](plain), valueTypeOf[definedBytes](plain),
		valueTypeOf[definedBool](plain), valueTypeOf[definedFloat32](plain), valueTypeOf[definedFloat64](plain), valueTypeOf[definedTime](plain),
		valueTypeOf[time.Time](plain), valueTypeOf[time.Duration](plain), valueTypeOf[gocql.Duration](plain), valueTypeOf[gocql.UUID](plain),
		valueTypeOf[big.Int](plain), valueTypeOf[*big.Int](plain), valueTypeOf[inf.Dec](plain), valueTypeOf[*inf.Dec](plain),
		valueTypeOf[net.IP](plain), valueTypeOf[netip.Addr](plain),
		valueTypeOf[*int](plain), valueTypeOf[*string](plain), valueTypeOf[*time.Time](plain), valueTypeOf[**int64](plain),
		valueTypeOf[[]int](plain), valueTypeOf[[]*int](plain), valueTypeOf[[]string](plain), valueTypeOf[[]time.Time](plain),
		valueTypeOf[[][]int](plain), valueTypeOf[[]float32](plain), valueTypeOf[map[string]struct{}](plain),
		valueTypeOf[map[string]int](plain), valueTypeOf[map[string]*int](plain), valueTypeOf[map[string][]int](plain),
		valueTypeOf[[]intAndText](plain), valueTypeOf[[]pointersToIntAndText](plain), valueTypeOf[[]int32AndText](plain),
		valueTypeOf[taggedPlace](plain), valueTypeOf[*taggedPlace](plain), valueTypeOf[[]taggedPlace](plain),
		valueTypeOf[untaggedPlace](plain), valueTypeOf[widerPlace](plain), valueTypeOf[fieldwise](plain),
		valueTypeOf[wireValue](plain), valueTypeOf[pointerMarshaler](plain), valueTypeOf[*pointerMarshaler](plain),
		valueTypeOf[[16]byte](extra), valueTypeOf[[2]int](extra), valueTypeOf[any](extra), valueTypeOf[[]any](extra),
		valueTypeOf[[][]any](extra), valueTypeOf[map[string]any](extra),
		valueTypeOf[sqlEnum](extra), valueTypeOf[sql.NullString](extra),
	}
}

func pickValue[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// drawValue returns a value of type t, most often one at the edge of some CQL type.
// A map has one entry at most, because gocql writes more in a random order.
func drawValue(r *rand.Rand, t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	if r.IntN(8) == 0 {
		return v
	}
	if known := drawKnownValue(r, v.Addr().Interface()); known != nil {
		v.Set(reflect.ValueOf(known).Convert(t))
		return v
	}
	switch n := pickValue(r, 1, 1, -1, 7, 200, 40_000, 3e9, -1e8, math.MinInt64, math.MaxInt64, r.Int64()>>r.IntN(64)); {
	case v.CanInt():
		v.SetInt(n)
	case v.CanUint():
		v.SetUint(uint64(n))
	case v.CanFloat():
		v.SetFloat(r.NormFloat64())
	case t.Kind() == reflect.Bool:
		v.SetBool(true)
	case t.Kind() == reflect.String:
		v.SetString(pickValue(r, "é", "12", "-70000", "1.50", "1969-12-31", "1h30m", "10.0.0.1", "::1", "b5d2c0a0-7f3e-11ee-8c99-0242ac120002"))
	case t.Kind() == reflect.Pointer:
		v.Set(drawValue(r, t.Elem()).Addr())
	case t.Kind() == reflect.Interface:
		v.Set(reflect.ValueOf(pickValue[any](r, 5, 5, "s")))
	case t.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(t))
		if r.IntN(4) > 0 {
			v.SetMapIndex(reflect.ValueOf(pickValue(r, "city", "zip", "other")), drawValue(r, t.Elem()))
		}
	case t.Kind() == reflect.Struct:
		for i := range t.NumField() {
			v.Field(i).Set(drawValue(r, t.Field(i).Type))
		}
	default:
		if length := pickValue(r, 0, 1, 2, 2, 3); t.Kind() == reflect.Slice {
			if t.Elem().Kind() == reflect.Uint8 {
				length = pickValue(r, 0, 4, 16)
			}
			v.Set(reflect.MakeSlice(t, length, length))
		}
		for i := range v.Len() {
			v.Index(i).Set(drawValue(r, t.Elem()))
		}
	}
	return v
}

// drawKnownValue serves the types that cannot be filled in field by field, and gives nil for others.
func drawKnownValue(r *rand.Rand, pointer any) any {
	huge, _ := new(big.Int).SetString("-1"+strings.Repeat("0", 30), 10)
	switch pointer.(type) {
	case *time.Time, *definedTime:
		return time.Unix(pickValue[int64](r, -3600, -1e9, 1e9, 2e9), r.Int64N(1e9)).In(time.FixedZone("", 3600))
	case *big.Int:
		return *pickValue(r, big.NewInt(5), big.NewInt(math.MinInt64), huge)
	case *inf.Dec:
		return *inf.NewDec(r.Int64N(2000)-1000, inf.Scale(r.IntN(5)))
	case *netip.Addr:
		return netip.MustParseAddr("10.0.0.1")
	case *net.IP:
		return pickValue(r, net.IPv4(10, 0, 0, 1), net.IPv6loopback, net.IP{1})
	case *gocql.UUID:
		return gocql.TimeUUIDWith(r.Int64N(1<<59), 1, []byte{1, 2, 3, 4, 5, 6})
	}
	return nil
}
