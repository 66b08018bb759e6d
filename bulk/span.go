package bulk

import (
	"math"
	"math/bits"
)

// span is the part of the ring above from, up to and including to. Its ends are Murmur3 tokens
// counted from the least, so that widths cannot overflow. No key has that least token.
type span struct{ from, to uint64 }

func wholeRing() span { return span{0, math.MaxUint64} }

func tokenAt(position uint64) int64 { return int64(position ^ 1<<63) }
func positionOf(token int64) uint64 { return uint64(token) ^ 1<<63 }

func (s span) width() uint64 { return s.to - s.from }

// part returns the ith of n equal parts. It is arithmetic alone, so processes
// agree on it whatever each knows of the cluster.
func (s span) part(i, n int) span {
	edge := func(i int) uint64 {
		high, low := bits.Mul64(s.width(), uint64(i))
		offset, _ := bits.Div64(high, low, uint64(n))
		return s.from + offset
	}
	return span{edge(i), edge(i + 1)}
}

// spread divides spans into up to n lanes, or leaves them if there are that many. Lanes
// lie far apart on the ring, so reading them together uses different nodes.
func spread(spans []span, n int) (lanes []span) {
	for _, s := range spans {
		parts := max(1, n/len(spans))
		for i := range parts {
			if lane := s.part(i, parts); lane.width() > 0 {
				lanes = append(lanes, lane)
			}
		}
	}
	return lanes
}

const (
	// firstWidth is narrow enough that a table of a billion rows starts with ranges of a few pages.
	firstWidth = 1 << 48
	// maxGrowth keeps an empty stretch from being followed by a range that is far too wide.
	maxGrowth = 64
	// rangePages is the aim for a range. More would waste fewer calls on short pages, and repeat more after a restart.
	rangePages = 4
)

// nextWidth sizes a lane's next range by the rows of its last, which the ring may have cut short of width.
func nextWidth(width uint64, last span, rows int64, pageSize int) uint64 {
	next := float64(width) * maxGrowth
	if rows > 0 {
		next = min(next, float64(last.width())*rangePages*float64(pageSize)/float64(rows))
	}
	// One huge partition says nothing of its neighbours.
	return uint64(min(max(next, float64(width)/maxGrowth, 1), 1<<63))
}
