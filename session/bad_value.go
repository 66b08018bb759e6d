package session

import (
	"errors"

	"github.com/cqlguard/cqlguard/internal/codec"
)

// hasBadValue asks for ErrInvalidQuery too, because a value that did not fit an
// outdated schema is not the cause if a later attempt failed in another way.
func (e *callError) hasBadValue() bool {
	var bad *codec.BadValueError
	return e.hasReason(ErrInvalidQuery) && len(e.attempts) > 0 && errors.As(e.attempts[len(e.attempts)-1].err, &bad)
}
