package gocql_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gocql/gocql"

	compat "github.com/cqlguard/cqlguard/compat/gocql"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

var valuesSeed = flag.Uint64("values.seed", 1, "the seed of the differential test of values")

// valueRig is one cluster, as gocql, the compat package and both modes of a session see it.
type valueRig struct {
	t                *testing.T
	cluster          *fake.Cluster
	plain            *gocql.Session
	compat           *compat.Session
	asGocql, regular *session.Session
	received         atomic.Pointer[[]fake.Value]
}

func withValueRig(t *testing.T, test func(*valueRig)) {
	testutil.Bubble(t, func(t *testing.T) {
		c := testutil.Cluster(t, testutil.DCs("ORD"))
		rig, cfg := &valueRig{t: t, cluster: c}, testutil.Config(c)
		rig.regular = testutil.Open(t, cfg)
		cfg.GocqlValues = true
		rig.asGocql = testutil.Open(t, cfg)

		plain := gocql.NewCluster(cfg.Hosts...)
		plain.Keyspace, plain.Dialer, plain.WriteCoalesceWaitTime = "app", c, 0
		var err error
		rig.plain, err = plain.CreateSession()
		testutil.Must(t, err)
		t.Cleanup(rig.plain.Close)
		ours := compat.NewCluster(cfg.Hosts...)
		ours.Keyspace, ours.Dialer = "app", c
		rig.compat, err = ours.CreateSession()
		testutil.Must(t, err)
		t.Cleanup(rig.compat.Close)
		test(rig)
	})
}

// A valueOutcome is what reached the server or was read, or else why nothing did.
type valueOutcome struct {
	value    any
	err      error
	panicked bool
}

func (o valueOutcome) String() string {
	if o.err != nil {
		return "error: " + o.err.Error()
	}
	return fmt.Sprintf("%#v", o.value)
}

// agrees takes any two refusals for the same.
func (o valueOutcome) agrees(other valueOutcome) bool {
	return o.err != nil && other.err != nil || o.err == nil && other.err == nil && reflect.DeepEqual(o.value, other.value)
}

// hasErrorOf also holds if gocql panicked, and so has no error to compare.
func (o valueOutcome) hasErrorOf(gocqls valueOutcome) bool {
	return gocqls.panicked || fmt.Sprintf("%T %[1]v", o.err) == fmt.Sprintf("%T %[1]v", gocqls.err)
}

func valueOutcomeOf(f func() (any, error)) (o valueOutcome) {
	defer func() {
		if r := recover(); r != nil {
			o = valueOutcome{err: fmt.Errorf("panic: %v", r), panicked: true}
		}
	}()
	o.value, o.err = f()
	return o
}

func (rig *valueRig) scriptWrite(text string, params ...fake.Column) {
	testutil.Must(rig.t, rig.cluster.Script(fake.Statement{CQL: text, Keyspace: "app", Table: "t", Params: params,
		Handler: func(r *fake.Request) fake.Reply {
			rig.received.Store(&r.Values)
			return fake.Void()
		},
	}))
}

func (rig *valueRig) sent(exec func() error) valueOutcome {
	rig.received.Store(new([]fake.Value))
	return valueOutcomeOf(func() (any, error) {
		err := exec()
		return *rig.received.Load(), err
	})
}

// write checks that the compat package and GocqlValues send what gocql does, and returns that.
func (rig *valueRig) write(extra bool, text string, values ...any) valueOutcome {
	want := rig.sent(rig.plain.Query(text, values...).Exec)
	if got := rig.sent(rig.compat.Query(text, values...).Exec); !got.agrees(want) || !got.hasErrorOf(want) || got.panicked {
		rig.t.Errorf("%s with %#v: compat gives %v, and gocql %v", text, values, got, want)
	}
	got := rig.sent(func() error { return rig.asGocql.Query(text, values...).Exec(rig.t.Context()) })
	if !got.agrees(want) && (!extra || want.err == nil) || got.err != nil && !errors.Is(got.err, session.ErrInvalidQuery) {
		rig.t.Errorf("%s with %#v: GocqlValues gives %v, and gocql %v", text, values, got, want)
	}
	return want
}

// scanValues reads into a new value of each type.
func scanValues(types []reflect.Type, scan func(dest ...any) error) valueOutcome {
	return valueOutcomeOf(func() (any, error) {
		dest, values := make([]any, len(types)), make([]any, len(types))
		for i, t := range types {
			dest[i] = reflect.New(t).Interface()
		}
		err := scan(dest...)
		for i := range dest {
			values[i] = reflect.ValueOf(dest[i]).Elem().Interface()
		}
		return values, err
	})
}

func (rig *valueRig) scanner(s *session.Session, text string) func(...any) error {
	return func(dest ...any) error { return s.Query(text).Scan(rig.t.Context(), dest...) }
}

// read checks that the compat package and GocqlValues read what gocql does, and returns that.
func (rig *valueRig) read(extra bool, text string, cell []byte, types ...reflect.Type) valueOutcome {
	want := scanValues(types, rig.plain.Query(text).Scan)
	if got := scanValues(types, rig.compat.Query(text).Scan); !got.agrees(want) || !got.hasErrorOf(want) {
		rig.t.Errorf("%s of %#v into %v: compat gives %v, and gocql %v", text, cell, types, got, want)
	}
	if got := scanValues(types, rig.scanner(rig.asGocql, text)); !got.agrees(want) && (!extra || want.err == nil) || got.panicked {
		rig.t.Errorf("%s of %#v into %v: GocqlValues gives %v, and gocql %v", text, cell, types, got, want)
	}
	return want
}

// readMap is read for MapScan.
func (rig *valueRig) readMap(text string, cell []byte) valueOutcome {
	mapScan := func(scan func(map[string]any) error) valueOutcome {
		row := map[string]any{}
		return valueOutcomeOf(func() (any, error) { return row, scan(row) })
	}
	want := mapScan(rig.plain.Query(text).MapScan)
	if got := mapScan(rig.compat.Query(text).MapScan); !got.agrees(want) || !got.hasErrorOf(want) {
		rig.t.Errorf("%s of %#v into a map: compat gives %v, and gocql %v", text, cell, got, want)
	}
	if got := rig.oneMap(rig.asGocql, text); !got.agrees(want) && want.err == nil || got.panicked {
		rig.t.Errorf("%s of %#v into a map: GocqlValues gives %v, and gocql %v", text, cell, got, want)
	}
	return want
}

func (rig *valueRig) oneMap(s *session.Session, text string) valueOutcome {
	return valueOutcomeOf(func() (any, error) { return session.One[map[string]any](rig.t.Context(), s.Query(text)) })
}

func (rig *valueRig) scriptRead(text string, columns []fake.Column, row ...any) {
	testutil.Must(rig.t, rig.cluster.Script(fake.Statement{CQL: text, Keyspace: "app", Table: "t", Columns: columns,
		Handler: func(*fake.Request) fake.Reply { return fake.Rows(row) },
	}))
}

// Every Go type is bound to every CQL type, and what gocql wrote is read into every Go type.
func TestValuesAreTheSameAsThroughGocql(t *testing.T) {
	withValueRig(t, func(rig *valueRig) {
		random, differences := rand.New(rand.NewPCG(*valuesSeed, 0)), newValueDifferences(rig.t)
		for _, column := range valueColumns() {
			cells := rig.writeEveryType(column, random, differences)
			random.Shuffle(len(cells), func(i, j int) { cells[i], cells[j] = cells[j], cells[i] })
			cells = append(cells[:min(len(cells), 6)], nil, []byte{})
			if column.Name == "vector" {
				cells = append(cells, make([]byte, 8))
			} else if len(cells) == 2 {
				rig.t.Errorf("gocql wrote nothing to %s, so no read of it is tested", column.Name)
			}
			for _, cell := range cells {
				rig.readEveryType(column, cell, differences)
			}
		}
		rig.noteShapes(differences)
		differences.checkManual()
	})
}

// writeEveryType returns the values that gocql wrote, less those that a server would refuse.
func (rig *valueRig) writeEveryType(column fake.Column, random *rand.Rand, differences *valueDifferences) (cells [][]byte) {
	text := "UPDATE t SET " + column.Name + "_value = ? WHERE k = 1"
	rig.scriptWrite(text, column)
	for _, typ := range valueTypes() {
		// A pair of types that nobody accepts is not worth many tries.
		for i, tries := 0, 3; i < tries; i++ {
			value := drawValue(random, typ.Type).Interface()
			want := rig.write(typ.extra, text, value)
			regular := rig.sent(func() error { return rig.regular.Query(text, value).Exec(rig.t.Context()) })
			differences.note(valueCase{column: column.Name, typ: typ.Type, bound: value, gocql: want, regular: regular})
			if want.err == nil || regular.err == nil || typ.Kind() == reflect.String {
				tries = 16
			}
			if want.err != nil {
				continue
			}
			cell := want.value.([]fake.Value)[0].Bytes
			if len(cell) > 0 && isStorable(column, typ.Type, cell) && !slices.ContainsFunc(cells, func(c []byte) bool { return slices.Equal(c, cell) }) {
				cells = append(cells, cell)
			}
		}
	}
	return cells
}

// isStorable is false for bytes that a server would refuse.
func isStorable(column fake.Column, from reflect.Type, cell []byte) bool {
	switch name := from.String(); {
	case strings.HasSuffix(name, "wireValue"), strings.HasSuffix(name, "pointerMarshaler"):
		return false
	case column.Name == "duration":
		return from != reflect.TypeFor[definedInt64]()
	case column.Name == "bigint", column.Name == "counter":
		return len(cell) == 8
	}
	return true
}

func (rig *valueRig) readEveryType(column fake.Column, cell []byte, differences *valueDifferences) {
	text := "SELECT " + column.Name + "_value AS v FROM t"
	rig.scriptRead(text, []fake.Column{fake.Col("v", column.Type)}, wireValue{cell})
	for _, typ := range valueTypes() {
		want := rig.read(typ.extra, text, cell, typ.Type)
		got := valueOutcomeOf(func() (any, error) {
			value, err := typ.field(rig.t.Context(), rig.asGocql.Query(text))
			return []any{value}, err
		})
		if !got.agrees(want) && (!typ.extra || want.err == nil) || got.panicked {
			rig.t.Errorf("%s of %#v into a field of %v: GocqlValues gives %v, and gocql %v", text, cell, typ, got, want)
		}
		regular := scanValues([]reflect.Type{typ.Type}, rig.scanner(rig.regular, text))
		differences.note(valueCase{read: true, column: column.Name, typ: typ.Type, cell: cell, gocql: want, regular: regular})
	}
	differences.note(valueCase{read: true, column: column.Name, cell: cell, gocql: rig.readMap(text, cell), regular: rig.oneMap(rig.regular, text)})
}

func TestValuesInTupleColumnsAreTheSameAsThroughGocql(t *testing.T) {
	withValueRig(t, func(rig *valueRig) {
		const text = "SELECT pair, lone, id FROM t"
		columns := []fake.Column{fake.Col("pair", fake.Tuple(fake.BigInt, fake.Blob)), fake.Col("lone", fake.Tuple(fake.Int)), fake.Col("id", fake.Int)}
		number, rest := reflect.TypeFor[int](), []reflect.Type{reflect.TypeFor[[]byte](), reflect.TypeFor[int]()}
		for _, row := range [][]any{{[]any{-1, "b"}, []any{2}, 3}, {[]any{nil, ""}, []any{nil}, 3}, {nil, nil, nil}} {
			rig.scriptRead(text, columns, row...)
			for _, typ := range valueTypes() {
				rig.read(typ.extra, text, nil, typ.Type, rest[0], rest[1], number)
			}
			rig.readMap(text, nil)
		}
	})
}

func TestValuesOfSpecialKindsAreSentAsByGocql(t *testing.T) {
	withValueRig(t, func(rig *valueRig) {
		const two, in, lone, pair = "UPDATE t SET a = :a WHERE b = :b", "DELETE FROM t WHERE k IN ?", "UPDATE t SET lone = ? WHERE k = 1", "UPDATE t SET pair = ? WHERE k = 1"
		rig.scriptWrite(two, fake.Col("a", fake.BigInt), fake.Col("b", fake.Int))
		rig.scriptWrite(in, fake.Col("in(k)", fake.List(fake.Int)))
		rig.scriptWrite(lone, fake.Col("lone", fake.Tuple(fake.Int)))
		rig.scriptWrite(pair, fake.Col("pair", fake.Tuple(fake.Int, fake.Int)))
		named := gocql.NamedValue
		for _, c := range []struct {
			text     string
			values   []any
			accepted bool
		}{
			{two, []any{named("a", 1), named("b", 2)}, true},
			{two, []any{named("b", 2), named("a", 1)}, true},
			{two, []any{named("a", nil), 2}, true},
			{two, []any{1, named("b", 2)}, true},
			{two, []any{named("", 1), named("b", 2)}, true},
			{two, []any{named("a", gocql.UnsetValue), named("b", 2)}, true},
			{two, []any{gocql.UnsetValue, nil}, true},
			{two, []any{named("a", "x"), named("b", 2)}, false},
			{two, []any{named("a", named("a", 1)), 2}, false},
			{two, []any{1}, false},
			{in, []any{[]int(nil)}, true},
			{in, []any{[]int{}}, true},
			{in, []any{[]any{gocql.UnsetValue}}, true},
			{lone, []any{[]any{1}}, true},
			{lone, []any{nil}, false},
			{pair, []any{[]any{1, 2}}, false},
			{pair, []any{[]any{1, 2}, nil}, false},
		} {
			if want := rig.write(false, c.text, c.values...); (want.err == nil) != c.accepted {
				rig.t.Errorf("%s with %v: gocql gives %v", c.text, c.values, want)
			}
		}

		for _, values := range [][]any{{1, 2}, {1}, {named("a", 1), named("b", 2)}} {
			theirs, ours := rig.plain.NewBatch(gocql.LoggedBatch), rig.compat.NewBatch(compat.LoggedBatch)
			for _, entry := range [][]any{{3, 4}, values} {
				theirs.Query(two, entry...)
				ours.Query(two, entry...)
			}
			want := rig.sent(func() error { return rig.plain.ExecuteBatch(theirs) })
			if got := rig.sent(func() error { return rig.compat.ExecuteBatch(ours) }); !got.agrees(want) || !got.hasErrorOf(want) {
				rig.t.Errorf("a batch with %v: compat gives %v, and gocql %v", values, got, want)
			}
		}
	})
}
