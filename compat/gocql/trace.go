package gocql

import (
	"bytes"
	"fmt"
	"io"
	"sync"
	"time"
)

// NewTraceWriter returns a tracer that writes each trace to w, as far as the cluster has
// stored it by then. It is safe for concurrent use.
func NewTraceWriter(session *Session, w io.Writer) Tracer {
	return &traceWriter{session: session, w: w}
}

type traceWriter struct {
	session *Session
	mu      sync.Mutex
	w       io.Writer
}

// Trace keeps gocql's layout, which programs may parse.
func (t *traceWriter) Trace(id []byte) {
	var text bytes.Buffer
	if err := t.format(&text, id); err != nil {
		fmt.Fprintln(&text, "Error:", err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	_, _ = text.WriteTo(t.w) // a Tracer has nobody to tell
}

func (t *traceWriter) format(text *bytes.Buffer, id []byte) error {
	read := func(stmt string) *Iter {
		return t.session.Query(stmt, id).Consistency(One).Trace(nil).Observer(nil).Iter()
	}
	var (
		coordinator, activity, source, thread string
		micros                                int
		at                                    time.Time
	)
	summary := read("SELECT coordinator, duration FROM system_traces.sessions WHERE session_id = ?")
	summary.Scan(&coordinator, &micros)
	if err := summary.Close(); err != nil {
		return err
	}
	fmt.Fprintf(text, "Tracing session %016x (coordinator: %s, duration: %v):\n", id, coordinator, time.Duration(micros)*time.Microsecond)

	events := read("SELECT event_id, activity, source, source_elapsed, thread FROM system_traces.events WHERE session_id = ?")
	for events.Scan(&at, &activity, &source, &micros, &thread) {
		fmt.Fprintf(text, "%s: %s [%s] (source: %s, elapsed: %d)\n", at.Format("2006/01/02 15:04:05.999999"), activity, thread, source, micros)
	}
	return events.Close()
}
