package codec

import (
	"errors"
	"io"
	"testing"
)

func TestScan(t *testing.T) {
	p := onRow(t, cols(col("t", tupleOf(tTiny, tTiny)), col("b", tBlob), col("n", tInt)), "00000001 01 00000001 02", "61", "null")
	var pair [2]int
	kept := []byte("old")
	blob, n := kept, 5
	must(t, p.Scan(&pair, &blob, &n))
	equal(t, []any{pair, string(blob), string(kept), n}, []any{[2]int{1, 2}, "a", "old", 0})

	blob[0] = 'z'
	must(t, p.Scan(nil, &blob, nil))
	equal(t, string(blob), "a")

	wantError(t, p.Scan(&pair), "3 columns", "1 destinations")
	equal(t, p.Next(), false)
	must(t, p.Err())
	wantError(t, p.Scan(nil, nil, nil), "no current row")
}

func TestApplied(t *testing.T) {
	p := onRow(t, cols(col("[applied]", tBool), col("name", tText)), "01", "61")
	for range 2 {
		applied, err := p.Applied()
		must(t, err)
		equal(t, applied, true)
	}
	equal(t, p.Columns(), []string{"name"})
	var name string
	must(t, p.Scan(&name))
	row, err := mapRow[struct{ Name string }](p, false)
	must(t, err)
	equal(t, name+row.Name, "aa")

	p.Reset(source(t, cols(col("ok", tBool)), "01"))
	equal(t, p.Next(), true)
	equal(t, p.Columns(), []string{"ok"})
	_, err = p.Applied()
	wantError(t, err, "no [applied] column")
}

func TestMalformedRows(t *testing.T) {
	var p Page
	p.Reset(&fakeSource{columns: cols(col("n", tInt)), missing: 1})
	equal(t, p.Next(), false)
	equal(t, errors.Is(p.Err(), io.ErrUnexpectedEOF), true)

	p.Reset(source(t, cols(col("t", tupleOf(tInt))), "7fffffff"))
	equal(t, p.Next(), false)
	wantError(t, p.Err(), "malformed")

	p.Reset(nil)
	equal(t, p.Next(), false)
	must(t, p.Err())
}
