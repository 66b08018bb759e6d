package bulk

import (
	"fmt"

	"github.com/cqlguard/cqlguard/internal/partial"
	"github.com/cqlguard/cqlguard/session"
)

// ExecError says what came of each write when [Exec] stopped. Of the first Taken writes of the
// stream, those in neither list were applied. The two lists hold fewer than 1,000 writes between
// them, each in the stream's order.
//
// It matches the first failure under [errors.Is], and [session.ErrOutcomeUnknown] if Unknown has any.
// Once a write has run it never matches gocql.ErrNoConnections, which says that nothing was sent.
type ExecError struct {
	Taken      int     // how many writes Exec took from the stream; it never saw the rest
	NotApplied []Write // safe to run again
	Unknown    []Write // may have been applied, or may yet be

	cause error
}

// Write is one write of the stream that was given to [Exec].
type Write struct {
	Index int           // its place in the stream, from 0
	Query session.Query // with the timestamp that it took, so that it keeps its place if run again
	Err   error
}

func (e *ExecError) Error() string {
	return fmt.Sprintf("bulk: stopped after taking %d writes, of which %d were not applied and %d may have been (ExecError lists them): %v",
		e.Taken, len(e.NotApplied), len(e.Unknown), e.cause)
}

// Unwrap returns the first failure, and [session.ErrOutcomeUnknown] if any write may have been applied.
func (e *ExecError) Unwrap() []error {
	var causes []error
	switch {
	case e.cause == nil:
	case e.Taken > len(e.NotApplied):
		causes = append(causes, partial.Stopped(e.cause))
	default:
		causes = append(causes, e.cause)
	}
	if len(e.Unknown) > 0 {
		causes = append(causes, session.ErrOutcomeUnknown)
	}
	return causes
}
