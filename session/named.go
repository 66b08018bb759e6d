package session

import (
	"errors"
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/driver"
)

var (
	errNamedNotAlone = errors.New("a Named must be the query's only value: put the others in its struct or map")
	errNamedUnnamed  = errors.New("the statement has a ? marker, for which Named has no name: write every marker as :name, or pass the values in order")
)

type named struct{ source any }

// Named gives a query all its values by the names of its :name markers, and must be its
// only value. v is a struct, a pointer to one, or a map with string keys. Fields are
// matched as they are when rows are read, and a map's keys as tags are. Those that no
// marker names are ignored. A marker with no match is [ErrInvalidQuery].
//
// A pointer or a map is read each time that the query is run.
func Named(v any) any { return named{v} }

func isNamed(arg any) bool {
	_, ok := arg.(named)
	return ok
}

// inMarkerOrder returns args as they are, unless they hold a Named. Sending values by
// position keeps routing as it is, and works in batches, where the protocol has no names.
func (s *Session) inMarkerOrder(statement *driver.Statement, args []any) ([]any, error) {
	switch {
	case !slices.ContainsFunc(args, isNamed):
		return args, nil
	case len(args) > 1:
		return nil, errNamedNotAlone
	case slices.Contains(statement.MarkerNames(), cql.MarkerName{}):
		return nil, errNamedUnnamed
	default:
		return s.layouts.ByName(args[0].(named).source, statement.MarkerNames())
	}
}
