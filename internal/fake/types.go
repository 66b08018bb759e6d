package fake

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/nativetype"
)

// Column is a named type: a column, a bind marker or a field of a UDT.
type Column struct {
	Name string
	Type gocql.TypeInfo
	// Declared is the type as system_schema.columns gives it, where Type cannot
	// tell: the protocol does not say what is frozen.
	Declared string
	Static   bool // for one of a table's Regular columns
}

// Col returns a [Column].
func Col(name string, typ gocql.TypeInfo) Column { return Column{Name: name, Type: typ} }

// Native is a CQL type without parameters. It is a gocql.TypeInfo.
type Native gocql.Type

// The native types.
const (
	ASCII     = Native(gocql.TypeAscii)
	BigInt    = Native(gocql.TypeBigInt)
	Blob      = Native(gocql.TypeBlob)
	Boolean   = Native(gocql.TypeBoolean)
	Counter   = Native(gocql.TypeCounter)
	Date      = Native(gocql.TypeDate)
	Decimal   = Native(gocql.TypeDecimal)
	Double    = Native(gocql.TypeDouble)
	Duration  = Native(gocql.TypeDuration)
	Float     = Native(gocql.TypeFloat)
	Inet      = Native(gocql.TypeInet)
	Int       = Native(gocql.TypeInt)
	SmallInt  = Native(gocql.TypeSmallInt)
	Text      = Native(gocql.TypeVarchar)
	Time      = Native(gocql.TypeTime)
	Timestamp = Native(gocql.TypeTimestamp)
	TimeUUID  = Native(gocql.TypeTimeUUID)
	TinyInt   = Native(gocql.TypeTinyInt)
	UUID      = Native(gocql.TypeUUID)
	VarInt    = Native(gocql.TypeVarint)
)

// Type implements gocql.TypeInfo.
func (n Native) Type() gocql.Type { return gocql.Type(n) }

// Version implements gocql.TypeInfo.
func (Native) Version() byte { return protocolVersion }

// Custom implements gocql.TypeInfo.
func (Native) Custom() string { return "" }

// New implements gocql.TypeInfo.
func (n Native) New() any {
	value, _ := n.NewWithError() // every native type has a Go type
	return value
}

// NewWithError implements gocql.TypeInfo.
func (n Native) NewWithError() (any, error) { return base(n.Type()).NewWithError() }

// String returns the type's name in CQL.
func (n Native) String() string { return typeName(n) }

func base(t gocql.Type) gocql.NativeType { return nativetype.New(protocolVersion, t, "") }

// List returns the type list<elem>.
func List(elem gocql.TypeInfo) gocql.TypeInfo {
	return gocql.CollectionType{NativeType: base(gocql.TypeList), Elem: elem}
}

// Set returns the type set<elem>.
func Set(elem gocql.TypeInfo) gocql.TypeInfo {
	return gocql.CollectionType{NativeType: base(gocql.TypeSet), Elem: elem}
}

// Map returns the type map<key, elem>.
func Map(key, elem gocql.TypeInfo) gocql.TypeInfo {
	return gocql.CollectionType{NativeType: base(gocql.TypeMap), Key: key, Elem: elem}
}

// Tuple returns the type tuple<elems...>.
func Tuple(elems ...gocql.TypeInfo) gocql.TypeInfo {
	return gocql.TupleTypeInfo{NativeType: base(gocql.TypeTuple), Elems: elems}
}

// UDT returns a user-defined type.
func UDT(keyspace, name string, fields ...Column) gocql.TypeInfo {
	udt := gocql.UDTTypeInfo{NativeType: base(gocql.TypeUDT), KeySpace: keyspace, Name: name}
	for _, f := range fields {
		udt.Elements = append(udt.Elements, gocql.UDTField{Name: f.Name, Type: f.Type})
	}
	return udt
}

// parameters returns the types that t is made of.
func parameters(t gocql.TypeInfo) (types []gocql.TypeInfo) {
	switch t := t.(type) {
	case gocql.CollectionType:
		if t.Type() == gocql.TypeMap {
			types = append(types, t.Key)
		}
		return append(types, t.Elem)
	case gocql.TupleTypeInfo:
		return t.Elems
	case gocql.UDTTypeInfo:
		for _, f := range t.Elements {
			types = append(types, f.Type)
		}
	}
	return types
}

func isIncomplete(t gocql.TypeInfo) bool {
	return t == nil || t.Version() == 0 || slices.ContainsFunc(parameters(t), isIncomplete)
}

func validateColumns(columns []Column) error {
	for _, c := range columns {
		if isIncomplete(c.Type) {
			return fmt.Errorf("column %q needs a type, such as fake.Text", c.Name)
		}
	}
	return nil
}

func appendType(b []byte, t gocql.TypeInfo) []byte {
	if t.Type() == gocql.TypeDuration { // has no id of its own before protocol 5
		return appendString(appendShort(b, int(gocql.TypeCustom)), "org.apache.cassandra.db.marshal.DurationType")
	}
	b = appendShort(b, int(t.Type()))
	switch t := t.(type) {
	case gocql.UDTTypeInfo:
		b = appendShort(appendStrings(b, t.KeySpace, t.Name), len(t.Elements))
		for _, f := range t.Elements {
			b = appendType(appendString(b, f.Name), f.Type)
		}
		return b
	case gocql.TupleTypeInfo:
		b = appendShort(b, len(t.Elems))
	}
	if t.Type() == gocql.TypeCustom {
		return appendString(b, t.Custom())
	}
	for _, p := range parameters(t) {
		b = appendType(b, p)
	}
	return b
}

// typeName returns t as system_schema.columns spells it.
func typeName(t gocql.TypeInfo) string {
	if udt, ok := t.(gocql.UDTTypeInfo); ok {
		return "frozen<" + udt.Name + ">"
	}
	var names []string
	for _, p := range parameters(t) {
		names = append(names, typeName(p))
	}
	switch kind := t.Type(); {
	case kind == gocql.TypeVarchar:
		return "text"
	case kind == gocql.TypeTuple:
		return "frozen<tuple<" + strings.Join(names, ", ") + ">>"
	case len(names) > 0:
		return kind.String() + "<" + strings.Join(names, ", ") + ">"
	default:
		return kind.String()
	}
}
