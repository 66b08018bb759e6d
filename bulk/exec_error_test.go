package bulk

import (
	"testing"

	"github.com/cqlguard/cqlguard/session"
)

func TestAStreamThatRanInPartIsNotRetryable(t *testing.T) {
	for taken, want := range map[int]bool{1: true, 2: false} {
		err := &ExecError{Taken: taken, NotApplied: make([]Write, 1), cause: session.ErrNoHostAvailable}
		if got := session.Retryable(err); got != want {
			t.Errorf("Retryable = %v for %v", got, err)
		}
	}
}
