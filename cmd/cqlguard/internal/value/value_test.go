package value

import (
	"encoding/hex"
	"encoding/json"
	"strings"
	"testing"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

type specimen struct {
	info            gocql.TypeInfo
	hex, text, json string
}

func specimens() []specimen {
	vector := gocql.NewNativeType(4, gocql.TypeCustom, "org.apache.cassandra.db.marshal.VectorType(org.apache.cassandra.db.marshal.FloatType , 2)")
	return []specimen{
		{fake.Text, "", "", `""`},
		{fake.Int, "", "0x", `"0x"`},
		{fake.TinyInt, "80", "-128", "-128"},
		{fake.Counter, "7fffffffffffffff", "9223372036854775807", "9223372036854775807"},
		{fake.VarInt, "ff0000000000000000", "-18446744073709551616", "-18446744073709551616"},
		{fake.Decimal, "00000002 0096", "1.50", "1.50"},
		{fake.Decimal, "80000000 01", "1e2147483648", "1e2147483648"},
		{fake.Float, "3dcccccd", "0.1", "0.1"},
		{fake.Double, "fff0000000000000", "-Infinity", `"-Infinity"`},
		{fake.Double, "7ff8000000000000", "NaN", `"NaN"`},
		{fake.Date, "7fffffff", "1969-12-31", `"1969-12-31"`},
		{fake.Timestamp, "ffffffffffffffff", "1969-12-31T23:59:59.999Z", `"1969-12-31T23:59:59.999Z"`},
		{fake.Duration, "01 03 05", "-1mo2d3ns", `"-1mo2d3ns"`},
		{fake.Duration, "00 00 00", "0s", `"0s"`},
		{fake.Inet, "7f000001", "127.0.0.1", `"127.0.0.1"`},
		{vector, "3fc00000 c0000000", "[1.5, -2]", "[1.5,-2]"},
		{fake.Set(fake.Text), "00000002 00000001 27 00000000", "{'''', ''}", `["'",""]`},
		{fake.Map(fake.Blob, fake.Boolean), "00000002 00000001 ff 00000001 01 00000001 00 00000001 00", "{0xff: true, 0x00: false}", `{"0xff":true,"0x00":false}`},
		{fake.Tuple(fake.TinyInt, fake.Text), "ffffffff 00000001 61", "(null, 'a')", `[null,"a"]`},
		{fake.UDT("k", "t", fake.Col("old", fake.TinyInt), fake.Col("new", fake.Text)), "00000001 01", "{old: 1, new: null}", `{"old":1,"new":null}`},
	}
}

func (s specimen) bytes(t testing.TB) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(s.hex, " ", ""))
	testutil.Must(t, err)
	return append([]byte{}, data...)
}

func TestValues(t *testing.T) {
	for _, s := range specimens() {
		var v Value
		testutil.Must(t, v.UnmarshalCQL(s.info, s.bytes(t)))
		testutil.Equal(t, "text", v.String(), s.text)
		testutil.Equal(t, "JSON", string(v.AppendJSON(nil)), s.json)
		testutil.Must(t, v.UnmarshalCQL(s.info, nil))
		testutil.Equal(t, "null", v.String()+string(v.AppendJSON(nil)), "nullnull")
	}
}

func FuzzAnyBytesGiveJSONOrAnError(f *testing.F) {
	for _, s := range specimens() {
		f.Add(s.bytes(f))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, s := range specimens() {
			var v Value
			if v.UnmarshalCQL(s.info, data) == nil && !json.Valid(v.AppendJSON(nil)) {
				t.Errorf("%v gave %s", s.info, v.AppendJSON(nil))
			}
		}
	})
}
