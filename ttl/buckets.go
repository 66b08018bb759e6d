package ttl

import "time"

const (
	// bucketsPerPeriod, like the sizes that follow from it, is part of the format.
	bucketsPerPeriod = 64

	maxSkew = 2 * time.Second
	// maxBatchTime is how long serving a batch may take and still read no expired row.
	maxBatchTime = 10 * time.Second
)

// micros is a time since 1970, or a duration, in microseconds.
type micros = int64

// bucketLayout divides time into buckets, and groups those into periods of one window
// each. Both are numbered from 1970.
type bucketLayout struct {
	window, width micros
	skew          micros // by how much two processes' clocks may differ
}

func newBucketLayout(window time.Duration) bucketLayout {
	w := ceilDiv(int64(window), int64(time.Microsecond))
	return bucketLayout{window: w, width: ceilDiv(w, bucketsPerPeriod), skew: min(w/16, maxSkew.Microseconds())}
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

func (l bucketLayout) bucket(t micros) int64 { return t / l.width }

func periodOf(bucket int64) int64 { return bucket / bucketsPerPeriod }

// oldest is the first bucket that still counts at t.
func (l bucketLayout) oldest(t micros) int64 { return l.bucket(t - l.window - l.skew) }

// expiresAt is when a bucket stops counting: a window after its end, by the slowest clock.
func (l bucketLayout) expiresAt(bucket int64) micros { return (bucket+1)*l.width + l.window + l.skew }

// periods lists those that count at from, or that any clock may have reached by to.
func (l bucketLayout) periods(from, to micros) []int64 {
	periods := make([]int64, 0, 3)
	for p := periodOf(l.oldest(from)); p <= periodOf(l.bucket(max(from, to)+l.skew)); p++ {
		periods = append(periods, p)
	}
	return periods
}

// ttl is the seconds for which a row written at t must live, so that no read meets
// it expired. It is never 0, which would mean for ever.
func (l bucketLayout) ttl(period int64, t micros) int {
	lastRead := l.expiresAt((period+1)*bucketsPerPeriod-1) + l.skew + maxBatchTime.Microseconds()
	return int(ceilDiv(max(lastRead-t, 0), time.Second.Microseconds())) + 1 // the server counts whole seconds
}

// survivesReset reports whether a bucket's counts are still valid in the current
// generation. They were written in generation madeIn, and none is older than since.
//
// A generation is identified by the time of the reset that began it. Counts that began
// later than that by every clock came after the reset, so they are valid even if their
// writer had not seen it.
func (l bucketLayout) survivesReset(bucket int64, since, madeIn, current micros) bool {
	return madeIn >= current || max(bucket*l.width, since) > current+l.skew
}
