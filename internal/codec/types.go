package codec

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/gocql/gocql"
)

// SameTypes reports whether values encoded for a are also right for b. Column
// names do not count; the field names of user-defined types do.
func SameTypes(a, b []gocql.ColumnInfo) bool {
	if len(a) != len(b) {
		return false
	}
	if identical(a, b) {
		return true
	}
	for i := range a {
		if !sameType(a[i].TypeInfo, b[i].TypeInfo) {
			return false
		}
	}
	return true
}

func identical(a, b []gocql.ColumnInfo) bool {
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0])
}

func sameType(a, b gocql.TypeInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	if a.Type() != b.Type() || a.Custom() != b.Custom() {
		return false
	}
	switch a := a.(type) {
	case gocql.CollectionType:
		b, ok := b.(gocql.CollectionType)
		return ok && sameType(a.Key, b.Key) && sameType(a.Elem, b.Elem)
	case gocql.TupleTypeInfo:
		b, ok := b.(gocql.TupleTypeInfo)
		return ok && slices.EqualFunc(a.Elems, b.Elems, sameType)
	case gocql.UDTTypeInfo:
		b, ok := b.(gocql.UDTTypeInfo)
		return ok && slices.EqualFunc(a.Elements, b.Elements, func(x, y gocql.UDTField) bool {
			return x.Name == y.Name && sameType(x.Type, y.Type)
		})
	}
	return true
}

// typeName spells a type as a schema does.
func typeName(info gocql.TypeInfo) string {
	switch t := info.(type) {
	case nil:
		return "unknown"
	case gocql.CollectionType:
		if t.Type() == gocql.TypeMap {
			return "map<" + typeName(t.Key) + ", " + typeName(t.Elem) + ">"
		}
		return t.Type().String() + "<" + typeName(t.Elem) + ">"
	case gocql.TupleTypeInfo:
		names := make([]string, len(t.Elems))
		for i, elem := range t.Elems {
			names[i] = typeName(elem)
		}
		return "tuple<" + strings.Join(names, ", ") + ">"
	case gocql.UDTTypeInfo:
		return t.Name
	}
	if n, ok := floatVectorLen(info); ok {
		return fmt.Sprintf("vector<float, %d>", n)
	}
	switch info.Type() {
	case gocql.TypeCustom:
		return strings.ReplaceAll(info.Custom(), classPrefix, "")
	case gocql.TypeVarchar:
		return "text"
	default:
		return info.Type().String()
	}
}

const classPrefix = "org.apache.cassandra.db.marshal."

// floatVectorLen recognises vector<float, n>, which protocol 4 describes by its
// Java class.
func floatVectorLen(info gocql.TypeInfo) (int, bool) {
	rest, ok := strings.CutPrefix(info.Custom(), classPrefix+"VectorType("+classPrefix+"FloatType")
	if !ok {
		return 0, false
	}
	n, err := strconv.Atoi(strings.Trim(rest, " ,)"))
	return n, err == nil
}

// naturalType is the Go type that a destination of type any receives.
func naturalType(info gocql.TypeInfo) (reflect.Type, error) {
	if collection, ok := info.(gocql.CollectionType); ok {
		return naturalCollection(collection)
	}
	if _, ok := floatVectorLen(info); ok {
		return reflect.TypeFor[[]float32](), nil
	}
	if info.Type() == gocql.TypeCustom {
		return reflect.TypeFor[[]byte](), nil
	}
	pointer, err := info.NewWithError()
	if err != nil {
		return nil, fmt.Errorf("%w; use a gocql.Unmarshaler", err)
	}
	return reflect.TypeOf(pointer).Elem(), nil
}

func naturalCollection(info gocql.CollectionType) (reflect.Type, error) {
	elem, err := naturalType(info.Elem)
	if err != nil {
		return nil, err
	}
	if info.Type() != gocql.TypeMap {
		return reflect.SliceOf(elem), nil
	}
	if info.Key.Type() == gocql.TypeBlob {
		return reflect.MapOf(reflect.TypeFor[string](), elem), nil
	}
	key, err := naturalType(info.Key)
	if err != nil {
		return nil, err
	}
	if !key.Comparable() {
		return nil, fmt.Errorf("a Go map cannot have %s keys; use a map whose keys are structs or arrays", key)
	}
	return reflect.MapOf(key, elem), nil
}

func isText(t gocql.Type) bool {
	return t == gocql.TypeVarchar || t == gocql.TypeText || t == gocql.TypeAscii || t == gocql.TypeBlob
}

func isUUID(t gocql.Type) bool { return t == gocql.TypeUUID || t == gocql.TypeTimeUUID }

// intWidth is the size of a fixed-size integer type, and 0 for any other type.
func intWidth(t gocql.Type) int {
	switch t {
	case gocql.TypeTinyInt:
		return 1
	case gocql.TypeSmallInt:
		return 2
	case gocql.TypeInt:
		return 4
	case gocql.TypeBigInt, gocql.TypeCounter:
		return 8
	default:
		return 0
	}
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

// isByteArray leaves out gocql.UUID, so that 16 characters of text do not pass for one.
func isByteArray(t reflect.Type) bool {
	return t.Kind() == reflect.Array && t.Elem().Kind() == reflect.Uint8 && t != reflect.TypeFor[gocql.UUID]()
}

func isUUIDArray(t reflect.Type) bool {
	return t.Kind() == reflect.Array && t.ConvertibleTo(reflect.TypeFor[gocql.UUID]())
}

func isSequence(t reflect.Type) bool { return t.Kind() == reflect.Slice || t.Kind() == reflect.Array }

func isSetMap(t reflect.Type) bool {
	return t.Kind() == reflect.Map && t.Elem().Kind() == reflect.Struct && t.Elem().NumField() == 0
}

func isStringMap(t reflect.Type) bool {
	return t.Kind() == reflect.Map && t.Key() == reflect.TypeFor[string]()
}

// isSQLNull recognises sql.Null[T]. Its own methods know only the few types of
// a SQL driver, so its fields are used directly.
func isSQLNull(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.PkgPath() == "database/sql" && strings.HasPrefix(t.Name(), "Null[")
}
