package codec

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/panics"
)

var (
	errOutOfRange = errors.New("the value is out of range; use a type that can hold it")
	errMalformed  = errors.New("the server sent bytes that are not valid for this type; check the stored value with cqlsh")

	errTupleMarker = errors.New("the driver cannot send a marker of tuple type; write one marker per element, as in (?, ?)")
	errCycle       = errors.New("its pointers or Value methods never reach a value; remove the cycle")
	errNestedUnset = errors.New("only a whole bind value can be unset; pass Unset itself, or nil for null")
)

// BadValueError marks Err as the fault of a bound value, and not of its statement.
type BadValueError struct{ Err error }

func (e *BadValueError) Error() string { return e.Err.Error() }

// Unwrap returns Err.
func (e *BadValueError) Unwrap() error { return e.Err }

// hiddenError keeps an error reachable while leaving out its text, which may
// quote the value.
type hiddenError struct {
	text  string
	cause error
}

func (e *hiddenError) Error() string { return e.text }
func (e *hiddenError) Unwrap() error { return e.cause }

// methodError reports what a method of the caller's own type returned.
func methodError(receiver any, method string, err error) error {
	if err == nil {
		return nil
	}
	return &hiddenError{
		text:  fmt.Sprintf("the %s method of %T failed; its message may hold data, so reach it with errors.Is or errors.As", method, receiver),
		cause: err,
	}
}

// panicError is for the deferred function that recovered. The code that panicked had
// the value in hand, so its own words are only reachable as the cause.
func panicError(recovered any) error {
	cause, ok := recovered.(error)
	if !ok {
		cause = errors.New(fmt.Sprint(recovered))
	}
	text, ok := panics.RuntimeText(recovered)
	if !ok {
		text = fmt.Sprintf("the %T that it gave may hold data, so reach it by unwrapping this error", recovered)
	}
	return &hiddenError{text: panics.Site() + " panicked: " + text, cause: cause}
}

func mismatch(info gocql.TypeInfo, t reflect.Type) error {
	return fmt.Errorf("there is no conversion between Go %s and CQL %s; use %s", t, typeName(info), suitableTypes(info))
}

func suitableTypes(info gocql.TypeInfo) string {
	switch info.Type() {
	case gocql.TypeTuple:
		return "a struct, slice or array"
	case gocql.TypeUDT:
		return "a struct or map[string]any"
	case gocql.TypeCustom:
		if _, ok := floatVectorLen(info); !ok {
			return "[]byte, or a gocql.Marshaler and gocql.Unmarshaler"
		}
	default:
	}
	t, err := naturalType(info)
	if err != nil {
		return "a gocql.Marshaler and gocql.Unmarshaler"
	}
	return t.String()
}

func readError(position int, column *gocql.ColumnInfo, t reflect.Type, err error) error {
	return fmt.Errorf("cannot read column %d (%s %s) into %v: %w", position+1, column.Name, typeName(column.TypeInfo), t, err)
}
