package session

import (
	"time"

	"go.uber.org/zap"
)

// minLoggedDrift is more than the small steps by which a clock is kept in time.
const minLoggedDrift = time.Second

// timestamp is strictly increasing, so that of two writes in a row the second
// wins even if the clock stands still or steps back.
func (s *Session) timestamp() int64 {
	for {
		// The clock is read second, so that a pause between the two is not taken for drift.
		last := s.lastTimestamp.Load()
		now := time.Now().UnixMicro()
		if next := max(now, last+1); s.lastTimestamp.CompareAndSwap(last, next) {
			s.logDrift(next - now)
			return next
		}
	}
}

// logDrift logs when timestamps get ahead of the clock, when that gap has doubled,
// and when it has closed.
func (s *Session) logDrift(micros int64) {
	switch logged := s.loggedDrift.Load(); {
	case micros > max(minLoggedDrift.Microseconds(), 2*logged) && s.loggedDrift.CompareAndSwap(logged, micros):
		s.log.Warn("the clock has stepped back, so writes are stamped ahead of it and win over later writes by other processes",
			zap.Duration("drift", time.Duration(micros)*time.Microsecond))
	case micros == 0 && logged > 0 && s.loggedDrift.CompareAndSwap(logged, 0):
		s.log.Info("the clock has caught up with the timestamps of writes")
	}
}

// timestampDrift leaves out the few microseconds that a burst of writes gains on the clock.
func (s *Session) timestampDrift() time.Duration {
	last := time.UnixMicro(s.lastTimestamp.Load())
	return max(time.Until(last), 0).Truncate(time.Millisecond)
}
