package codec

import (
	"database/sql"
	"database/sql/driver"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/gocql/gocql"
)

func mapRow[T any](p *Page, star bool) (T, error) {
	var row T
	m := NewMapper[T](new(Cache), star)
	err := m.Map(p, &row)
	return row, err
}

func wantRow[T any](t *testing.T, p *Page, want T) {
	t.Helper()
	got, err := mapRow[T](p, false)
	must(t, err)
	equal(t, got, want)
}

type audit struct {
	Name   string
	Author string
}

type Extra struct {
	*Extra
	Note string
}

func TestStructMapping(t *testing.T) {
	type user struct {
		UserID int
		audit
		*Extra
		Name    string
		Mail    string `cql:"Email,omitempty" db:"other"`
		Nick    string `db:"alias"`
		Alias   string
		Skipped string `cql:"-"`
		Home    *address
		Tint    colour
	}
	columns := cols(col("user_id", tTiny), col("name", tText), col("author", tText), col("note", tText),
		col("email", tText), col("alias", tText), col("home", tAddress), col("tint", tText))
	p := onRow(t, columns, "07", "61", "62", "63", "64", "65", "00000001 66", "7272")
	want := user{
		UserID: 7, Name: "a", audit: audit{Author: "b"}, Extra: &Extra{Note: "c"},
		Mail: "d", Nick: "e", Home: &address{StreetName: "f"}, Tint: 2,
	}
	wantRow(t, p, want)
	wantRow(t, p, &want)
	wantRow(t, onRow(t, cols(col("note", tText)), "null"), user{})

	p = onRow(t, cols(col("skipped", tText), col("name", tText)), "61", "62")
	_, err := mapRow[user](p, false)
	wantError(t, err, "column 1 (skipped text)", "codec.user", `cql:"skipped"`)
	got, err := mapRow[user](p, true)
	must(t, err)
	equal(t, got, user{Name: "b"})
}

// Cents is stored as one number, and lends its methods to a struct that embeds it.
type Cents struct{ N int64 }

func (c Cents) Value() (driver.Value, error) { return c.N, nil }

func (c *Cents) Scan(src any) error {
	c.N, _ = src.(int64)
	return nil
}

func TestEmbeddedScanner(t *testing.T) {
	type price struct {
		Zip int
		Cents
	}
	wantRow(t, onRow(t, cols(col("zip", tTiny), col("cents", tTiny)), "01", "02"), price{1, Cents{2}})
	wantRow(t, onRow(t, cols(col("zip", tTiny), col("n", tTiny)), "01", "02"), price{1, Cents{2}})
	wantRow(t, onRow(t, cols(col("zip", tTiny)), "01"), price{Zip: 1})
	wantRow(t, onRow(t, cols(col("total", tTiny)), "01"), struct{ Cents }{Cents{1}})
	wantRow(t, onRow(t, cols(col("zip", tTiny)), "01"), struct{ price }{price{Zip: 1}})

	for _, info := range []gocql.TypeInfo{
		udtOf("whole", gocql.UDTField{Name: "zip", Type: tTiny}, gocql.UDTField{Name: "cents", Type: tTiny}),
		udtOf("flat", gocql.UDTField{Name: "zip", Type: tTiny}, gocql.UDTField{Name: "n", Type: tTiny}),
		tupleOf(tTiny, tTiny),
	} {
		const wire = "00000001 01 00000001 02"
		conversion{listOf(info), []price{{1, Cents{2}}}, "00000001 0000000a " + wire}.checkWrite(t)
		wantRow(t, onRow(t, cols(col("c", info)), wire), price{1, Cents{2}})
	}
	wantError(t, new(Values).Encode(cols(col("c", tAddress)), []any{price{1, Cents{2}}}), "Cents", "would be lost")
}

func TestOtherShapes(t *testing.T) {
	wantRow(t, onRow(t, cols(col("a", tText), col("b", tInt)), "61", "null"), map[string]any{"a": "a", "b": nil})
	wantRow(t, onRow(t, cols(col("c", tInt)), "null"), (*int)(nil))
	wantRow(t, onRow(t, cols(col("c", tStamp)), "0000000000000001"), time.UnixMilli(1).UTC())
	wantRow(t, onRow(t, cols(col("string", tText)), "61"), sql.NullString{String: "a", Valid: true})
	wantRow(t, onRow(t, cols(col("c", tupleOf(tText, tText))), "00000001 61"), audit{Name: "a"})
	home := onRow(t, cols(col("home", tAddress)), "00000001 61")
	wantRow(t, home, address{StreetName: "a"})
	wantRow(t, home, struct{ Home address }{address{StreetName: "a"}})
}

func TestMappingErrors(t *testing.T) {
	type other struct{ Name string }
	p := onRow(t, cols(col("na_me", tText), col("n_ame", tText)), "61", "62")
	_, err := mapRow[struct {
		audit
		other
	}](p, true)
	wantError(t, err, "ambiguous", "audit.Name", "other.Name")
	_, err = mapRow[other](p, true)
	wantError(t, err, "both na_me and n_ame")
	_, err = mapRow[time.Time](p, true)
	wantError(t, err, "2 columns")
	_, err = mapRow[struct{ Text string }](p, true)
	wantError(t, err, "matches no field")

	p = onRow(t, cols(col("name", tText)), "61")
	_, err = mapRow[struct{ *other }](p, false)
	wantError(t, err, "unexported")
	_, err = mapRow[struct{ Name int }](p, false)
	wantError(t, err, "column 1 (name text)", "field Name int", "use string")
}

func TestMapperFollowsSchemaChange(t *testing.T) {
	m := NewMapper[audit](new(Cache), true)
	var row audit
	must(t, m.Map(onRow(t, cols(col("author", tText), col("name", tText)), "61", "62"), &row))
	equal(t, row, audit{Author: "a", Name: "b"})
	must(t, m.Map(onRow(t, cols(col("name", tText), col("added", tText)), "63", "64"), &row))
	equal(t, row, audit{Name: "c"})
}

func TestCacheIsBounded(t *testing.T) {
	var c Cache
	for i := range maxLayouts + 1 {
		c.layout(reflect.StructOf([]reflect.StructField{{Name: "F" + strconv.Itoa(i), Type: reflect.TypeFor[int]()}}))
	}
	l := c.layout(reflect.TypeFor[audit]())
	for i := range maxPlans + 1 {
		l.planFor(1, func(int) string { return strconv.Itoa(i) })
	}
	if layouts, plans := len(*c.layouts.Load()), len(*l.plans.Load()); layouts > maxLayouts || plans > maxPlans {
		t.Errorf("kept %d layouts and %d plans", layouts, plans)
	}
}
