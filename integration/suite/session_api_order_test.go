package suite

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
)

// The server sorts a set that is a whole column, so that is the reference for one within
// a user-defined type, which it stores as it comes.
func TestNestedSetsAreInTheServersOrder(t *testing.T) {
	const early, late = "ffffffff-0000-1000-", "00000000-0001-1000-"
	timeIDs := []string{late + "8000-000000000000", early + "8000-7f0000000000", early + "8000-800000000000", early + "bf00-000000000000"}
	unsorted := map[string]any{
		"text":      []string{"b", "aa", "", "é", "b"},
		"boolean":   []bool{true, false},
		"tinyint":   []int{1, -1, -128},
		"bigint":    []int64{256, 1, -1, math.MinInt64, 1},
		"timestamp": []int64{1, -1},
		"date":      []string{"1970-01-01", "1969-12-31"},
		"inet":      []string{"192.0.2.1", "::1", "10.0.0.1"},
		"float":     []float32{1, -1, -2, 0.5},
		"double":    []float64{math.NaN(), math.Inf(1), 0, math.Copysign(0, -1), -1, -2},
		"varint":    []string{"128", "127", "-129", "-1", "18446744073709551616"},
		"decimal":   []string{"10", "9.99", "0.00", "-0.5", "-12", "-11.5", "1.25", "1.3"},
		"timeuuid":  timeIDs,
		"uuid":      append([]string{"f0000000-0000-4000-8000-000000000000", "00000000-0000-4000-8000-000000000000"}, timeIDs...),

		"frozen<list<int>>":        [][]int{{2}, {1, 2}, {1}, {-1, 5}, {}},
		"frozen<map<text, int>>":   []map[string]int{{"b": 1}, {"aa": 2, "b": 0}, {"aa": -2}},
		"frozen<tuple<int, text>>": []labelled{{1, ptr("b")}, {1, ptr("aa")}, {1, ptr("")}, {1, nil}, {-1, nil}},
	}
	r := use(t, oneDC)
	ctx, types := t.Context(), slices.Sorted(maps.Keys(unsorted))
	var fields []string
	for i, elem := range types {
		fields = append(fields, fmt.Sprintf("c%d frozen<set<%s>>", i, elem))
	}
	holder := r.name("sets")
	must(t, r.Exec(ctx, "CREATE TYPE "+keyspace+"."+holder+" ("+strings.Join(fields, ", ")+")"))
	table := r.table(t, "k text PRIMARY KEY, nested frozen<"+holder+">, "+strings.Join(fields, ", "))
	s := open(t, r.calmConfig(t))

	for i, elem := range types {
		column := fmt.Sprint("c", i)
		must(t, s.Query("INSERT INTO "+table+" (k, nested, "+column+") VALUES (?, ?, ?)", elem, map[string]any{column: unsorted[elem]}, unsorted[elem]).Exec(ctx))
		var ours, theirs stored
		must(t, s.Query("SELECT nested."+column+", "+column+" FROM "+table+" WHERE k = ?", elem).Scan(ctx, &ours, &theirs))
		if len(theirs) == 0 || !bytes.Equal(ours, theirs) {
			t.Errorf("a set of %s was stored as %x, and the server's order is %x", elem, ours, theirs)
		}
	}
}
