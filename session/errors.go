package session

import (
	"slices"
	"strings"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/driver"
	"github.com/cqlguard/cqlguard/internal/sentinel"
)

// One error can match several of these: a write that timed out is often both
// ErrOperationTimedOut and ErrOutcomeUnknown.
var (
	// ErrNotFound means that the query ran and matched no row. It is gocql's own
	// error, so that code which compares with either goes on working.
	ErrNotFound = gocql.ErrNotFound
	// ErrNotApplied means that a write ran and its condition did not hold.
	// [Query.CAS] returns false instead.
	ErrNotApplied = sentinel.New("the condition did not hold")

	// ErrOutcomeUnknown means that a write may or may not have been applied, and
	// may yet be. A write that fails without it was not applied.
	ErrOutcomeUnknown = sentinel.New("outcome unknown")
	// ErrOperationTimedOut means that the call's deadline passed, in which case
	// it is also context.DeadlineExceeded, or that replicas timed out.
	ErrOperationTimedOut = sentinel.New("operation timed out")
	// ErrNoHostAvailable means that no node could serve the call: none could be
	// reached, or those tried lacked replicas, were overloaded or failed.
	ErrNoHostAvailable = sentinel.New("no host available")
	// ErrTooManyCalls means that the call was refused, and nothing was sent. If the
	// cluster is overloaded it is also ErrNoHostAvailable. If not, the session held
	// [Config.MaxCalls] already.
	ErrTooManyCalls = sentinel.New("too many calls in flight")
	// ErrClosed means that [Session.Close] was called. It is also gocql.ErrSessionClosed.
	ErrClosed = sentinel.New("the session is closed", gocql.ErrSessionClosed)
	// ErrBadConfig means that someone must correct the [Config], or the cluster to suit
	// it: a setting, the keyspace, a datacenter's name, the login or TLS. [Open] returns
	// it. So do calls, with ErrNoHostAvailable, while it keeps the session from connecting.
	ErrBadConfig = driver.ErrBadConfig
	// ErrAuthentication means that the login failed. It is also ErrBadConfig, unless
	// the cause is an error from [Config.Credentials], which may pass.
	ErrAuthentication = driver.ErrAuthentication

	// ErrInvalidQuery means that the statement, its values, its options or what
	// its rows are read into are at fault, or that it is not permitted. Trying
	// again will not help.
	ErrInvalidQuery = sentinel.New("invalid query")
	// ErrBadValue means that a bound value does not fit its marker's type, or that the
	// values are too large to send. Nothing was applied. It comes with ErrInvalidQuery.
	ErrBadValue = sentinel.New("bad value")
	// ErrTombstones means that a read met more tombstones than the server allows.
	ErrTombstones = sentinel.New("too many tombstones")
	// ErrTooManyRows means that [All] met more than [Config.MaxRows].
	ErrTooManyRows = sentinel.New("too many rows")
	// ErrBadPageToken means that [Page] was given a token that is damaged, or
	// was made for another query or with another key.
	ErrBadPageToken = sentinel.New("bad page token")
)

// callError is the failure of a call.
type callError struct {
	subject  string // the statement's verb and table, if they are known
	reasons  []error
	attempts []attemptError
}

// attemptError is what came of one failed attempt.
type attemptError struct {
	host    string
	message string // err's text, less the caller's values
	err     error
}

func (t attemptError) Error() string { return t.message }
func (t attemptError) Unwrap() error { return t.err }

func (e *callError) Error() string {
	var b strings.Builder
	b.WriteString("session: ")
	if e.subject != "" {
		b.WriteString(e.subject + ": ")
	}
	for i, reason := range e.reasons {
		if i > 0 {
			b.WriteString(": ")
		}
		b.WriteString(reason.Error())
	}
	separator := " ("
	for _, t := range e.attempts {
		b.WriteString(separator + t.host + ": " + t.message)
		separator = "; "
	}
	if len(e.attempts) > 0 {
		b.WriteString(")")
	}
	return b.String()
}

// Unwrap puts the last attempt first, which is the one that errors.As should find.
func (e *callError) Unwrap() []error {
	causes := make([]error, 0, len(e.attempts)+len(e.reasons))
	for _, t := range slices.Backward(e.attempts) {
		causes = append(causes, t.err)
	}
	return e.hideMisleading(append(causes, e.reasons...))
}
