package cluster

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

const (
	// maxQueuedLines bounds what is kept for a sink that is slow. Later lines are dropped.
	maxQueuedLines = 256
	// flushAtOpen and flushAtClose bound the waits for the sink. It may be blocked
	// for good, or be a hook that has itself called Close.
	flushAtOpen  = 100 * time.Millisecond
	flushAtClose = time.Second
)

// LogQueue stands between the session's background work and the user's logger,
// whose hooks and sinks may block or call back into the session. Logging to it
// never waits, so it is safe under a lock. One goroutine, which the [Manager]
// owns, passes the lines on in order, each with its original time and caller.
type LogQueue struct {
	out     *zap.Logger
	lines   chan logLine
	dropped atomic.Uint64
	stop    chan struct{}
	stopped chan struct{}
}

type logLine struct {
	entry  zapcore.Entry
	fields []zap.Field
	// flushed, if it is not nil, makes this a marker and not a line. It is closed
	// when all that came before has been written.
	flushed chan struct{}
}

// NewLogQueue returns a queue that writes to out, once it is given to [Start].
func NewLogQueue(out *zap.Logger) *LogQueue {
	return &LogQueue{out: out, lines: make(chan logLine, maxQueuedLines), stop: make(chan struct{}), stopped: make(chan struct{})}
}

// Logger returns a logger with the name and options of the user's, which writes to q.
func (q *LogQueue) Logger() *zap.Logger {
	return q.out.WithOptions(zap.WrapCore(func(zapcore.Core) zapcore.Core { return queueCore{queue: q} }))
}

func (q *LogQueue) run() {
	defer close(q.stopped)
	for {
		select {
		case <-q.stop:
			return
		case line := <-q.lines:
			q.write(line)
		}
	}
}

func (q *LogQueue) write(line logLine) {
	if line.flushed != nil {
		q.reportDropped()
		close(line.flushed)
		return
	}
	if q.closed() {
		return
	}
	if checked := q.out.Check(line.entry.Level, line.entry.Message); checked != nil {
		checked.Entry = line.entry
		checked.Write(line.fields...)
	}
	if len(q.lines) == 0 {
		q.reportDropped()
	}
}

func (q *LogQueue) reportDropped() {
	if n := q.dropped.Swap(0); n > 0 && !q.closed() {
		q.out.Warn("dropped log lines, because the logger was too slow", zap.Uint64("lines", n))
	}
}

func (q *LogQueue) closed() bool {
	select {
	case <-q.stop:
		return true
	default:
		return false
	}
}

// flush waits until the lines queued so far have been written, or ctx ends.
func (q *LogQueue) flush(ctx context.Context) {
	flushed := make(chan struct{})
	select {
	case q.lines <- logLine{flushed: flushed}:
	case <-ctx.Done():
	}
	select {
	case <-flushed:
	case <-ctx.Done():
	}
}

// close writes what it can in flushAtClose, and discards the rest, because the user
// may close the sink next. A write cannot be interrupted, so if one is still under
// way, the goroutine ends when that returns.
func (q *LogQueue) close() {
	ctx, cancel := context.WithTimeout(context.Background(), flushAtClose)
	defer cancel()
	q.flush(ctx)
	close(q.stop)
	select {
	case <-q.stopped:
	case <-ctx.Done():
	}
}

// queueCore is the zapcore.Core that fills a LogQueue.
type queueCore struct {
	queue  *LogQueue
	fields []zap.Field
}

// Enabled takes every level, because asking the user's core would run their code.
// That core decides when the line leaves the queue.
func (queueCore) Enabled(zapcore.Level) bool { return true }

func (c queueCore) With(fields []zap.Field) zapcore.Core {
	return queueCore{c.queue, slices.Concat(c.fields, fields)}
}

func (c queueCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return checked.AddCore(entry, c)
}

func (c queueCore) Write(entry zapcore.Entry, fields []zap.Field) error {
	select {
	case c.queue.lines <- logLine{entry: entry, fields: slices.Concat(c.fields, fields)}:
	default:
		c.queue.dropped.Add(1)
	}
	return nil
}

// Sync does nothing, because logging to the queue must never wait for the sink.
func (queueCore) Sync() error { return nil }
