package suite

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/integration/internal/proxy"
	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

// A partition that is really too large or too contended would slow every node of
// a small machine. So the nodes run the customer's statements, and the proxies
// answer with the timeouts that a coordinator sends for such a partition.
func TestOneCustomersPartitionLeavesAProcessReady(t *testing.T) {
	const (
		customer = "the-largest-customer"
		rate     = 20              // calls a second, from the customer and again from all others
		length   = 8 * time.Second // failures at random would make it unhealthy in 3 s
	)
	r, ctx := use(t, oneDC), t.Context()
	cfg := r.config(t)
	cfg.Timeout = waitTimeout
	s := open(t, cfg)
	statements := []string{
		getKV, `SELECT writetime(v) FROM kv WHERE k = ?`, `UPDATE kv SET v = 1 WHERE k = ?`, `DELETE v FROM kv WHERE k = ?`,
	}
	drive := func(key func(n int) string) *traffic.Generator {
		g, err := traffic.Start(ctx, traffic.Load{Rate: rate, Deadline: waitTimeout}, func(ctx context.Context, n int) error {
			return s.Query(statements[n%len(statements)], key(n)).Exec(ctx)
		})
		must(t, err)
		t.Cleanup(g.Stop)
		return g
	}
	others := drive(func(n int) string { return fmt.Sprint("customer-", n) })

	var unhealthy atomic.Pointer[health.Verdict]
	m, err := health.New(s, health.Config{OnChange: func(v health.Verdict) {
		if v.State == health.Unhealthy {
			unhealthy.Store(&v)
		}
	}})
	must(t, err)
	t.Cleanup(m.Close)
	eventually(t, "it is healthy", func() bool { return m.Verdict().State == health.Healthy })

	r.each(func(p *proxy.Proxy) {
		p.TimeOut(func(request proxy.Request) bool { return bytes.Contains(request.Body, []byte(customer)) }, 500*time.Millisecond)
	})
	theirs := drive(func(int) string { return customer })
	eventually(t, "the customer's calls have ended", func() bool { return len(theirs.Calls()) >= rate*int(length/time.Second) })

	if v := m.Verdict(); v.State != health.Degraded {
		t.Errorf("it is %v, want degraded", v)
	}
	if v := unhealthy.Load(); v != nil {
		t.Errorf("it has been %v", v)
	}
	for _, call := range others.Calls() {
		must(t, call.Err)
	}
	var reads, writes int
	for _, call := range theirs.Calls() {
		switch {
		case errors.As(call.Err, new(*gocql.RequestErrReadTimeout)):
			reads++
		case errors.As(call.Err, new(*gocql.RequestErrWriteTimeout)):
			writes++
		default:
			t.Fatalf("a call of the customer's ended with %v, want a timeout", call.Err)
		}
	}
	if reads == 0 || writes == 0 {
		t.Errorf("%d reads and %d writes timed out, want some of each", reads, writes)
	}
}
