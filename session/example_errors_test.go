package session_test

import (
	"errors"
	"fmt"

	"github.com/cqlguard/cqlguard/session"
)

// One error can match several, so test for ErrOutcomeUnknown first.
func Example_errors() {
	ctx, s := application()
	err := s.Query("UPDATE users SET name = ? WHERE id = ?", "ada", 7).Exec(ctx)
	switch {
	case errors.Is(err, session.ErrOutcomeUnknown):
		fmt.Println("it may have been applied")
	case errors.Is(err, session.ErrNoHostAvailable), errors.Is(err, session.ErrOperationTimedOut):
		fmt.Println("it was not applied: try again later")
	case err != nil:
		fmt.Println("it was not applied:", err)
	}
}
