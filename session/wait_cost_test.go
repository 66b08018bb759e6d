//go:build unix

package session_test

import (
	"context"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fake"
)

// BenchmarkWaitingCall compares the CPU time of calls that wait for their node with
// gocql's, in turns. The fake runs in this process, and its share is in both.
func BenchmarkWaitingCall(b *testing.B) {
	const slowRead, calls, gap = "SELECT name FROM users WHERE visits = ?", 500, time.Millisecond
	for _, tc := range []struct {
		name        string
		usual, slow time.Duration
	}{
		{"as usual", 50 * time.Millisecond, 50 * time.Millisecond},
		{"always long", 400 * time.Millisecond, 400 * time.Millisecond},
		{"beside quick ones", 0, 1500 * time.Millisecond},
	} {
		b.Run(tc.name, func(b *testing.B) {
			c := startCluster(b, dcs("ORD"))
			must(b, c.Script(fake.Statement{CQL: slowRead, Params: []fake.Column{idColumn}, Columns: []fake.Column{nameColumn},
				Handler: func(r *fake.Request) fake.Reply {
					if r.Values[0].Bytes[3]%10 == 0 {
						return fake.Rows(fake.Row{"ada"}).After(tc.usual)
					}
					return fake.Rows(fake.Row{"ada"}).After(tc.slow)
				}}))
			s, cfg := open(b, configFor(c)), gocql.NewCluster(c.Nodes()[0].IP())
			cfg.Port, cfg.Dialer, cfg.Keyspace = c.Port(), c, "app"
			cfg.NumConns, cfg.WriteCoalesceWaitTime, cfg.Timeout = 1, 0, 5*time.Second
			plain, err := gocql.NewSession(*cfg)
			must(b, err)
			defer plain.Close()
			clients := [2]func(context.Context, int) error{
				func(ctx context.Context, id int) error { return s.Query(slowRead, id).Scan(ctx, new(string)) },
				func(ctx context.Context, id int) error {
					return plain.Query(slowRead, id).WithContext(ctx).Scan(new(string))
				},
			}
			for _, read := range clients {
				for range 5 {
					must(b, read(b.Context(), 0))
				}
			}

			var spent [2]time.Duration
			for b.Loop() {
				for i, read := range clients {
					var callers sync.WaitGroup
					before := cpuTime(b)
					for id := range calls {
						callers.Go(func() { equal(b, "the error", read(b.Context(), id), nil) })
						time.Sleep(gap)
					}
					callers.Wait()
					spent[i] += cpuTime(b) - before
				}
			}
			b.ReportMetric(float64(spent[0].Microseconds())/float64(b.N*calls), "cpu-µs/call")
			b.ReportMetric(float64(spent[0])/float64(spent[1]), "times-gocql")
		})
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
