package ttl

import (
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

const (
	// wideKeyRows is the most rows that a key can have while its calls take at most
	// about twice as long as with one.
	wideKeyRows     = 250
	wideKeyInterval = 10 * time.Minute
)

// wideKeyLog warns of keys that have a row from each of too many writers.
//
// Those rows cannot be merged. Nothing tells a writer that has exited from one that is
// paused or in another datacenter, and two processes that merged the same row would count
// it twice.
type wideKeyLog struct {
	log        *zap.Logger // may be nil
	quietUntil atomic.Int64
}

// observe takes the number of rows that a read of one key returned.
func (w *wideKeyLog) observe(rows int, now micros) {
	if rows <= wideKeyRows || w.log == nil {
		return
	}
	if until := w.quietUntil.Load(); now >= until && w.quietUntil.CompareAndSwap(until, now+wideKeyInterval.Microseconds()) {
		w.log.Warn("a key has rows from so many process starts that its calls are slow: "+
			"make each counter and limiter once, in a process that stays up, or shorten the window",
			zap.Int("rows", rows), zap.Int("advised_max", wideKeyRows))
	}
}
