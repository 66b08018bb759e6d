package driver

import (
	"slices"
	"sync"
)

// traceIDs collects those of one attempt. gocql reports that of a prepare on a
// goroutine of its own, which may outlive the attempt.
type traceIDs struct {
	mu  sync.Mutex
	ids [][]byte
}

// Trace implements gocql.Tracer.
func (t *traceIDs) Trace(id []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ids = append(t.ids, slices.Clone(id))
}

func (t *traceIDs) list() [][]byte {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.ids)
}

// TraceID is that of the answer, or nil if there was none or it was not traced. An
// attempt that got no answer may still hold the id of its prepare.
func (r *Result) TraceID() []byte {
	if len(r.TraceIDs) == 0 || r.Err != nil && !IsServerError(r.Err) {
		return nil
	}
	return r.TraceIDs[len(r.TraceIDs)-1]
}
