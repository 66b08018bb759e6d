package codec

import (
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/nativetype"
)

func native(t gocql.Type) gocql.NativeType { return nativetype.New(4, t, "") }

var (
	tText, tBlob, tBool     = native(gocql.TypeVarchar), native(gocql.TypeBlob), native(gocql.TypeBoolean)
	tTiny, tSmall, tInt     = native(gocql.TypeTinyInt), native(gocql.TypeSmallInt), native(gocql.TypeInt)
	tBigint, tVarint        = native(gocql.TypeBigInt), native(gocql.TypeVarint)
	tFloat, tDouble, tDec   = native(gocql.TypeFloat), native(gocql.TypeDouble), native(gocql.TypeDecimal)
	tStamp, tDate, tTime    = native(gocql.TypeTimestamp), native(gocql.TypeDate), native(gocql.TypeTime)
	tUUID, tInet, tDuration = native(gocql.TypeUUID), native(gocql.TypeInet), native(gocql.TypeDuration)
	tVector                 = nativetype.New(4, gocql.TypeCustom, classPrefix+"VectorType("+classPrefix+"FloatType , 2)")
	tCustom                 = nativetype.New(4, gocql.TypeCustom, "org.example.Point")
	tAddress                = udtOf("address", gocql.UDTField{Name: "street_name", Type: tText}, gocql.UDTField{Name: "zip", Type: tInt})
	someUUID                = gocql.UUID{0: 0xab, 15: 1}
	errOwn                  = errors.New("own error about hunter2")
)

const someUUIDText, someUUIDHex = "ab000000-0000-0000-0000-000000000001", "ab000000000000000000000000000001"

func listOf(elem gocql.TypeInfo) gocql.TypeInfo {
	return gocql.CollectionType{NativeType: native(gocql.TypeList), Elem: elem}
}

func mapOf(key, elem gocql.TypeInfo) gocql.TypeInfo {
	return gocql.CollectionType{NativeType: native(gocql.TypeMap), Key: key, Elem: elem}
}

func tupleOf(elems ...gocql.TypeInfo) gocql.TypeInfo {
	return gocql.TupleTypeInfo{NativeType: native(gocql.TypeTuple), Elems: elems}
}

func udtOf(name string, fields ...gocql.UDTField) gocql.TypeInfo {
	return gocql.UDTTypeInfo{NativeType: native(gocql.TypeUDT), Name: name, Elements: fields}
}

func col(name string, info gocql.TypeInfo) gocql.ColumnInfo {
	return gocql.ColumnInfo{Name: name, TypeInfo: info}
}

func cols(columns ...gocql.ColumnInfo) []gocql.ColumnInfo { return columns }

func ptr[T any](v T) *T { return &v }

type address struct {
	StreetName string
	Code       int `cql:"zip"`
}

// colour is an enum stored as text, with pointer receivers.
type colour int

func (c *colour) Value() (driver.Value, error) { return strings.Repeat("r", int(*c)), nil }

func (c *colour) Scan(src any) error {
	s, _ := src.(string)
	*c = colour(len(s))
	return nil
}

// both has gocql's methods, which work, and database/sql's, which fail.
type both string

func (b both) MarshalCQL(gocql.TypeInfo) ([]byte, error) { return []byte(b + "!"), nil }
func (both) Value() (driver.Value, error)                { return nil, errOwn }
func (*both) Scan(any) error                             { return errOwn }

func (b *both) UnmarshalCQL(_ gocql.TypeInfo, data []byte) error {
	*b = both(strings.TrimSuffix(string(data), "!"))
	return nil
}

type failing struct{}

func (failing) Value() (driver.Value, error) { return nil, errOwn }
func (*failing) Scan(any) error              { return errOwn }

type panicking struct{}

func (panicking) MarshalCQL(gocql.TypeInfo) ([]byte, error)  { panic(errOwn) }
func (*panicking) UnmarshalCQL(gocql.TypeInfo, []byte) error { panic(errOwn) }

// fakeSource feeds rows through gocql.Unmarshal, with one destination per tuple
// element, as an Iter does.
type fakeSource struct {
	columns []gocql.ColumnInfo
	rows    [][][]byte
	missing int // rows announced but absent
	pos     int
	err     error
}

func (s *fakeSource) Columns() []gocql.ColumnInfo { return s.columns }
func (s *fakeSource) NumRows() int                { return len(s.rows) + s.missing }
func (s *fakeSource) Close() error                { return s.err }

func (s *fakeSource) Scan(dest ...any) bool {
	if s.pos == len(s.rows) {
		s.err = io.ErrUnexpectedEOF
		return false
	}
	for i, c := range s.columns {
		target, n := dest[0], 1
		if c.TypeInfo.Type() == gocql.TypeTuple {
			n = tupleLen(c.TypeInfo)
			target = dest[:n]
		}
		if s.err = gocql.Unmarshal(c.TypeInfo, s.rows[s.pos][i], target); s.err != nil {
			return false
		}
		dest = dest[n:]
	}
	s.pos++
	return len(dest) == 0
}

// unhex reads hexadecimal with spaces, or "null".
func unhex(t testing.TB, s string) []byte {
	t.Helper()
	if s == "null" {
		return nil
	}
	data, err := hex.AppendDecode([]byte{}, []byte(strings.ReplaceAll(s, " ", "")))
	must(t, err)
	return data
}

func source(t testing.TB, columns []gocql.ColumnInfo, cells ...string) *fakeSource {
	t.Helper()
	var row [][]byte
	for _, c := range cells {
		row = append(row, unhex(t, c))
	}
	return &fakeSource{columns: columns, rows: [][][]byte{row}}
}

func onRow(t testing.TB, columns []gocql.ColumnInfo, cells ...string) *Page {
	t.Helper()
	var p Page
	p.Reset(source(t, columns, cells...))
	if !p.Next() {
		t.Fatalf("no row: %v", p.Err())
	}
	return &p
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t testing.TB, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

// wantError also checks that err holds none of the data that these tests use.
func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
	for _, secret := range []string{"hunter2", "300"} {
		if strings.Contains(err.Error(), secret) {
			t.Errorf("error %q reveals data", err)
		}
	}
}

func caseName(info gocql.TypeInfo, v any) string { return fmt.Sprintf("%s/%T", typeName(info), v) }
