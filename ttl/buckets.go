package ttl

import "time"

const (
	// bucketsPerPeriod, like the sizes that follow from it, is part of the format.
	bucketsPerPeriod = 64

	maxSkew = 2 * time.Second
	// slowRound is how long a round may take and still find no row expired.
	slowRound = 10 * time.Second
)

// micros is a time since 1970, or a duration, in microseconds.
type micros = int64

// grid cuts time into buckets, and those into periods of one window each. Both
// are numbered from 1970.
type grid struct {
	window, width micros
	skew          micros // by how much two processes' clocks may differ
}

func newGrid(window time.Duration) grid {
	w := ceilDiv(int64(window), int64(time.Microsecond))
	return grid{window: w, width: ceilDiv(w, bucketsPerPeriod), skew: min(w/16, maxSkew.Microseconds())}
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

func (g grid) bucket(t micros) int64 { return t / g.width }

func periodOf(bucket int64) int64 { return bucket / bucketsPerPeriod }

// oldest is the first bucket that still counts at t.
func (g grid) oldest(t micros) int64 { return g.bucket(t - g.window - g.skew) }

// leaves is when a bucket stops counting: a window after its end, by the slowest clock.
func (g grid) leaves(bucket int64) micros { return (bucket+1)*g.width + g.window + g.skew }

// periods lists those that count at from, or that any clock may have reached by to.
func (g grid) periods(from, to micros) []int64 {
	periods := make([]int64, 0, 3)
	for p := periodOf(g.oldest(from)); p <= periodOf(g.bucket(max(from, to)+g.skew)); p++ {
		periods = append(periods, p)
	}
	return periods
}

// ttl is the seconds for which a row written at t must live, so that no read meets
// it expired. It is never 0, which would mean for ever.
func (g grid) ttl(period int64, t micros) int {
	lastRead := g.leaves((period+1)*bucketsPerPeriod-1) + g.skew + slowRound.Microseconds()
	return int(ceilDiv(max(lastRead-t, 0), time.Second.Microseconds())) + 1 // the server counts whole seconds
}

// outlives reports whether the counts of a bucket, which a row took from since on
// and in one generation, stand in another. A generation is the time of the reset
// that began it. So what began later by every clock came after that reset, whether
// or not its writer knew of it.
func (g grid) outlives(bucket int64, since, madeIn, current micros) bool {
	return madeIn >= current || max(bucket*g.width, since) > current+g.skew
}
