// Package partial lets work of many writes tell callers not to run it a second time,
// with no name exported for it.
package partial

import (
	"errors"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/sentinel"
)

// Err is matched by the error of work that stopped after some of its writes had run.
var Err = sentinel.New("some of the writes have run")

// Stopped is what the error of such work matches, given the failure that stopped it. That
// leaves out gocql.ErrNoConnections, which programs take for leave to send the work again.
func Stopped(failure error) error {
	return errors.Join(sentinel.Without(failure, gocql.ErrNoConnections), Err)
}
