// Package sentinel makes the errors that callers test for, and keeps those of one call
// from passing for the result of another.
package sentinel

import (
	"context"
	"errors"
	"fmt"

	"github.com/gocql/gocql"
)

type sentinel struct {
	text string
	also []error
}

func (s *sentinel) Error() string   { return s.text }
func (s *sentinel) Unwrap() []error { return s.also }

// New returns an error that says what came of a call, and also matches the given ones.
func New(text string, also ...error) error { return &sentinel{text, also} }

// Cause is the cause of ctx's end, or nil if that says no more than ctx.Err. It matches no
// sentinel, ours or gocql's, because an errgroup cancels with the error of another call:
// that one may have been refused unsent while this one was applied.
func Cause(ctx context.Context) error {
	// The error is read first: once that is set, the cause is too.
	if err := ctx.Err(); err == nil || errors.Is(err, context.Cause(ctx)) {
		return nil
	}
	return &masked{context.Cause(ctx), isSentinel}
}

// Interrupted is the error of ctx with its [Cause], or nil while ctx lasts.
func Interrupted(ctx context.Context) error {
	err := ctx.Err()
	if cause := Cause(ctx); err != nil && cause != nil {
		return fmt.Errorf("%w: %w", err, cause)
	}
	return err
}

//nolint:errorlint // It is given the target of errors.Is, which is never unwrapped.
func isSentinel(target error) bool {
	switch target {
	case gocql.ErrNotFound, gocql.ErrNoConnections, gocql.ErrTimeoutNoResponse, gocql.ErrSessionClosed:
		return true
	}
	_, ok := target.(*sentinel)
	return ok
}

// Without matches all that err does, except hidden.
func Without(err, hidden error) error {
	return &masked{err, func(target error) bool { return target == hidden }} //nolint:errorlint // a target of errors.Is
}

type masked struct {
	err   error
	hides func(target error) bool
}

func (m *masked) Error() string        { return m.err.Error() }
func (m *masked) Is(target error) bool { return !m.hides(target) && errors.Is(m.err, target) }
func (m *masked) As(target any) bool   { return errors.As(m.err, target) }
