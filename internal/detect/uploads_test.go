package detect

import (
	"testing"
	"time"
)

func TestTheTimeThatUploadsNeed(t *testing.T) {
	const mib = 1 << 20
	for name, test := range map[string]struct {
		earlierMiBTook time.Duration // zero if there was none
		unanswered     []int
		want           time.Duration
	}{
		"none":                    {0, nil, 0},
		"on an unknown link":      {0, []int{128 << 10}, 2 * time.Second},
		"on a slow link":          {time.Second, []int{mib}, 4 * time.Second},
		"two that share it":       {time.Second, []int{mib, mib}, 8 * time.Second},
		"on a fast link":          {time.Millisecond, []int{mib / 4}, 250 * time.Millisecond},
		"many MiB on a fast link": {time.Millisecond, []int{10 * mib}, maxSharedTime},
	} {
		var uploads Uploads
		uploads.End(uploads.Begin(mib), test.earlierMiBTook > 0, test.earlierMiBTook)
		for _, size := range test.unanswered {
			uploads.Begin(size)
		}
		if got := uploads.TimeNeeded(); got != test.want {
			t.Errorf("%s: %v, want %v", name, got, test.want)
		}
	}
}
