package codec

import (
	"strings"

	"github.com/gocql/gocql"
)

// ColumnTypes returns the types of [Page.Columns], spelt as in CQL.
func (p *Page) ColumnTypes() []string {
	columns := p.columns[p.hidden:]
	types := make([]string, len(columns))
	for i := range columns {
		types[i] = spellVectors(typeName(columns[i].TypeInfo))
	}
	return types
}

// spellVectors rewrites each vector of a native type, which protocol 4 gives as a
// Java class: VectorType(Int32Type , 3). Any other class is left as it came.
func spellVectors(name string) string {
	before, rest, found := strings.Cut(name, "VectorType(")
	if !found {
		return name
	}
	inside, after, _ := strings.Cut(rest, ")")
	class, size, _ := strings.Cut(inside, ",")
	elem, ok := nativeOfClass(strings.TrimSpace(class))
	if !ok {
		return name
	}
	return before + "vector<" + elem.String() + ", " + strings.TrimSpace(size) + ">" + spellVectors(after)
}

func nativeOfClass(class string) (gocql.Type, bool) {
	native, ok := map[string]gocql.Type{
		"AsciiType": gocql.TypeAscii, "UTF8Type": gocql.TypeText, "BytesType": gocql.TypeBlob, "BooleanType": gocql.TypeBoolean,
		"ByteType": gocql.TypeTinyInt, "ShortType": gocql.TypeSmallInt, "Int32Type": gocql.TypeInt, "LongType": gocql.TypeBigInt,
		"IntegerType": gocql.TypeVarint, "DecimalType": gocql.TypeDecimal, "FloatType": gocql.TypeFloat, "DoubleType": gocql.TypeDouble,
		"SimpleDateType": gocql.TypeDate, "TimeType": gocql.TypeTime, "TimestampType": gocql.TypeTimestamp, "DurationType": gocql.TypeDuration,
		"UUIDType": gocql.TypeUUID, "TimeUUIDType": gocql.TypeTimeUUID, "InetAddressType": gocql.TypeInet,
	}[class]
	return native, ok
}
