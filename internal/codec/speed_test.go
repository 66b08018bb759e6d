package codec

import (
	"testing"
	"time"

	"github.com/gocql/gocql"
)

type event struct {
	ID    gocql.UUID
	At    time.Time
	Name  string
	Count int
	Score float64
	Live  bool
}

func eventSource(t testing.TB) *fakeSource {
	t.Helper()
	return source(t,
		cols(col("id", tUUID), col("at", tStamp), col("name", tText), col("count", tInt), col("score", tDouble), col("live", tBool)),
		someUUIDHex, "0000019000000000", "616263", "00001000", "3ff8000000000000", "01")
}

func TestAllocations(t *testing.T) {
	src := eventSource(t)
	args := []any{someUUID, time.Unix(1, 0), "abc", 4096, 1.5, true}
	var (
		cache  Cache
		values Values
		page   Page
		e      event
	)
	rewind := func() {
		src.pos = 0
		page.Reset(nil)
		page.Reset(src)
		page.Next()
	}
	// A read's one allocation is the string.
	for name, c := range map[string]struct {
		want float64
		run  func() error
	}{
		"Encode": {0, func() error {
			values.Reset()
			return values.Encode(src.columns, args)
		}},
		"Scan": {1, func() error {
			rewind()
			return page.Scan(&e.ID, &e.At, &e.Name, &e.Count, &e.Score, &e.Live)
		}},
		"new Mapper": {1, func() error {
			rewind()
			m := NewMapper[event](&cache, false)
			return m.Map(&page, &e)
		}},
	} {
		if got := testing.AllocsPerRun(100, func() { must(t, c.run()) }); got != c.want {
			t.Errorf("%s allocates %v times, want %v", name, got, c.want)
		}
	}
}

func BenchmarkRow(b *testing.B) {
	src := eventSource(b)
	var e event
	b.Run("gocql", func(b *testing.B) {
		dest := []any{&e.ID, &e.At, &e.Name, &e.Count, &e.Score, &e.Live}
		for b.Loop() {
			src.pos = 0
			if !src.Scan(dest...) {
				b.Fatal(src.err)
			}
		}
	})
	b.Run("Mapper", func(b *testing.B) {
		var p Page
		p.Reset(src)
		m := NewMapper[event](new(Cache), false)
		for b.Loop() {
			src.pos, p.unread = 0, 1
			p.Next()
			if err := m.Map(&p, &e); err != nil {
				b.Fatal(err)
			}
		}
	})
}
