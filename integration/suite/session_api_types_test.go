package suite

import (
	"database/sql"
	"fmt"
	"maps"
	"math"
	"math/big"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"gopkg.in/inf.v0"

	"github.com/cqlguard/cqlguard/session"
)

// A specimen is one value, as Go holds it and as CQL spells it. The server's
// reading of the literal is the reference: a round trip alone would pass if writing
// and reading made the same mistake.
type specimen struct {
	value   any
	literal string
}

// place is the user-defined type of that name.
type place struct {
	Street string
	Zip    *int `cql:"post_code"`
	Tags   []string
	Owner  sql.Null[gocql.UUID]
}

type labelled struct {
	N     int
	Label *string
}

func ptr[T any](v T) *T { return &v }

// specimens lists edge values by CQL type.
func specimens() map[string][]specimen {
	const idText, timeIDText = "f47ac10b-58cc-4372-a567-0e02b2c3d479", "13814000-1dd2-11b2-8080-808080808080"
	id, _ := gocql.ParseUUID(idText)
	timeID, _ := gocql.ParseUUID(timeIDText)
	huge := new(big.Int).Lsh(big.NewInt(1), 200)
	day := func(year int, month time.Month, day int) time.Time {
		return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	}
	home := place{"Elm", ptr(60601), []string{"a"}, sql.Null[gocql.UUID]{V: id, Valid: true}}
	const homeText = "{street: 'Elm', post_code: 60601, tags: ['a'], owner: " + idText + "}"

	return map[string][]specimen{
		"ascii":   {{"", "''"}, {"~ a", "'~ a'"}},
		"varchar": {{"é", "'é'"}},
		"text": {
			{ptr(""), "''"}, {"it's 日本 🙂", "'it''s 日本 🙂'"}, {[]byte("{}"), "'{}'"},
			{sql.NullString{Valid: true}, "''"}, {sql.NullString{}, "null"},
		},
		"blob":    {{[]byte{}, "0x"}, {[]byte{0, 255}, "0x00ff"}, {[]byte(nil), "null"}},
		"boolean": {{true, "true"}, {ptr(false), "false"}, {sql.NullBool{Valid: true}, "false"}},

		"tinyint":  {{int8(math.MinInt8), "-128"}, {int8(math.MaxInt8), "127"}, {sql.NullByte{Byte: 7, Valid: true}, "7"}},
		"smallint": {{int16(math.MinInt16), "-32768"}, {uint16(math.MaxInt16), "32767"}, {sql.NullInt16{Int16: -1, Valid: true}, "-1"}},
		"int":      {{math.MinInt32, "-2147483648"}, {int32(math.MaxInt32), "2147483647"}, {sql.NullInt32{Valid: true}, "0"}},
		"bigint": {
			{int64(math.MinInt64), "-9223372036854775808"}, {uint64(math.MaxInt64), "9223372036854775807"},
			{sql.NullInt64{Int64: 1 << 40, Valid: true}, "1099511627776"},
		},
		"varint": {
			{0, "0"}, {128, "128"}, {-128, "-128"}, {big.NewInt(-128), "-128"}, {big.NewInt(-129), "-129"},
			{uint64(math.MaxUint64), "18446744073709551615"}, {huge, huge.String()}, {"-" + huge.String(), "-" + huge.String()},
		},
		"float": {
			{float32(math.MaxFloat32), "3.4028235e38"}, {float32(math.SmallestNonzeroFloat32), "1.4e-45"},
			{float32(math.Inf(-1)), "-Infinity"}, {sql.NullFloat64{Float64: 1.5, Valid: true}, "1.5"},
		},
		"double": {{math.MaxFloat64, "1.7976931348623157e308"}, {math.SmallestNonzeroFloat64, "4.9e-324"}, {math.Inf(1), "Infinity"}},
		"decimal": {
			{inf.NewDec(-1250, 2), "-12.50"}, {inf.NewDec(1, -300), "1e300"}, {"0.000", "0.000"},
			{sql.NullString{String: huge.String() + ".01", Valid: true}, huge.String() + ".01"},
		},

		"timestamp": {
			{time.UnixMilli(-1).UTC(), "'1969-12-31 23:59:59.999+0000'"}, {time.Time{}, "-62135596800000"},
			{time.UnixMilli(math.MaxInt64).UTC(), "9223372036854775807"}, {time.UnixMilli(math.MinInt64).UTC(), "-9223372036854775808"},
			{sql.NullTime{Time: day(2024, 2, 29), Valid: true}, "'2024-02-29 00:00:00+0000'"},
		},
		"date": {
			{day(1969, 12, 31), "'1969-12-31'"}, {"2024-02-29", "'2024-02-29'"},
			{day(-5877641, 6, 23), "'0'"}, {day(5881580, 7, 11), "'4294967295'"},
		},
		"time": {{ptr(time.Duration(0)), "'00:00:00'"}, {24*time.Hour - 1, "'23:59:59.999999999'"}},
		"duration": {
			{ptr(gocql.Duration{}), "0s"}, {90 * time.Minute, "1h30m"},
			{gocql.Duration{Months: -14, Days: -3, Nanoseconds: -1}, "-1y2mo3d1ns"},
			{gocql.Duration{Months: math.MaxInt32, Days: math.MaxInt32, Nanoseconds: math.MaxInt64}, "2147483647mo2147483647d9223372036854775807ns"},
		},

		"uuid":     {{id, idText}, {[16]byte(id), idText}, {idText, idText}, {&gocql.UUID{}, gocql.UUID{}.String()}},
		"timeuuid": {{timeID, timeIDText}, {sql.NullString{String: timeIDText, Valid: true}, timeIDText}},
		"inet":     {{net.IP{192, 0, 2, 1}, "'192.0.2.1'"}, {netip.IPv6Loopback(), "'::1'"}, {"2001:db8::1", "'2001:db8::1'"}},

		"list<text>": {
			{[]string{"b", "", "b"}, "['b', '', 'b']"}, {[]string(nil), "null"},
			{[]sql.NullString{{String: "a", Valid: true}}, "['a']"},
		},
		"set<int>":               {{[]int{-1, 2}, "{2, -1}"}, {map[int]struct{}{-1: {}, 2: {}}, "{2, -1}"}},
		"map<text, duration>":    {{map[string]time.Duration{"": 0, "b": time.Second}, "{'b': 1s, '': 0s}"}},
		"frozen<list<int>>":      {{[]int{}, "[]"}, {[2]int{2, 1}, "[2, 1]"}},
		"frozen<set<text>>":      {{[]string{}, "{}"}, {map[string]struct{}{"aa": {}, "b": {}}, "{'b', 'aa'}"}},
		"frozen<map<int, blob>>": {{map[int][]byte{}, "{}"}, {map[int][]byte{-1: {}, 1: {1}}, "{1: 0x01, -1: 0x}"}},

		"map<frozen<list<int>>, frozen<map<text, set<date>>>>": {{
			map[[2]int]map[string][]string{{1, 2}: {"a": {"1969-12-31", "1970-01-01"}, "b": {}}},
			"{[1, 2]: {'a': {'1970-01-01', '1969-12-31'}, 'b': {}}}",
		}},
		"list<frozen<tuple<int, text>>>": {{[]labelled{{1, ptr("a")}, {2, nil}}, "[(1, 'a'), (2, null)]"}},

		"place":         {{home, homeText}, {&place{Street: "Elm"}, "{street: 'Elm', post_code: null, tags: null, owner: null}"}},
		"frozen<place>": {{home, homeText}, {map[string]any{"street": "", "post_code": nil, "tags": []string{}, "owner": id}, "{street: '', tags: [], owner: " + idText + "}"}},
		"map<text, frozen<tuple<place, list<place>>>>": {{
			map[string]struct {
				Now  place
				Past []*place
			}{"ada": {home, []*place{&home}}},
			"{'ada': (" + homeText + ", [" + homeText + "])}",
		}},

		"vector<float, 3>": {{[]float32{1.5, 0, -2}, "[1.5, 0, -2]"}, {[3]float64{1, 2, 3}, "[1, 2, 3]"}},
		"vector<int, 2>":   {{[]byte{0, 0, 0, 1, 0, 0, 0, 2}, "[1, 2]"}},
	}
}

// stored is a value's bytes as the server sends them.
type stored []byte

func (s *stored) UnmarshalCQL(_ gocql.TypeInfo, data []byte) error {
	*s = slices.Clone(data)
	return nil
}

func TestEveryTypeComesBackAsWritten(t *testing.T) {
	r, byType := use(t, oneDC), specimens()
	if strings.HasPrefix(r.Version(), "4.") {
		maps.DeleteFunc(byType, func(cqlType string, _ []specimen) bool { return strings.HasPrefix(cqlType, "vector") })
	}
	// Schema changes are slow, so every type is a column of one table.
	types, columns, definition := slices.Sorted(maps.Keys(byType)), map[string]string{}, "k text PRIMARY KEY, pair tuple<int, text>"
	for i, cqlType := range types {
		columns[cqlType] = "c" + strconv.Itoa(i)
		definition += ", " + columns[cqlType] + " " + cqlType
	}
	must(t, r.Exec(t.Context(), `CREATE TYPE IF NOT EXISTS `+keyspace+`.place (street text, post_code int, tags frozen<list<text>>, owner uuid)`))
	table, counters := r.table(t, definition), r.table(t, `k int PRIMARY KEY, n counter`)
	s, ctx := open(t, r.calmConfig(t)), t.Context()

	// write sets a column of a new row, and returns the query that reads it.
	write := func(t *testing.T, column, term string, values ...any) session.Query {
		t.Helper()
		key := r.name("row")
		must(t, s.Query(`INSERT INTO `+table+` (`+column+`, k) VALUES (`+term+`, ?)`, append(values, key)...).Exec(ctx))
		return s.Query(`SELECT `+column+` FROM `+table+` WHERE k = ?`, key)
	}

	for _, cqlType := range types {
		t.Run(cqlType, func(t *testing.T) {
			column := columns[cqlType]
			for _, want := range byType[cqlType] {
				bound, spelled := write(t, column, "?", want.value), write(t, column, want.literal)
				var ours, theirs stored
				got := reflect.New(reflect.TypeOf(want.value))
				must(t, bound.Scan(ctx, &ours))
				must(t, spelled.Scan(ctx, &theirs))
				must(t, spelled.Scan(ctx, got.Interface()))
				if !reflect.DeepEqual(ours, theirs) {
					t.Errorf("%T was stored as %#v, and %s as %#v", want.value, ours, want.literal, theirs)
				}
				if got := got.Elem().Interface(); !reflect.DeepEqual(got, want.value) {
					t.Errorf("%s was read as %#v, want %#v", want.literal, got, want.value)
				}
			}

			null, example := write(t, column, "?", nil), reflect.ValueOf(byType[cqlType][0].value)
			used := reflect.New(example.Type())
			used.Elem().Set(example)
			if must(t, null.Scan(ctx, used.Interface())); !used.Elem().IsZero() {
				t.Errorf("null left %#v in its destination", used.Elem())
			}
			wantOne[any](t, null, nil)
		})
	}

	t.Run("tuple", func(t *testing.T) {
		wantOne(t, write(t, "pair", "(?, ?)", 1, "a"), labelled{1, ptr("a")})
		wantOne(t, write(t, "pair", "(?, ?)", 1, nil), []any{1, nil})
		wantOne[*labelled](t, write(t, "pair", "null"), nil)
		err := s.Query(`UPDATE `+table+` SET pair = ? WHERE k = 'whole'`, labelled{}).Exec(ctx)
		wantError(t, err, session.ErrInvalidQuery, "(?, ?)")
	})
	t.Run("counter", func(t *testing.T) {
		for key, n := range []int64{math.MinInt64, math.MaxInt64} {
			must(t, s.Query(`UPDATE `+counters+` SET n = n + ? WHERE k = ?`, n, key).Exec(ctx))
			wantOne(t, s.Query(`SELECT n FROM `+counters+` WHERE k = ?`, key), n)
		}
	})
	t.Run("NaN and negative zero", func(t *testing.T) {
		for _, want := range []float64{math.NaN(), math.Copysign(0, -1)} {
			for _, cqlType := range []string{"float", "double"} {
				got, err := session.One[float64](ctx, write(t, columns[cqlType], "?", want))
				must(t, err)
				wantEqual(t, fmt.Sprint(got), fmt.Sprint(want))
			}
		}
	})
	t.Run("what Cassandra does not keep", func(t *testing.T) {
		wantOne[[]string](t, write(t, columns["list<text>"], "?", []string{}), nil)
		wantOne(t, write(t, columns["set<int>"], "?", []int{2, 1, 2}), []int{1, 2})
		wantOne[*int](t, write(t, columns["int"], "blobAsInt(0x)"), nil)
		east := time.Date(2024, 1, 1, 2, 0, 0, 1_999_999, time.FixedZone("", 3*60*60))
		wantOne(t, write(t, columns["timestamp"], "?", east), time.Date(2023, 12, 31, 23, 0, 0, 1_000_000, time.UTC))
		wantOne(t, write(t, columns["date"], "?", east), "2023-12-31")
	})
	t.Run("a column with no field", func(t *testing.T) {
		type row struct {
			K      string
			Pair   *labelled
			Absent int
		}
		must(t, s.Query(`INSERT INTO `+table+` (k, pair, c0) VALUES ('wide', (1, null), 'a')`).Exec(ctx))
		wantOne(t, s.Query(`SELECT * FROM `+table+` WHERE k = 'wide'`), row{K: "wide", Pair: &labelled{N: 1}})
		_, err := session.One[row](ctx, s.Query(`SELECT k, c0 FROM `+table+` WHERE k = 'wide'`))
		wantError(t, err, session.ErrInvalidQuery, "c0", "matches no field")
	})
}
