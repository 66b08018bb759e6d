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
	previous   string    // the last other host that did
	previousAt time.Time
	thirdAt    time.Time // when a host that is neither of those last did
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
		if p.previous != host {
			p.thirdAt = p.previousAt
		}
		p.previous, p.previousAt = p.host, p.at
	}
	p.host, p.at = host, now
	return now.Sub(p.previousAt) < partitionMemory
}

// FailsEverywhere reports whether three hosts have just done badly with the partition.
// Two are no proof that the third would, when most calls are for one partition.
func (b *BadPartitions) FailsEverywhere(token int64, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := &b.slots[uint64(token)%rememberedPartitions]
	return p.token == token && now.Sub(p.thirdAt) < errorMemory*Tick
}
