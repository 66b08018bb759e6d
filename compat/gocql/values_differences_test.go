package gocql_test

import (
	"database/sql/driver"
	"math/big"
	"net"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
)

// A valueCase is one write or read, by gocql and by a session without GocqlValues.
type valueCase struct {
	read           bool
	column         string
	typ            reflect.Type // nil for a row read into a map
	bound          any
	cell           []byte
	gocql, regular valueOutcome
}

func (c valueCase) on(columns string) bool { return slices.Contains(strings.Fields(columns), c.column) }
func (c valueCase) refusedHere() bool      { return c.regular.err != nil }
func (c valueCase) onInteger() bool        { return c.on("tinyint smallint int bigint counter varint") }

// is looks through pointers.
func (c valueCase) is(examples ...any) bool {
	return slices.ContainsFunc(examples, func(e any) bool { return reflect.TypeOf(e) == c.target() })
}

func (c valueCase) target() reflect.Type {
	t := c.typ
	for t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

func (c valueCase) isKind(from, to reflect.Kind) bool {
	return c.typ != nil && c.target().Kind() >= from && c.target().Kind() <= to
}

// binds reports whether the bound value is, or holds, one for which match is true.
func (c valueCase) binds(match func(reflect.Value) bool) bool {
	var holds func(reflect.Value) bool
	holds = func(v reflect.Value) bool {
		switch k := v.Kind(); {
		case !v.IsValid():
			return false
		case match(v):
			return true
		case k == reflect.Pointer || k == reflect.Interface:
			return holds(v.Elem())
		case k == reflect.Slice || k == reflect.Array || k == reflect.Map:
			for _, elem := range v.Seq2() {
				if holds(elem) {
					return true
				}
			}
		}
		return false
	}
	return holds(reflect.ValueOf(c.bound))
}

func (c valueCase) saysHere(text string) bool {
	return c.refusedHere() && strings.Contains(c.regular.err.Error(), text)
}

// A valueRule is a row of the manual's tables, by its first cell, and the cases that it explains.
type valueRule struct {
	row      string
	explains func(valueCase) bool
}

func valueRules() []valueRule {
	write := func(row string, f func(valueCase) bool) valueRule {
		return valueRule{row, func(c valueCase) bool { return !c.read && f(c) }}
	}
	read := func(row string, f func(valueCase) bool) valueRule {
		return valueRule{row, func(c valueCase) bool { return c.read && f(c) }}
	}
	isZeroTime := func(v reflect.Value) bool { return v.Type() == reflect.TypeFor[time.Time]() && v.IsZero() }
	return []valueRule{
		{"Any other pair of types that gocql refuses", func(c valueCase) bool { return c.gocql.err != nil }},

		write("The zero `time.Time`", func(c valueCase) bool { return c.on("timestamp date list_timestamp") && c.binds(isZeroTime) }),
		write("A `date` from an instant before 1970", func(c valueCase) bool {
			return c.on("date") && !c.refusedHere() && c.binds(func(v reflect.Value) bool {
				at, ok := v.Interface().(time.Time)
				return ok && at.Unix() < 0 || v.CanInt() && v.Int() < 0
			})
		}),
		write("A `set`", func(c valueCase) bool {
			return !c.refusedHere() && (c.on("set_int set_text") && c.isKind(reflect.Array, reflect.Slice) && !c.isKind(reflect.Map, reflect.Map) ||
				c.on("udt list_udt") && c.is(taggedPlace{}, []taggedPlace{}))
		}),
		write("A nil `map[T]struct{}`", func(c valueCase) bool { return c.is(map[string]struct{}{}) && reflect.ValueOf(c.bound).IsNil() }),
		write("A nil map for a user-defined type", func(c valueCase) bool {
			return c.on("udt") && c.isKind(reflect.Map, reflect.Map) && reflect.ValueOf(c.bound).IsNil()
		}),
		write("A struct for a user-defined type", func(c valueCase) bool { return c.on("udt") && c.is(untaggedPlace{}) && !c.refusedHere() }),
		write("A `driver.Valuer`", func(c valueCase) bool { _, ok := c.bound.(driver.Valuer); return ok }),
		write("`MarshalCQL` on a pointer, with the value bound", func(c valueCase) bool { return c.typ == reflect.TypeFor[pointerMarshaler]() }),
		write("A `big.Int` for a `bigint` or a `counter`", func(c valueCase) bool { return c.on("bigint counter") && c.is(big.Int{}) }),
		write("A type defined from `int64`, for a `duration`", func(c valueCase) bool { return c.on("duration") && c.is(definedInt64(0)) }),
		write("An unsigned integer above the column's signed range", func(c valueCase) bool {
			return c.onInteger() && c.isKind(reflect.Uint, reflect.Uint64) && c.saysHere("out of range")
		}),
		write("A `time` or a `date` that is out of range", func(c valueCase) bool { return c.on("time date") && c.saysHere("out of range") }),
		write("A `time.Duration` for a `timestamp`, or for an integer smaller than `bigint`", func(c valueCase) bool {
			return c.on("timestamp int smallint tinyint") && c.is(time.Second) && c.refusedHere()
		}),
		write("An empty string for a `date`", func(c valueCase) bool { return c.on("date") && c.is("") && c.saysHere("not a valid date") }),
		write("A `net.IP` of neither 4 nor 16 bytes", func(c valueCase) bool { return c.on("inet") && c.is(net.IP{}) && c.refusedHere() }),
		write("A nil element of a collection", func(c valueCase) bool { return c.saysHere("cannot hold null") }),
		write("A field or a key that the user-defined type lacks", func(c valueCase) bool {
			return c.saysHere("would be lost") || c.saysHere("is not a field") || c.saysHere("no exported field")
		}),

		read("A `sql.Scanner`", func(c valueCase) bool { return c.is(sqlEnum(0)) || c.typ != nil && c.typ.Name() == "NullString" }),
		read("Null in a `map[string]any` or an `[]any`", func(c valueCase) bool {
			return !c.refusedHere() && (c.typ == nil && (len(c.cell) == 0 || c.on("udt list_udt list_tuple")) ||
				len(c.cell) > 0 && c.is(map[string]any{}, [][]any{}))
		}),
		read("A null integer into a `string`", func(c valueCase) bool {
			nullElement := c.on("list_int set_int") && c.is([]string{}) && strings.Contains(string(c.cell), "\xff\xff\xff\xff")
			return nullElement || c.onInteger() && c.typ == reflect.TypeFor[string]() && len(c.cell) == 0
		}),
		read("An empty `text` or `blob` into a nil `[]byte`", func(c valueCase) bool { return c.on("text ascii blob") && c.is([]byte{}) && len(c.cell) == 0 }),
		read("The empty value of any other type, such as gocql's zero time", func(c valueCase) bool {
			return c.cell != nil && len(c.cell) == 0 && !c.on("text ascii blob") && !c.refusedHere()
		}),
		read("A user-defined type into a struct", func(c valueCase) bool {
			return c.on("udt") && c.is(untaggedPlace{}) || c.saysHere("no exported field")
		}),
		read("A negative integer into an unsigned one", func(c valueCase) bool {
			return c.onInteger() && c.isKind(reflect.Uint, reflect.Uint64) && len(c.cell) > 0 && c.cell[0] >= 0x80 && c.refusedHere()
		}),
		read("A `timestamp` into a `time.Duration`", func(c valueCase) bool { return c.on("timestamp") && c.is(time.Second) && c.refusedHere() }),
	}
}

// valueDifferences holds the manual to what the tests find.
type valueDifferences struct {
	t     *testing.T
	rules []valueRule
	found map[string]bool // by row
}

func newValueDifferences(t *testing.T) *valueDifferences {
	return &valueDifferences{t, valueRules(), map[string]bool{}}
}

func (d *valueDifferences) note(c valueCase) {
	if c.gocql.agrees(c.regular) {
		return
	}
	if i := slices.IndexFunc(d.rules, func(r valueRule) bool { return r.explains(c) }); i >= 0 {
		d.found[d.rules[i].row] = true
		return
	}
	d.t.Errorf("no row of the manual explains %s with %v (bound %#v, stored %#v): gocql gives %v, and the session %v",
		c.column, c.typ, c.bound, c.cell, c.gocql, c.regular)
}

// checkManual fails for a difference that the manual lacks, and for a row that no case bears out.
func (d *valueDifferences) checkManual() {
	page, err := os.ReadFile("../../docs/types.md")
	if err != nil {
		d.t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## Differences from gocql\n")
	section, _, _ = strings.Cut(section, "\n## ")
	listed := map[string]bool{}
	for line := range strings.Lines(section) {
		if cells := strings.Split(line, " | "); len(cells) == 3 && cells[1] != "gocql" {
			listed[strings.TrimPrefix(cells[0], "| ")] = true
		}
	}
	for row := range d.found {
		if !listed[row] {
			d.t.Errorf("docs/types.md lacks the row %q", row)
		}
	}
	for row := range listed {
		// Another seed may miss a rare case.
		if !d.found[row] && *valuesSeed == 1 {
			d.t.Errorf("no case bears out the row %q of docs/types.md", row)
		}
	}
}

type pointerFieldwise struct {
	City string `cql:"city"`
}

func (*pointerFieldwise) MarshalUDT(string, gocql.TypeInfo) ([]byte, error) { return nil, nil }

// noteShapes adds the differences that no pair of a Go type and a CQL type shows.
func (rig *valueRig) noteShapes(d *valueDifferences) {
	note := func(row string, gocqls, regular valueOutcome) {
		if !gocqls.agrees(regular) {
			d.found[row] = true
		}
	}
	pair, place := fake.Tuple(fake.Int, fake.Blob), fake.UDT("app", "place", fake.Col("city", fake.Text), fake.Col("zip", fake.Int))
	type partlyHidden struct {
		N int
		B []byte
		X int `cql:"-"`
	}
	large := map[int]int{}
	for i := range 100 {
		large[i] = i
	}
	for i, c := range []struct {
		row    string
		marker fake.Column
		value  any
	}{
		{"A `map`", fake.Col("v", fake.Map(fake.Int, fake.Int)), large},
		{"A nil slice after `IN ?`", fake.Col("in(v)", fake.List(fake.Int)), []int(nil)},
		{"A nil slice or map in a tuple, or a nil pointer in a tuple's `[]any`", fake.Col("v", fake.List(pair)), [][]any{{(*int)(nil), []byte(nil)}}},
		{"`MarshalUDT` on a pointer", fake.Col("v", place), &pointerFieldwise{"York"}},
		{"`gocql.UnsetValue` within another value", fake.Col("v", place), map[string]any{"zip": gocql.UnsetValue}},
		{"`gocql.NamedValue`", fake.Col("v", fake.Int), gocql.NamedValue("v", 1)},
		{"One `?` for a tuple of one element", fake.Col("v", fake.Tuple(fake.Int)), []any{1}},
		{"A struct for a tuple", fake.Col("v", fake.List(fake.Tuple(fake.Int, fake.Blob, fake.Int))), []partlyHidden{{}}},
	} {
		text := "UPDATE t SET shape" + string(rune('a'+i)) + " = ? WHERE k = 1"
		rig.scriptWrite(text, c.marker)
		want := rig.sent(rig.plain.Query(text, c.value).Exec)
		note(c.row, want, rig.sent(func() error { return rig.regular.Query(text, c.value).Exec(rig.t.Context()) }))
	}

	for i, c := range []struct {
		row    string
		column gocql.TypeInfo
		stored any
		read   func(scan func(...any) error) (any, error)
	}{
		{"A tuple column", pair, []any{1, "b"}, func(scan func(...any) error) (any, error) { return nil, scan(new(int), new([]byte)) }},
		{"A `[]byte` that has room for the value", fake.Blob, "abcd", func(scan func(...any) error) (any, error) {
			var id [4]byte
			window := id[:]
			err := scan(&window)
			return id, err
		}},
		{"A user-defined type into a struct that holds data", place, wireValue{[]byte("\x00\x00\x00\x01a")}, func(scan func(...any) error) (any, error) {
			into := untaggedPlace{Zip: 7}
			err := scan(&into)
			return into.Zip, err
		}},
	} {
		text := "SELECT shape" + string(rune('a'+i)) + " FROM t"
		rig.scriptRead(text, []fake.Column{fake.Col("v", c.column)}, c.stored)
		through := func(scan func(...any) error) valueOutcome {
			return valueOutcomeOf(func() (any, error) { return c.read(scan) })
		}
		want := through(rig.plain.Query(text).Scan)
		if got := through(rig.scanner(rig.asGocql, text)); want.err != nil || !got.agrees(want) {
			rig.t.Errorf("%s: GocqlValues gives %v, and gocql %v", c.row, got, want)
		}
		note(c.row, want, through(rig.scanner(rig.regular, text)))
	}
}
