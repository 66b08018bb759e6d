package value

import (
	"encoding/binary"
	"errors"
	"regexp"
	"strconv"

	"github.com/gocql/gocql"
)

var errMalformed = errors.New("the server sent a malformed value")

func decode(info gocql.TypeInfo, data []byte) (Value, error) {
	if data == nil {
		return Value{}, nil
	}
	switch t := info.(type) {
	case gocql.CollectionType:
		return decodeCollection(t, data)
	case gocql.TupleTypeInfo:
		items, _, err := decodeFields(t.Elems, data)
		return Value{kind: tuple, items: items}, err
	case gocql.UDTTypeInfo:
		names, types := make([]string, len(t.Elements)), make([]gocql.TypeInfo, len(t.Elements))
		for i, field := range t.Elements {
			names[i], types[i] = field.Name, field.Type
		}
		items, _, err := decodeFields(types, data)
		return Row(names, items), err
	}
	if vector, ok := decodeVector(info.Custom(), data); ok {
		return vector, nil
	}
	return decodeScalar(info.Type(), data), nil
}

func decodeCollection(t gocql.CollectionType, data []byte) (Value, error) {
	v, types := Value{kind: list}, []gocql.TypeInfo{t.Elem}
	switch t.Type() {
	case gocql.TypeSet:
		v.kind = set
	case gocql.TypeMap:
		v.kind, types = dictionary, []gocql.TypeInfo{t.Key, t.Elem}
	}
	if len(data) == 0 {
		return v, nil
	}
	if len(data) < 4 {
		return Value{}, errMalformed
	}
	count, data := binary.BigEndian.Uint32(data), data[4:]
	for range count {
		items, rest, err := decodeFields(types, data)
		if err != nil || len(data) == 0 {
			return Value{}, errMalformed
		}
		v.items, data = append(v.items, items...), rest
	}
	return v, nil
}

// decodeFields reads a value of each type. Those past the end of data are null, as in a
// value that was written before its type gained a field.
func decodeFields(types []gocql.TypeInfo, data []byte) (fields []Value, rest []byte, err error) {
	fields = make([]Value, len(types))
	for i := 0; i < len(types) && len(data) > 0; i++ {
		if len(data) < 4 {
			return fields, nil, errMalformed
		}
		size := int(int32(binary.BigEndian.Uint32(data)))
		if data = data[4:]; size < 0 {
			continue
		}
		if size > len(data) {
			return fields, nil, errMalformed
		}
		if fields[i], err = decode(types[i], data[:size]); err != nil {
			return fields, nil, err
		}
		data = data[size:]
	}
	return fields, data, nil
}

// Protocol 4 gives a vector's type as a Java class.
var vectorClass = regexp.MustCompile(`^[\w.]*VectorType\((?:[\w.]*\.)?(\w+) *, *(\d+)\)$`)

// decodeVector reads a vector of numbers.
func decodeVector(class string, data []byte) (Value, bool) {
	match := vectorClass.FindStringSubmatch(class)
	if match == nil {
		return Value{}, false
	}
	elem := map[string]gocql.Type{
		"FloatType": gocql.TypeFloat, "DoubleType": gocql.TypeDouble, "Int32Type": gocql.TypeInt, "LongType": gocql.TypeBigInt,
	}[match[1]]
	size := width(elem)
	if n, err := strconv.Atoi(match[2]); err != nil || size == 0 || len(data)%size != 0 || len(data)/size != n {
		return Value{}, false
	}
	v := Value{kind: list}
	for ; len(data) > 0; data = data[size:] {
		v.items = append(v.items, decodeScalar(elem, data[:size]))
	}
	return v, true
}
