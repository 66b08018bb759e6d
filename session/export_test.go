package session

import "time"

// StampWriteAt leaves s as a write would that was made while the clock read at.
// A test cannot step the clock itself.
func (s *Session) StampWriteAt(at time.Time) { s.lastTimestamp.Store(at.UnixMicro()) }

// CallError is the error of a call with one failed attempt. gocql turns an attempt
// away only if its connection closes at that instant, which a test cannot arrange.
func CallError(reason, attempt error) error {
	return &callError{reasons: []error{reason}, attempts: []attemptError{{err: attempt}}}
}
