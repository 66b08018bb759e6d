package detect

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// LowConcurrency is the most unanswered requests that a connection may have when a
	// write is sent, if its failure is to count. Beyond it we may be the cause ourselves.
	LowConcurrency = 32

	// manyPartitions must have failed, with no write served, for the fault to be the
	// datacenter's. Fewer do on trial, where it is the likeliest explanation already.
	manyPartitions, manyOnTrial = 5, 2
	// enoughPromptReads in a row show that the table itself is well.
	enoughPromptReads = 3
	// promptRead is how long a prompt read may take, beyond two round trips.
	promptRead = 100 * time.Millisecond
	// fairWait is how long a caller must have waited for its leaving to count as a
	// failure. It is a little under the common deadline of one second.
	fairWait = 900 * time.Millisecond
	// A write that is served later than lateWrite shows a queue, and one that is served among
	// failures shows that they are partial. Either excuses the failures of the next excuseMemory.
	lateWrite, excuseMemory = 250 * time.Millisecond, 10 * time.Second
	// failedWriteMemory is for how long a table's failures stand without another.
	failedWriteMemory = 30 * time.Second
	maxWatchedTables  = 16
)

// WriteWatch finds a datacenter that serves reads but no writes, which the quorum probe
// cannot. It follows a table only from its first late or failed write, so that healthy
// calls need not take its lock. The zero value is ready, and it is safe for concurrent use.
type WriteWatch struct {
	watching atomic.Bool // tables is not empty

	mu        sync.Mutex
	tables    []watchedTable
	roundTrip time.Duration
	recovered bool // since the last verdict
}

type watchedTable struct {
	name       string
	partitions []int64   // the tokens of the writes that failed since one was served
	since      time.Time // when the first of those did
	updatedAt  time.Time
	excusedAt  time.Time

	// The latest run of failures with no gap of excuseMemory, whatever was served among them.
	firstFailedAt, lastFailedAt time.Time

	promptReads int
	onTrial     bool // its writes failed when the session was last here, and none has been served since
}

// Write is one attempt of a plain write at LOCAL_QUORUM.
type Write struct {
	Table string
	Token int64
	// Light says that it is small, has a known partition, and was sent at [LowConcurrency].
	Light bool
}

// writeVerdict is what a [WriteWatch] has found.
type writeVerdict struct {
	suspect   string // a table whose writes fail on many partitions
	failing   bool   // they have for long enough, and its reads are prompt
	recovered bool   // a table that was suspect has been written to
}

// Watching reports whether the watch wants to hear of every read and write.
func (w *WriteWatch) Watching() bool { return w.watching.Load() }

// Wants reports whether an attempt that ended so may be of use.
func (w *WriteWatch) Wants(f Failure, latency time.Duration) bool {
	return f != None || latency > lateWrite || w.Watching()
}

// WriteSent takes a write that is about to be sent. On trial it counts as failing until
// one is served, so that the session can leave again while its callers still have time.
func (w *WriteWatch) WriteSent(now time.Time, write Write) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if t := w.findLocked(write.Table); t != nil && t.onTrial && write.Light {
		t.addFailure(now, write.Token)
	}
}

// WriteEnded takes the outcome of a write that was sent.
func (w *WriteWatch) WriteEnded(now time.Time, write Write, f Failure, latency time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t, late := w.findLocked(write.Table), latency > lateWrite+2*w.roundTrip
	failed := write.Light && (f == TimedOut || f == ServerError || f == Canceled && latency >= fairWait+2*w.roundTrip)
	if t == nil && (failed || f == None && late) {
		t = w.addLocked(now, write.Table)
	}
	switch {
	case t == nil:
	case f == None:
		w.recovered = w.recovered || t.onTrial || t.suspect()
		t.partitions, t.onTrial = nil, false
		if late || now.Sub(t.lastFailedAt) <= excuseMemory && now.Add(-latency).After(t.firstFailedAt) {
			t.excusedAt = now
		}
	case failed:
		if now.Sub(t.lastFailedAt) > excuseMemory {
			t.firstFailedAt = now
		}
		if t.lastFailedAt = now; now.Sub(t.excusedAt) > excuseMemory {
			t.addFailure(now, write.Token)
		}
	}
}

// ReadEnded takes the outcome of a read at LOCAL_QUORUM, be it a call or a probe.
func (w *WriteWatch) ReadEnded(table string, f Failure, latency time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch t := w.findLocked(table); {
	case t == nil:
	case f.HostFault(), latency > promptRead+2*w.roundTrip:
		t.promptReads = 0
	case f == None:
		t.promptReads++
	}
}

func (w *WriteWatch) findLocked(table string) *watchedTable {
	if i := slices.IndexFunc(w.tables, func(t watchedTable) bool { return t.name == table }); i >= 0 {
		return &w.tables[i]
	}
	return nil
}

// addLocked returns nil if there is no room. A fault of the whole datacenter shows in any table.
func (w *WriteWatch) addLocked(now time.Time, table string) *watchedTable {
	if len(w.tables) == maxWatchedTables {
		return nil
	}
	w.tables = append(w.tables, watchedTable{name: table, updatedAt: now})
	w.watching.Store(true)
	return &w.tables[len(w.tables)-1]
}

func (t *watchedTable) addFailure(now time.Time, token int64) {
	if len(t.partitions) == 0 {
		t.since, t.promptReads = now, 0
	}
	if t.updatedAt = now; len(t.partitions) < manyPartitions && !slices.Contains(t.partitions, token) {
		t.partitions = append(t.partitions, token)
	}
}

func (t *watchedTable) suspect() bool {
	return len(t.partitions) >= manyPartitions || t.onTrial && len(t.partitions) >= manyOnTrial
}

// verdict is taken once a tick. Writes must have been failing for as long as after.
func (w *WriteWatch) verdict(now time.Time, after, roundTrip time.Duration) (v writeVerdict) {
	w.mu.Lock()
	defer w.mu.Unlock()
	v.recovered, w.recovered, w.roundTrip = w.recovered, false, roundTrip
	for i := range w.tables {
		t := &w.tables[i]
		if now.Sub(t.updatedAt) > failedWriteMemory {
			t.partitions = nil
		}
		if t.suspect() && !v.failing {
			v.suspect, v.failing = t.name, now.Sub(t.since) >= after && t.promptReads >= enoughPromptReads
		}
	}
	w.tables = slices.DeleteFunc(w.tables, func(t watchedTable) bool {
		return len(t.partitions) == 0 && !t.onTrial && min(now.Sub(t.excusedAt), now.Sub(t.lastFailedAt)) > excuseMemory
	})
	w.watching.Store(len(w.tables) > 0)
	return v
}

// restart forgets the failures, when the session comes or goes. With trial, the tables
// that had any are on trial from now on. Without, none is.
func (w *WriteWatch) restart(trial bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range w.tables {
		t := &w.tables[i]
		t.partitions, t.onTrial = nil, trial && (t.onTrial || len(t.partitions) > 0)
	}
}
