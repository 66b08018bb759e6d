package driver

import (
	"errors"
	"strings"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/codec"
	"github.com/cqlguard/cqlguard/internal/detect"
)

var (
	errNoAnswer = errors.New("no answer")
	errNotSent  = errors.New("stopped before the statement was sent")
	errPanicked = errors.New("panicked")
	errFull     = errors.New("the node is not reading its requests")
)

// Result is how an attempt ended. Its rows are in memory of their own, and can
// be read after the connection has closed.
type Result struct {
	detect.Outcome
	Err       error
	Rows      codec.Source // nil for a batch with no condition
	PageState []byte       // empty after the last page
	Warnings  []string
	Payload   map[string][]byte
	TraceIDs  [][]byte // if the request was traced; the statement's own comes after that of its prepare
	Latency   time.Duration
	BindError bool // the values do not fit the types that were prepared
	Unchanged bool // a schema statement is known to have found nothing to do
}

// Iter returns gocql's own reader of the rows, or nil if there is none. If the only
// value was [applied], gocql has read that already, and it is returned too.
func (r *Result) Iter() (rows *gocql.Iter, applied, read bool) {
	if row, ok := r.Rows.(appliedRow); ok {
		return row.Iter, row.applied, true
	}
	rows, _ = r.Rows.(*gocql.Iter)
	return rows, false, false
}

func (a *Attempt) classify(r *Result) {
	r.Err = withoutForksWrapper(r.Err)
	r.Sent = a.sent && !provesUnsent(r.Err)
	switch code := serverCode(r.Err); {
	case r.Err == nil:
	case a.refusal != nil:
		r.Failure, r.Sent, r.BindError = detect.Invalid, false, a.bindError
	case code >= 0:
		r.Failure = serverFailure(code, r.Err)
	case errors.Is(r.Err, errBacklog):
		r.Failure, r.Err = detect.Unconnected, errFull
	case errors.Is(r.Err, errUnpreparedLoop):
		r.Failure, r.Sent = detect.ServerError, false
	case !r.Sent && (a.aborted.Load() || a.stage.Load() == canceledUnsent):
		r.Failure, r.Err = detect.Canceled, errNotSent
	case a.aborted.Load():
		r.Failure, r.Err = detect.Canceled, errNoAnswer
	case errors.Is(r.Err, errPanicked):
		r.Failure = detect.ServerError
	case r.Sent:
		r.Failure = detect.ConnectionLost
	default:
		r.Failure = detect.Unconnected
	}
	if a.refusal == nil {
		r.Err = withoutGocqlsCancel(r.Err)
	}
}

// serverCode is the code of an error that the node sent, or -1 for any other.
func serverCode(err error) int {
	if err == nil {
		return -1 // before the variable below is allocated
	}
	var fromServer gocql.RequestError
	if errors.As(err, &fromServer) {
		return fromServer.Code()
	}
	var fromFork interface{ GetCode() int } // in ScyllaDB's fork, nothing implements RequestError
	if errors.As(err, &fromFork) {
		return fromFork.GetCode()
	}
	return -1
}

// withoutForksWrapper gives the error that gocql would. ScyllaDB's fork wraps each one and
// adds to its text, by which some of the server's are told apart.
func withoutForksWrapper(err error) error {
	if wrapper, ok := err.(interface {
		PotentiallyExecuted() bool
		Unwrap() error
	}); ok {
		return wrapper.Unwrap()
	}
	return err
}

// authUnavailable reports whether a refusal only says that the node could not
// read its own tables of roles, as when they have lost their quorum.
func authUnavailable(err error) bool { return strings.HasPrefix(err.Error(), "Unable to perform auth") }

func serverFailure(code int, err error) detect.Failure {
	if code == gocql.ErrCodeUnauthorized && authUnavailable(err) {
		return detect.Unavailable
	}
	// ScyllaDB has a code for this, but uses it only with a driver that asks for it.
	if code == gocql.ErrCodeConfig && strings.HasPrefix(err.Error(), "Per-partition rate limit reached") {
		return detect.RateLimited
	}
	switch code {
	case gocql.ErrCodeUnavailable:
		return detect.Unavailable
	case gocql.ErrCodeOverloaded:
		// A node that is stopping says this before it looks at the request.
		if err.Error() == "Server is shutting down" {
			return detect.NotServing
		}
		return detect.Overloaded
	case gocql.ErrCodeBootstrapping:
		return detect.NotServing
	case gocql.ErrCodeReadTimeout, gocql.ErrCodeWriteTimeout, gocql.ErrCodeCASWriteUnknown:
		return detect.TimedOut
	case gocql.ErrCodeReadFailure:
		// Version 4 of the protocol has the reason only in the message.
		switch said := err.Error(); {
		case strings.Contains(said, "READ_TOO_MANY_TOMBSTONES"):
			return detect.Tombstones
		case strings.Contains(said, "READ_SIZE"), strings.Contains(said, "READ_TOO_MANY_INDEXES"):
			return detect.Invalid
		default:
			return detect.ServerError
		}
	case gocql.ErrCodeSyntax, gocql.ErrCodeInvalid, gocql.ErrCodeUnauthorized, gocql.ErrCodeConfig,
		gocql.ErrCodeAlreadyExists, gocql.ErrCodeFunctionFailure, gocql.ErrCodeProtocol, gocql.ErrCodeCredentials:
		return detect.Invalid
	default:
		return detect.ServerError
	}
}

// IsServerError reports whether err is an answer from the node, as opposed to a failure to get one.
func IsServerError(err error) bool { return serverCode(err) >= 0 }
