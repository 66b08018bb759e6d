package detect

import (
	"sync"
	"time"
)

const (
	// rememberedPartitions bounds the table. A partition that matters comes often
	// enough to keep its place.
	rememberedPartitions = 64
	partitionMemory      = 10 * time.Second
)

// BadPartitions tells a slow or failing partition from a slow or failing host. Calls
// go to a partition's replicas, so one bad partition makes just those few look worse
// than their peers. The zero value is ready, and it is safe for concurrent use.
type BadPartitions struct {
	mu    sync.Mutex
	slots [rememberedPartitions]badPartition
}

type badPartition struct {
	token      int64
	host       string    // the last to answer it badly
	at         time.Time // when that was
	previousAt time.Time // when another host last did
}

// Explains takes a late or failed answer, and reports whether the partition is to
// blame for it: that is so if another host has lately done as badly with it.
func (b *BadPartitions) Explains(token int64, host string, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := &b.slots[uint64(token)%rememberedPartitions]
	switch {
	case p.token != token:
		*p = badPartition{token: token}
	case p.host != host:
		p.previousAt = p.at
	}
	p.host, p.at = host, now
	return now.Sub(p.previousAt) < partitionMemory
}
