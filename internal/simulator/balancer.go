package simulator

import "sync"

// balancer spreads calls over the processes that were ready at its last check.
type balancer struct {
	mu       sync.Mutex
	started  []process // by index; nil until it has started
	rotation []int
}

func (b *balancer) add(index int, p process) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.started[index] = p
}

// check returns how many processes are in rotation.
func (b *balancer) check() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.rotation = b.rotation[:0]
	for i, p := range b.started {
		if p != nil && p.ready() {
			b.rotation = append(b.rotation, i)
		}
	}
	return len(b.rotation)
}

// pick returns nil if no process is in rotation.
func (b *balancer) pick(route int) (p process, index int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.rotation) == 0 {
		return nil, 0
	}
	index = b.rotation[route%len(b.rotation)]
	return b.started[index], index
}

func (b *balancer) inRotation() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.rotation)
}

func (b *balancer) alarms() (total alarms) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range b.started {
		if p != nil {
			p.addAlarms(&total)
		}
	}
	return total
}

func (b *balancer) removeAll() (all []process) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range b.started {
		if p != nil {
			all = append(all, p)
		}
	}
	clear(b.started)
	b.rotation = nil
	return all
}
