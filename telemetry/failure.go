package telemetry

import (
	"context"
	"errors"
	"strconv"

	"github.com/gocql/gocql"
	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/cqlguard/cqlguard/session"
)

// other is the conventions' word for a value outside a known set.
const other = "_OTHER"

// failure is all that is exported of an error. The zero value is success.
type failure struct {
	errorType  string
	statusCode string // of the protocol, if a node sent the error
}

func classify(err error) failure {
	if err == nil {
		return failure{}
	}
	return failure{errorType(err), statusCode(err)}
}

// errorType picks, of all that an error matches, what its reader most needs to know.
func errorType(err error) string {
	switch {
	case errors.Is(err, session.ErrOutcomeUnknown):
		return "outcome_unknown"
	case errors.Is(err, context.Canceled):
		return "canceled"
	case errors.Is(err, session.ErrAuthentication):
		return "authentication"
	case errors.Is(err, session.ErrTooManyCalls): // a shed call also matches ErrNoHostAvailable
		return "too_many_calls"
	case errors.Is(err, session.ErrNoHostAvailable):
		return "no_host_available"
	case errors.Is(err, session.ErrOperationTimedOut):
		return "timeout"
	case errors.Is(err, session.ErrTombstones):
		return "tombstones"
	case errors.Is(err, session.ErrInvalidQuery):
		return "invalid_query"
	case errors.Is(err, session.ErrClosed):
		return "closed"
	default:
		return other
	}
}

func classifyAttempt(err error) failure {
	if err == nil {
		return failure{}
	}
	if code := statusCode(err); code != "" {
		return failure{code, code}
	}
	return failure{errorType: "no_answer"}
}

func statusCode(err error) string {
	var fromNode gocql.RequestError
	if errors.As(err, &fromNode) {
		return strconv.Itoa(fromNode.Code())
	}
	return ""
}

func (f failure) appendTo(attrs []attribute.KeyValue) []attribute.KeyValue {
	attrs = appendIfSet(attrs, semconv.ErrorTypeKey, f.errorType)
	return appendIfSet(attrs, semconv.DBResponseStatusCodeKey, f.statusCode)
}

func appendIfSet(attrs []attribute.KeyValue, key attribute.Key, value string) []attribute.KeyValue {
	if value == "" {
		return attrs
	}
	return append(attrs, key.String(value))
}
