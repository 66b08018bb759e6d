// Package partial lets work of many writes tell session.Retryable not to invite a
// second run, with no name exported for it.
package partial

import "errors"

// Err is matched by the error of work that stopped after some of its writes had run.
var Err = errors.New("some of the writes have run")
