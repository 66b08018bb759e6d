package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/nativetype"
)

func nativeType(name string) gocql.TypeInfo {
	if name == "text" || name == "varchar" {
		return fake.Text
	}
	for _, t := range [...]fake.Native{
		fake.ASCII, fake.BigInt, fake.Blob, fake.Boolean, fake.Counter, fake.Date, fake.Decimal, fake.Double, fake.Duration, fake.Float,
		fake.Inet, fake.Int, fake.SmallInt, fake.Time, fake.Timestamp, fake.TimeUUID, fake.TinyInt, fake.UUID, fake.VarInt,
	} {
		if t.String() == name {
			return t
		}
	}
	return nil
}

// readType reads the type that ts starts with.
func (c *Catalog) readType(ts tokens, keyspace string) (typ gocql.TypeInfo, rest tokens, err error) {
	if ts.at(0).Is("VECTOR") && ts.at(1).Is("<") {
		if !ts.at(2).Is("FLOAT") {
			return nil, nil, errors.New("only a vector of float is supported")
		}
		const classes = "org.apache.cassandra.db.marshal."
		class := classes + "VectorType(" + classes + "FloatType , " + ts.at(4).Text + ")"
		return nativetype.New(fake.Float.Version(), gocql.TypeCustom, class), ts.from(6), nil
	}
	n, rest := ts.qualifiedName(keyspace)
	if !rest.at(0).Is("<") {
		if typ = c.types[n]; typ == nil {
			typ = nativeType(n.local)
		}
		if typ == nil {
			return nil, nil, fmt.Errorf("%q is no type: check its spelling, or put its CREATE TYPE first", n.local)
		}
		return typ, rest, nil
	}
	var of []gocql.TypeInfo
	for len(of) == 0 || rest.at(0).Is(",") {
		if typ, rest, err = c.readType(rest[1:], keyspace); err != nil {
			return nil, nil, err
		}
		of = append(of, typ)
	}
	switch closed := rest.at(0).Is(">"); {
	case closed && n.local == "frozen" && len(of) == 1:
	case closed && n.local == "list" && len(of) == 1:
		typ = fake.List(of[0])
	case closed && n.local == "set" && len(of) == 1:
		typ = fake.Set(of[0])
	case closed && n.local == "map" && len(of) == 2:
		typ = fake.Map(of[0], of[1])
	case closed && n.local == "tuple":
		typ = fake.Tuple(of...)
	default:
		return nil, nil, fmt.Errorf("%s<...> is no type: use frozen, list or set of one type, a map of two, or a tuple", n.local)
	}
	return typ, rest[1:], nil
}

// declared writes a type that readType has read as system_schema.columns does.
func declared(ts tokens) string {
	var text strings.Builder
	var closers []string
	for i, t := range ts {
		switch {
		case t.Is("."), ts.at(i + 1).Is("."): // a type's keyspace is left out
		case t.Is(","):
			text.WriteString(", ")
		case t.Is("<") && i > 0 && ts[i-1].Is("TUPLE") && (i < 3 || !ts[i-3].Is("FROZEN")):
			text.WriteString("<")
			closers = append(closers, ">>")
		case t.Is("<"):
			text.WriteString("<")
			closers = append(closers, ">")
		case t.Is(">") && len(closers) > 0:
			text.WriteString(closers[len(closers)-1])
			closers = closers[:len(closers)-1]
		case t.Is("TUPLE") && ts.at(i+1).Is("<") && (i < 2 || !ts[i-2].Is("FROZEN")): // a tuple is always frozen
			text.WriteString("frozen<tuple")
		case t.Is("VARCHAR"):
			text.WriteString("text")
		case t.Name != "" && t.Name == strings.ToLower(t.Name) && cql.IsName(t.Name):
			text.WriteString(t.Name)
		default:
			text.WriteString(t.Text)
		}
	}
	return text.String()
}

// The functions below return nil where a type has no such part.

func elementOf(t gocql.TypeInfo) gocql.TypeInfo {
	collection, _ := t.(gocql.CollectionType)
	return collection.Elem
}

// keyOf is the type of what picks an element.
func keyOf(t gocql.TypeInfo) gocql.TypeInfo {
	switch collection, _ := t.(gocql.CollectionType); collection.Type() {
	case gocql.TypeList:
		return fake.Int
	case gocql.TypeSet:
		return collection.Elem
	default:
		return collection.Key
	}
}

func fieldOf(t gocql.TypeInfo, name string) gocql.TypeInfo {
	udt, _ := t.(gocql.UDTTypeInfo)
	if i := slices.IndexFunc(udt.Elements, func(f gocql.UDTField) bool { return f.Name == name }); i >= 0 {
		return udt.Elements[i].Type
	}
	return nil
}

func isMap(t gocql.TypeInfo) bool { return t != nil && t.Type() == gocql.TypeMap }

func tupleOf(columns []fake.Column) gocql.TypeInfo {
	var types []gocql.TypeInfo
	for _, column := range columns {
		types = append(types, column.Type)
	}
	return fake.Tuple(types...)
}
