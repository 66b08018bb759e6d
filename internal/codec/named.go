package codec

import (
	"reflect"
	"slices"

	"github.com/gocql/gocql"
)

var namedValueType = reflect.TypeOf(gocql.NamedValue("", nil))

// splitNamed opens a gocql.NamedValue, and returns any other value as it is. Should gocql
// rename its fields, the value stays closed, and gocql.Marshal refuses it.
func splitNamed(arg any) (name string, value any) {
	if reflect.TypeOf(arg) != namedValueType || reflect.ValueOf(arg).IsNil() {
		return "", arg
	}
	named := reflect.ValueOf(arg).Elem()
	label, inner := named.FieldByName("name"), named.FieldByName("value")
	if label.Kind() != reflect.String || inner.Kind() != reflect.Interface {
		return "", arg
	}
	return label.String(), reflect.NewAt(inner.Type(), inner.Addr().UnsafePointer()).Elem().Interface()
}

// matchNames finds the value that the server will give each marker: the first that has
// its name. gocql sends names only if the first value has one.
func (v *Values) matchNames(params []gocql.ColumnInfo) {
	if len(v.values) == 0 || v.values[0].name == "" {
		return
	}
	for i := range params {
		v.byMarker = append(v.byMarker, slices.IndexFunc(v.values, func(b boundValue) bool { return b.name == params[i].Name }))
	}
}
