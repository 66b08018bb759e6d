package chaos

import "sync"

// damage is which nodes are under a fault right now.
type damage struct {
	mu     sync.Mutex
	faults []int // on each node, since the lanes may strike the same one
}

func newDamage(nodes int) *damage { return &damage{faults: make([]int, nodes)} }

// strike counts the victims as struck until undo is called.
func (d *damage) strike(victims []int) (undo func()) {
	d.add(victims, 1)
	return func() { d.add(victims, -1) }
}

func (d *damage) add(victims []int, faults int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, i := range victims {
		d.faults[i] += faults
	}
}

// sparesQuorum reports whether most nodes are free of faults.
func (d *damage) sparesQuorum() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	spared := 0
	for _, faults := range d.faults {
		if faults == 0 {
			spared++
		}
	}
	return spared > len(d.faults)/2
}
