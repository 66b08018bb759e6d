package syncer

import (
	"sync"
	"time"

	"go.uber.org/zap"
)

// waits tells the log and the status why sync is not getting on.
type waits struct {
	log *zap.Logger

	mu               sync.Mutex
	reason           string
	seenAt, loggedAt time.Time
}

// begin notes a reason, and must be called again while that lasts. cause may be nil.
func (w *waits) begin(reason string, cause error) {
	w.mu.Lock()
	now := time.Now()
	due := now.Sub(w.loggedAt) >= logPeriod || reason != w.reason && now.Sub(w.loggedAt) >= time.Second
	if w.reason, w.seenAt = reason, now; due {
		w.loggedAt = now
	}
	w.mu.Unlock()
	if due {
		w.log.Warn(reason, zap.Error(cause))
	}
}

// end says that a wait may be over. One that is not begins again.
func (w *waits) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.seenAt) > 2*retryPause {
		w.seenAt = time.Time{}
	}
}

func (w *waits) current() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seenAt.IsZero() {
		return ""
	}
	return w.reason
}
