package detect

import (
	"testing"
	"time"
)

func TestTheTimeThatUploadsNeed(t *testing.T) {
	const mib = 1 << 20
	for name, test := range map[string]struct {
		earlierMiBTook           time.Duration // zero if there was none
		size, count, connections int
		want                     time.Duration
	}{
		"on an unknown link":      {0, mib / 2, 1, 1, 2 * time.Second},
		"on a slow link":          {time.Second, mib, 1, 1, 4 * time.Second},
		"two that share it":       {time.Second, mib, 2, 2, 8 * time.Second},
		"many on one connection":  {time.Second, mib, 50, 1, 4 * time.Second},
		"on a fast link":          {time.Millisecond, mib / 4, 1, 1, 250 * time.Millisecond},
		"many MiB on a fast link": {time.Millisecond, 10 * mib, 1, 1, maxSharedTime},
	} {
		var uploads Uploads
		uploads.End(uploads.Begin(mib), test.earlierMiBTook > 0, test.earlierMiBTook)
		uploads.CountConnection(int32(test.connections))
		for range test.count {
			uploads.Begin(test.size)
		}
		if got := uploads.TimeNeeded(test.size); got != test.want {
			t.Errorf("%s: %v, want %v", name, got, test.want)
		}
	}
}
