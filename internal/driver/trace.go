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
