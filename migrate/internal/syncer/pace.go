package syncer

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// chunksAtOnce keeps Cassandra busy while the next chunk is read.
	chunksAtOnce = 3
	// chunkTime is how long a chunk should take to be written. The log's changes are reached
	// only after the chunks before them, so this is about the lag during the copy.
	chunkTime                      = 300 * time.Millisecond
	minChunkWrites, maxChunkWrites = 30, batchWeight
)

// pace sizes chunks by how quickly the cluster takes them.
type pace struct {
	unfinished chan struct{}
	writes     atomic.Int64
	// least is what a chunk takes however small it is, as on a distant cluster. Only finished uses it.
	least time.Duration
}

func newPace() *pace {
	p := &pace{unfinished: make(chan struct{}, chunksAtOnce)}
	p.writes.Store(minChunkWrites)
	return p
}

// next waits until another chunk may be read, and returns how many writes it should make.
func (p *pace) next(ctx context.Context) (writes int, err error) {
	err = send(ctx, p.unfinished, struct{}{})
	return int(p.writes.Load()), err
}

// finished is called once for each chunk, in their order. The size moves by small steps, because
// the chunks that are still out were sized before this one was heard of.
func (p *pace) finished(took time.Duration) {
	if took < p.least || p.writes.Load() == minChunkWrites {
		p.least = took
	}
	factor := min(max(float64(max(chunkTime, 2*p.least))/float64(max(took, 1)), 0.75), 1.15)
	p.writes.Store(min(max(int64(float64(p.writes.Load())*factor), minChunkWrites), maxChunkWrites))
	<-p.unfinished
}
