package codec

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math/big"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/gocql/gocql"
	"gopkg.in/inf.v0"
)

// layout lists the fields of a struct type, promoted ones included.
type layout struct {
	typ    reflect.Type
	fields []*field
	// positions are the struct's own fields that stand for a tuple's elements.
	positions positions
	// builtin marks a struct, such as time.Time, that is one CQL value.
	builtin bool
	// scans marks a struct that has a method to read one CQL value.
	scans bool
	// record marks a struct that has other fields beside an embedded Scanner or
	// Valuer. Go promotes those methods, though they speak for one field alone.
	record bool
	plans  atomic.Pointer[[]*plan]
}

type field struct {
	typ    reflect.Type
	path   string // as Go code would select it
	tag    string
	folded string
	index  []int

	// direct, when not nil, makes a destination of the struct's address plus offset.
	direct func(unsafe.Pointer) any
	offset uintptr
}

func newLayout(t reflect.Type) *layout {
	l := &layout{typ: t, builtin: isBuiltin(t), scans: scans(t)}
	for _, lender := range l.collect([]reflect.Type{t}, field{}, true) {
		l.record = l.record || slices.ContainsFunc(l.fields, func(f *field) bool { return !f.overlaps(lender) })
	}
	for i := range t.NumField() {
		if f := t.Field(i); f.IsExported() && tagOf(f) != "-" {
			l.positions = append(l.positions, i)
		}
	}
	return l
}

// collect adds the fields of the last struct in chain, which is embedded as
// parent. It is inline when no pointer leads to it. The result lists the embedded
// fields that lend a Scan or Value method.
func (l *layout) collect(chain []reflect.Type, parent field, inline bool) (lenders []*field) {
	t := chain[len(chain)-1]
	for i := range t.NumField() {
		sf := t.Field(i)
		f := field{
			typ:    sf.Type,
			path:   strings.TrimPrefix(parent.path+"."+sf.Name, "."),
			tag:    tagOf(sf),
			folded: fold(sf.Name),
			index:  append(slices.Clone(parent.index), i),
			offset: parent.offset + sf.Offset,
		}
		target := sf.Type
		if target.Kind() == reflect.Pointer {
			target = target.Elem()
		}
		lends := sf.Anonymous && hasSQLMethod(target)
		if lends {
			lenders = append(lenders, &f)
		}
		switch {
		case f.tag == "-":
		case sf.Anonymous && f.tag == "" && target.Kind() == reflect.Struct && !isBuiltin(target) && target.PkgPath() != "database/sql":
			if slices.Contains(chain, target) {
				continue
			}
			if lends && sf.IsExported() {
				// It can be one column, or one for each of its fields.
				l.fields = append(l.fields, &f)
			}
			lenders = append(lenders, l.collect(append(slices.Clone(chain), target), f, inline && target == sf.Type)...)
		case sf.IsExported():
			if inline {
				f.direct = directPointer(sf.Type)
			}
			l.fields = append(l.fields, &f)
		}
	}
	return lenders
}

func tagOf(f reflect.StructField) string {
	for _, key := range []string{"cql", "db"} {
		if name, _, _ := strings.Cut(f.Tag.Get(key), ","); name != "" {
			return name
		}
	}
	return ""
}

func fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

func isBuiltin(t reflect.Type) bool {
	switch reflect.Zero(reflect.PointerTo(t)).Interface().(type) {
	case *big.Int, *inf.Dec, *netip.Addr, *gocql.Duration:
		return true
	}
	return t.ConvertibleTo(reflect.TypeFor[time.Time]())
}

func scans(t reflect.Type) bool {
	switch reflect.Zero(reflect.PointerTo(t)).Interface().(type) {
	case gocql.Unmarshaler, sql.Scanner:
		return true
	}
	return false
}

func hasSQLMethod(t reflect.Type) bool {
	switch reflect.Zero(reflect.PointerTo(t)).Interface().(type) {
	case sql.Scanner, driver.Valuer:
		return true
	}
	return false
}

// byFields reports whether v, which is a Scanner or a Valuer, is rather to be
// converted field by field, because the method is only that of one of them.
func (c *Cache) byFields(info gocql.TypeInfo, v reflect.Value) bool {
	t := info.Type()
	return (t == gocql.TypeUDT || t == gocql.TypeTuple) && v.Kind() == reflect.Struct && c.layout(v.Type()).record
}

// overlaps reports whether one of the fields is, or holds, the other.
func (f *field) overlaps(other *field) bool {
	n := min(len(f.index), len(other.index))
	return slices.Equal(f.index[:n], other.index[:n])
}

// read returns the field, or the zero Value when it lies behind a nil pointer.
func (f *field) read(v reflect.Value) reflect.Value {
	for _, i := range f.index {
		if v = reflect.Indirect(v); !v.IsValid() {
			break
		}
		v = v.Field(i)
	}
	return v
}

// reach returns the field, allocating the embedded pointers on the way.
func (f *field) reach(v reflect.Value) (reflect.Value, error) {
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer && v.IsNil() {
			if !v.CanSet() {
				return v, fmt.Errorf("field %s lies behind an embedded pointer to an unexported type; embed it by value or export it", f.path)
			}
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = reflect.Indirect(v).Field(i)
	}
	return v, nil
}

// positions holds the field index of each tuple element in a struct.
type positions []int

func (p positions) in(v reflect.Value, i int) reflect.Value {
	if v.Kind() == reflect.Struct {
		return v.Field(p[i])
	}
	return v.Index(i)
}

func (c *Cache) tupleElements(info gocql.TupleTypeInfo, v reflect.Value) (positions, error) {
	var (
		at positions
		n  int
	)
	switch {
	case v.Kind() == reflect.Struct:
		at = c.layout(v.Type()).positions
		n = len(at)
	case isSequence(v.Type()):
		n = v.Len()
	default:
		return nil, mismatch(info, v.Type())
	}
	if n != len(info.Elems) {
		return nil, fmt.Errorf("the tuple has %d elements but %s has %d; give it one exported field or element for each", len(info.Elems), v.Type(), n)
	}
	return at, nil
}
