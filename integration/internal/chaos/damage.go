package chaos

import "sync"

// damage is which nodes are under a fault right now.
type damage struct {
	mu     sync.Mutex
	faults []int // on each node, since the schedules may affect the same one
}

func newDamage(nodes int) *damage { return &damage{faults: make([]int, nodes)} }

// begin counts the victims as faulty until undo is called.
func (d *damage) begin(victims []int) (undo func()) {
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
