package health

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/testutil"
	"github.com/cqlguard/cqlguard/session"
)

func servedCall() session.Call {
	return session.Call{Statement: testutil.ReadName, Consistency: session.LocalQuorum}
}

func TestRecordingAllocatesNothing(t *testing.T) {
	r, failed := newRecorder(), servedCall()
	failed.Err = fmt.Errorf("%w", session.ErrNoHostAvailable)
	allocations := testing.AllocsPerRun(100, func() {
		r.record(t.Context(), servedCall())
		r.record(t.Context(), failed)
	})
	testutil.Equal(t, "allocations", allocations, 0)
	testutil.Equal(t, "the calls recorded", r.drain().counts, counts{101, 101})
}

// churn runs the evaluator for n ticks, each with more new statements than there are
// slots.
func churn(j *evaluator, r *recorder, ticks int) {
	stats := &session.Stats{DCs: []session.DCStats{{Active: true}}}
	for range ticks {
		for i := range 2 * slots {
			r.record(context.Background(), session.Call{Statement: fmt.Sprint(j.age, i)})
		}
		j.step(stats, r.drain())
	}
}

func TestMemoryIsBoundedAndNoCallIsLost(t *testing.T) {
	j := newEvaluator(new(Config))
	churn(j, newRecorder(), 2*windowTicks)
	testutil.Equal(t, "samples", len(j.window), windowTicks)
	testutil.Equal(t, "calls", j.window.calls().served, windowTicks*2*slots)
	testutil.Equal(t, "statements are bounded", len(j.window[0].statements) <= slots, true)
	testutil.Equal(t, "the history", len(j.history), historySize)

	var log events
	for range 2 * keptEvents {
		log.add("news")
	}
	testutil.Equal(t, "events", len(log), keptEvents)
}

// BenchmarkRecord compares the recorder with the obvious design, a map under a mutex.
func BenchmarkRecord(b *testing.B) {
	var mu sync.Mutex
	counts := make(map[string]int)
	locked := func(_ context.Context, call session.Call) {
		mu.Lock()
		defer mu.Unlock()
		counts[call.Statement]++
	}
	for name, record := range map[string]func(context.Context, session.Call){"recorder": newRecorder().record, "mutex": locked} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					record(b.Context(), servedCall())
				}
			})
		})
	}
}

// BenchmarkReady compares Ready with a handler that only says "ok".
func BenchmarkReady(b *testing.B) {
	m, err := New(testutil.Open(b, testutil.Config(testutil.Cluster(b, testutil.DCs("ORD")))), Config{Group: b.TempDir()})
	testutil.Must(b, err)
	defer m.Close()
	bare := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	request := httptest.NewRequest(http.MethodGet, "/", nil)
	for name, handler := range map[string]http.Handler{"ready": m.Ready(), "bare": bare} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				handler.ServeHTTP(httptest.NewRecorder(), request)
			}
		})
	}
}

// BenchmarkMemory reports what a monitor holds after the worst traffic.
func BenchmarkMemory(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / 1024
	}
	for _, span := range []time.Duration{time.Minute, 10 * time.Minute} {
		b.Run(span.String(), func(b *testing.B) {
			for b.Loop() {
				before, j := heap(), newEvaluator(new(Config))
				churn(j, newRecorder(), ticks(span))
				b.ReportMetric(heap()-before, "KiB")
				runtime.KeepAlive(j)
			}
		})
	}
}
