package ttl

import (
	"maps"
	"slices"
)

// keyState is one key's rows as they were read at one time, plus this writer's changes
// since. It does no I/O and reads no clock.
type keyState struct {
	bucketLayout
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

// setRows replaces the rows, and advances to the newest generation among them.
func (s *keyState) setRows(rows []row) {
	s.rows = rows
	for i := range rows {
		s.advanceGeneration(rows[i].generation)
	}
}

// advanceGeneration moves on to a generation, if it is newer.
func (s *keyState) advanceGeneration(generation micros) { s.generation = max(s.generation, generation) }

// byBucket adds up what still counts.
func (s *keyState) byBucket() map[int64]int64 {
	sums, oldest := make(map[int64]int64), s.oldest(s.at)
	for i := range s.rows {
		r := &s.rows[i]
		for offset, n := range r.counts {
			bucket := r.period*bucketsPerPeriod + int64(offset)
			if n > 0 && bucket >= oldest && s.survivesReset(bucket, r.since, r.generation, s.generation) {
				sums[bucket] = plus(sums[bucket], n)
			}
		}
	}
	return sums
}

func (s *keyState) total() (total int64) {
	for _, n := range s.byBucket() {
		total = plus(total, n)
	}
	return total
}

// fallsBelow is when the total will be under limit, if nothing is added.
func (s *keyState) fallsBelow(limit int64) micros {
	sums, newer := s.byBucket(), int64(0)
	for _, bucket := range slices.Backward(slices.Sorted(maps.Keys(sums))) {
		if newer = plus(newer, sums[bucket]); newer >= limit {
			return s.expiresAt(bucket)
		}
	}
	return s.at
}

// lastForeignWrite is when another writer last changed the key, by its own clock.
func (s *keyState) lastForeignWrite() (last micros) {
	for i := range s.rows {
		if s.rows[i].writer != s.writer {
			last = max(last, s.rows[i].written)
		}
	}
	return last
}

func (s *keyState) add(n int64) entry { return s.addAt(s.at, n) }

// addAt counts n at a time in the window that ends at s.at.
func (s *keyState) addAt(at micros, n int64) entry {
	bucket := s.bucket(at)
	r := s.edit(periodOf(bucket))
	if r.counts == [bucketsPerPeriod]int64{} || at < r.since {
		r.since = at
	}
	count := &r.counts[bucket%bucketsPerPeriod]
	*count = plus(*count, n)
	return entry{s.writer, bucket, r.since, s.generation}
}

// holds reports whether what was counted at e still counts, and this writer can subtract it.
func (s *keyState) holds(e entry) bool {
	return e.writer == s.writer && e.bucket >= s.oldest(s.at) && s.survivesReset(e.bucket, e.since, e.generation, s.generation)
}

// countAt is this writer's count in e's bucket, if e still holds.
func (s *keyState) countAt(e entry) int64 {
	if r := s.own(periodOf(e.bucket)); r != nil && s.holds(e) {
		return r.counts[e.bucket%bucketsPerPeriod]
	}
	return 0
}

func (s *keyState) subtract(e entry, n int64) {
	if r := s.own(periodOf(e.bucket)); r != nil && s.holds(e) {
		count := &s.edit(r.period).counts[e.bucket%bucketsPerPeriod]
		*count = max(*count-n, 0)
	}
}

// reset begins a new generation. It records the generation in every period that any clock
// may have reached, so that readers see it for as long as they see the counts that it
// cancels.
func (s *keyState) reset() {
	s.advanceGeneration(max(s.at, s.generation+1))
	s.edit(periodOf(s.bucket(s.at)))
	s.edit(periodOf(s.bucket(s.at + s.skew)))
}

// own returns this writer's row for a period, or nil.
func (s *keyState) own(period int64) *row {
	for i := range s.rows {
		if r := &s.rows[i]; r.writer == s.writer && r.period == period {
			return r
		}
	}
	return nil
}

// edit returns this writer's row for a period, brought into the current generation.
func (s *keyState) edit(period int64) *row {
	r := s.own(period)
	if r == nil {
		s.rows = append(s.rows, row{period: period, writer: s.writer})
		r = &s.rows[len(s.rows)-1]
	}
	for offset := range r.counts {
		if !s.survivesReset(period*bucketsPerPeriod+int64(offset), r.since, r.generation, s.generation) {
			r.counts[offset] = 0
		}
	}
	r.generation = s.generation
	if !slices.Contains(s.changed, period) {
		s.changed = append(s.changed, period)
	}
	return r
}
