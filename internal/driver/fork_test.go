package driver

import (
	"testing"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/detect"
)

// forkRefusal and forkWrapper have the methods of the errors in ScyllaDB's fork of gocql.
type (
	forkRefusal struct{}
	forkWrapper struct{ error }
)

func (forkRefusal) GetCode() int  { return gocql.ErrCodeOverloaded }
func (forkRefusal) Error() string { return "Server is shutting down" }

func (w forkWrapper) Error() string           { return w.error.Error() + " (potentially executed: false)" }
func (w forkWrapper) Unwrap() error           { return w.error }
func (forkWrapper) PotentiallyExecuted() bool { return false }

func TestTheForksErrorsAreUnderstood(t *testing.T) {
	r := Result{Err: forkWrapper{forkRefusal{}}}
	if NewAttempt().classify(&r); r.Failure != detect.NotServing {
		t.Errorf("the failure is %v, want NotServing", r.Failure)
	}
}
