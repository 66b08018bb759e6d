package codec

import (
	"bytes"
	"testing"

	"github.com/gocql/gocql"
)

func TestEncodeCopiesAndIsReusable(t *testing.T) {
	params := cols(col("a", tBlob), col("b", tBlob), col("c", tInt), col("d", tInt))
	small, large := []byte{1}, make([]byte, 2*maxKeptBytes)
	var v Values
	must(t, v.Encode(params, []any{small, large, 1, 2}))
	small[0] = 9
	equal(t, v.Bytes(0), []byte{1})
	equal(t, bytes.Equal(v.Bytes(1), large), true)

	must(t, v.Encode(params, []any{nil, "x", Unset, gocql.UnsetValue}))
	equal(t, [][]byte{v.Bytes(0), v.Bytes(1), v.Bytes(2), v.Bytes(4)}, [][]byte{nil, {'x'}, nil, nil})
	equal(t, v.Bound()[2:], []any{gocql.UnsetValue, gocql.UnsetValue})

	v.Reset()
	equal(t, cap(v.buf), 0)
	wantError(t, v.Encode(params, []any{1}), "4 bind markers", "1 values")
}

func TestNilSliceAfterInIsAnEmptyList(t *testing.T) {
	var v Values
	must(t, v.Encode(cols(col("in(id)", listOf(tInt))), []any{[]int(nil)}))
	equal(t, v.Bytes(0), []byte{0, 0, 0, 0})
}

func TestSameTypes(t *testing.T) {
	distinct := func() []gocql.TypeInfo {
		return []gocql.TypeInfo{
			tInt, tBigint, tVector, tCustom, listOf(tInt), listOf(tText), mapOf(tInt, tInt), mapOf(tText, tInt),
			tupleOf(tInt), tupleOf(tInt, tInt), tAddress,
			udtOf("u", gocql.UDTField{Name: "a", Type: tInt}), udtOf("u", gocql.UDTField{Name: "b", Type: tInt}),
		}
	}
	for i, x := range distinct() {
		for j, y := range distinct() {
			a, b := cols(col("a", x)), cols(col("b", y))
			var same bool
			equal(t, testing.AllocsPerRun(1, func() { same = SameTypes(a, b) }), 0.0)
			if same != (i == j) {
				t.Errorf("SameTypes(%v, %v) = %v", x, y, same)
			}
		}
	}
	equal(t, SameTypes(nil, cols(col("a", tInt))), false)
}
