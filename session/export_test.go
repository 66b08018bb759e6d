package session

import "time"

// StampWriteAt leaves s as a write would that was made while the clock read at.
// A test cannot step the clock itself.
func (s *Session) StampWriteAt(at time.Time) { s.lastTimestamp.Store(at.UnixMicro()) }
