package simulator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// operation is what a call does.
type operation int

const (
	read      operation = iota
	slowRead            // a statement that is always expensive
	scan                // some pages of one partition
	write               // safe to repeat
	batch               // of writes
	increment           // unsafe to repeat
	operations
)

func (o operation) String() string {
	return [...]string{"read", "slow read", "scan", "write", "batch", "increment"}[o]
}

func (o operation) writes() bool { return o >= write }

const (
	hotKey = 0
	keys   = 10_000

	// largeBytes bounds the large values of a world, beyond its first group of them.
	largeBytes = 8 * mib
)

// shape is the size of what a call writes or reads.
type shape struct {
	value       int // bytes in a row
	rows, pages int // of a scan
}

// call is one request of a user. Its index in the world is bound to its statement,
// so that the nodes can tell which call they serve.
type call struct {
	at    time.Duration
	op    operation
	table string
	key   int
	large bool
	route int // picks one of the processes in rotation
}

// workload is open-loop: a call begins at its time, whatever became of earlier ones.
type workload struct {
	rate       float64 // calls a second, apart from bursts and large values
	burst      int     // calls that begin at once
	burstEvery time.Duration
	hotShare   float64 // of calls that go to hotKey
	mix        [operations]float64
	tables     []string

	usual       shape
	batchSize   int
	loggedBatch bool
	slowRead    time.Duration
	large       largeCalls
}

// largeCalls come in groups that begin at once.
type largeCalls struct {
	shape
	op    operation
	count int // in a group; 0 if there are none
}

func (l largeCalls) bytes() int { return l.value * l.rows * l.pages }

func drawWorkload(d dice) workload {
	l := workload{
		rate:      d.scale(1, oneOf(d, 100.0, 100, 100, 300, 300, 2000)),
		usual:     shape{value: d.size(16, 2*kib), rows: d.size(2, 30), pages: d.size(1, 3)},
		batchSize: d.size(2, 40), loggedBatch: d.chance(0.5), slowRead: d.duration(20*ms, 400*ms),
	}
	if d.chance(0.4) {
		l.burst, l.burstEvery = d.size(8, 200), d.duration(2*time.Second, 8*time.Second)
		if d.chance(0.4) {
			l.rate = 0 // as a periodic job, which is idle between its bursts
		}
	}
	if d.chance(0.5) {
		l.hotShare = d.between(0.1, 0.8)
	}
	l.mix[read], l.mix[write] = d.scale(0.1, 1), d.scale(0.1, 1)
	for _, op := range []operation{slowRead, scan, batch, increment} {
		if d.chance(0.4) {
			l.mix[op] = d.scale(0.02, 0.4)
		}
	}
	for _, i := range d.Perm(len(dataTables))[:d.size(1, len(dataTables))] {
		l.tables = append(l.tables, dataTables[i])
	}
	if d.chance(0.3) {
		l.large = drawLargeCalls(d)
	}
	return l
}

func drawLargeCalls(d dice) largeCalls {
	l := largeCalls{op: oneOf(d, read, write, scan), shape: shape{value: d.size(100*kib, 10*mib), rows: 1, pages: 1}}
	if l.op == scan {
		l.shape = shape{value: d.size(64, kib), rows: 5000, pages: d.size(1, 2)}
	}
	l.count = d.size(1, min(16, 16*mib/l.bytes()))
	return l
}

// meanCost returns the statements and bytes of an average call of the usual size.
func (l *workload) meanCost() (statements, bytes float64) {
	const framing = 100
	var total float64
	for op, weight := range l.mix {
		requests, values := 1, 1
		switch operation(op) {
		case scan:
			requests, values = l.usual.pages, l.usual.pages*l.usual.rows
		case batch:
			requests, values = l.batchSize, l.batchSize
		}
		total += weight
		statements += weight * float64(requests)
		bytes += weight * float64(requests*framing+values*l.usual.value)
	}
	return statements / total, bytes / total
}

func (l *workload) drawCalls(d dice, length time.Duration) (calls []call) {
	add := func(at time.Duration, op operation, large bool) {
		c := call{at: at, op: op, table: oneOf(d, l.tables...), key: 1 + d.IntN(keys), large: large, route: d.IntN(1 << 30)}
		if d.chance(l.hotShare) {
			c.key = hotKey
		}
		if op == increment {
			c.table = counterTable
		}
		calls = append(calls, c)
	}
	addUsual := func(at time.Duration) { add(at, operation(d.weighted(l.mix[:])), false) }

	gap := func() time.Duration { return time.Duration(d.ExpFloat64() / l.rate * float64(time.Second)) }
	if l.rate > 0 {
		for at := gap(); at < length; at += gap() {
			addUsual(at)
		}
	}
	for at := d.moment(0, l.burstEvery); l.burst > 0 && at < length; at += l.burstEvery {
		for range l.burst {
			addUsual(at)
		}
	}
	// A group is given time to end before the next begins.
	sent := 0
	for at := d.moment(0, length/2); l.large.count > 0 && at < length && sent < largeBytes; at += d.moment(deadline, 3*deadline) {
		for range l.large.count {
			add(at, l.large.op, true)
			sent += l.large.bytes()
		}
	}
	slices.SortStableFunc(calls, func(a, b call) int { return cmp.Compare(a.at, b.at) })
	return calls
}

func (l *workload) shapeOf(c call) shape {
	if c.large {
		return l.large.shape
	}
	return l.usual
}

func (l *workload) String() string {
	var total float64
	for _, weight := range l.mix {
		total += weight
	}
	details := [operations]string{
		slowRead: fmt.Sprint(" of ", l.slowRead),
		scan:     fmt.Sprintf(" of %d x %d rows", l.usual.pages, l.usual.rows),
		batch:    fmt.Sprint(" of ", l.batchSize),
	}
	var mix []string
	for op, weight := range l.mix {
		if weight > 0 {
			mix = append(mix, fmt.Sprintf("%.0f%% %v%s", 100*weight/total, operation(op), details[op]))
		}
	}
	text := fmt.Sprintf("%.1f a second on %v, values of %s: %s", l.rate, l.tables, byteSize(l.usual.value), strings.Join(mix, ", "))
	if l.hotShare > 0 {
		text += fmt.Sprintf("; %.0f%% on the hot partition", 100*l.hotShare)
	}
	if l.burst > 0 {
		text += fmt.Sprintf("; bursts of %d every %v", l.burst, l.burstEvery)
	}
	if l.large.count > 0 {
		text += fmt.Sprintf("; large %vs of %s, %d at once", l.large.op, byteSize(l.large.bytes()), l.large.count)
	}
	return text
}
