package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/gocql/gocql"
)

// iterOver makes the iterator that gocql would for a reply with these bytes after its metadata.
func iterOver(columns []gocql.ColumnInfo, rows int, body []byte) *gocql.Iter {
	field := func(v reflect.Value, name string) reflect.Value {
		f := v.FieldByName(name)
		return reflect.NewAt(f.Type(), f.Addr().UnsafePointer()).Elem()
	}
	iter := new(gocql.Iter)
	v := reflect.ValueOf(iter).Elem()
	field(v, "numRows").SetInt(int64(rows))
	field(field(v, "meta"), "columns").Set(reflect.ValueOf(columns))
	width := 0
	for _, c := range columns {
		width += max(1, tupleLen(c.TypeInfo))
	}
	field(field(v, "meta"), "actualColCount").SetInt(int64(width))
	framer := field(v, "framer")
	framer.Set(reflect.New(framer.Type().Elem()))
	field(framer.Elem(), "buf").SetBytes(body)
	return iter
}

// throughScan hides an iterator from unreadRows.
type throughScan struct{ *gocql.Iter }

func TestLongPagesAreCutFromTheReply(t *testing.T) {
	for _, columns := range [][]gocql.ColumnInfo{cols(col("a", tBlob), col("b", tBlob)), cols(col("a", tBlob), col("t", tupleOf(tTiny)))} {
		var body []byte
		for i := range minRawRows {
			body = appendElement(body, [][]byte{nil, {}, []byte("abc")}[i%3])
			body = appendElement(body, unhex(t, []string{"00000001 07", "ffffffff"}[i%2]))
		}
		read := func(src Source) (rows []string, malformed bool) {
			var p Page
			for p.Reset(src); p.Next(); {
				rows = append(rows, fmt.Sprintf("%#v %#v", p.cells[0].data, p.cells[1].data))
			}
			return rows, errors.Is(p.Err(), errMalformedRow)
		}
		for size := range len(body) + 1 {
			got, malformed := read(iterOver(columns, minRawRows, body[:size]))
			want, _ := read(throughScan{iterOver(columns, minRawRows, body[:size])})
			equal(t, got, want)
			equal(t, malformed, size < len(body))
		}

		iter := iterOver(columns, minRawRows, body)
		read(iter)
		scanned := len(unreadRows(iter)) == 0
		equal(t, scanned, tupleLen(columns[1].TypeInfo) > 0)
	}
}

// A Mapper converts its first row the general way, so that is the model for the second.
func TestLaterRowsAreMappedLikeTheFirst(t *testing.T) {
	laterRowsAgree[string](t)
	laterRowsAgree[[]byte](t)
	laterRowsAgree[int](t)
	laterRowsAgree[int32](t)
	laterRowsAgree[int64](t)
	laterRowsAgree[float64](t)
	laterRowsAgree[bool](t)
	laterRowsAgree[gocql.UUID](t)
	laterRowsAgree[time.Time](t)
	laterRowsAgree[time.Duration](t)
	laterRowsAgree[*int](t)
}

func laterRowsAgree[V any](t *testing.T) {
	type row struct {
		Before int32
		Value  V
		After  bool
	}
	for _, info := range []gocql.TypeInfo{tText, tBlob, tBool, tSmall, tInt, tBigint, tFloat, tDouble, tStamp, tDate, tTime, tUUID} {
		for _, value := range []string{"null", "", "01", "ff01", "c0000001", "c0000000 00000001", "ffe00000 00000001", "00000100 00000000", someUUIDHex} {
			src := source(t, cols(col("after", tBool), col("unused", tInt), col("value", info), col("before", tInt)), "01", "null", value, "00000009")
			src.rows = append(src.rows, src.rows[0])
			var (
				p    Page
				rows [2]row
				errs [2]string
			)
			p.Reset(src)
			mapper := NewMapper[row](new(Cache), true)
			for i := 0; p.Next(); i++ {
				if err := mapper.Map(&p, &rows[i]); err != nil {
					rows[i], errs[i] = row{}, err.Error()
				}
			}
			data := src.rows[0][2]
			copy(data, bytes.Repeat([]byte{'x'}, len(data))) // no row may share the reply's memory
			equal(t, errs[1], errs[0])
			equal(t, rows[1], rows[0])
		}
	}
}
