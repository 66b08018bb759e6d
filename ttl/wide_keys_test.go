package ttl

import (
	"fmt"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

// afterStarts returns a session on which each of so many processes has just counted 1.
func afterStarts(t *testing.T, starts int) *session.Session {
	bucket := newBucketLayout(time.Hour).bucket(time.Now().UnixMicro())
	var one row
	one.counts[bucket%bucketsPerPeriod] = 1
	rows := make([]fake.Row, starts)
	for i := range rows {
		rows[i] = fake.Row{periodOf(bucket), 2 * i, format, 0, 0, one.encodeCounts(), 0}
	}
	_, s := onTheWire(t, rows...)
	return s
}

func TestAKeyWithManyWritersIsCountedWholeAndReportedRarely(t *testing.T) {
	for starts, wantLines := range map[int]int{wideKeyRows: 0, wideKeyRows + 1: 2, 10_000: 2} {
		testutil.Bubble(t, func(t *testing.T) {
			core, logs := observer.New(zap.InfoLevel)
			counter, err := NewCounter(afterStarts(t, starts), CounterConfig{Table: "throttle", Name: "mail", Window: time.Hour, Logger: zap.New(core)})
			testutil.Must(t, err)
			for range 4 {
				total, err := counter.Add(t.Context(), "secret", 1)
				testutil.Must(t, err)
				testutil.Equal(t, "the total", total, int64(starts)+1) // the table ignores writes
				time.Sleep(4 * time.Minute)
			}
			testutil.Equal(t, "lines", logs.Len(), wantLines)
			for _, line := range logs.All() {
				testutil.Equal(t, "the fields", fmt.Sprint(line.ContextMap()),
					fmt.Sprintf("map[advised_max:%d counter:mail rows:%d table:app.throttle window:1h0m0s]", wideKeyRows, starts))
			}
		})
	}
}

func TestALimiterReportsManyWritersIfItHasALogger(t *testing.T) {
	testutil.Bubble(t, func(t *testing.T) {
		s := afterStarts(t, 1000)
		core, logs := observer.New(zap.InfoLevel)
		for _, log := range []*zap.Logger{nil, zap.New(core)} {
			l, err := NewLimiter(s, LimiterConfig{Table: "throttle", Name: "login", Limit: 1005, Window: time.Hour, Logger: log})
			testutil.Must(t, err)
			d, err := l.Allow(t.Context(), "k")
			testutil.Must(t, err)
			testutil.Equal(t, "remaining", d.Remaining, 4)
		}
		testutil.Equal(t, "lines", logs.FilterField(zap.String("limiter", "login")).Len(), 1)
	})
}
