package ttl

import (
	"maps"
	"slices"
)

// ledger is one key's rows as they were read at one time, with this writer's
// changes since. It does no I/O and reads no clock.
type ledger struct {
	grid
	key        string
	writer     int64
	at         micros // just before the read; new counts bear this time
	generation micros
	rows       []row
	changed    []int64 // the periods of this writer's rows that need writing
}

// entry says where something was counted.
type entry struct {
	writer, bucket    int64
	since, generation micros
}

// adopt takes rows in place of those it has.
func (l *ledger) adopt(rows []row) {
	l.rows = rows
	for i := range rows {
		l.enter(rows[i].generation)
	}
}

// enter moves on to a generation, if it is newer.
func (l *ledger) enter(generation micros) { l.generation = max(l.generation, generation) }

// byBucket adds up what still counts.
func (l *ledger) byBucket() map[int64]int64 {
	sums, oldest := make(map[int64]int64), l.oldest(l.at)
	for i := range l.rows {
		r := &l.rows[i]
		for offset, n := range r.counts {
			bucket := r.period*bucketsPerPeriod + int64(offset)
			if n > 0 && bucket >= oldest && l.outlives(bucket, r.since, r.generation, l.generation) {
				sums[bucket] = plus(sums[bucket], n)
			}
		}
	}
	return sums
}

func (l *ledger) total() (total int64) {
	for _, n := range l.byBucket() {
		total = plus(total, n)
	}
	return total
}

// fallsBelow is when the total will be under limit, if nothing is added.
func (l *ledger) fallsBelow(limit int64) micros {
	sums, newer := l.byBucket(), int64(0)
	for _, bucket := range slices.Backward(slices.Sorted(maps.Keys(sums))) {
		if newer = plus(newer, sums[bucket]); newer >= limit {
			return l.leaves(bucket)
		}
	}
	return l.at
}

// lastForeignWrite is when another writer last changed the key, by its own clock.
func (l *ledger) lastForeignWrite() (last micros) {
	for i := range l.rows {
		if l.rows[i].writer != l.writer {
			last = max(last, l.rows[i].written)
		}
	}
	return last
}

func (l *ledger) add(n int64) entry {
	bucket := l.bucket(l.at)
	r := l.edit(periodOf(bucket))
	if r.counts == [bucketsPerPeriod]int64{} || l.at < r.since {
		r.since = l.at
	}
	count := &r.counts[bucket%bucketsPerPeriod]
	*count = plus(*count, n)
	return entry{l.writer, bucket, r.since, l.generation}
}

// holds reports whether what was counted at e still counts, and is this writer's to take back.
func (l *ledger) holds(e entry) bool {
	return e.writer == l.writer && e.bucket >= l.oldest(l.at) && l.outlives(e.bucket, e.since, e.generation, l.generation)
}

func (l *ledger) takeBack(e entry, n int64) {
	if r := l.own(periodOf(e.bucket)); r != nil && l.holds(e) {
		count := &l.edit(r.period).counts[e.bucket%bucketsPerPeriod]
		*count = max(*count-n, 0)
	}
}

// reset begins a generation. It is marked in every period that a clock may have
// reached, so that the mark is read for as long as the counts that it cancels.
func (l *ledger) reset() {
	l.enter(max(l.at, l.generation+1))
	l.edit(periodOf(l.bucket(l.at)))
	l.edit(periodOf(l.bucket(l.at + l.skew)))
}

// own returns this writer's row for a period, or nil.
func (l *ledger) own(period int64) *row {
	for i := range l.rows {
		if r := &l.rows[i]; r.writer == l.writer && r.period == period {
			return r
		}
	}
	return nil
}

// edit returns this writer's row for a period, brought into the current generation.
func (l *ledger) edit(period int64) *row {
	r := l.own(period)
	if r == nil {
		l.rows = append(l.rows, row{period: period, writer: l.writer})
		r = &l.rows[len(l.rows)-1]
	}
	for offset := range r.counts {
		if !l.outlives(period*bucketsPerPeriod+int64(offset), r.since, r.generation, l.generation) {
			r.counts[offset] = 0
		}
	}
	r.generation = l.generation
	if !slices.Contains(l.changed, period) {
		l.changed = append(l.changed, period)
	}
	return r
}
